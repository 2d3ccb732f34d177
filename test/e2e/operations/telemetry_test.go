//go:build e2e

package operations

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/internal/testkit/testotlp"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const signerName = "example.com/internal"

var corp = testca.New("corp")

func telemetry(t *testing.T) {
	receiver, err := testotlp.Start(node.Address)
	kubetest.Must(t, err)
	installOperatorCRDs(t)
	cluster.Helm(t, "install", "--set-file=ca="+kubetest.WriteFile(t, "ca", corp.CertPEM),
		"--set=webhook.replicas=1,approver.signerNames={"+signerName+"}",
		"--set=restart.enabled=true,monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true",
		"--set-string=pods.env[0].name=OTEL_EXPORTER_OTLP_ENDPOINT,pods.env[0].value=http://"+receiver.Address,
		"--set-string=pods.env[1].name=OTEL_BSP_SCHEDULE_DELAY,pods.env[1].value=100")
	startPrometheus(t)
	namespace := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, namespace, corp)

	t.Run("an admission span continues the API server's trace", func(t *testing.T) { spanHasItsParent(t, receiver, namespace) })
	t.Run("a collector that is down", func(t *testing.T) { collectorIsDown(t, receiver, namespace) })
	t.Run("rollout lag", rolloutLag)
	t.Run("verdicts", func(t *testing.T) { verdicts(t, namespace) })
	t.Run("the dashboard, the alerts and the manual name what exists", func(t *testing.T) { metricsExist(t, namespace) })
}

// admit has pods injected without storing them, and returns the median time that one took.
func admit(t *testing.T, namespace string, pods int) time.Duration {
	t.Helper()
	var times []time.Duration
	for range pods {
		pod, started := node.NewPod(namespace), time.Now()
		kubetest.Must(t, cluster.Create(t.Context(), pod, client.DryRunAll))
		times = append(times, time.Since(started))
		if !kubetest.Injected(&pod.Spec) {
			t.Fatal("a pod was not injected")
		}
	}
	slices.Sort(times)
	return times[pods/2]
}

func spanHasItsParent(t *testing.T, receiver *testotlp.Receiver, namespace string) {
	admit(t, namespace, 1)
	kubetest.Eventually(t, func() error {
		ours := receiver.Spans("service.name=trustloom-webhook", "route=/mutate/pods", "outcome=patched",
			"k8s.namespace.name="+namespace, "admission.kind=Pod", "admission.operation=CREATE")
		if len(ours) == 0 {
			return fmt.Errorf("the admission is not among %d spans", len(receiver.Spans()))
		}
		for _, theirs := range apiServerSpans.Spans("service.name=apiserver") {
			if bytes.Equal(theirs.TraceId, ours[0].TraceId) && bytes.Equal(theirs.SpanId, ours[0].ParentSpanId) {
				t.Logf("%q is the child of the API server's %q", ours[0].Name, theirs.Name)
				return kubetest.Contains(ours[0].Name, "POST /mutate/pods")
			}
		}
		return errors.New("the admission's parent is none of the API server's spans")
	})
}

func collectorIsDown(t *testing.T, receiver *testotlp.Receiver, namespace string) {
	const pods = 100
	up := admit(t, namespace, pods)
	receiver.Stalled.Store(true)
	kubetest.Eventually(t, func() error {
		if admit(t, namespace, 1); receiver.Held.Load() == 0 {
			return errors.New("no export has stalled")
		}
		return nil
	})
	stalled := admit(t, namespace, pods)
	kubetest.Must(t, receiver.Close())
	t.Logf("median of %d pod creations: %s with the collector up, %s stalled, %s gone", pods, up, stalled, admit(t, namespace, pods))
}

func rolloutLag(t *testing.T) {
	const lag = `trustloom_bundle_rollout_lag_seconds{bundle="default", kind="namespace"}`
	awaitSeries(t, lag+" == 0", fmt.Sprintf(`trustloom_bundle_ca_expiry_timestamp_seconds{bundle="default", subject="CN=corp"} == %d`, corp.Certificate.NotAfter.Unix()))

	// A namespace that is not injected gets no ConfigMap, so the quota is there first.
	full := cluster.NewNamespace(t, "inject=false")
	cluster.Kubectl(t, "create", "quota", "full", "--hard=configmaps=0", "-n", full)
	cluster.Kubectl(t, "wait", "quota/full", "-n", full, "--for=jsonpath={.status.hard.configmaps}=0", "--timeout="+kubetest.Patience.String())
	cluster.Kubectl(t, "annotate", "namespace", full, "trustloom.dev/inject-")
	awaitSeries(t, `trustloom_bundle_targets{bundle="default", kind="namespace", state="failed"} == 1`, lag+" > 0")
	cluster.Kubectl(t, "delete", "quota", "full", "-n", full)
	awaitSeries(t, lag+" == 0")
}

