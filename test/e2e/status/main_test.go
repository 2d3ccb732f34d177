//go:build e2e

package status

import (
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

var (
	cluster *node.Cluster
	corp    = testca.New("corp root")
)

func TestMain(m *testing.M) { node.Main(m, &cluster, node.Options{}) }

func TestStatus(t *testing.T) {
	early := applyBeforeTheInstall(t)
	cluster.Helm(t, "install", "--set-literal=ca="+string(corp.CertPEM), "--set=webhook.replicas=1,restart.enabled=true,restart.policy=never",
		// With this the controller also reads what the node agents report.
		"--set=nodeAgent.enabled=true,nodeAgent.mergeImages=true,nodeAgent.systemStore=true",
		"--set=approver.signerNames={kubernetes.io/kubelet-serving,kubernetes.io/kube-apiserver-client-kubelet,clusterissuers.cert-manager.io/corp}")
	askCertManager(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a DaemonSet from before the install lacks its tolerations", early.mendTolerations},
		{"the controller can set the restart annotation and nothing else", early.restartIsLimited},
		{"a namespace narrows its targets, and then opts out", backOut},
		{"explain names the cause", explain},
		{"a tenant's restart does no harm", restartDoesNoHarm},
		{"a pod has no owner", podWithNoOwner},
		{"a CertificateRequest is stuck", stuckCertificateRequest},
		{"a kubelet is refused", refusedKubelet},
		{"every CA of a bundle has expired", expiredBundle},
		{"an agent is away, and then a CA leaves the node", nodeFallsBehind},
		{"the registrations are deleted, and a sidecar comes meanwhile", loseRegistrations},
		{"after an uninstall, restart lets cleanup finish", uninstall},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func trustloom(args ...string) process.Result { return cluster.Try("", cluster.Binary, args...) }

// expect runs a verb that must succeed and print every part.
func expect(t *testing.T, args []string, parts ...string) {
	t.Helper()
	result := trustloom(args...)
	t.Logf("trustloom %v\n%s%s", args, result.Stderr, result.Stdout)
	kubetest.Must(t, result.Err)
	kubetest.Must(t, kubetest.Contains(result.Stdout, parts...))
}

func awaitNoFinding(t *testing.T, args ...string) {
	t.Helper()
	kubetest.Must(t, trustloom(append([]string{"status", "--wait", "--timeout", kubetest.Patience.String()}, args...)...).Err)
}

// awaitFinding waits until status fails with a screen that holds every part. An empty namespace is all of them.
func awaitFinding(t *testing.T, namespace string, parts ...string) {
	t.Helper()
	var result process.Result
	kubetest.Eventually(t, func() error {
		if result = trustloom("status", "--namespace="+namespace); result.Err == nil {
			return fmt.Errorf("status finds nothing wrong: %s", result.Stdout)
		}
		return kubetest.Contains(result.Stdout+result.Stderr, parts...)
	})
	t.Log("trustloom status\n" + result.Stdout)
}

// manifest is a workload of one probe. more is added to its pod's spec.
func manifest(kind, namespace, name, more string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {selector: {matchLabels: {app: %[3]s}},
  template: {metadata: {labels: {app: %[3]s}}, spec: {containers: [{name: probe, image: "%[4]s"}], %[5]s}}}}`, kind, namespace, name, node.ProbeImage, more)
}
