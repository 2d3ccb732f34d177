//go:build e2e

package nodes

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

// TestDefaults has all registries and the system store.
func TestDefaults(t *testing.T) {
	site, other := node.ServeHTTPS(t, corp), testca.New("other")
	untrusted := func(t *testing.T) {
		pullIsRefused(t, image)
		kubetest.Refused(t, curl(site), "exit status 60")
	}
	trusted := func(t *testing.T) {
		kubetest.Must(t, errors.Join(pull(t, image), curl(site)))
		containerdStillRuns(t)
	}
	inOrder(t,
		step{"a node that the bundle does not select gets nothing", func(t *testing.T) {
			untrusted(t)
			install(t, corp, "nodeAgent.selector.matchLabels.trust=corp")
			awaitReport(t, "bundles installed: 0")
			untrusted(t)
			requirePrivateStore(t, cluster.ReadyAgent(t))
		}},
		step{"pulls and curl work once the agent is ready", func(t *testing.T) {
			cluster.SetAgentRunning(t, false)
			cluster.Kubectl(t, "label", "node", node.Name, "trust=corp")
			cluster.SetAgentRunning(t, true)
			ready := time.Now()
			kubetest.Must(t, pull(t, image))
			t.Logf("the first pull had succeeded %.1f s after the agent was ready", time.Since(ready).Seconds())
			trusted(t)
			awaitCurrent(t)
			awaitReport(t, `"revision":"`+cluster.Kubectl(t, "get", "trustbundle/default", "--output=jsonpath={.status.revision}"), "NothingMissed")
			cluster.AwaitEvent(t, "default", node.Name, "_default")
			t.Log(cluster.Kubectl(t, "get", "nodetrusts,trustbundles"))
		}},
		step{"both fail again once the CA is taken out", func(t *testing.T) {
			install(t, other)
			awaitCurrent(t)
			untrusted(t)
			containerdStillRuns(t)
			awaitReport(t, "RuntimeRestartNeeded", "may still trust")
			install(t, corp)
			awaitCurrent(t)
			trusted(t)
		}},
		step{"drift is repaired", func(t *testing.T) {
			// SUSE's command reads from /dev/fd, as this hook of Debian's does.
			const hook, proof = "/etc/ca-certificates/update.d/substitution", "/etc/ssl/hook-ran"
			kubetest.Must(t, os.WriteFile(hook, []byte("#!/bin/bash\ncat <(echo through a pipe) >"+proof+"\n"), 0o755))
			put(t, certsD+"_default/trustloom.crt", "damaged")
			kubetest.Must(t, process.Run("", "sh", "-c", "rm /usr/local/share/ca-certificates/trustloom-* && update-ca-certificates --hooksdir /none").Err)
			t.Logf("files were repaired in %s", kubetest.Eventually(t, func() error { return errors.Join(defaultHasCorp(), curl(site)) }))
			cluster.AwaitEvent(t, "default", node.Name, "Repaired")
			kubetest.Eventually(t, func() error { return kubetest.Contains(text(proof), "through a pipe") })

			kubetest.Must(t, os.RemoveAll(certsD))
			t.Logf("a deleted certs.d was repaired in %s", kubetest.Eventually(t, func() error { return defaultHasCorp() }))
			trusted(t)
		}},
		step{"without a config_path, pulls use the system store", func(t *testing.T) {
			working := text(node.ContainerdConfig)
			restartContainerd(t, strings.Replace(working, "config_path", "# config_path", 1))
			kubetest.Must(t, pullDirectly(t, image))
			if state := freshVerdict(t); state != v1alpha1.NodeBundleCurrent {
				t.Errorf("the agent says %s", state)
			}
			awaitReport(t, "ConfigPathUnusable")
			restartContainerd(t, working)
		}},
		step{"a bad source and a deleted bundle remove nothing", func(t *testing.T) {
			editBundle(t, `{"sources":[{"configMap":{"name":"missing"}}]}`)
			cluster.AwaitStatus(t, "default", "SourceMissing")
			awaitCurrent(t)
			kubetest.Refused(t, cluster.Try("", "kubectl", "delete", "trustbundle/default").Err, "nodes (1)")
			cluster.ForceDeleteBundle(t, "default")
			awaitReport(t, `"state":"Retained"`, "BundleDeleted")
			trusted(t)
		}},
		step{"nor does an upgrade that forgets the agent", func(t *testing.T) {
			install(t, corp)
			awaitCurrent(t)
			cluster.Helm(t, "upgrade", "--set=webhook.replicas=1")
			cluster.AwaitNoPods(t, kubetest.Release, node.AgentPods)
			kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "get", "trustbundle/default", "--output=jsonpath={.spec.nodes}"), `"systemStore":true`))
			trusted(t)
		}},
		step{"cleanup does", func(t *testing.T) {
			kubetest.Must(t, kubetest.Contains(cluster.Try("", cluster.Binary, "cleanup", "--dry-run").Stdout, "would clean Node "+node.Name))
			kubetest.Must(t, errors.Join(defaultHasCorp(), curl(site)))
			kubetest.Must(t, kubetest.Contains(uninstallAndClean(t), "cleaned Node "+node.Name+": containerd may still trust"))
			kubetest.Must(t, pull(t, image))
			restartContainerd(t, text(node.ContainerdConfig))
			untrusted(t)
			if left := leftovers(); left != "" {
				t.Errorf("left on the node: %s", left)
			}
		}},
	)
}

func defaultHasCorp() error {
	return kubetest.Contains(text(certsD+"_default/trustloom.crt"), string(corp.CertPEM))
}

// requirePrivateStore checks, before the agent has a CA to write, that its mounts lead to the sandbox's folders.
func requirePrivateStore(t *testing.T, agent int) {
	for _, folder := range []string{"/etc/ssl/certs", "/usr/local/share/ca-certificates"} {
		ours, err := os.Stat(folder)
		kubetest.Must(t, err)
		its, err := os.Stat(fmt.Sprintf("/proc/%d/root/host%s", agent, folder))
		kubetest.Must(t, err)
		if !os.SameFile(ours, its) {
			t.Fatalf("the agent's %s is not the sandbox's", folder)
		}
	}
}