func verdicts(t *testing.T, namespace string) {
	cluster.ApplyYAML(t, csrtest.Access)
	cluster.ApplyYAML(t, csrtest.Policy("web", "signerName: "+signerName, `requesters: {groups: ["system:serviceaccounts"]}`,
		`allow: {dnsNames: ["*.$(NAMESPACE).svc"], usages: [digital signature, server auth]}`))
	csr := csrtest.Submit(t, cluster.API, testcsr.Workload(signerName, namespace, "web."+namespace+".svc"))
	awaitSeries(t, `trustloom_csr_verdicts_total{verdict="approved", reason="PolicyPassed"} == 1`, `trustloom_csr_pending{awaits="signing"} == 1`)

	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("corp", corp.CertPEM, corp.KeyPEM)))
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.Signer("internal", signerName, "corp")))
	csrtest.Issued(t, cluster.API, csr, corp)
	awaitSeries(t, `trustloom_csr_verdicts_total{verdict="signed"} == 1`, `trustloom_csr_pending{awaits="signing"} == 0`, `trustloom_signer_ready{signer="internal"} == 1`,
		fmt.Sprintf(`trustloom_signer_ca_expiry_timestamp_seconds{signer="internal"} == %d`, corp.Certificate.NotAfter.Unix()))

	// Once the webhook no longer answers for requests, the API server counts that, and a bad request gets to the approver.
	bad := testcsr.Workload(signerName, namespace, "web."+namespace+".svc").AsCA()
	_, err := csrtest.Try(t, cluster.API, bad)
	kubetest.Refused(t, err, "denied the request")
	cluster.Kubectl(t, "patch", "validatingwebhookconfiguration", "trustloom",
		`--patch={"webhooks": [{"name": "csrs.trustloom.dev", "clientConfig": {"service": {"path": "/gone"}}}]}`)
	kubetest.Eventually(t, func() error {
		_, err := csrtest.Try(t, cluster.API, bad)
		return err
	})
	awaitSeries(t, `trustloom_csr_verdicts_total{verdict="denied", reason="CARequested"} == 1`,
		`trustloom_admissions_total{route="/validate/csrs", outcome="refused", reason="CARequested"}`,
		`apiserver_admission_webhook_fail_open_count{name="csrs.trustloom.dev"} > 0`)
}

func metricsExist(t *testing.T, namespace string) {
	var configMaps corev1.ConfigMapList
	kubetest.Must(t, cluster.List(t.Context(), &configMaps, client.MatchingLabels{"grafana_dashboard": "1"}))
	if len(configMaps.Items) != 1 {
		t.Fatalf("Grafana's sidecar would find %d dashboards", len(configMaps.Items))
	}
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	kubetest.Must(t, json.Unmarshal([]byte(configMaps.Items[0].Data["trustloom.json"]), &dashboard))
	var queries []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	awaitSeries(t, queries...)

	page, alerts := readFile(t, process.InRepo("docs", "reference.md")), readFile(t, process.InRepo("charts", "trustloom", "files", "alerts.yaml"))
	named := regexp.MustCompile(`\b(trustloom|apiserver)_[a-z_]+`).FindAllString(strings.Join(append(queries, page, alerts), "\n"), -1)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(named))) {
		awaitSeries(t, fmt.Sprintf(`{__name__=~"%s(_count)?"}`, name))
	}
	awaitSeries(t, `count(count by (program) (trustloom_build_info)) == 3`, `min(up) == 1`)

	all := awaitSeries(t, `{job="trustloom"}`)
	ownName := regexp.MustCompile(`^(trustloom_.*?)(_bucket|_sum|_count)?$`)
	for _, labels := range all {
		if text := fmt.Sprint(labels); strings.Contains(text, namespace) || labels["namespace"] != "" || labels["pod"] != "" {
			t.Errorf("a series is about one namespace or pod: %s", text)
		}
		if own := ownName.FindStringSubmatch(labels["__name__"]); own != nil {
			kubetest.Must(t, kubetest.Contains(page, "`"+own[1]+"`"))
		}
	}
	t.Logf("all %d of the dashboard's queries give data; three pods have %d series", len(queries), len(all))
}
