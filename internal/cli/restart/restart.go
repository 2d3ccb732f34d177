// Package restart is the verb that rolls the workloads whose pods are not what admission would give now.
package restart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/survey"
)

// Options configure Run.
type Options struct {
	// Survey must have a Selector.
	Survey survey.Options
	DryRun bool
	// Parallel is how many workloads roll at a time.
	Parallel int
	// Timeout is how long a rollout may go without progress.
	Timeout time.Duration
	Out     io.Writer
}

type restarter struct {
	Options
	client client.Client
	// uninstalled is true if trustloom is gone. Restarts then take the CAs away, so that cleanup can finish.
	uninstalled bool
}

// Run restarts what needs it. It fails if a workload does not come back, or a pod is left.
func Run(ctx context.Context, c client.Client, options Options) error {
	r := &restarter{Options: options, client: c}
	report, err := r.awaitDelivery(ctx)
	if errors.Is(err, survey.ErrNotInstalled) {
		report, err = r.findLeftovers(ctx)
	}
	if err != nil {
		return err
	}
	plan, err := r.plan(ctx, report)
	if err != nil {
		return err
	}
	for _, pod := range plan.Left {
		cli.Linef(r.Out, "cannot restart pod %s: %s", pod.ObjectKey, pod.Why)
	}
	switch {
	case len(plan.Workloads) == 0:
		cli.Linef(r.Out, "no workload to restart")
	case r.DryRun:
		for _, w := range plan.Workloads {
			cli.Linef(r.Out, "would restart %s", describe(w))
		}
	case !report.Install.Injecting && !r.uninstalled:
		return errors.New("nothing was restarted, since the webhook is down and new pods would get no CAs; see trustloom status")
	default:
		// The controller's clock may be ahead of this one.
		time.Sleep(min(time.Until(plan.NotBefore), 2*time.Second))
		if err := r.roll(ctx, plan.Workloads); err != nil {
			return err
		}
		if err := r.confirm(ctx); err != nil {
			return err
		}
	}
	if len(plan.Left) > 0 && !r.DryRun {
		return fmt.Errorf("%s cannot be restarted; each is listed with what to do", cli.Count(len(plan.Left), "pod"))
	}
	return nil
}

// plan applies the selector: to a workload's labels together with those of its template, and to a pod that is left.
func (r *restarter) plan(ctx context.Context, report *survey.Report) (*rollout.Plan, error) {
	plan, err := rollout.NewPlan(ctx, r.client, append(report.Pods.Verdicts(), report.DaemonSets...))
	if err != nil {
		return nil, err
	}
	selected := map[client.ObjectKey]bool{}
	for _, pod := range report.Pods.Items {
		selected[client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name}] = pod.Selected
	}
	plan.Left = slices.DeleteFunc(plan.Left, func(pod rollout.LeftPod) bool { return !selected[pod.ObjectKey] })
	plan.Workloads = slices.DeleteFunc(plan.Workloads, func(w *rollout.Workload) bool {
		return !r.Survey.Selector.Matches(labels.Merge(w.Object.GetLabels(), w.Template().Labels))
	})
	return plan, nil
}

func describe(w *rollout.Workload) string {
	if w.Pods == 0 {
		return w.String() + ", for its template"
	}
	return w.String() + ", for " + cli.Count(w.Pods, "pod")
}

func (r *restarter) gather(ctx context.Context) (*survey.Report, error) {
	if r.uninstalled {
		return survey.GatherLeftovers(ctx, r.client, r.Survey)
	}
	return survey.Gather(ctx, r.client, r.Survey)
}

// findLeftovers reports what pods still have after an uninstall. It fails if a part of the install remains,
// so that one deleted Deployment does not cost pods their CAs.
func (r *restarter) findLeftovers(ctx context.Context) (*survey.Report, error) {
	if inPart, err := kube.AnyOfInstall(ctx, r.client); err != nil {
		return nil, err
	} else if inPart {
		return nil, errors.New("nothing was restarted, since the webhook's Deployment is gone and the rest of trustloom is not; run helm upgrade --reuse-values, or helm uninstall")
	}
	r.uninstalled = true
	report, err := r.gather(ctx)
	if err != nil {
		return nil, err
	} else if report.OK {
		return nil, survey.ErrNotInstalled
	}
	cli.Linef(r.Out, "trustloom is not installed, so a restart takes its CAs and tolerations away")
	return report, nil
}

// awaitDelivery returns a report once no change is on its way to the namespaces. An earlier restart would miss the change.
func (r *restarter) awaitDelivery(ctx context.Context) (*survey.Report, error) {
	deadline := time.Now().Add(r.Timeout)
	for first := true; ; first = false {
		report, err := r.gather(ctx)
		if err != nil || !report.Delivering || r.DryRun {
			return report, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("nothing was restarted, since the CAs are still on their way after %s: %s", r.Timeout, report.Progress())
		}
		if first {
			cli.Linef(r.Out, "waiting for the CAs to reach the namespaces")
		}
		time.Sleep(2 * time.Second)
	}
}

// roll restarts the workloads, Parallel at a time. After a failure it starts no more, and waits for those in progress.
func (r *restarter) roll(ctx context.Context, waiting []*rollout.Workload) (failure error) {
	type outcome struct {
		name string
		err  error
	}
	outcomes := make(chan outcome)
	for running := 0; running > 0 || len(waiting) > 0 && failure == nil; {
		if running < r.Parallel && len(waiting) > 0 && failure == nil {
			w, name := waiting[0], waiting[0].String()
			waiting, running = waiting[1:], running+1
			cli.Linef(r.Out, "restarting %s", describe(w))
			go func() { outcomes <- outcome{name, r.restart(ctx, w)} }()
			continue
		}
		ended := <-outcomes
		if running--; ended.err != nil {
			failure = errors.Join(failure, fmt.Errorf("stopped at %s: %w", ended.name, ended.err))
		} else {
			cli.Linef(r.Out, "restarted %s", ended.name)
		}
	}
	for _, w := range waiting {
		cli.Linef(r.Out, "not restarted: %s", w)
	}
	return failure
}

func (r *restarter) restart(ctx context.Context, w *rollout.Workload) (err error) {
	generation := w.Object.GetGeneration()
	if r.uninstalled && w.Kind == "DaemonSet" {
		_, err = rollout.Revert(ctx, r.client, w.Object, false)
	}
	// If Revert changed the template, the rollout has begun already.
	if err == nil && w.Object.GetGeneration() == generation {
		err = w.Start(ctx, r.client, time.Now())
	}
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	return w.Await(ctx, r.client, r.Timeout, func(stuck error) error { return stuck })
}

// confirm looks again, since the webhook may have gone down or the CAs changed in the meantime.
func (r *restarter) confirm(ctx context.Context) error {
	report, err := r.gather(ctx)
	if err != nil {
		return err
	}
	again, err := r.plan(ctx, report)
	if err == nil && len(again.Workloads) > 0 {
		w := again.Workloads[0]
		err = fmt.Errorf("%s is still %s (%s); see trustloom status", w, w.Faults[0].State, w.Faults[0].Message)
	}
	return err
}
