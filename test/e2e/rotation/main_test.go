//go:build e2e

package rotation

import (
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const signerName = "example.com/internal"

var (
	cluster               *node.Cluster
	firstCA, oldCA, newCA = testca.New("first CA"), testca.New("old CA"), testca.New("new CA")
)

func TestMain(m *testing.M) {
	node.Main(m, &cluster, node.Options{Flags: node.ProjectionFlags()})
}

type step struct {
	name string
	run  func(*testing.T)
}

func runSteps(t *testing.T, steps []step) {
	for _, step := range steps {
		if !t.Run(step.name, step.run) {
			t.FailNow()
		}
	}
}

// TestProjection comes first, since it leaves the cluster clean.
func TestProjection(t *testing.T) {
	if node.ProjectionFlags() == nil {
		t.Skip("this kubelet cannot project ClusterTrustBundles")
	}
	runSteps(t, []step{
		{"a Signer waits for its first CA to be trusted", install("clusterTrustBundle")},
		{"with stale, a rotation is three edits", rotateUnattended},
		{"no connection fails during a rotation by hand", rotate},
		{"a changed bundle reaches a running pod's files", wake},
		{"a pod trusts a private server with no ConfigMap", trustWithNoConfigMap},
		{"a switch of delivery and back loses no pod its CAs", switchAndBack},
		{"an uninstall leaves pods their files", uninstall},
	})
}

func TestRotation(t *testing.T) {
	runSteps(t, []step{
		{"a Signer waits for its first CA to be trusted", install("configMap")},
		{"with stale, a rotation is three edits", rotateUnattended},
		{"no connection fails during a rotation by hand", rotate},
		{"a changed bundle reaches a running pod's files", wake},
		{"the controller can change nothing else of a pod", wakeIsLimited},
		{"missed pods are named and mended", mendMissedPods},
		{"restart stops at a workload that does not come back", stopAtFailure},
		{"changes that go around admission are held", goAroundAdmission},
	})
}

func trustloom(args ...string) process.Result { return cluster.Try("", cluster.Binary, args...) }

func mustRun(t *testing.T, args ...string) string {
	t.Helper()
	result := trustloom(args...)
	t.Logf("trustloom %v\n%s%s", args, result.Stderr, result.Stdout)
	kubetest.Must(t, result.Err)
	return result.Stdout
}

func awaitSafe(t *testing.T) string {
	t.Helper()
	return mustRun(t, "status", "--wait", "--timeout", kubetest.Patience.String())
}

// awaitUnsafe waits until status fails with a screen that holds every part.
func awaitUnsafe(t *testing.T, parts ...string) {
	t.Helper()
	var screen string
	kubetest.Eventually(t, func() error {
		result := trustloom("status")
		if screen = result.Stdout; result.Err == nil {
			return fmt.Errorf("status finds nothing wrong: %s", screen)
		}
		return kubetest.Contains(screen+result.Stderr, parts...)
	})
	t.Log("trustloom status\n" + screen)
}

func report(t *testing.T, namespace string) (decoded survey.Report) {
	t.Helper()
	kubetest.Must(t, json.Unmarshal([]byte(trustloom("status", "-n", namespace, "-o", "json").Stdout), &decoded))
	return decoded
}

// caFlag makes the chart's ca from CAs, as the manual does.
func caFlag(t *testing.T, cas ...*testca.CA) string {
	t.Helper()
	args := []string{"bundle"}
	for _, ca := range cas {
		args = append(args, kubetest.WriteFile(t, "ca.crt", ca.CertPEM))
	}
	merged := trustloom(args...)
	kubetest.Must(t, merged.Err)
	return "--set-file=ca=" + kubetest.WriteFile(t, "bundle.crt", []byte(merged.Stdout))
}

func setInline(t *testing.T, cas ...*testca.CA) error {
	var pem []byte
	for _, ca := range cas {
		pem = append(pem, ca.CertPEM...)
	}
	return setSource(t, fmt.Sprintf(`{"inline":%q}`, pem))
}

func setSource(t *testing.T, source string) error {
	bundle := &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DefaultBundle}}
	return cluster.Patch(t.Context(), bundle, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"sources":[`+source+`]}}`)))
}

func switchTo(secret string) process.Result {
	return cluster.Try("", "kubectl", "patch", "signer", "internal", "--type=merge", "-p", fmt.Sprintf(`{"spec":{"secretName":%q}}`, secret))
}

// deploy applies a workload of one probe.
func deploy(t *testing.T, kind, namespace, name, command string) {
	t.Helper()
	cluster.ApplyYAML(t, fmt.Sprintf(`apiVersion: apps/v1
kind: %s
metadata: {namespace: %s, name: %s}
spec: {
  selector: {matchLabels: {app: %[3]s}},
  template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: probe, image: "%[4]s", command: [probe, %[5]s]}]}}}`,
		kind, namespace, name, node.ProbeImage, command))
}

func verifies(pod *corev1.Pod, ca *testca.CA) error {
	return cluster.Exec(pod, string(ca.Server("example.com").CertPEM), "probe", "verify").Err
}
