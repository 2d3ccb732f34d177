package distribution

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// mostRetired is how many objects one visit removes, so that it keeps no other namespace waiting.
const mostRetired = 32

// isSettled reports whether the controller has read a bundle's latest spec and found it good.
func isSettled(bundle *v1alpha1.TrustBundle) bool {
	return bundle.Status.ObservedGeneration == bundle.Generation && meta.IsStatusConditionTrue(bundle.Status.Conditions, conditionReady)
}

// unwantedOutputs returns a namespace's objects that were outputs, and that no bundle asks for there now.
// Those of a bundle that is deleted or not ready are not among them, since trust goes only on purpose.
func (d *distributor) unwantedOutputs(ctx context.Context, namespace string, wanted []output, bundles []v1alpha1.TrustBundle) (unwanted []metav1.PartialObjectMetadata, err error) {
	for allowed, objects := range d.outputs {
		found := kube.MetadataList(allowed.Kind)
		if err := objects.List(ctx, found, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelOutputOf}); err != nil {
			return nil, err
		}
		for _, object := range found.Items {
			object.TypeMeta = kube.Metadata(allowed.Kind).TypeMeta
			claimed := slices.ContainsFunc(wanted, func(o output) bool { return o.at == place{namespace, object.Kind, object.Name} })
			i := slices.IndexFunc(bundles, func(b v1alpha1.TrustBundle) bool { return b.Name == object.Labels[v1alpha1.LabelOutputOf] })
			if !claimed && i >= 0 && isSettled(&bundles[i]) && object.DeletionTimestamp == nil {
				unwanted = append(unwanted, object)
			}
		}
	}
	slices.SortFunc(unwanted, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.UID, b.UID) })
	return unwanted, nil
}

// retire removes those of one namespace's unwanted objects that nothing names. Each removal brings a
// further visit, in which the rest get their turn.
func (d *distributor) retire(ctx context.Context, unwanted []metav1.PartialObjectMetadata, last *entry) error {
	var (
		references []kube.Reference
		inputs     strings.Builder
	)
	for _, object := range unwanted {
		references = append(references, kube.Reference{Kind: object.Kind, Name: object.Name})
		inputs.WriteString(string(object.UID))
	}
	if len(unwanted) == 0 {
		last.inputs, last.inUse = "", nil
		last.stayFor(nil)
	}
	if d.noticeGoneUsers(last); last.inputs == inputs.String() {
		return nil
	}
	if wait, _ := last.pace.Take(time.Now()); wait > 0 {
		return &waitError{wait}
	}
	users, err := d.usersOf(ctx, unwanted[0].Namespace, references...)
	if err != nil {
		return err
	}
	var (
		removed int
		awaited []kube.User
		inUse   = map[string]string{}
	)
	for i, object := range unwanted {
		named := users[references[i]]
		if len(named) > 0 && len(awaited) == mostRetired || removed == mostRetired {
			continue
		}
		stays, withdrawErr := d.withdraw(ctx, &object, len(named) > 0)
		if err = errors.Join(err, withdrawErr); !stays {
			removed++
			continue
		}
		user := named[0].Kind + " " + named[0].Name
		awaited = append(awaited, named[0])
		inUse[object.Labels[v1alpha1.LabelOutputOf]] = fmt.Sprintf("%s %s/%s, for %s", object.Kind, object.Namespace, object.Name, user)
		kube.Warn(d.events, &object, reason.OutputInUse, "Retire", "no longer an output here, and no longer updated; it stays while "+user+" names it")
	}
	if err == nil {
		last.inputs, last.inUse = inputs.String(), inUse
		last.stayFor(awaited)
	}
	return err
}

// warnOfFormerOutputs tells of objects that no count includes, and that will miss the next rotation.
func (d *distributor) warnOfFormerOutputs(bundle string) policy.Findings {
	examples := d.ledger.formerOutputs(bundle)
	if len(examples) == 0 {
		return nil
	}
	return policy.Findings{{
		Severity: policy.Warning, Reason: reason.OutputInUse, Hint: "select those namespaces again, or change the pods and workloads that name it",
		Message: fmt.Sprintf("namespaces with a former output that is in use and no longer updated: %d, such as %s", len(examples), slices.Min(examples)),
	}}
}

// withdraw hands back an object that was handed over. Any other stays while it is in use. After that it is
// deleted, or loses only our part if it has other people's keys.
func (d *distributor) withdraw(ctx context.Context, cached *metav1.PartialObjectMetadata, inUse bool) (stays bool, err error) {
	object := store.NewOutput(cached.Kind, client.ObjectKeyFromObject(cached))
	if err := d.live.Get(ctx, client.ObjectKeyFromObject(cached), object); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if object.GetResourceVersion() != cached.ResourceVersion {
		return false, &waitError{kube.CacheLag}
	}
	outcome, message := reason.OutputRemoved, "TrustBundle "+cached.Labels[v1alpha1.LabelOutputOf]+" no longer has this output here"
	switch {
	case store.IsCopy(object):
		return false, nil
	case store.WasHandedOver(object):
		store.HandBack(object)
		outcome, message = reason.OutputHandedBack, message+"; the object is yours again, and its CAs are no longer updated"
		err = d.client.Update(ctx, object)
	case inUse:
		return true, nil
	default:
		if hasOthers := store.Withdraw(object); hasOthers {
			err = d.client.Update(ctx, object)
		} else {
			err = d.client.Delete(ctx, object, client.Preconditions{ResourceVersion: &cached.ResourceVersion})
		}
	}
	if err == nil {
		kube.Record(d.events, cached, corev1.EventTypeNormal, outcome, "Retire", message)
	}
	return false, client.IgnoreNotFound(err)
}
