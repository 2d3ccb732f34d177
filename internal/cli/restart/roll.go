package restart

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
)

// errUndone says that a workload no longer has the restart annotation that it was given.
var errUndone = errors.New("the restart was undone")

// roll restarts the workloads, Parallel at a time. After a failure it starts no more, and waits for those in progress.
func (r *restarter) roll(ctx context.Context, waiting []*rollout.Workload, report *survey.Report) (undone []rollout.Reference, failure error) {
	type outcome struct {
		workload rollout.Reference
		deleted  []string
		err      error
	}
	outcomes := make(chan outcome)
	for running := 0; running > 0 || len(waiting) > 0 && failure == nil; {
		if running < r.Parallel && len(waiting) > 0 && failure == nil {
			w := waiting[0]
			waiting, running = waiting[1:], running+1
			cli.Linef(r.Out, "restarting %s", describe(w))
			go func() {
				deleted, err := r.restart(ctx, w, report)
				outcomes <- outcome{w.Reference, deleted, err}
			}()
			continue
		}
		ended := <-outcomes
		running--
		for _, pod := range ended.deleted {
			cli.Linef(r.Out, "deleted pod %s/%s, which was not ready and held up its StatefulSet", ended.workload.Namespace, pod)
		}
		switch {
		case errors.Is(ended.err, errUndone):
			undone = append(undone, ended.workload)
			cli.Linef(r.Out, "the restart of %s was undone", ended.workload)
		case ended.err != nil:
			failure = errors.Join(failure, fmt.Errorf("stopped at %s: %w", ended.workload, ended.err))
		default:
			cli.Linef(r.Out, "restarted %s", ended.workload)
		}
	}
	for _, w := range waiting {
		cli.Linef(r.Out, "not restarted: %s", w)
	}
	return undone, failure
}

// restart rolls one workload. It returns the names of the pods that it had to delete.
func (r *restarter) restart(ctx context.Context, w *rollout.Workload, report *survey.Report) (deleted []string, err error) {
	var started time.Time
	generation := w.Object.GetGeneration()
	if r.uninstalled && w.Kind == "DaemonSet" {
		_, err = rollout.Revert(ctx, r.client, w.Object, false)
	}
	// If Revert changed the template, the rollout has begun already.
	if err == nil && w.Object.GetGeneration() == generation {
		started = time.Now()
		err = w.Start(ctx, r.client, started)
	}
	set, isStatefulSet := w.Object.(*appsv1.StatefulSet)
	if err == nil && isStatefulSet {
		deleted, err = r.deleteUnready(ctx, set, report.Pods.Items)
	}
	if err != nil {
		return deleted, client.IgnoreNotFound(err)
	}
	if err := w.Await(ctx, r.client, r.Timeout, func(stuck error) error { return stuck }); err != nil {
		if isStatefulSet {
			err = errors.Join(err, r.nameUnready(ctx, set))
		}
		return deleted, err
	}
	undone, err := w.WasUndone(ctx, r.client, started)
	if undone {
		err = errUndone
	}
	return deleted, err
}

// deleteUnready deletes the pods of a StatefulSet that need the restart, were not ready before it, and still are not.
// The StatefulSet replaces no pod while one is not ready, and one that lacks a CA may never become so.
func (r *restarter) deleteUnready(ctx context.Context, set *appsv1.StatefulSet, listed []survey.Pod) (deleted []string, err error) {
	for _, before := range listed {
		if before.Ready || !before.Replaceable || before.Owner == nil || before.Owner.UID != set.UID {
			continue
		}
		// Until its controller has seen the restart, it would make the pod from the old template and replace it again.
		err := wait.PollUntilContextTimeout(ctx, time.Second/4, r.Timeout, true, func(ctx context.Context) (bool, error) {
			err := r.client.Get(ctx, client.ObjectKeyFromObject(set), set)
			return set.Status.ObservedGeneration >= set.Generation, err
		})
		if err != nil {
			return deleted, fmt.Errorf("waiting for Kubernetes to see the restart: %w", err)
		}
		pod, err := kube.Find[corev1.Pod](ctx, r.client, before.Namespace, before.Name)
		if err != nil {
			return deleted, err
		} else if pod == nil || pod.UID != before.UID || kube.IsReady(pod) {
			continue
		}
		if err := r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
			return deleted, errors.Join(err, heldUpBy(pod))
		}
		deleted = append(deleted, pod.Name)
	}
	return deleted, nil
}

// nameUnready says which pod a stuck StatefulSet waits for, if any.
func (r *restarter) nameUnready(ctx context.Context, set *appsv1.StatefulSet) error {
	named := survey.Object{Kind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Name: set.Name}
	pods, err := named.Pods(ctx, r.client, set.Namespace)
	for i := range pods {
		if !kube.IsReady(&pods[i]) {
			return heldUpBy(&pods[i])
		}
	}
	return err
}

func heldUpBy(pod *corev1.Pod) error {
	return fmt.Errorf("it waits for pod %s, which is not ready; mend the cause, then run kubectl -n %s delete pod %[1]s", pod.Name, pod.Namespace)
}

// recordUndone returns the error for an undone restart. It leaves an Event, so that status advises no second one.
func (r *restarter) recordUndone(ctx context.Context, w *rollout.Workload) error {
	finding, now := survey.Undone(w), metav1.Now()
	// The user may lack the right to write Events, and the error says it all.
	_ = r.client.Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: w.Namespace, GenerateName: "trustloom-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "apps/v1", Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, UID: w.UID},
		Source:         corev1.EventSource{Component: "trustloom"},
		Type:           corev1.EventTypeWarning, Reason: finding.Reason, Message: finding.Message,
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
	})
	return fmt.Errorf("%s: %s", w, finding)
}
