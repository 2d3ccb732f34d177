//go:build e2e

package inject

import (
	"encoding/base64"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

func TestLifecycle(t *testing.T) {
	first, second, third := testca.New("first root"), testca.New("second root"), testca.New("third root")
	site := node.ServeHTTPS(t, first)
	shop := cluster.NewNamespace(t)
	var byHand gateway
	defer cluster.Uninstall(t)

	step(t, "before the install a pod fails TLS", func(t *testing.T) {
		kubetest.Refused(t, fetch(cluster.StartPod(t, node.NewPod(shop)), site), "unknown authority")
	})
	step(t, "the next pod after the install trusts the CA and the public roots", func(t *testing.T) {
		started := time.Now()
		cluster.Helm(t, "install", setCA(t, first.CertPEM))
		t.Logf("helm install --wait took %.1f s", time.Since(started).Seconds())
		pod := nextPodTrusts(t, shop, first)
		roots := certs.PublicRoots()
		lastToExpire := slices.MaxFunc(roots, func(a, b certs.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		kubetest.Must(t, cluster.Exec(pod, string(lastToExpire.PEM()), "probe", "verify").Err)
		kubetest.Refused(t, fetch(pod, node.ServeHTTPS(t, second)), "unknown authority")
	})
	step(t, "workloads", func(t *testing.T) { testWorkloads(t, first) })

	step(t, "an upgrade brings another CA, in DER, and new CRDs", func(t *testing.T) {
		// As if an earlier chart had installed it.
		current, err := os.ReadFile(process.InRepo("charts", "trustloom", "crds", "trustloom.dev_trustbundles.yaml"))
		kubetest.Must(t, err)
		cluster.ApplyYAML(t, strings.Replace(string(current), "Own CAs", "Earlier", 1), "--server-side", "--force-conflicts")
		cluster.Helm(t, "upgrade", setCA(t, second.DER))
		kubetest.Refused(t, fetch(nextPodTrusts(t, shop, second), site), "unknown authority")
		kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "get", "crd/trustbundles.trustloom.dev", "-o=yaml"), "Own CAs"))
	})
	step(t, "later upgrades keep a binary CA", func(t *testing.T) { upgradesKeep(t, shop, second) })
	step(t, "sources stay until they are removed on purpose", func(t *testing.T) {
		cluster.Kubectl(t, "create", "-n", kubetest.Release, "secret", "generic", "vault", "--from-literal=roots.pem="+string(third.CertPEM))
		cluster.Helm(t, "upgrade", "--set=sources[0].secret.name=vault,sources[0].secret.key=roots.pem")
		cluster.AwaitCAs(t, shop, second, third)
		cluster.Helm(t, "upgrade", "--set=ca=none")
		cluster.AwaitCAs(t, shop, third)
		cluster.Helm(t, "upgrade", setCA(t, second.CertPEM), "--set-json=sources=[]", allowOutputs)
		cluster.AwaitCAs(t, shop, second)
	})
	step(t, "a pod that mounts an output keeps its files through a hand-over and a rotation", byHand.handOverAndRotate)
	step(t, "an upgrade with a bad ca fails, and the CA stays", func(t *testing.T) {
		damaged := strings.Replace(string(third.CertPEM), "MII", "M!I", 1)
		kubetest.Refused(t, cluster.Try("", "helm", node.HelmArgs("upgrade", setCA(t, []byte(damaged)), allowOutputs)...).Err, "sources[0].inline")
		_, err := cluster.Holds(t, shop, second)
		kubetest.Must(t, err)
	})
	step(t, "with the webhook scaled to zero pods still start", func(t *testing.T) {
		cluster.Kubectl(t, "scale", "-n", kubetest.Release, "deployment/trustloom-webhook", "--replicas=0")
		cluster.AwaitNoPods(t, kubetest.Release, client.MatchingLabels{"app.kubernetes.io/component": "webhook"})
		if pod := cluster.StartPod(t, node.NewPod(shop)); kubetest.Injected(&pod.Spec) {
			t.Error("the pod was injected, so the webhook was not down")
		}
	})
	step(t, "an uninstall leaves what pods have", func(t *testing.T) {
		cluster.Uninstall(t)
		_, err := cluster.Holds(t, shop, second)
		kubetest.Must(t, err)
		byHand.expectFilesAfterUninstall(t)
	})
	step(t, "a second install works, with a CA in UTF-16", func(t *testing.T) {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(third.CertPEM)
		kubetest.Must(t, err)
		cluster.Helm(t, "install", setCA(t, wide))
		nextPodTrusts(t, shop, third)
		upgradesKeep(t, shop, third)
	})
	step(t, "cleanup", testCleanup)
}

// upgradesKeep tries each way in which Helm spoils or forgets a binary value.
func upgradesKeep(t *testing.T, namespace string, ca *testca.CA) {
	generation := cluster.AwaitStatus(t, "default").Generation
	for _, flag := range []string{"--reuse-values", "--reset-then-reuse-values", "--reset-values"} {
		cluster.Helm(t, "upgrade", flag)
		if now := cluster.AwaitStatus(t, "default").Generation; now != generation {
			t.Errorf("helm upgrade %s changed the bundle", flag)
		}
	}
	_, err := cluster.Holds(t, namespace, ca)
	kubetest.Must(t, err)
}

func TestInstallWithABadCAFails(t *testing.T) {
	truncated := testca.New("cut short").CertPEM[:300]
	for _, helm := range []string{"helm", "helm3"} {
		t.Run(helm, func(t *testing.T) {
			// Helm may wait out its timeout, so this one is short. The checks below show that a longer one would fail too.
			result := cluster.Try("", helm, node.HelmArgs("install", setCA(t, truncated), "--timeout=8s")...)
			defer cluster.Uninstall(t)
			kubetest.Refused(t, result.Err, "INSTALLATION FAILED")
			t.Log(result.Stderr)
			cluster.AwaitStatus(t, "default", `"type":"Ready","status":"False"`, "BadSource")
			kubetest.Eventually(t, func() error {
				logs := cluster.Try("", "kubectl", "logs", "-n", kubetest.Release, "deployment/trustloom-controller")
				return errors.Join(logs.Err, kubetest.Contains(logs.Stdout, "TrustBundle default is not ready"))
			})
			ready := cluster.Kubectl(t, "get", "-n", kubetest.Release, "deployment/trustloom-controller", "-o=jsonpath={.status.readyReplicas}")
			if ready != "" {
				t.Errorf("%s controllers are ready, so a longer --wait would have passed", ready)
			}
		})
	}
}

func TestHelm3(t *testing.T) {
	first, second := testca.New("first root"), testca.New("second root")
	shop := cluster.NewNamespace(t)
	helm3 := func(verb string, args ...string) {
		kubetest.Must(t, cluster.Try("", "helm3", node.HelmArgs(verb, args...)...).Err)
	}
	helm3("install", setCA(t, first.CertPEM))
	defer cluster.Uninstall(t)
	nextPodTrusts(t, shop, first)

	// Helm 3 cannot check a binary value against the schema, so the docs have it passed as base64.
	helm3("upgrade", setCA(t, base64.StdEncoding.AppendEncode(nil, second.DER)))
	helm3("upgrade", "--reuse-values")
	cluster.AwaitStatus(t, "default", `"type":"Ready","status":"True"`)
	cluster.AwaitCAs(t, shop, second)

	if onHelm3() {
		return
	}
	// Helm 4 keeps to client-side apply for a release that Helm 3 made, unless it is told otherwise.
	cluster.Helm(t, "upgrade", "--server-side=true", "--force-conflicts")
	nextPodTrusts(t, shop, second)
}
