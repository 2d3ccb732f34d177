// Package restart is the verb that rolls the workloads whose pods are not what admission would give now.
package restart

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/survey"
)

const pollPause = 500 * time.Millisecond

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
	// uninstalled is true where restarts take the CAs away, so that cleanup can finish.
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
	plan, err := rollout.NewPlan(ctx, c, report, r.Survey.Selector)
	if err != nil {
		return err
	}
	for _, line := range plan.Left {
		cli.Linef(r.Out, "cannot restart %s", line)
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

// findLeftovers makes sure that all of the install is gone, so that one deleted Deployment costs no pod its CAs.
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

// awaitDelivery keeps a restart from coming before the change that it is for.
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
		time.Sleep(4 * pollPause)
	}
}

// roll starts no workload after one has failed, and sees those that are under way to their end.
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
	generation := w.GetGeneration()
	if r.uninstalled && w.Kind == "DaemonSet" {
		_, err = rollout.Revert(ctx, r.client, w.Object, false)
	}
	// A template that was reverted rolls already.
	if err == nil && w.GetGeneration() == generation {
		err = w.Start(ctx, r.client, time.Now())
	}
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	watch := rollout.Watch{Kind: w.Kind, Key: client.ObjectKeyFromObject(w), Patience: r.Timeout}
	for {
		time.Sleep(pollPause)
		if done, stuck := watch.Look(ctx, r.client); done || stuck != nil {
			return stuck
		}
	}
}

// confirm looks again, since the webhook may have gone down or the CAs changed in the meantime.
func (r *restarter) confirm(ctx context.Context) error {
	report, err := r.gather(ctx)
	if err != nil {
		return err
	}
	again, err := rollout.NewPlan(ctx, r.client, report, r.Survey.Selector)
	if err == nil && len(again.Workloads) > 0 {
		w := again.Workloads[0]
		err = fmt.Errorf("%s is still %s (%s); see trustloom status", w, w.Faults[0].State, w.Faults[0].Message)
	}
	return err
}
