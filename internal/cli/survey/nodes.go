package survey

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Nodes sums up the nodes that have a NodeTrust.
type Nodes struct {
	Current int     `json:"current"`
	Behind  []Entry `json:"behind"`
	// Unknown are those whose agent is turned off or dead. The message says what is left on each.
	Unknown []Entry `json:"unknown"`
}

func (s *survey) readNodes(ctx context.Context) (err error) {
	if s.Namespace != "" {
		s.notLookedAt("other namespaces, and nodes")
		return nil
	}
	all := s.nodeTrusts
	if all == nil {
		if all, err = s.NodeTrusts(ctx); all == nil {
			return err
		}
	}
	if len(all) == 0 {
		s.notLookedAt("nodes, since no agent reports on them")
	}
	report, holdingCAs := &s.report.Nodes, 0
	warned := map[string][]Entry{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		node := all[name]
		left := leftOn(node)
		// An agent that only merges is ready, although it is off for the node's own trust.
		if meta.IsStatusConditionPresentAndEqual(node.Status.Conditions, "Ready", metav1.ConditionUnknown) || s.agentOnlyMerges && len(left) > 0 {
			if len(left) > 0 {
				holdingCAs++
			} else {
				left = []string{"nothing of trustloom's in its own trust"}
			}
			report.Unknown = append(report.Unknown, Entry{node.Name, "its agent is off or dead, and left " + strings.Join(left, ", ")})
			continue
		}
		why := whyBehind(node)
		if why == "" {
			report.Current++
		} else {
			report.Behind = append(report.Behind, Entry{node.Name, why})
		}
		for _, problem := range node.Status.Problems {
			finding := policy.Finding{Message: problem.Message, Hint: problem.Hint}.String()
			others := warned[problem.Reason]
			if isRepeated := len(others) > 0 && others[len(others)-1].Name == node.Name; !isRepeated && !strings.Contains(why, finding) {
				warned[problem.Reason] = append(others, Entry{node.Name, finding})
			}
		}
	}
	s.adviseOnNodes(holdingCAs, warned)
	return nil
}

// adviseOnNodes takes the number of unknown nodes that still hold something, and the other nodes' warnings by reason.
func (s *survey) adviseOnNodes(holdingCAs int, warned map[string][]Entry) {
	report := s.report.Nodes
	if behind := report.Behind; len(behind) > 0 {
		s.problem(reason.NodesBehind, "see kubectl describe nodetrust "+behind[0].Name, "%s where a change is not in effect", cli.Count(len(behind), "node"))
	}
	if holdingCAs > 0 {
		s.problem(reason.AgentAway, "bring the agent back, with the chart's nodeAgent.enabled; to be rid of it, let it take the CAs off first, by taking nodes out of each bundle",
			"%s with trust that no agent keeps up to date", cli.Count(holdingCAs, "node"))
	}
	if len(report.Unknown) > 0 {
		s.notLookedAt(cli.Count(len(report.Unknown), "node") + " whose agent is off or dead")
	}
	for _, code := range slices.Sorted(maps.Keys(warned)) {
		first := warned[code][0]
		s.warn(code, "on %s, such as %s: %s", cli.Count(len(warned[code]), "node"), first.Name, first.Message)
	}
}

// whyBehind is empty if all that the node should have is in effect.
func whyBehind(node *v1alpha1.NodeTrust) string {
	ready := meta.FindStatusCondition(node.Status.Conditions, "Ready")
	merges := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionMergesImages)
	restart := meta.FindStatusCondition(node.Status.Conditions, reason.RestartNeeded)
	switch {
	// That a node cannot merge counts against its pods, which may have other targets.
	case ready != nil && ready.Status == metav1.ConditionFalse && (merges == nil || merges.Reason != ready.Reason):
		return ready.Message
	case restart != nil && restart.Status == metav1.ConditionTrue:
		return restart.Message
	}
	return ""
}

// leftOn lists what a node's agent last reported to have installed.
func leftOn(node *v1alpha1.NodeTrust) (left []string) {
	for _, bundle := range node.Status.Bundles {
		if bundle.Certificates > 0 {
			left = append(left, fmt.Sprintf("%s of TrustBundle %s at revision %s", cli.Count(bundle.Certificates, "CA"), bundle.Name, bundle.Revision))
		}
	}
	if profile := node.Status.TLSProfile; profile != "" {
		left = append(left, "the kubelet's TLS profile "+profile)
	}
	return left
}
