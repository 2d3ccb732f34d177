//go:build e2e

// Package upgrade installs each release, has it store one of everything, and upgrades it to this checkout.
// It spells out the stored names, since a constant would change along with the code that broke the promise.
package upgrade

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
	"github.com/trustloom/trustloom/test/internal/releases"
)

const (
	signerName = "example.com/internal"
	// The write budget is small, so that one rollout is enough to have it recorded.
	values = "--set=webhook.replicas=1,approver.signerNames={" + signerName + "},nodeAgent.enabled=true,tolerations.follow=true," +
		"publicRoots=false,controller.writeBudget=10M"
	// laterValues turn on what came after the first release.
	laterValues = "--set=injection.delivery=clusterTrustBundle,nodeAgent.mergeImages=true,restart.enabled=true," +
		"outputConfigMaps={backend-ca,egress-ca,handed-over},outputSecrets={backend-ca}"
)

var (
	cluster *node.Cluster

	// The chart's ca is first, then corp, and after the upgrade next.
	first, corp, next = testca.New("first"), testca.New("corp"), testca.New("next")
	// signing is the default bundle's other source, and the Signer's CA.
	signing = testca.New("signing")
	// By the time of the upgrade, only what trustloom has stored still holds these three.
	partner, retired, team = testca.New("partner"), testca.New("retired"), testca.New("team")
	// vendor is in no bundle. An image has it built in.
	vendor = testca.New("vendor")
)

func TestMain(m *testing.M) { node.Main(m, &cluster, node.Options{Flags: node.ProjectionFlags()}) }

// upgrade is one release's way to this checkout.
type upgrade struct {
	from       releases.Release
	valuesFlag string
	// isFirst is set for the first release, which had no outputs, projections, merges or restarts.
	isFirst bool
	// shop uses every feature, with the default bundle. depot has the partners' bundle too.
	// edge has the outputs, and office a workload that is being restarted.
	shop, depot, edge, office string
	pod, vendorsPod           *corev1.Pod
	// otherPods run outside the shop.
	otherPods []*corev1.Pod

	kept                        []keptObject
	storedBefore, runningBefore map[string]string
	budgetBefore                map[int64]int64
	restartBefore               []string
}

// TestUpgrade takes each release through once. The latest keeps its values, and the others get this chart's defaults.
func TestUpgrade(t *testing.T) {
	all, err := releases.All()
	kubetest.Must(t, err)
	for i, release := range all {
		u := &upgrade{from: release, valuesFlag: "--reset-values", isFirst: i == 0}
		if i == len(all)-1 {
			u.valuesFlag = "--reuse-values"
		}
		if !t.Run(fmt.Sprintf("from %.7s with %s", release.Commit, u.valuesFlag), u.run) {
			return
		}
	}
}

func (u *upgrade) run(t *testing.T) {
	if _, noNRI := os.Stat("/run/nri/nri.sock"); !u.isFirst && (noNRI != nil || node.ProjectionFlags() == nil) {
		t.Skip("this needs a runtime with NRI on, and a kubelet that can project ClusterTrustBundles")
	}
	kubetest.Must(t, node.LoadImage("trustloom-"+u.from.Commit))
	const always = true
	later := !u.isFirst
	for _, step := range []struct {
		name    string
		run     func(*testing.T)
		applies bool
	}{
		{"the release is installed", u.install, always},
		{"it misses a pod", u.missAPod, later},
		{"it stores bundles, profiles and a node's CAs", u.storeTrust, always},
		{"it stores outputs", u.storeOutputs, later},
		{"it projects ClusterTrustBundles and merges containers", u.storeContainers, later},
		{"it records a restart", u.storeRestart, later},
		{"it has stored one of everything", u.takeSnapshot, always},
		{"helm upgrade succeeds", u.upgrade, always},
		{"a bundle whose source has gone still delivers", u.goneSourceDelivers, always},
		{"the node keeps its CAs and the restart that is due", u.nodeRemembers, always},
		{"what was stored and what was running are as they were", u.nothingChanged, always},
		{"the release's routes and Signer still answer", u.routesAndSignerAnswer, always},
		{"running pods follow the next change", u.nextChangeArrives, always},
		{"merged and projected containers follow it, and lose the removed CA", u.containersFollow, later},
		{"a DaemonSet rolls only when its owner asks", u.daemonSetOptsOut, always},
		{"a restart is not repeated", u.restartIsRemembered, later},
		{"outputs follow a change, and only trustloom's own are deleted", u.outputsFollow, later},
		{"cleanup removes all of it", u.cleanUp, always},
	} {
		if step.applies && !t.Run(step.name, step.run) {
			t.FailNow()
		}
	}
}

