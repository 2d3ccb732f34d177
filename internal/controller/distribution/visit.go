package distribution

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
)

// waitError holds a write back. It is no failure: the object is visited again after the wait.
type waitError struct{ wait time.Duration }

func (e *waitError) Error() string { return fmt.Sprint("the write waits for ", e.wait) }

// round collects the visits to one namespace's objects, so that none of them holds up another.
type round struct {
	places []place
	// waits say how soon to come back.
	waits []time.Duration
	err   error
}

func (r *round) result() (reconcile.Result, error) {
	if r.err != nil || len(r.waits) == 0 {
		return reconcile.Result{}, r.err
	}
	return reconcile.Result{RequeueAfter: slices.Min(r.waits)}, nil
}

// visit runs deliver on an object's entry in the ledger, and records how that ended.
func (d *distributor) visit(r *round, at place, uid types.UID, deliver func(*entry) error) {
	earlier, _ := d.ledger.get(at)
	now := earlier
	err := deliver(&now)
	if now.tooOften && !earlier.tooOften {
		kube.Warn(d.events, at.reference(uid), reason.ChangedTooOften, "Deliver", kube.ErrTooOften.Error())
	}
	held, mustWait := errors.AsType[*waitError](err)
	empty, lacksContent := errors.AsType[*noContentError](err)
	switch {
	case err == nil:
		now.failure, now.lacking = "", ""
		if now.waitsForWorkload() {
			r.waits = append(r.waits, max(time.Until(now.recheckAt), kube.CacheLag))
		}
	case mustWait:
		r.waits = append(r.waits, held.wait)
	case kube.CacheBehind(err):
		r.waits = append(r.waits, kube.CacheLag)
	case lacksContent:
		now.failure, now.lacking = err.Error(), empty.bundle
	default:
		if now.failure, now.lacking = err.Error(), ""; now.failure != earlier.failure {
			kube.Warn(d.events, at.reference(uid), reason.NotWritten, "Deliver", now.failure)
		}
		if _, needsAPerson := errors.AsType[*takeoverError](err); !needsAPerson {
			r.err = errors.Join(r.err, fmt.Errorf("writing %s %s: %w", at.kind, at.name, err))
		}
	}
	r.places = append(r.places, at)
	d.ledger.put(at, now)
}

// order is what one object should hold.
type order struct {
	// version is the object's in the cache, and empty if there is no such object.
	version string
	// inputs stands for everything that its bytes depend on.
	inputs string
	// revisions holds that of each bundle in it. No tenant can change one.
	revisions map[string]string
	// budgeted returns the size of the write if it can wait for the write budget, and otherwise zero.
	budgeted func() (int64, error)
	// write reads the object, and writes it if it differs.
	write func() (before, after client.Object, err error)
}

// carryOut has an object written if it may differ from the order, as soon as two limits allow. A
// bundle's new revision counts against the write budget, which all namespaces share. Whatever else
// makes work is the namespace's own doing, and goes by the object's own pace.
func (d *distributor) carryOut(ctx context.Context, last *entry, o order) error {
	if last.inputs == o.inputs && last.version == o.version {
		return nil
	}
	d.restoreBudget(ctx)
	bytes, err := o.budgeted()
	if err != nil {
		return err
	}
	if bytes > 0 {
		if err := d.budget.allow(bytes, time.Now()); err != nil {
			// The bundles' status says when the rollout goes on.
			d.ledger.changed.Send()
			return err
		}
	}
	if err := last.takeTurn(o); err != nil {
		return err
	}
	before, after, err := o.write()
	if err != nil {
		return err
	}
	if !maps.Equal(last.revisions, o.revisions) {
		last.revisions, last.revised, last.paid = o.revisions, time.Now(), 0
	}
	// The same revisions are charged again only for what the object has grown by, such as a Java store.
	if unpaid := sizeOf(after) - last.paid; unpaid > 0 {
		last.paid += unpaid
		if after.GetResourceVersion() != before.GetResourceVersion() {
			d.spend(ctx, unpaid)
		}
	}
	last.inputs, last.version = o.inputs, after.GetResourceVersion()
	return nil
}

// takeTurn lets the first try at a bundle's revision go ahead at once, and any other when its pace allows.
func (e *entry) takeTurn(o order) error {
	if tried := kube.Merged(e.tried, o.revisions); !maps.Equal(tried, e.tried) {
		e.tried, e.tooOften = tried, false
		return nil
	}
	var wait time.Duration
	if wait, e.tooOften = e.pace.Take(time.Now()); wait == 0 {
		return nil
	}
	// An object that lacks only the team's latest CAs still has its bundles.
	hasBundles := e.version == o.version && maps.Equal(e.revisions, o.revisions)
	if e.tooOften && !hasBundles && e.failure == "" {
		e.failure = kube.ErrTooOften.Error()
	}
	return &waitError{wait}
}
