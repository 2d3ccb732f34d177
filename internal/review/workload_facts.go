package review

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// WorkloadFacts gathers what the rules need to know for any pod of a namespace.
func (r *Reviewer) WorkloadFacts(ctx context.Context, namespace string) (facts inject.Facts, err error) {
	facts = inject.Facts{Settings: r.Settings, Nodes: r.Nodes.Current()}
	if facts.Namespace, err = r.readNamespace(ctx, namespace); err != nil || r.fromFiles {
		return facts, err
	}
	catalog, err := r.readCatalog(ctx)
	if err != nil {
		return facts, err
	}
	facts.Delivery = &inject.Delivery{}
	if facts.Delivery.Plan, err = r.planFor(ctx, catalog, facts.Namespace); err != nil {
		return facts, err
	}
	if facts.TLS, err = r.tlsSupply(ctx, facts.Namespace); err != nil || facts.FilesReady() {
		return facts, err
	}
	// A ConfigMap is missing or incomplete, so find out whether the controller will write it.
	var quotas corev1.ResourceQuotaList
	err = r.Cache.List(ctx, &quotas, client.InNamespace(namespace))
	facts.Delivery.ControllerAlive, facts.Delivery.Quotas = r.ControllerAlive(), quotas.Items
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
	if r.fromFiles {
		// A Namespace that is invalid gets its own verdict, and one that is missing has no annotations.
		annotations := map[string]string{}
		maps.Copy(annotations, namespace.Annotations)
		maps.Copy(annotations, r.annotations)
		return metav1.ObjectMeta{Name: name, Labels: namespace.Labels, Annotations: annotations}, nil
	}
	// A namespace may be so new that the cache has not seen it.
	if err != nil {
		if err := r.Live.Get(ctx, key, namespace); err != nil {
			return metav1.ObjectMeta{}, fmt.Errorf("reading the namespace: %w", err)
		}
	}
	return namespace.ObjectMeta, nil
}