func (u *upgrade) values() []string {
	if u.isFirst {
		return []string{values}
	}
	return []string{values, laterValues}
}

// helmOnRelease is cluster.Helm with the release's chart and image.
func (u *upgrade) helmOnRelease(t *testing.T, verb string, args ...string) {
	t.Helper()
	args = append(args, "--set-string=image.tag="+u.from.Commit)
	kubetest.Must(t, cluster.Try("", "helm", node.HelmArgsFor(u.from.Chart(), verb, args...)...).Err)
}

// helmUpgrade names no ca or sources unless args do, so without --reuse-values those come from the live bundle.
func (u *upgrade) helmUpgrade(t *testing.T, args ...string) {
	t.Helper()
	if u.valuesFlag != "--reuse-values" {
		args = append(args, u.values()...)
	}
	cluster.Helm(t, "upgrade", append(args, u.valuesFlag)...)
}

func (u *upgrade) upgrade(t *testing.T) {
	u.helmUpgrade(t)
	awaitOnlyImage(t, "e2e")
}

// awaitOnlyImage waits until trustloom's pods all have that tag, so that what follows is the work of that version.
func awaitOnlyImage(t *testing.T, tag string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		images := cluster.Kubectl(t, "get", "pods", "--namespace", kubetest.Release, "--output=jsonpath={.items[*].spec.containers[0].image}")
		if want := strings.Repeat("e2e.test/trustloom:"+tag+" ", 4); images+" " != want {
			return fmt.Errorf("the four roles should run %s, and the pods have %s", tag, images)
		}
		return nil
	})
}

func (u *upgrade) cleanUp(t *testing.T) {
	cluster.Kubectl(t, "delete", "daemonsets,pods", "--namespace", u.shop, "--all")
	for _, pod := range u.otherPods {
		kubetest.Must(t, cluster.Delete(t.Context(), pod))
	}
	for _, pod := range u.otherPods {
		cluster.AwaitNoPods(t, pod.Namespace)
	}
	cluster.Uninstall(t)
	cluster.Kubectl(t, "delete", "trustbundles,tlsprofiles,csrpolicies,signers", "--all")
	kubetest.Must(t, cluster.Try("", cluster.Binary, "cleanup").Err)
	kinds := "configmaps,secrets,crds"
	if !u.isFirst {
		kinds += ",clustertrustbundles"
	}
	// The API server takes a moment to remove a deleted CRD.
	kubetest.Eventually(t, func() error {
		left := cluster.Kubectl(t, "get", kinds, "--all-namespaces", "--output=name")
		if strings.Count(left, "trustloom") != 1 || strings.Contains(left, "egress-ca") {
			return fmt.Errorf("only the team's own trustloom-extra-cas should be left of trustloom's names:\n%s", left)
		}
		return nil
	})
	kubetest.Refused(t, nodeTrusts(t, retired), "exit status 60")
	cluster.Kubectl(t, "delete", "configmaps,secrets", "--namespace", kubetest.Release, "--all")
	cluster.Kubectl(t, "delete", "namespaces", u.shop, u.depot, "--wait=false")
}

func setCA(t *testing.T, ca *testca.CA) string {
	return "--set-file=ca=" + kubetest.WriteFile(t, "ca.pem", ca.CertPEM)
}

func podTrusts(pod *corev1.Pod, ca *testca.CA) error {
	return cluster.Exec(pod, string(ca.Server("example.com").CertPEM), "probe", "verify").Err
}

func nodeTrusts(t *testing.T, ca *testca.CA) error {
	return process.Run("", "env", "-i", "curl", "--fail", "--silent", "--show-error", node.ServeHTTPS(t, ca)).Err
}

// awaitReport waits until the node's NodeTrust, as compact JSON, holds every part.
func awaitReport(t *testing.T, parts ...string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		result := cluster.Try("", "kubectl", "get", "--raw=/apis/trustloom.dev/v1alpha1/nodetrusts/"+node.Name)
		return kubetest.Contains(result.Stdout+result.Stderr, parts...)
	})
}
