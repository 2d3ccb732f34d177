package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
)

// Object is one object that the controller may write, with a copy of its record.
type Object struct {
	Key Key
	// Cached is its metadata, and empty if it does not exist.
	Cached metav1.ObjectMeta
	Record
}

func (s *Syncer) lookUp(ctx context.Context, cache client.Reader, key Key) (Object, error) {
	cached, err := kube.FindMetadata(ctx, cache, key.Kind, key.Namespace, key.Name)
	return Object{key, cached, s.Records.Get(key)}, err
}

// unedited reports whether the object is still the version that was known to be right.
func (o *Object) unedited() bool { return o.Written.version == o.Cached.ResourceVersion }

func (s *Syncer) warn(o *Object, code, message string) {
	regarding := &corev1.ObjectReference{APIVersion: "v1", Kind: o.Key.Kind, Namespace: o.Key.Namespace, Name: o.Key.Name, UID: o.Cached.UID}
	kube.Warn(s.Events, regarding, code, "Deliver", message)
}

// desired is what one object should hold.
type desired struct {
	// inputs identifies everything that its bytes depend on.
	inputs string
	// revisions holds the revision of each bundle, or the TLS profile. The first try at a new one skips the pace.
	revisions map[string]string
	// mayWait reports whether the write can wait for the write budget.
	// If it is nil, the object is outside the budget: its writes neither wait nor count.
	mayWait func() (bool, error)
	// current is the stored object, if the caller knows enough about it. Otherwise it is read.
	current client.Object
	// apply returns a copy of the stored object with the desired content.
	apply func(current client.Object) (client.Object, error)
}

// waitError postpones a write. It is no failure.
type waitError struct{ wait time.Duration }

func (e waitError) Error() string { return fmt.Sprint("the write waits for ", e.wait) }

// write brings an object to the desired state, and returns it. It returns nil if the record shows nothing to do.
//
// Two limits apply. A new revision counts against the write budget, which all namespaces share.
// Any other write is caused by the namespace itself, and is limited by the object's own pace.
func (s *Syncer) write(ctx context.Context, o *Object, d desired) (client.Object, error) {
	if o.Written.inputs == d.inputs && o.unedited() {
		return nil, nil
	}
	attempt := d.inputs + "@" + o.Cached.ResourceVersion
	if o.Failure.attempt == attempt {
		return nil, o.Failure
	}
	if err := s.checkBudget(ctx, o, d); err != nil {
		return nil, err
	}
	if err := s.checkPace(o, d); err != nil {
		return nil, err
	}
	current, next, err := s.readAndApply(ctx, o, d)
	if failure, isFinal := errors.AsType[Failure](err); isFinal {
		failure.attempt = attempt
		return nil, failure
	} else if err != nil {
		return nil, err
	}
	if err := kube.Write(ctx, s.Client, current, next); err != nil {
		return nil, err
	}

	if !maps.Equal(o.Written.Revisions, d.revisions) {
		o.Written = Written{Revisions: d.revisions, Since: time.Now()}
	}
	o.Written.inputs, o.Written.version = d.inputs, next.GetResourceVersion()
	// The same revisions are charged again only for what the object has grown by, such as a Java store.
	if growth := int64(next.(interface{ Size() int }).Size()) - o.Written.charged; growth > 0 {
		o.Written.charged += growth
		if d.mayWait != nil && next.GetResourceVersion() != current.GetResourceVersion() {
			s.charge(ctx, growth)
		}
	}
	return next, nil
}

func (s *Syncer) readAndApply(ctx context.Context, o *Object, d desired) (current, next client.Object, err error) {
	if current = d.current; current == nil {
		current = store.NewOutput(o.Key.Kind, client.ObjectKey{Namespace: o.Key.Namespace, Name: o.Key.Name})
		if o.Cached.Name != "" {
			err = client.IgnoreNotFound(s.Live.Get(ctx, client.ObjectKeyFromObject(current), current))
		}
	}
	if err == nil {
		next, err = d.apply(current)
	}
	return current, next, err
}

// checkPace lets the first try at a revision go ahead at once, and any other when the object's pace allows.
func (s *Syncer) checkPace(o *Object, d desired) error {
	retries := &o.retries
	if tried := kube.Merged(retries.tried, d.revisions); !maps.Equal(tried, retries.tried) {
		retries.tried, retries.tooOften = tried, false
		return nil
	}
	wait, tooOften := retries.pace.Take(time.Now())
	if tooOften && !retries.tooOften {
		s.warn(o, reason.ChangedTooOften, kube.ErrTooOften.Error())
	}
	if retries.tooOften = tooOften; wait == 0 {
		return nil
	}
	// An object that lacks only the team's latest CAs still has its bundles, so it does not count as failed.
	hasBundles := o.unedited() && maps.Equal(o.Written.Revisions, d.revisions)
	if tooOften && !hasBundles && o.Failure.Message == "" {
		o.Failure.Message = kube.ErrTooOften.Error()
	}
	return waitError{wait}
}

// outcomes collects the results for one namespace's objects, so that a failure with one does not hold up the others.
type outcomes struct {
	keys  []Key
	waits []time.Duration
	err   error
}

// record stores an object's record, with how its sync ended.
func (s *Syncer) record(all *outcomes, o *Object, err error) {
	postponed, mustWait := errors.AsType[waitError](err)
	switch {
	case err == nil:
		o.Failure = Failure{}
		if o.blockers.includeWorkload() {
			all.waits = append(all.waits, max(time.Until(o.blockers.recheckAt), kube.CacheLag))
		}
	case mustWait:
		all.waits = append(all.waits, postponed.wait)
	case kube.CacheBehind(err):
		all.waits = append(all.waits, kube.CacheLag)
	default:
		failure, isFinal := errors.AsType[Failure](err)
		if !isFinal {
			failure.Message = err.Error()
			all.err = errors.Join(all.err, fmt.Errorf("writing %s %s: %w", o.Key.Kind, o.Key.Name, err))
		}
		if failure.EmptyBundle == "" && failure.Message != o.Failure.Message {
			s.warn(o, reason.NotWritten, failure.Message)
		}
		o.Failure = failure
	}
	all.keys = append(all.keys, o.Key)
	s.Records.put(o.Key, o.Record)
}
