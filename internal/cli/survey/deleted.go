package survey

import (
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// readDeletedBundles reports each bundle that is gone while namespaces still have its CAs.
func (s *survey) readDeletedBundles(ctx context.Context) error {
	holders, err := s.namespacesWithOutputs(ctx)
	if err != nil {
		return err
	}
	for namespace, n := range s.scan.Namespaces {
		for bundle := range n.ConfigMap.Bundles {
			holders[bundle] = append(holders[bundle], namespace)
		}
	}
	for _, bundle := range slices.Sorted(maps.Keys(holders)) {
		namespaces := slices.DeleteFunc(holders[bundle], func(name string) bool { return !s.mustFollowBundles(name) })
		if len(namespaces) == 0 || s.bundleExists(bundle) {
			continue
		}
		next := "create it again, with no sources if its CAs should go"
		if bundle == v1alpha1.DefaultBundle {
			next = "upgrade the chart with --reuse-values and --set-file ca=FILE, or --set ca=none if its CAs should go"
		}
		s.problem(reason.DeletedBundleInUse, next, "TrustBundle %s is deleted, and its CAs are still in %s", bundle, trust.DescribeNamespaces(namespaces))
	}
	return nil
}

// mustFollowBundles is false for a namespace that is being deleted, or that the cluster's report passes over.
func (s *survey) mustFollowBundles(namespace string) bool {
	n := s.scan.Namespaces[namespace]
	return n != nil && n.Namespace.DeletionTimestamp == nil && !s.passesOver(namespace)
}

// namespacesWithOutputs lists them by bundle. It leaves out a kind that the user may not list, as few may list Secrets.
func (s *survey) namespacesWithOutputs(ctx context.Context) (map[string][]string, error) {
	byBundle := map[string][]string{}
	// A tenant is not told of every bundle that has an output in its namespace.
	if s.view != nil {
		return byBundle, nil
	}
	for _, kind := range []string{"ConfigMap", "Secret"} {
		outputs := kube.MetadataList(kind)
		err := s.client.List(ctx, outputs, client.InNamespace(s.Namespace), client.HasLabels{v1alpha1.LabelOutputOf})
		if err := s.IgnoreForbidden(err, kind+"s that deleted bundles have left"); err != nil {
			return nil, err
		}
		for _, output := range outputs.Items {
			if bundle := output.Labels[v1alpha1.LabelOutputOf]; !store.IsCopy(&output) {
				byBundle[bundle] = append(byBundle[bundle], output.Namespace)
			}
		}
	}
	return byBundle, nil
}

func (s *survey) bundleExists(name string) bool {
	return slices.ContainsFunc(s.scan.Bundles, func(bundle v1alpha1.TrustBundle) bool { return bundle.Name == name })
}
