// Package status shows a survey to a person, and waits for one that finds nothing wrong.
package status

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// longestList keeps the screen short. The JSON has everything.
const longestList = 5

type screen struct{ strings.Builder }

func (s *screen) section(title, summary string, details ...string) {
	cli.Linef(s, "%-11s %s", title, summary)
	s.details(details)
}

func (s *screen) details(lines []string) {
	if more := len(lines) - longestList; more > 1 {
		lines = append(lines[:longestList:longestList], fmt.Sprintf("and %d more; -o json lists them", more))
	}
	for _, line := range lines {
		cli.Linef(s, "%-11s   %s", "", kube.Shorten(line, 300))
	}
}

// Screen formats the report for a person. It ends with the next step, and with what was and was not checked.
func Screen(r *survey.Report, now time.Time) string {
	var s screen
	components := strings.Join(lines(r.Install.Components, func(c survey.Component) string {
		return fmt.Sprintf("%s %d/%d", c.Name, c.Ready, c.Wanted)
	}), ", ")
	s.section("Install", either(components == "", "the webhook answers from", components+" ready in")+" namespace "+r.Install.Namespace)
	if len(r.Bundles) == 0 {
		s.section("Bundle", "none")
	}
	for _, bundle := range r.Bundles {
		summary := fmt.Sprintf("%s, %s, revision %s", bundle.Name, either(bundle.Ready, "ready", "not ready"), cmp.Or(bundle.Revision, "none"))
		if nodes := bundle.Nodes; nodes != nil {
			summary += fmt.Sprintf("; written to %d of %s", nodes.Current, cli.Count(nodes.Current+nodes.Pending+nodes.Failed, "node"))
		}
		s.section("Bundle", summary, lines(bundle.CAs, func(ca v1alpha1.CAStatus) string { return DescribeCA(ca, now) })...)
		s.details(lines(bundle.Distrusted, func(ca v1alpha1.DistrustedCA) string {
			return fmt.Sprintf("distrusts %s (%.8s)", cmp.Or(ca.Subject, "a CA that has not been found"), ca.SHA256)
		}))
	}
	s.section("Namespaces", fmt.Sprintf("%d current, %d behind", r.Namespaces.Current, len(r.Namespaces.Behind)), lines(r.Namespaces.Behind, describeEntry)...)
	if fallback := r.Namespaces.ByConfigMap; r.Namespaces.Projected+len(fallback) > 0 {
		s.section("Delivery", fmt.Sprintf("%s by ClusterTrustBundle, %d by ConfigMap", cli.Count(r.Namespaces.Projected, "namespace"), len(fallback)), lines(fallback, describeEntry)...)
	}
	s.nodes(r.Nodes)
	s.pods(r.Pods)
	if len(r.DaemonSets) > 0 {
		s.section("DaemonSets", fmt.Sprint(len(r.DaemonSets), " outdated"), lines(r.DaemonSets, describeVerdict)...)
	}
	if len(r.Restarts) > 0 {
		s.section("Restarts", fmt.Sprint(len(r.Restarts), " by the controller"), lines(r.Restarts, func(restart rollout.Record) string {
			return fmt.Sprintf("%-7s %s: %s", restart.Phase, restart.Reference, restart.Message)
		})...)
	}
	for _, signer := range r.Signers {
		summary := fmt.Sprintf("%s (%s), %s", signer.Name, signer.SignerName, either(signer.Ready, "signing", "not signing"))
		s.section("Signer", summary+either(len(signer.TrustBundles) > 0, ", guarded by "+strings.Join(signer.TrustBundles, ", "), ", not guarded"))
		if signer.CA != nil {
			s.details([]string{DescribeCA(*signer.CA, now)})
		}
		s.details(lines(signer.SignedWith, func(ca survey.UsedCA) string {
			return fmt.Sprintf("keep %s (%.8s) until %s, when its last certificate expires", ca.Subject, ca.SHA256, ca.LastExpiry.UTC().Format(time.RFC3339))
		}))
	}
	if len(r.Signers)+len(r.Requests) > 0 {
		s.section("Requests", fmt.Sprint(len(r.Requests), " pending"), lines(r.Requests, func(request survey.Request) string {
			return fmt.Sprintf("%s for %s, %s for %s%s", path.Join(request.Namespace, request.Name), request.SignerName,
				either(request.Approved, "unsigned", "undecided"), now.Sub(request.Created.Time).Round(time.Second), either(request.Message == "", "", ": "+request.Message))
		})...)
	}
	s.verdict(r)
	return s.String()
}

