package survey

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestAPacedRolloutShowsItsWait(t *testing.T) {
	for reason, paced := range map[string]bool{"Paced": true, "Delivering": false} {
		s := newSurvey(nil, Options{})
		s.addBundle(&v1alpha1.TrustBundle{Status: v1alpha1.TrustBundleStatus{Conditions: []metav1.Condition{
			{Type: "Ready", Status: metav1.ConditionTrue},
			{Type: "Delivered", Status: metav1.ConditionFalse, Reason: reason, Message: "goes on at noon"},
		}}})
		findings := s.report.Findings
		if findings.Refused() != paced || strings.Contains(findings.String(), "goes on at noon") != paced {
			t.Errorf("%s gives %q", reason, findings)
		}
	}
}
