package review

import (
	"context"
	"fmt"
	"maps"
	"slices"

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
	configMap, err := kube.FindMetadata(ctx, r.Cache, "ConfigMap", namespace, v1alpha1.ConfigMapName)
	if err != nil {
		return facts, err
	}
	var bundles v1alpha1.TrustBundleList
	if err := r.Cache.List(ctx, &bundles, client.UnsafeDisableDeepCopy); err != nil {
		return facts, err
	}
	held := store.Delivered(&configMap)
	facts.Supply = &inject.Supply{Bundles: bundles.Items}
	if err := r.addRoute(ctx, facts.Namespace, held, facts.Supply); err != nil {
		return facts, err
	}
	wanted := trust.NamespaceNeeds(facts.Namespace, nil, r.Settings).WithSelecting(facts.Namespace, facts.Supply.Bundles, held).Bundles
	facts.Supply.Wanted = wanted
	facts.Supply.Present, facts.Supply.JavaStore = store.Stamped(&configMap)
	facts.Supply.HashedNames = held.HashedNames
	// A namespace with only the default bundle cannot have some and lack others.
	if onlyDefault := slices.Equal(wanted, []string{v1alpha1.DefaultBundle}); held.ByController && !onlyDefault {
		facts.Supply.Lacking = slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return held.Bundles[name] != "" })
	}
	if facts.TLS, err = r.tlsSupply(ctx, facts.Namespace); err != nil || facts.Supplied() {
		return facts, err
	}
	return facts, r.addDeliveryFacts(ctx, namespace, facts.Supply)
}

func (r *Reviewer) addRoute(ctx context.Context, namespace metav1.ObjectMeta, held trust.Delivered, supply *inject.Supply) error {
	if r.Projections == nil {
		return nil
	}
	var team metav1.ObjectMeta
	projections, err := r.Projections(ctx)
	if err == nil && r.Settings.TeamCAs {
		team, err = kube.FindMetadata(ctx, r.TeamConfigMaps, "ConfigMap", namespace.Name, v1alpha1.TeamConfigMapName)
	}
	supply.Route = projections.Route(namespace, supply.Bundles, held, team.Name != "", r.Settings)
	return err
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

// addDeliveryFacts adds what tells whether a ConfigMap that is missing will be created.
func (r *Reviewer) addDeliveryFacts(ctx context.Context, namespace string, supply *inject.Supply) error {
	var quotas corev1.ResourceQuotaList
	err := r.Cache.List(ctx, &quotas, client.InNamespace(namespace))
	supply.ControllerAlive, supply.Quotas = r.ControllerAlive(), quotas.Items
	return err
}
