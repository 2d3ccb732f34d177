package survey

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// readTLSProfiles reports the profiles that are invalid, that break a limit, or that have warnings.
func (s *survey) readTLSProfiles(ctx context.Context) error {
	if s.Namespace != "" {
		return nil
	}
	var profiles v1alpha1.TLSProfileList
	err := s.client.List(ctx, &profiles)
	for _, profile := range profiles.Items {
		for _, condition := range profile.Status.Conditions {
			if condition.Status == metav1.ConditionFalse {
				s.problem(condition.Reason, "see kubectl describe tlsprofile "+profile.Name, "TLSProfile %s: %s", profile.Name, condition.Message)
			} else if condition.Reason == reason.ResolvedWithWarnings {
				s.warn(condition.Reason, "TLSProfile %s: %s", profile.Name, condition.Message)
			}
		}
	}
	return s.IgnoreForbidden(err, "TLSProfiles")
}
