package agent

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	conditionReady   = "Ready"
	conditionRestart = reason.RestartNeeded

	mostProblems   = 50
	longestMessage = 1024
)

// describe gives the node's status, and says whether every bundle for the node is in effect.
func describe(p plan, outcome installer.Outcome, earlier *v1alpha1.NodeTrust) (status v1alpha1.NodeTrustStatus, verified bool) {
	if earlier != nil {
		status.Conditions = slices.Clone(earlier.Status.Conditions)
	}
	status.OperatingSystem = runtime.GOOS
	if p.wish.Kubelet != nil {
		status.TLSProfile = p.wish.Kubelet.Profile
	}

	verified = true
	var revisions []string
	for _, grant := range p.wish.Grants {
		state := cmp.Or(p.behind[grant.Bundle], stateOf(grant, outcome))
		verified = verified && (state == v1alpha1.NodeBundleCurrent || state == v1alpha1.NodeBundleRetained)
		status.Bundles = append(status.Bundles, v1alpha1.NodeBundle{
			Name: grant.Bundle, State: state, Revision: grant.Revision, Generation: grant.Generation, Certificates: int32(len(grant.Certificates())),
		})
		if grant.Revision != "" {
			revisions = append(revisions, grant.Revision)
		}
	}
	status.Revision = strings.Join(revisions, ",")

	findings := slices.Concat(outcome.Findings(), p.findings, outcome.Restarts)
	slices.SortStableFunc(findings, func(a, b policy.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	for _, finding := range findings[:min(len(findings), mostProblems)] {
		status.Problems = append(status.Problems, v1alpha1.NodeProblem{
			Severity: string(finding.Severity), Reason: finding.Reason, Message: kube.Shorten(finding.Message, longestMessage), Hint: finding.Hint,
		})
	}
	setConditions(&status, findings, outcome.Restarts, verified)
	return status, verified
}

func stateOf(grant installer.Grant, outcome installer.Outcome) v1alpha1.NodeBundleState {
	forPulls := len(grant.Registries) > 0
	switch {
	case forPulls && outcome.Registries.Refused(), grant.SystemStore && outcome.SystemStore.Refused():
		return v1alpha1.NodeBundleFailed
	case forPulls && outcome.PullsWait:
		return v1alpha1.NodeBundlePending
	}
	return v1alpha1.NodeBundleCurrent
}

// setConditions takes findings with the errors first.
func setConditions(status *v1alpha1.NodeTrustStatus, findings, restarts policy.Findings, verified bool) {
	set := func(kind string, holds metav1.ConditionStatus, code, message string) {
		kube.SetCondition(&status.Conditions, 0, kind, holds, code, kube.Shorten(message, longestMessage))
	}
	unready := slices.IndexFunc(findings, func(finding policy.Finding) bool { return finding.Reason == reason.BundleNotReady })
	switch {
	case findings.Refused():
		set(conditionReady, metav1.ConditionFalse, findings[0].Reason, findings[0].String())
	case unready >= 0:
		set(conditionReady, metav1.ConditionFalse, reason.BundleNotReady, findings[unready].String())
	case !verified:
		set(conditionReady, metav1.ConditionFalse, reason.RestartNeeded, restarts.String())
	default:
		set(conditionReady, metav1.ConditionTrue, reason.Verified, fmt.Sprintf("bundles installed: %d", len(status.Bundles)))
	}
	if len(restarts) > 0 {
		set(conditionRestart, metav1.ConditionTrue, restarts[0].Reason, restarts.String())
	} else {
		set(conditionRestart, metav1.ConditionFalse, reason.NothingMissed, "")
	}
}
