package tlsprofiles

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestStatusFollowsTheSpecAndKeepsTheLastValidSettings(t *testing.T) {
	profile := &v1alpha1.TLSProfile{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	facts := tlsprofile.Facts{
		Limits:     policy.TLSLimits{MinVersion: "VersionTLS12"},
		Namespaces: []metav1.ObjectMeta{{Name: "shop", Annotations: map[string]string{v1alpha1.AnnotationMaxTLSVersion: "VersionTLS12"}}},
	}
	for _, step := range []struct{ kind, want string }{
		{"Custom", " 0 False/InvalidSpec Unknown/NotReady stalled=true"},
		{"Intermediate", "VersionTLS12 6 True/Resolved True/WithinLimits stalled=false"},
		{"Custom", "VersionTLS12 6 False/InvalidSpec Unknown/NotReady stalled=true"},
		{"Old", "VersionTLS10 18 True/ResolvedWithWarnings False/OutsideLimits stalled=false"},
		{"Modern", "VersionTLS13 0 True/Resolved False/TLSVersionConflict stalled=false"},
	} {
		profile.Spec.Type = step.kind
		if err := fillStatus(profile, facts); err != nil {
			t.Fatal(err)
		}
		status := profile.Status
		ready, compliant := meta.FindStatusCondition(status.Conditions, conditionReady), meta.FindStatusCondition(status.Conditions, conditionCompliant)
		got := fmt.Sprintf("%s %d %s/%s %s/%s stalled=%t", status.MinTLSVersion, len(status.CipherSuites),
			ready.Status, ready.Reason, compliant.Status, compliant.Reason, meta.IsStatusConditionTrue(status.Conditions, conditionStalled))
		if got != step.want {
			t.Errorf("%s: %q, want %q", step.kind, got, step.want)
		}
	}
}
