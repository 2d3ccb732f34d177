package policy_test

import (
	"os"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
)

func TestDefaultSettingsAreTheCharts(t *testing.T) {
	text, err := os.ReadFile("../charts/trustloom/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	values := policytest.Parsed[struct {
		PublicRoots bool
		Injection   struct {
			Enabled, TeamCAs  bool
			Mode, Delivery    string
			ExcludeNamespaces []string
		}
		Tolerations struct{ Allow, Deny []string }
	}](t, text)
	policytest.ExpectSame(t, "settings", policy.DefaultSettings(), policy.Settings{
		Inject: values.Injection.Enabled, Targets: []string{policy.TargetEnv}, Audit: values.Injection.Mode == "audit",
		ExcludeNamespaces: values.Injection.ExcludeNamespaces, TeamCAs: values.Injection.TeamCAs, Project: values.Injection.Delivery != "configMap",
		AllowTolerations: values.Tolerations.Allow, DenyTolerations: values.Tolerations.Deny, OmitPublicRoots: !values.PublicRoots,
	})
	policytest.ExpectSaid(t, policy.DefaultSettings().Check(), "")
	policytest.ExpectSaid(t, policy.Settings{Targets: []string{"env"}, DenyTolerations: []string{"gpu:NoSchedule"}}.Check(), "is not a name, a taint key or a pattern")
}
