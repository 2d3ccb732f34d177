package holders

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// EachOutput visits the ConfigMaps and Secrets that a bundle has written, whether or not it still asks for them.
// It leaves out those that have no wanted CA.
func (f *Finder) EachOutput(ctx context.Context, visit func(output Holder, bundle string, held Store)) (err error) {
	lists := map[string]client.ObjectList{"ConfigMap": &corev1.ConfigMapList{}, "Secret": &corev1.SecretList{}}
	collect := func(kind string, options ...client.ListOption) error {
		return kube.Each(ctx, f.scan.Client, lists[kind], func(object client.Object) error {
			if found := f.storeOf(object); len(found.CAs) > 0 {
				output := Holder{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
				visit(output, object.GetLabels()[v1alpha1.LabelOutputOf], found)
			}
			return nil
		}, append(options, client.InNamespace(f.scan.Namespace), client.HasLabels{v1alpha1.LabelOutputOf})...)
	}
	for _, kind := range []string{"ConfigMap", "Secret"} {
		if err = collect(kind); apierrors.IsForbidden(err) {
			// The role trustloom-viewer may list only the names that outputs have.
			err = nil
			f.Gaps.add("outputs that no bundle names any more, since you may not list them", kind+"s")
			for _, name := range f.outputNames(kind) {
				err = cmp.Or(err, collect(kind, client.MatchingFields{metav1.ObjectNameField: name}))
			}
		}
		if err = f.Gaps.IgnoreForbidden(err, "the "+kind+"s that are outputs"); err != nil {
			return err
		}
	}
	return nil
}

func (f *Finder) outputNames(kind string) []string {
	names := sets.New[string]()
	for _, output := range trust.Outputs(f.scan.Bundles) {
		if itsKind, name := output.Spec.Object(); itsKind == kind {
			names.Insert(name)
		}
	}
	return sets.List(names)
}

// storeOf reads one key, since all of an output's hold the same CAs.
func (f *Finder) storeOf(object client.Object) Store {
	keys := slices.Sorted(maps.Keys(store.WrittenKeys(object)))
	// A tenant can label any object as an output. The controller encrypts none.
	if len(keys) == 0 || certs.KeyDerivationRounds(filesOf(object)[keys[0]]) > 0 {
		return Store{}
	}
	held := f.Learn(certs.Survey(filesOf(object)[keys[0]], nil))
	return Store{
		Path: cli.Printable(keys[0]), State: Trusts, From: "bundle/" + object.GetLabels()[v1alpha1.LabelOutputOf],
		CAs: slices.DeleteFunc(held, func(id inventory.ID) bool { return !f.wants(id) }),
	}
}

func filesOf(object client.Object) map[string][]byte {
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		return secret.Data
	}
	return trust.FilesOf(object.(*corev1.ConfigMap))
}
