package sync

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
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// mostRetired is how many objects one reconcile removes, so that it keeps no other namespace waiting.
	mostRetired = 32
	// Workloads are not watched. While one blocks a removal they are listed again, after a pause that doubles each time.
	firstRecheck   = 2 * time.Second
	longestRecheck = 10 * time.Minute
)

// blockers are the pods and workloads that keep a key or an object from being removed, because they name it.
type blockers struct {
	users        []kube.User
	recheckAt    time.Time
	recheckPause time.Duration
	// examples describes, by bundle, one former output that is blocked.
	examples map[string]string
}

func isWorkload(user kube.User) bool { return !user.IsPod() }

func (b *blockers) includeWorkload() bool { return slices.ContainsFunc(b.users, isWorkload) }

func (b *blockers) set(users []kube.User) {
	if b.users = users; b.includeWorkload() {
		b.recheckPause = min(max(2*b.recheckPause, firstRecheck), longestRecheck)
		b.recheckAt = time.Now().Add(b.recheckPause)
	} else {
		b.recheckPause = 0
	}
}

// IsGone is true for a pod that has finished or is deleted, even if a later one has its name.
func (s *Syncer) IsGone(pod kube.User) bool {
	found := s.Pods.Find(pod.ObjectKey)
	return found == nil || found.UID != pod.UID
}

// retryIfUnblocked marks an object as out of date if a blocking pod is gone, or it is time to list workloads again.
func (s *Syncer) retryIfUnblocked(record *Record) {
	blockers := &record.blockers
	lostPod := slices.ContainsFunc(blockers.users, func(user kube.User) bool { return user.IsPod() && s.IsGone(user) })
	if lostPod || blockers.includeWorkload() && !time.Now().Before(blockers.recheckAt) {
		record.Written.inputs, blockers.users = "", nil
	}
}

// usersOf returns the unfinished pods that name each object. It asks the API server, since no cache has pods' specs.
// With orWorkload, it gives one workload for each object that only templates name.
func (s *Syncer) usersOf(ctx context.Context, namespace string, orWorkload bool, objects ...kube.Reference) (map[kube.Reference][]kube.User, error) {
	users, wanted := map[kube.Reference][]kube.User{}, sets.New(objects...)
	add := func(user kube.User, named kube.Reference) {
		if wanted.Has(named) && (user.IsPod() || len(users[named]) == 0) {
			users[named] = append(users[named], user)
		}
	}
	err := kube.EachPodReference(ctx, s.Live, namespace, add)
	if err == nil && orWorkload && len(users) < len(wanted) {
		err = kube.EachTemplateReference(ctx, s.Live, namespace, add)
	}
	return users, err
}

// isSettled reports whether a bundle exists, and the controller has read its latest spec and found it good.
func isSettled(bundle *v1alpha1.TrustBundle) bool {
	return bundle != nil && bundle.Status.ObservedGeneration == bundle.Generation &&
		meta.IsStatusConditionTrue(bundle.Status.Conditions, "Ready")
}

// formerOutputsIn returns a namespace's objects that were outputs, and that no bundle asks for there now.
// It leaves out those of a bundle that is deleted or not ready, since trust is removed only on purpose.
func (s *Syncer) formerOutputsIn(ctx context.Context, snapshot Snapshot, n *Namespace) (former []metav1.PartialObjectMetadata, err error) {
	for allowed, objects := range s.outputCaches {
		found := kube.MetadataList(allowed.Kind)
		if err := objects.List(ctx, found, client.InNamespace(n.Meta.Name), client.HasLabels{v1alpha1.LabelOutputOf}); err != nil {
			return nil, err
		}
		for _, object := range found.Items {
			object.TypeMeta = kube.Metadata(allowed.Kind).TypeMeta
			wanted := slices.ContainsFunc(n.Outputs, func(o Output) bool { return o.Key == Key{n.Meta.Name, object.Kind, object.Name} })
			if !wanted && isSettled(snapshot.bundles[object.Labels[v1alpha1.LabelOutputOf]]) && object.DeletionTimestamp == nil {
				former = append(former, object)
			}
		}
	}
	slices.SortFunc(former, func(a, b metav1.PartialObjectMetadata) int { return cmp.Compare(a.UID, b.UID) })
	return former, nil
}

