package restart

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
)

// plan sorts what needs a restart into what is restarted and what is left.
type plan struct {
	// due are restarted, and held are left because of an objection.
	due, held []*rollout.Workload
	// leftPods counts the pods that no restart can replace.
	leftPods int
	// notes has a line for each thing that is left, and for what could not be looked at.
	notes     []string
	notBefore time.Time
}

// selectPods has the survey mark the pods of the named workloads, or else those that match the selector.
func (r *restarter) selectPods(ctx context.Context) error {
	if len(r.Named) == 0 {
		r.Survey.Selectors = []labels.Selector{r.Selector}
	}
	for _, object := range r.Named {
		selector, err := object.PodSelector(ctx, r.client, r.Survey.Namespace)
		if err != nil {
			return err
		}
		r.Survey.Selectors = append(r.Survey.Selectors, selector)
	}
	return nil
}

// selects applies the selector to a workload's labels together with those of its template.
func (r *restarter) selects(w *rollout.Workload) bool {
	if len(r.Named) == 0 {
		return r.Selector.Matches(labels.Merge(w.Object.GetLabels(), w.Template().Labels))
	}
	return slices.ContainsFunc(r.Named, func(named survey.Object) bool { return named.Kind.Kind == w.Kind && named.Name == w.Name })
}

func (r *restarter) plan(ctx context.Context, report *survey.Report) (*plan, error) {
	var verdicts []rollout.Verdict
	p, selected := &plan{}, map[client.ObjectKey]bool{}
	for _, pod := range report.Pods.Items {
		selected[client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name}] = pod.Selected
		if !survey.EndsByItself(pod.Verdict) {
			verdicts = append(verdicts, pod.Verdict)
		} else if pod.Selected && pod.Replaceable {
			p.note("note: pod %s/%s belongs to Job %.253s, and is left to finish", pod.Namespace, pod.Name, pod.Owner.Name)
		}
	}
	all, err := rollout.NewPlan(ctx, r.client, append(verdicts, report.DaemonSets...))
	if err != nil {
		return nil, err
	}
	p.notBefore = all.NotBefore
	for _, pod := range all.Left {
		if selected[pod.ObjectKey] {
			p.leftPods++
			p.note("cannot restart pod %s: %s", pod.ObjectKey, pod.Why)
		}
	}
	for _, w := range all.Workloads {
		if !r.selects(w) {
			continue
		}
		objection, err := report.Objection(ctx, w)
		if err != nil {
			return nil, err
		}
		if objection.Reason == "" || r.overrules(objection.Reason) {
			p.due = append(p.due, w)
		} else {
			p.held = append(p.held, w)
			p.note("left %s: %s", w, objection)
		}
	}
	if len(report.Forbidden) > 0 {
		p.note("note: not looked at, for lack of permission: %s", strings.Join(report.Forbidden, "; "))
	}
	return p, nil
}

// overrules reports whether the command line sets an objection aside. Nothing does that for the policy never.
func (r *restarter) overrules(code string) bool {
	return code != reason.RestartNever && len(r.Named) > 0 || code == reason.WouldBeDown && r.AllowDowntime
}

func (p *plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

// leftOver returns an error if anything stays as it is until a person acts.
func (p *plan) leftOver() error {
	var left []string
	if p.leftPods > 0 {
		left = append(left, cli.Count(p.leftPods, "pod")+" cannot be restarted")
	}
	if len(p.held) > 0 {
		left = append(left, cli.Count(len(p.held), "workload")+" left alone")
	}
	if len(left) == 0 {
		return nil
	}
	return fmt.Errorf("%s; each is listed with what to do", strings.Join(left, ", and "))
}
