package integration

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func registeredCAs(t *testing.T) []byte {
	var registration admissionv1.MutatingWebhookConfiguration
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Name: install.Registration}, &registration))
	return registration.Webhooks[0].ClientConfig.CABundle
}

func servedSerial(t *testing.T) string {
	// The API server verifies the certificate in these tests. This only asks which one it is.
	connection, err := tls.Dial("tcp", fmt.Sprint("127.0.0.1:", cluster.WebhookPort), &tls.Config{InsecureSkipVerify: true})
	kubetest.Must(t, err)
	defer connection.Close()
	return connection.ConnectionState().PeerCertificates[0].SerialNumber.String()
}

// injectsUntilRenewed creates pods, all of which must be injected, until a new CA has replaced the old.
func injectsUntilRenewed(t *testing.T, begin func(), wantCAs int) {
	namespace := cluster.NewNamespace(t)
	awaitAdmission(t, namespace, true)
	old := servedSerial(t)
	begin()
	kubetest.Eventually(t, func() error {
		renewed := servedSerial(t) != old
		pod := kubetest.NewPod(namespace)
		kubetest.Must(t, cluster.Create(t.Context(), pod, client.DryRunAll))
		if !kubetest.Injected(&pod.Spec) {
			t.Fatal("a pod was missed")
		}
		if cas := strings.Count(string(registeredCAs(t)), "BEGIN"); !renewed || wantCAs > 0 && cas != wantCAs {
			return fmt.Errorf("renewed: %t, CAs registered: %d", renewed, cas)
		}
		return nil
	})
	// A restart drops the API server's connections, so that it has to verify the new certificate.
	stopRole(t, "webhook")()
	awaitAdmission(t, namespace, true)
}

func TestTheServingCertificateIsReplacedWithNoPodMissed(t *testing.T) {
	// This mostly waits, so it runs last, beside the tests that have control planes of their own.
	// No other test of the shared one may be parallel.
	t.Parallel()
	deleteSecret := func() { cluster.Kubectl(t, "delete", "-n", kubetest.Release, "secret", install.ServingSecret) }
	withChart(t, "--set=webhook.servingCert.lifetime=45s")
	t.Run("when it is deleted", func(t *testing.T) { injectsUntilRenewed(t, deleteSecret, 0) })
	t.Run("when it is due, and the old CA is then dropped", func(t *testing.T) { injectsUntilRenewed(t, func() {}, 1) })

	withChart(t)
	injectsUntilRenewed(t, deleteSecret, 0)
}

// cert-manager itself does not run here: this shows that its API takes the objects, and that the
// controller leaves the job to it and only approves its requests.
func TestCertManagerMode(t *testing.T) {
	cluster.Kubectl(t, "apply", "--server-side",
		"-f", kubetest.Corpus(t, "crds", "cert-manager-issuers.yaml"), "-f", kubetest.Corpus(t, "crds", "cert-manager-certificates.yaml"))
	serveCertificateRequests(t, cluster)
	withChart(t)
	const host = "trustloom-webhook.trustloom.svc"
	ask := func(name, host string) {
		cluster.ApplyYAML(t, fmt.Sprintf(`---
{apiVersion: cert-manager.io/v1, kind: CertificateRequest, metadata: {name: %s, namespace: %s},
  spec: {request: %q, issuerRef: {name: trustloom-webhook-ca}}}`,
			name, kubetest.Release, base64.StdEncoding.EncodeToString(testcsr.Request{SANs: []string{host}}.PEM())))
	}
	conditions := func(name string) string {
		return cluster.Kubectl(t, "get", "-n", kubetest.Release, "certificaterequest", name, "-o=jsonpath={.status.conditions}")
	}
	// The controller finds these two in its first list, and the later one by its watch.
	ask("intruder", "bank.example.com")
	ask("earlier", host)
	withChart(t, "--set=webhook.servingCert.certManager=true")
	kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "get", "-n", kubetest.Release, "certificate/trustloom-webhook", "mutatingwebhookconfiguration/trustloom", "-o=yaml"),
		"secretName: "+install.ServingSecret, host, "inject-ca-from: trustloom/trustloom-webhook"))
	kubetest.Refused(t, cluster.Try("", "kubectl", "get", "-n", kubetest.Release, "secret", install.ServingSecret,
		"--as=system:serviceaccount:trustloom:trustloom-controller").Err, "forbidden")

	kubetest.Eventually(t, func() error { return kubetest.Contains(conditions("earlier"), `"type":"Approved"`) })
	ask("later", host)
	kubetest.Eventually(t, func() error { return kubetest.Contains(conditions("later"), `"type":"Approved"`) })
	if got := conditions("intruder"); got != "" {
		t.Errorf("a request for another name has %s", got)
	}
}

func TestMetricsAndTraces(t *testing.T) {
	var spans atomic.Bool
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/v1/traces" && kubetest.Contains(string(body), "trustloom-webhook", "/mutate/pods", "Injected") == nil {
			spans.Store(true)
		}
	}))
	defer collector.Close()
	withChart(t, `--set-json=pods.env=[{"name":"OTEL_EXPORTER_OTLP_ENDPOINT","value":"`+collector.URL+`"}]`)
	awaitAdmission(t, cluster.NewNamespace(t), true)
	kubetest.Eventually(t, func() error {
		metrics, err := cluster.Roles["webhook"].Metrics()
		if err != nil || !spans.Load() {
			return fmt.Errorf("no span has come; scraping: %w", err)
		}
		return kubetest.Contains(metrics, `trustloom_admissions_total{outcome="patched",reason="Injected",route="/mutate/pods"}`,
			`trustloom_admission_duration_seconds_count{route="/mutate/pods"}`)
	})
}
