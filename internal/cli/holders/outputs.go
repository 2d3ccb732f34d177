package holders

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Output is a ConfigMap or a Secret that a bundle has written, whether or not the bundle still asks for it.
type Output struct {
	Kind, Namespace, Name string
	Store                 Store
}

// Outputs returns those that have a wanted CA.
func (f *Finder) Outputs(ctx context.Context) (outputs []Output, err error) {
	if !slices.ContainsFunc(f.scan.Bundles, func(bundle v1alpha1.TrustBundle) bool { return bundle.Status.OutputObjects > 0 }) {
		return nil, nil
	}
	for _, kind := range []string{"ConfigMap", "Secret"} {
		err := kube.Each(ctx, f.scan.Client, listOf(kind), func(object client.Object) error {
			found := Store{State: Trusts, From: "bundle/" + object.GetLabels()[v1alpha1.LabelOutputOf]}
			// All of an output's keys hold the same CAs.
			keys := slices.Sorted(maps.Keys(store.WrittenKeys(object)))
			if len(keys) > 0 {
				found.Path = cli.Printable(keys[0])
				found.CAs = slices.DeleteFunc(f.learnAll(certs.Survey(filesOf(object)[keys[0]], nil)), func(id inventory.ID) bool { return !f.wants(id) })
			}
			if len(found.CAs) > 0 {
				outputs = append(outputs, Output{kind, object.GetNamespace(), object.GetName(), found})
			}
			return nil
		}, client.InNamespace(f.scan.Namespace), client.HasLabels{v1alpha1.LabelOutputOf})
		isOfKind := func(output trust.Output) bool { return (output.Spec.Secret != "") == (kind == "Secret") }
		// Few may list Secrets, and that is no gap in a cluster whose outputs are all ConfigMaps.
		if apierrors.IsForbidden(err) && !slices.ContainsFunc(trust.Outputs(f.scan.Bundles), isOfKind) {
			continue
		}
		if err := f.Gaps.IgnoreForbidden(err, "the "+kind+"s that are outputs"); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

func listOf(kind string) client.ObjectList {
	if kind == "Secret" {
		return &corev1.SecretList{}
	}
	return &corev1.ConfigMapList{}
}

func filesOf(object client.Object) map[string][]byte {
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		return secret.Data
	}
	return trust.FilesOf(object.(*corev1.ConfigMap))
}
