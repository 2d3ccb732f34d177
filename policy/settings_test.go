package policy

import (
	"os"
	"testing"
)

func TestDefaultSettingsAreTheCharts(t *testing.T) {
	text, err := os.ReadFile("../charts/trustloom/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	values := parsed[struct {
		PublicRoots bool
		Injection   struct {
			Enabled, TeamCAs           bool
			Mode, Delivery             string
			Targets, ExcludeNamespaces []string
		}
		Tolerations struct{ Allow, Deny []string }
	}](t, text)
	expectSame(t, "settings", DefaultSettings(), Settings{
		Inject: values.Injection.Enabled, Targets: values.Injection.Targets, Audit: values.Injection.Mode == "audit",
		ExcludeNamespaces: values.Injection.ExcludeNamespaces, TeamCAs: values.Injection.TeamCAs, Project: values.Injection.Delivery != "configMap",
		AllowTolerations: values.Tolerations.Allow, DenyTolerations: values.Tolerations.Deny, OmitPublicRoots: !values.PublicRoots,
	})
	expectSaid(t, DefaultSettings().Check(), "")
	expectSaid(t, Settings{Targets: []string{"env"}, DenyTolerations: []string{"gpu:NoSchedule"}}.Check(), "is not a name, a taint key or a pattern")
}
