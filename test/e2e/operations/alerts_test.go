//go:build e2e

package operations

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func renderAlerts(args ...string) process.Result {
	return process.Run("", append([]string{"helm", "template", process.InRepo("charts", "trustloom"),
		"--show-only=templates/monitoring.yaml", "--set=monitoring.alerts.enabled=true"}, args...)...)
}

// ruleFile returns a PrometheusRule's spec, which is what the operator gives to Prometheus.
func ruleFile(t *testing.T, manifest string) []byte {
	t.Helper()
	var rule struct{ Spec map[string]any }
	kubetest.Must(t, yaml.Unmarshal([]byte(manifest), &rule))
	file, err := yaml.Marshal(rule.Spec)
	kubetest.Must(t, err)
	return file
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	kubetest.Must(t, err)
	return string(content)
}

func alertRules(t *testing.T) {
	all := renderAlerts("--set=approver.signerNames={" + signerName + "}")
	kubetest.Must(t, all.Err)
	rules := kubetest.WriteFile(t, "alerts.yaml", ruleFile(t, all.Stdout))
	cases, beside := readFile(t, "testdata", "alerts_test.yaml"), filepath.Join(filepath.Dir(rules), "alerts_test.yaml")
	kubetest.Must(t, os.WriteFile(beside, []byte(cases), 0o644))
	if result := process.Run("", "promtool", "test", "rules", beside); result.Err != nil {
		t.Error(result.Stdout, result.Err)
	}
	page := readFile(t, process.InRepo("docs", "reference.md"))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(all.Stdout, -1) {
		kubetest.Must(t, kubetest.Contains(cases, `alertname="`+alert[1]+`"`))
		kubetest.Must(t, kubetest.Contains(page, "`"+alert[1]+"`"))
	}

	fewer := renderAlerts("--set=monitoring.alerts.disabled={TrustloomAdmissionSlow}")
	kubetest.Must(t, kubetest.Contains(fewer.Stdout, "TrustloomWebhookDown"))
	if strings.Contains(fewer.Stdout, "TrustloomAdmissionSlow") || strings.Contains(fewer.Stdout, "TrustloomApproverDown") {
		t.Error("there is an alert that is disabled, or one for an approver that does not run")
	}
	kubetest.Refused(t, renderAlerts("--set=monitoring.alerts.disabled={Slow}").Err, `"Slow"`, "TrustloomAdmissionSlow")
}
