package status

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestScreenStaysShortAndEndsInWhatWasChecked(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	report := &survey.Report{
		Findings: policy.Findings{
			{Severity: policy.Warning, Reason: "ComponentDegraded", Message: "trustloom-webhook has 1 of 2 pods ready"},
			{Severity: policy.Refusal, Reason: "NodesBehind", Message: "3 nodes without the current CAs of TrustBundle default", Hint: "see kubectl get nodetrusts"},
			{Severity: policy.Refusal, Reason: "PodsStale", Message: "40 pods started before the CAs changed", Hint: "trustloom restart"},
		},
		Install: survey.Install{Namespace: "pki", Components: []survey.Component{{Name: "webhook", Ready: 1, Wanted: 2}}},
		Bundles: []survey.Bundle{{Name: "default", Ready: true, Revision: "abc", Nodes: &v1alpha1.Progress{Current: 7, Pending: 2, Failed: 1}, CAs: []v1alpha1.CAStatus{
			{Subject: "CN=old", SHA256: "0123456789", NotAfter: metav1.NewTime(now.AddDate(0, 0, -1))},
			{Subject: "CN=new", SHA256: "abcdef0123", NotAfter: metav1.NewTime(now.AddDate(0, 0, 30))},
		}}},
		Nodes:       survey.Nodes{Current: 8, Behind: []survey.Entry{{Name: "a", Message: "why"}}, Unknown: []survey.Entry{{Name: "b", Message: "what is left"}}},
		NotLookedAt: []string{"this", "that"}, Forbidden: []string{"Signers"},
		Pods:     survey.Pods{Counts: map[drift.PodState]int{drift.PodStale: 40}},
		Restarts: []rollout.Record{{Reference: rollout.Reference{Kind: "Deployment", Namespace: "shop", Name: "web"}, Phase: rollout.Stuck, Message: "why"}},
		Signers: []survey.Signer{{Name: "internal", SignerName: "example.com/a", Ready: true, SignedWith: []survey.UsedCA{
			{Subject: "CN=old", SHA256: "0123456789", LastExpiry: metav1.NewTime(now.Add(time.Hour))},
		}}},
	}
	for i := range 40 {
		stale := rollout.Verdict{Namespace: "shop", Name: fmt.Sprint("web-", i), PodVerdict: drift.PodVerdict{State: drift.PodStale, Message: "why"}}
		report.Pods.Items = append(report.Pods.Items, survey.Pod{Verdict: stale})
	}

	const want = `Install     webhook 1/2 ready in namespace pki
Bundle      default, ready, revision abc; written to 7 of 10 nodes
              CN=old (01234567), EXPIRED 2029-12-31
              CN=new (abcdef01), expires 2030-01-31, in 30 days
Namespaces  0 current, 0 behind
Nodes       8 current, 1 behind, 1 unknown
              behind  a: why
              unknown b: what is left
Pods        0 current, 0 behind, 40 stale, 0 missed, 0 skipped
              stale   shop/web-0: why
              stale   shop/web-1: why
              stale   shop/web-2: why
              stale   shop/web-3: why
              stale   shop/web-4: why
              and 35 more; -o json lists them
Restarts    1 by the controller
              stuck   deployment shop/web: why
Signer      internal (example.com/a), signing, not guarded
              keep CN=old (01234567) until 2030-01-01T01:00:00Z, when its last certificate expires
Requests    0 pending

Warning: trustloom-webhook has 1 of 2 pods ready [ComponentDegraded]
Needs attention:
  - 3 nodes without the current CAs of TrustBundle default [NodesBehind]
  - 40 pods started before the CAs changed [PodsStale]
Next: see kubectl get nodetrusts
Current: 0 of 40 pods, 0 of 0 namespaces, 8 of 10 nodes. Not looked at: this; that. Nor, for lack of permission: Signers.
`
	if diff := cmp.Diff(want, Screen(report, now)); diff != "" {
		t.Error(diff)
	}
}
