package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// annotation is kubectl's, which deployment tools know to leave alone.
const annotation = "kubectl.kubernetes.io/restartedAt"

// Start has the workload replace its pods by its own strategy.
func (w *Workload) Start(ctx context.Context, writer client.Writer, now time.Time) error {
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, annotation, now.UTC().Format(time.RFC3339))
	return writer.Patch(ctx, w.Object, client.RawPatch(types.MergePatchType, patch))
}

// WasStarted reports whether a call of Start at that time, or a later restart, has reached a workload.
func WasStarted(ctx context.Context, reader client.Reader, kind string, key client.ObjectKey, at time.Time) (bool, error) {
	w := Workload{Object: emptyOf(kind)}
	if err := reader.Get(ctx, key, w.Object); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	last, _ := time.Parse(time.RFC3339, w.Template().Annotations[annotation])
	return !last.Before(at.Truncate(time.Second)), nil
}

// Watch follows one workload's rollout.
type Watch struct {
	Kind string
	Key  client.ObjectKey
	// Patience is how long it may go without one more new pod.
	Patience time.Duration

	furthest int32
	deadline time.Time
}

// Look reads the workload once. done is also true if it is gone. stuck is set while it is overdue.
func (w *Watch) Look(ctx context.Context, reader client.Reader) (done bool, stuck error) {
	if w.deadline.IsZero() {
		w.deadline = time.Now().Add(w.Patience)
	}
	object := emptyOf(w.Kind)
	if err := reader.Get(ctx, w.Key, object); err != nil {
		if apierrors.IsNotFound(err) || time.Now().Before(w.deadline) {
			return apierrors.IsNotFound(err), nil
		}
		return false, err
	}
	now, stalled := rolloutOf(object)
	switch {
	case now.done():
		return true, nil
	case now.observed && now.updated > w.furthest && stalled == nil:
		w.furthest, w.deadline = now.updated, time.Now().Add(w.Patience)
	case stalled != nil || time.Now().After(w.deadline):
		return false, errors.Join(fmt.Errorf("it did not come back, with %d of %d pods new and %d available; see kubectl -n %s describe %s %s",
			now.updated, now.wanted, now.available, w.Key.Namespace, w.Kind, w.Key.Name), stalled)
	}
	return false, nil
}

// rollout is how far a workload has come with its latest template.
type rollout struct {
	observed                          bool
	wanted, total, updated, available int32
}

func (r rollout) done() bool {
	return r.observed && r.updated >= r.wanted && r.total <= r.updated && r.available >= r.wanted
}

func rolloutOf(object client.Object) (rollout, error) {
	switch o := object.(type) {
	case *appsv1.Deployment:
		s := o.Status
		r := rollout{s.ObservedGeneration >= o.Generation, *o.Spec.Replicas, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas}
		for _, condition := range s.Conditions {
			if r.observed && condition.Type == appsv1.DeploymentProgressing && condition.Status == corev1.ConditionFalse {
				return r, errors.New(condition.Message)
			}
		}
		return r, nil
	case *appsv1.StatefulSet:
		s := o.Status
		return rollout{s.ObservedGeneration >= o.Generation, *o.Spec.Replicas, s.Replicas, s.UpdatedReplicas, s.AvailableReplicas}, nil
	case *appsv1.DaemonSet:
		s := o.Status
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			// It was restarted for its template's sake, and replaces no pod.
			return rollout{observed: s.ObservedGeneration >= o.Generation}, nil
		}
		return rollout{s.ObservedGeneration >= o.Generation, s.DesiredNumberScheduled, s.CurrentNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable}, nil
	}
	return rollout{}, fmt.Errorf("a %T has no rollout", object)
}