// CountOutputObjects counts the objects that a bundle has written, whether or not it still asks for them.
func (s *Syncer) CountOutputObjects(ctx context.Context, bundle string) (count int32, err error) {
	for allowed, objects := range s.outputCaches {
		found := kube.MetadataList(allowed.Kind)
		if err := objects.List(ctx, found, client.MatchingLabels{v1alpha1.LabelOutputOf: bundle}, client.UnsafeDisableDeepCopy); err != nil {
			return 0, err
		}
		for _, object := range found.Items {
			// If retire has looked at an object and nothing blocks it, then it is gone, or is someone's copy.
			retired := s.Records.Get(retiredKey(object.Namespace))
			if !strings.Contains(retired.Written.inputs, string(object.UID)) || retired.blockers.examples[bundle] != "" {
				count++
			}
		}
	}
	return count, nil
}

// retire removes the former outputs that nothing names. Each removal causes another reconcile, which handles the rest.
func (s *Syncer) retire(ctx context.Context, o *Object, former []metav1.PartialObjectMetadata) error {
	if len(former) == 0 {
		o.Written, o.blockers = Written{}, blockers{}
		return nil
	}
	var references []kube.Reference
	var inputs strings.Builder
	for _, object := range former {
		references = append(references, kube.Reference{Kind: object.Kind, Name: object.Name})
		inputs.WriteString(string(object.UID))
	}
	if s.retryIfUnblocked(&o.Record); o.Written.inputs == inputs.String() {
		return nil
	}
	if wait, _ := o.retries.pace.Take(time.Now()); wait > 0 {
		return waitError{wait}
	}
	users, err := s.usersOf(ctx, o.Key.Namespace, true, references...)
	if err != nil {
		return err
	}
	var blocking []kube.User
	removed, examples := 0, map[string]string{}
	for i, object := range former {
		namedBy := users[references[i]]
		if len(namedBy) > 0 && len(blocking) == mostRetired || removed == mostRetired {
			continue
		}
		stays, withdrawErr := s.withdraw(ctx, &object, len(namedBy) > 0)
		if err = errors.Join(err, withdrawErr); !stays {
			removed++
			continue
		}
		user := namedBy[0].Kind + " " + namedBy[0].Name
		blocking = append(blocking, namedBy[0])
		examples[object.Labels[v1alpha1.LabelOutputOf]] = fmt.Sprintf("%s %s/%s, for %s", object.Kind, object.Namespace, object.Name, user)
		kube.Warn(s.Events, &object, reason.OutputInUse, "Retire", "no longer an output here, and no longer updated; it stays while "+user+" names it")
	}
	if err == nil {
		o.Written.inputs, o.blockers.examples = inputs.String(), examples
		o.blockers.set(blocking)
	}
	return err
}

// withdraw gives an object that was handed over back to its owner. Any other object stays while it is in use.
// After that it is deleted, or loses only our part if it has other people's keys.
func (s *Syncer) withdraw(ctx context.Context, cached *metav1.PartialObjectMetadata, inUse bool) (stays bool, err error) {
	object := store.NewOutput(cached.Kind, client.ObjectKeyFromObject(cached))
	if err := s.Live.Get(ctx, client.ObjectKeyFromObject(cached), object); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if object.GetResourceVersion() != cached.ResourceVersion {
		return false, waitError{kube.CacheLag}
	}
	outcome, message := reason.OutputRemoved, "TrustBundle "+cached.Labels[v1alpha1.LabelOutputOf]+" no longer has this output here"
	switch {
	case store.IsCopy(object):
		return false, nil
	case store.WasHandedOver(object):
		store.HandBack(object)
		outcome, message = reason.OutputHandedBack, message+"; the object is yours again, and its CAs are no longer updated"
		err = s.Client.Update(ctx, object)
	case inUse:
		return true, nil
	default:
		if hasOthers := store.Withdraw(object); hasOthers {
			err = s.Client.Update(ctx, object)
		} else {
			err = s.Client.Delete(ctx, object, client.Preconditions{ResourceVersion: &cached.ResourceVersion})
		}
	}
	if err == nil {
		kube.Record(s.Events, cached, corev1.EventTypeNormal, outcome, "Retire", message)
	}
	return false, client.IgnoreNotFound(err)
}
