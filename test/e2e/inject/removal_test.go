//go:build e2e

package inject

import (
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func TestRemoval(t *testing.T) {
	corp := testca.New("corp root")
	site := node.ServeHTTPS(t, corp)
	shop := cluster.NewNamespace(t)
	const small = "--set=webhook.replicas=1,crds.upgrade=false"
	defer cluster.Uninstall(t)
	// A pod that is left would keep another test's cleanup from finishing.
	defer cluster.Kubectl(t, "delete", "pods", "--all", "--namespace", shop)
	helm := func(t *testing.T, program string, args ...string) {
		t.Helper()
		kubetest.Must(t, cluster.Try("", program, append(args, "--namespace", kubetest.Release)...).Err)
	}
	expectGoneAndKept := func(t *testing.T) {
		t.Helper()
		kubetest.Refused(t, cluster.Try("", "kubectl", "get", "trustbundle/default").Err, "not found")
		_, err := cluster.Holds(t, shop, corp)
		kubetest.Must(t, err)
	}
	awaitGuard := func(t *testing.T) {
		t.Helper()
		kubetest.Eventually(t, func() error {
			return kubetest.Contains(fmt.Sprint(cluster.Try("", "kubectl", "delete", "trustbundle/default", "--dry-run=server").Err), "is in use")
		})
	}

	cluster.Helm(t, "install", small)
	cluster.Helm(t, "upgrade", small, setCA(t, corp.CertPEM))
	running := nextPodTrusts(t, shop, corp)
	step(t, "a rollback to a revision with no bundle works, and the notes say what is left", func(t *testing.T) {
		awaitGuard(t)
		helm(t, "helm", "rollback", kubetest.Release, "1", "--wait")
		expectGoneAndKept(t)
		cluster.AwaitProblem(t, cluster.Binary, shop, "TrustBundle default is deleted", "--set ca=none")
		kubetest.Must(t, kubetest.Contains(cluster.Helm(t, "upgrade", small), "namespaces keep the CAs"))
	})
	step(t, "ca=none takes the CA from running and new pods", func(t *testing.T) {
		kubetest.Must(t, kubetest.Contains(cluster.Helm(t, "upgrade", small, "--set=ca=none"), "only the public roots"))
		cluster.AwaitOnlyPublicRoots(t, shop)
		kubetest.Eventually(t, func() error { return kubetest.Contains(fmt.Sprint(fetch(running, site)), "unknown authority") })
		kubetest.Refused(t, fetch(cluster.StartPod(t, node.NewPod(shop)), site), "unknown authority")

		kubetest.Must(t, kubetest.Contains(cluster.Helm(t, "upgrade", small), "only the public roots"))
		cluster.AwaitStatus(t, "default", `"type":"Ready","status":"True"`)
	})
	for _, program := range []string{"helm", "helm3"} {
		step(t, program+" uninstall deletes a bundle that is in use", func(t *testing.T) {
			cluster.Helm(t, "upgrade", "--install", small, setCA(t, corp.CertPEM))
			cluster.AwaitCAs(t, shop, corp)
			awaitGuard(t)
			helm(t, program, "uninstall", kubetest.Release, "--wait")
			cluster.AwaitNoPods(t, kubetest.Release)
			expectGoneAndKept(t)
		})
	}
}
