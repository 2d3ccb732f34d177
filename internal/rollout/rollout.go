package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// restartedAt is the annotation of kubectl rollout restart, which deployment tools know to leave alone.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// Await reads a workload every pollPause, or every stuckPause while it is stuck.
const pollPause, stuckPause = time.Second, 10 * time.Second

// Start has the workload replace its pods by its own strategy.
func (w *Workload) Start(ctx context.Context, writer client.Writer, now time.Time) error {
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, restartedAt, now.UTC().Format(time.RFC3339))
	return writer.Patch(ctx, w.Object, client.RawPatch(types.MergePatchType, patch))
}

func (r Reference) get(ctx context.Context, reader client.Reader) (*Workload, error) {
	w := &Workload{Reference: r, Object: emptyOf("apps/v1", r.Kind)}
	return w, reader.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Name}, w.Object)
}

// WasStarted reports whether a call of Start at that time, or a later restart, has reached the workload.
func (r Reference) WasStarted(ctx context.Context, reader client.Reader, at time.Time) (bool, error) {
	w, err := r.get(ctx, reader)
	return w.restartedSince(at), client.IgnoreNotFound(err)
}

// WasUndone reports whether the workload has lost what Start gave it at that time, as when an operator resets its template.
func (r Reference) WasUndone(ctx context.Context, reader client.Reader, started time.Time) (bool, error) {
	w, err := r.get(ctx, reader)
	return err == nil && !w.restartedSince(started), client.IgnoreNotFound(err)
}

func (w *Workload) restartedSince(at time.Time) bool {
	last, _ := time.Parse(time.RFC3339, w.Template().Annotations[restartedAt])
	return !last.Before(at.Truncate(time.Second))
}

// Await waits until the workload has rolled out or is gone.
//
// A rollout is stuck if it has had no new pod for the time patience, or has passed its own progress deadline.
// Await then calls onStuck at each poll, and gives up if that returns an error.
func (r Reference) Await(ctx context.Context, reader client.Reader, patience time.Duration, onStuck func(error) error) error {
	var mostUpdated int32
	deadline := time.Now().Add(patience)
	for pause := pollPause; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		w, err := r.get(ctx, reader)
		now := progressOf(w.Object)
		switch {
		case apierrors.IsNotFound(err) || err == nil && now.done():
			return nil
		case now.observed && now.updated > mostUpdated && now.failure == nil:
			mostUpdated, deadline, pause = now.updated, time.Now().Add(patience), pollPause
		case now.failure != nil || time.Now().After(deadline):
			stuck := fmt.Errorf("it did not come back, with %d of %d pods new and %d available; see kubectl -n %s describe %s %s",
				now.updated, now.wanted, now.available, r.Namespace, r.Kind, r.Name)
			if err := onStuck(cmp.Or(err, errors.Join(stuck, now.failure))); err != nil {
				return err
			}
			pause = stuckPause
		}
	}
}

// progress is how far a workload has come with its latest template.
type progress struct {
	observed                          bool
	wanted, total, updated, available int32
	// failure is set if a Deployment has passed its progress deadline.
	failure error
}

func (p progress) done() bool {
	return p.observed && p.updated >= p.wanted && p.total <= p.updated && p.available >= p.wanted
}

func progressOf(object client.Object) (p progress) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		s := o.Status
		p = progress{s.ObservedGeneration >= o.Generation, ptr.Deref(o.Spec.Replicas, 1), s.Replicas, s.UpdatedReplicas, s.AvailableReplicas, nil}
		for _, condition := range s.Conditions {
			if p.observed && condition.Type == appsv1.DeploymentProgressing && condition.Status == corev1.ConditionFalse {
				p.failure = errors.New(condition.Message)
			}
		}
	case *appsv1.StatefulSet:
		s := o.Status
		p = progress{s.ObservedGeneration >= o.Generation, ptr.Deref(o.Spec.Replicas, 1), s.Replicas, s.UpdatedReplicas, s.AvailableReplicas, nil}
	case *appsv1.DaemonSet:
		s := o.Status
		p.observed = s.ObservedGeneration >= o.Generation
		// With OnDelete the restart only updates the template, so there are no pods to wait for.
		if o.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
			p = progress{p.observed, s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable, nil}
		}
	}
	return p
}
