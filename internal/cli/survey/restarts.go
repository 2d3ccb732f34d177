package survey

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
)

func (s *survey) readRestarts(ctx context.Context) error {
	if s.scan.Settings.Restart == "" {
		return nil
	}
	restarts, err := rollout.ReadRecords(ctx, s.client, s.scan.Settings.ReleaseNamespace)
	for _, restart := range restarts {
		if s.scan.Namespaces[restart.Namespace] == nil {
			continue
		}
		s.report.Restarts = append(s.report.Restarts, restart)
		describe := fmt.Sprintf("see kubectl -n %s describe %s %s", restart.Namespace, restart.Kind, restart.Name)
		switch restart.Phase {
		case rollout.Stuck:
			s.problem(reason.RestartStuck, describe, "%s has not come back from its restart, and holds up the others in its namespace", restart.Reference)
		case rollout.InVain:
			if undone, _ := restart.WasUndone(ctx, s.client, restart.Started.Time); undone {
				s.undone.Insert(restart.UID)
				s.problem(reason.RestartUndone, "restart it by its owner's means, or delete its pods one at a time", "the controller's restart of %s was undone", restart.Reference)
				continue
			}
			s.problem(reason.RestartInVain, "see trustloom explain for one of its pods, then run "+s.command("restart"), "%s was restarted, and its new pods have the same fault", restart.Reference)
		case rollout.Refused:
			s.problem(reason.RestartFailed, s.command("restart"), "the controller could not restart %s", restart.Reference)
		}
	}
	return s.IgnoreForbidden(err, "the controller's restarts")
}

// EndsByItself reports whether a pod belongs to a Job. Its work would be lost in a restart, and the next Job gets new pods.
func EndsByItself(pod rollout.Verdict) bool {
	return pod.Owner != nil && pod.Owner.APIVersion == "batch/v1" && pod.Owner.Kind == "Job"
}

// mostOwnersRead bounds the reads that go into one piece of advice.
const mostOwnersRead = 20

// howToRestart returns the next step for these pods or templates.
func (s *survey) howToRestart(ctx context.Context, verdicts []rollout.Verdict) string {
	var byHand []rollout.Verdict
	next, owners := justWait, sets.New[types.UID]()
	for _, verdict := range verdicts {
		switch {
		case !verdict.Replaceable || EndsByItself(verdict):
		case s.controllerRestarts(verdict):
			next = "let the controller restart them; " + s.command("restart --dry-run") + " lists any that it cannot"
		case verdict.Owner == nil:
			byHand = append(byHand, verdict)
		case !owners.Has(verdict.Owner.UID) && len(owners) < mostOwnersRead:
			owners.Insert(verdict.Owner.UID)
			byHand = append(byHand, verdict)
		}
	}
	if len(byHand) == 0 {
		return next
	}
	advice := s.adviceBesidesRestart(ctx, byHand)
	if advice == "" {
		return s.command("restart")
	} else if len(byHand) > 1 {
		advice += "; " + s.command("restart --dry-run") + " lists the others"
	}
	return advice
}

func (s *survey) controllerRestarts(verdict rollout.Verdict) bool {
	heldUp := slices.ContainsFunc(s.report.Restarts, func(r rollout.Record) bool {
		return r.Namespace == verdict.Namespace && (r.Phase == rollout.Stuck || r.Phase == rollout.InVain || r.Phase == rollout.Refused)
	})
	return verdict.Automatic && !heldUp && verdict.Owner != nil && verdict.Owner.APIVersion == "apps/v1"
}

// adviceBesidesRestart says what to do about one of these if trustloom restart would mend none of them.
// It is empty if that would mend any, or if the owners cannot be read.
func (s *survey) adviceBesidesRestart(ctx context.Context, verdicts []rollout.Verdict) (advice string) {
	plan, err := rollout.NewPlan(ctx, s.client, verdicts)
	if err != nil {
		return ""
	}
	if len(plan.Left) > 0 {
		advice = fmt.Sprintf("pod %s: %s", plan.Left[0].ObjectKey, plan.Left[0].Why)
	}
	for _, w := range plan.Workloads {
		objection, _ := s.report.Objection(ctx, w)
		if objection.Reason == "" {
			return ""
		}
		advice = fmt.Sprintf("%s: %s", w, objection)
	}
	return advice
}