func (s *screen) nodes(nodes survey.Nodes) {
	if nodes.Current+len(nodes.Behind)+len(nodes.Unknown) == 0 {
		return
	}
	s.section("Nodes", fmt.Sprintf("%d current, %d behind, %d unknown", nodes.Current, len(nodes.Behind), len(nodes.Unknown)))
	s.details(lines(nodes.Behind, func(node survey.Entry) string { return "behind  " + describeEntry(node) }))
	s.details(lines(nodes.Unknown, func(node survey.Entry) string { return "unknown " + describeEntry(node) }))
}

func (s *screen) pods(pods survey.Pods) {
	// Most clusters never have these two.
	shown := slices.DeleteFunc(slices.Clone(survey.States), func(state drift.PodState) bool {
		return (state == drift.PodUnmerged || state == drift.PodSurplus) && pods.Counts[state] == 0
	})
	s.section("Pods", strings.Join(lines(shown, func(state drift.PodState) string { return fmt.Sprint(pods.Counts[state], " ", state) }), ", "))
	byState, skippedByChoice := map[drift.PodState][]string{}, map[string]int{}
	for _, pod := range pods.Items {
		if pod.Message == "" {
			skippedByChoice[pod.Reason]++
			continue
		}
		byState[pod.State] = append(byState[pod.State], describeVerdict(pod.Verdict))
	}
	for _, state := range []drift.PodState{drift.PodMissed, drift.PodSurplus, drift.PodUnmerged, drift.PodStale, drift.PodBehind, drift.PodCurrent, drift.PodSkipped} {
		s.details(byState[state])
	}
	if len(skippedByChoice) > 0 {
		s.details([]string{"skipped " + strings.Join(lines(slices.Sorted(maps.Keys(skippedByChoice)), func(code string) string {
			return fmt.Sprint(skippedByChoice[code], " ", code)
		}), ", ")})
	}
}

func (s *screen) verdict(r *survey.Report) {
	s.WriteString("\n")
	for _, finding := range r.Findings {
		if finding.Severity == policy.Warning && finding.Reason != reason.NotLookedAt {
			cli.Linef(s, "Warning: %s [%s]", finding.Message, finding.Reason)
		}
	}
	if problems := r.Findings.Refusals(); len(problems) > 0 {
		s.WriteString("Needs attention:\n")
		for _, problem := range problems {
			cli.Linef(s, "  - %s [%s]", problem.Message, problem.Reason)
		}
		cli.Linef(s, "Next: %s", problems[0].Hint)
	} else if slices.ContainsFunc(r.Bundles, func(b survey.Bundle) bool { return len(b.CAs) > 1 }) {
		cli.Linef(s, "Next: go on, if you are rotating; before you drop a CA, replace what it issued, which status cannot see")
	}
	last := whatHolds(r) + " Not looked at: " + strings.Join(r.NotLookedAt, "; ") + "."
	if len(r.Forbidden) > 0 {
		last += " Nor, for lack of permission: " + strings.Join(r.Forbidden, "; ") + "."
	}
	cli.Linef(s, "%s", last)
}

// whatHolds counts what was found to have the current CAs, out of all that should have them.
func whatHolds(r *survey.Report) string {
	pods := -r.Pods.Counts[drift.PodSkipped]
	for _, count := range r.Pods.Counts {
		pods += count
	}
	counts := fmt.Sprintf("%d of %s, %d of %s", r.Pods.Counts[drift.PodCurrent], cli.Count(pods, "pod"),
		r.Namespaces.Current, cli.Count(r.Namespaces.Current+len(r.Namespaces.Behind), "namespace"))
	if nodes := r.Nodes.Current + len(r.Nodes.Behind) + len(r.Nodes.Unknown); nodes > 0 {
		counts += fmt.Sprintf(", %d of %s", r.Nodes.Current, cli.Count(nodes, "node"))
	}
	return "Current: " + counts + "."
}

func describeEntry(e survey.Entry) string { return e.Name + ": " + e.Message }

func describeVerdict(j rollout.Verdict) string {
	return fmt.Sprintf("%-7s %s/%s: %s", either(j.State == drift.PodCurrent, "in part", string(j.State)), j.Namespace, j.Name, j.Message)
}

// DescribeCA gives a CA's name, the start of its fingerprint and its expiry.
func DescribeCA(ca v1alpha1.CAStatus, now time.Time) string {
	expiry := "EXPIRED " + ca.NotAfter.UTC().Format(time.DateOnly)
	if left := ca.NotAfter.Sub(now); left > 0 {
		expiry = fmt.Sprintf("expires %s, in %s", ca.NotAfter.UTC().Format(time.DateOnly), cli.Count(int((ca.NotAfter.Unix()-now.Unix())/86400), "day"))
	}
	return fmt.Sprintf("%s (%.8s), %s", ca.Subject, ca.SHA256, expiry)
}

func lines[T any](items []T, spell func(T) string) []string {
	spelt := make([]string, len(items))
	for i, item := range items {
		spelt[i] = spell(item)
	}
	return spelt
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
