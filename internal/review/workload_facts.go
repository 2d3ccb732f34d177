package review

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
