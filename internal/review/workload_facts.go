package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func (c cluster) workloadFacts(ctx context.Context, namespace string) (facts inject.Facts, err error) {
	facts = inject.Facts{Settings: c.Settings, Nodes: c.Nodes.Current()}
	if facts.Namespace, err = c.readNamespace(ctx, namespace); err != nil {
		return facts, err
	}
	catalog, err := c.readCatalog(ctx)
	if err != nil {
		return facts, err
	}
	facts.Delivery = &inject.Delivery{}
	if facts.Delivery.Plan, err = c.planFor(ctx, catalog, facts.Namespace); err != nil {
		return facts, err
	}
	if facts.TLS, err = c.tlsSupply(ctx, facts.Namespace); err != nil || facts.FilesReady() {
		return facts, err
	}
	// A ConfigMap is missing or incomplete, so find out whether the controller will write it.
	var quotas corev1.ResourceQuotaList
	err = c.Cache.List(ctx, &quotas, client.InNamespace(namespace))
	facts.Delivery.ControllerAlive, facts.Delivery.Quotas = c.ControllerAlive(), quotas.Items
	return facts, err
}

func (r *Reviewer) readCatalog(ctx context.Context) (trust.Catalog, error) {
	var bundles v1alpha1.TrustBundleList
	var projections trust.Projections
	err := r.Cache.List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	if err == nil && r.Projections != nil {
		projections, err = r.Projections(ctx)
	}
	return trust.NewCatalog(bundles.Items, projections, r.Settings), err
}

func (r *Reviewer) planFor(ctx context.Context, catalog trust.Catalog, namespace metav1.ObjectMeta) (trust.Plan, error) {
	var team metav1.ObjectMeta
	configMap, err := kube.FindMetadata(ctx, r.Cache, "ConfigMap", namespace.Name, v1alpha1.ConfigMapName)
	if err == nil && r.TeamConfigMaps != nil {
		team, err = kube.FindMetadata(ctx, r.TeamConfigMaps, "ConfigMap", namespace.Name, v1alpha1.TeamConfigMapName)
	}
	return catalog.Plan(trust.Namespace{Meta: namespace, ConfigMap: store.VolumeState(&configMap), HasTeamCAs: team.Name != ""}), err
}

func (r *Reviewer) readNamespace(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	namespace, key := kube.Metadata("Namespace"), client.ObjectKey{Name: name}
	err := r.Cache.Get(ctx, key, namespace)
	// A namespace may be so new that the cache has not seen it.
	if err != nil {
		if err := r.Live.Get(ctx, key, namespace); err != nil {
			return metav1.ObjectMeta{}, fmt.Errorf("reading the namespace: %w", err)
		}
	}
	return namespace.ObjectMeta, nil
}

// WatchProjections has the manager cache what decides whether a pod gets a projection, if the settings ask for those.
func (r *Reviewer) WatchProjections(ctx context.Context, mgr manager.Manager) error {
	if !r.Settings.Project {
		return nil
	}
	served, err := kube.ServedClusterTrustBundles(mgr.GetRESTMapper())
	if served == nil {
		return cmp.Or(err, kube.ErrNoClusterTrustBundles)
	}
	r.Projections = func(ctx context.Context) (trust.Projections, error) {
		return store.Projections(ctx, mgr.GetCache(), served)
	}
	if _, err := mgr.GetCache().GetInformer(ctx, served.Metadata()); err != nil || !r.Settings.TeamCAs {
		return err
	}
	teams, err := kube.NewNamedCache(mgr, "", v1alpha1.TeamConfigMapName)
	if err != nil {
		return err
	}
	r.TeamConfigMaps = teams
	_, err = teams.GetInformer(ctx, kube.Metadata("ConfigMap"))
	return errors.Join(err, mgr.AddReadyzCheck("team-configmaps", kube.Synced(teams)))
}

// View returns what the tenants of a namespace may know of the install, from the facts that their pods are admitted by.
func (r *Reviewer) View(ctx context.Context, namespace string) (trust.View, error) {
	facts, err := r.source().workloadFacts(ctx, namespace)
	if err != nil {
		return trust.View{}, err
	}
	var bundles v1alpha1.TrustBundleList
	err = r.Cache.List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	view := facts.Delivery.View(bundles.Items)
	view.ControllerAlive = r.ControllerAlive()
	return view, err
}
