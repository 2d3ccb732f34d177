package survey

import (
	"context"
	"fmt"
	"slices"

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
			s.problem(reason.RestartInVain, "see trustloom explain for one of its pods, then run "+s.command("restart"), "%s was restarted, and its new pods have the same fault", restart.Reference)
		case rollout.Refused:
			s.problem(reason.RestartFailed, s.command("restart"), "the controller could not restart %s", restart.Reference)
		}
	}
	return s.warnIfForbidden(err, "the controller's restarts")
}

// howToRestart returns the next step for these pods or templates.
func (s *survey) howToRestart(verdicts []rollout.Verdict) string {
	next := justWait
	for _, verdict := range verdicts {
		if !verdict.Replaceable {
			continue
		}
		heldUp := slices.ContainsFunc(s.report.Restarts, func(r rollout.Record) bool {
			return r.Namespace == verdict.Namespace && (r.Phase == rollout.Stuck || r.Phase == rollout.InVain || r.Phase == rollout.Refused)
		})
		if !verdict.Automatic || heldUp || verdict.Owner == nil || verdict.Owner.APIVersion != "apps/v1" {
			return s.command("restart")
		}
		next = "let the controller restart them; " + s.command("restart --dry-run") + " lists any that it cannot"
	}
	return next
}
