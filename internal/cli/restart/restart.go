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
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
)

// Options configure Run.
type Options struct {
	Survey survey.Options
	// Named limits the restart to these workloads of Survey.Namespace. If there are none, Selector chooses.
	Named                 []survey.Object
	Selector              labels.Selector
	DryRun, AllowDowntime bool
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
	if err := r.selectPods(ctx); err != nil {
		return cli.CouldNotLook(err)
	}
	report, err := r.awaitDelivery(ctx)
	if errors.Is(err, survey.ErrNotInstalled) {
		report, err = r.findLeftovers(ctx)
	}
	if err != nil {
		return err
	}
	plan, err := r.plan(ctx, report)
	if err != nil {
		return cli.CouldNotLook(err)
	}
	for _, note := range plan.notes {
		cli.Linef(r.Out, "%s", note)
	}
	switch {
	case len(plan.due) == 0:
		cli.Linef(r.Out, "no workload to restart")
	case r.DryRun:
		for _, w := range plan.due {
			cli.Linef(r.Out, "would restart %s", describe(w))
		}
	case !report.Install.Injecting && !r.uninstalled:
		return errors.New("nothing was restarted, since the webhook is down and new pods would get no CAs; see trustloom status")
	default:
		// The controller's clock may be ahead of this one.
		time.Sleep(min(time.Until(plan.notBefore), 2*time.Second))
		undone, err := r.roll(ctx, plan.due, report)
		if err != nil {
			return err
		}
		if err := r.confirm(ctx, plan, undone); err != nil {
			return err
		}
	}
	if r.DryRun {
		return nil
	}
	return plan.leftOver()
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

// confirm looks again, since the webhook may have gone down or the CAs changed in the meantime.
func (r *restarter) confirm(ctx context.Context, first *plan, undone []rollout.Reference) (failure error) {
	report, err := r.gather(ctx)
	if err != nil {
		return err
	}
	again, err := r.plan(ctx, report)
	if err != nil {
		return cli.CouldNotLook(err)
	}
	for _, w := range slices.Concat(again.due, again.held) {
		switch {
		case slices.ContainsFunc(first.held, func(held *rollout.Workload) bool { return held.UID == w.UID }):
		case slices.Contains(undone, w.Reference):
			failure = errors.Join(failure, r.recordUndone(ctx, w))
		default:
			failure = errors.Join(failure, fmt.Errorf("%s is still %s (%s); see trustloom status", w, w.Faults[0].State, w.Faults[0].Message))
		}
	}
	return failure
}
