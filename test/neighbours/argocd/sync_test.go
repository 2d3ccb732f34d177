//go:build neighbours

package argocd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	good = "Synced Healthy"
	// exampleURL is the repository in the docs.
	exampleURL = "https://git.example.com/platform.git"

	// agent has both fields that admission changes in place.
	agent = `
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  annotations: {trustloom.dev/targets: "env,java", trustloom.dev/tolerations: "dedicated:NoSchedule"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: agents}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      terminationGracePeriodSeconds: 1
      tolerations: [{key: theirs, operator: Exists}]
      containers:
        - {name: agent, image: "` + node.ProbeImage + `", env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx64m}]}
`
	pki = `
apiVersion: trustloom.dev/v1alpha1
kind: Signer
metadata: {name: internal}
spec: {signerName: example.com/internal, secretName: %s, trustBundles: [default]}
---
apiVersion: trustloom.dev/v1alpha1
kind: TLSProfile
metadata: {name: cluster}
spec: {type: Intermediate}
`
	// otherApplication takes a name, a folder and a wave.
	otherApplication = `
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s, namespace: argocd, annotations: {argocd.argoproj.io/sync-wave: "%[3]d"}}
spec:
  project: default
  source: {repoURL: "` + exampleURL + `", path: %[2]s}
  destination: {server: "https://kubernetes.default.svc"}
  syncPolicy: {automated: {prune: true, selfHeal: true}, retry: {limit: 10}}
`
)

var oldCA, newCA = testca.New("old CA"), testca.New("new CA")

func TestArgoCD(t *testing.T) {
	startArgoCD(t)
	r := repository(t.TempDir())
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"one sync installs the chart and then injects the DaemonSet", r.firstSync},
		{"a rotation", r.rotate},
		{"a bad source is Degraded", r.badSource},
		{"the node agent is turned on and off", r.nodeAgent},
		{"the DaemonSet needs the diff setting", r.withoutDiffSetting},
	} {
		if !t.Run(step.name, step.run) {
			t.FailNow()
		}
	}
}

func (r repository) local(manifest string) string {
	return strings.ReplaceAll(manifest, exampleURL, "file://"+string(r))
}

func (r repository) setValues(t *testing.T, more string, cas ...*testca.CA) {
	var text []byte
	for _, ca := range cas {
		text = append(text, ca.CertPEM...)
	}
	r.commit(t, "trustloom-values.yaml", fmt.Sprintf(`
image: {repository: e2e.test/trustloom, tag: e2e}
webhook: {replicas: 1}
approver: {signerNames: [example.com/internal]}
ca: %q
%s`, text, more))
}

func (r repository) firstSync(t *testing.T) {
	r.git(t, "init")
	kubetest.Must(t, os.CopyFS(filepath.Join(string(r), "charts"), os.DirFS(process.InRepo("charts"))))
	r.setValues(t, "", oldCA)
	r.commit(t, "pki/pki.yaml", fmt.Sprintf(pki, "old"))
	r.commit(t, "agents/agent.yaml", agent)
	r.commit(t, "apps/trustloom.yaml", r.local(kubetest.ManualBlocks(t, "operating.md", "### The chart in Argo CD", "yaml")[0]))
	r.commit(t, "apps/pki.yaml", r.local(fmt.Sprintf(otherApplication, "pki", "pki", 1)))
	diffSetting := strings.TrimSpace(kubetest.ManualBlocks(t, "operating.md", "### Injected DaemonSets", "yaml")[0])
	key, value, _ := strings.Cut(diffSetting, ": ")
	r.commit(t, "apps/agents.yaml", strings.Replace(r.local(fmt.Sprintf(otherApplication, "agents", "agents", 2)), "annotations: {", fmt.Sprintf("annotations: {%s: %q, ", key, value), 1))

	cluster.Kubectl(t, "create", "namespace", kubetest.Release)
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("old", oldCA.CertPEM, oldCA.KeyPEM)))
	cluster.ApplyYAML(t, r.local(fmt.Sprintf(otherApplication, "root", "apps", 0)))
	for _, name := range []string{"trustloom", "pki", "agents", "root"} {
		r.await(t, name, good)
	}
	var set appsv1.DaemonSet
	kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKey{Namespace: "agents", Name: "agent"}, &set))
	if set.Generation != 1 {
		t.Errorf("the DaemonSet has been rolled, to generation %d", set.Generation)
	}
	kubetest.Must(t, kubetest.Contains(set.Spec.Template.Spec.String(), "-Xmx64m -Djavax.net.ssl.trustStore", "Key:dedicated"))
	kubetest.Must(t, agentTrusts(oldCA))
}

func agentTrusts(ca *testca.CA) error {
	return cluster.Try(string(ca.Server("example.com").CertPEM), "kubectl", "exec", "--namespace=agents", "--stdin", "daemonset/agent", "--", "probe", "verify").Err
}

func (r repository) rotate(t *testing.T) {
	lastSync := r.await(t, "agents", good).Status.OperationState.StartedAt
	settle := func(changed string) {
		t.Helper()
		r.await(t, changed, good)
		kubetest.Must(t, cluster.Try("", cluster.Binary, "restart").Err)
		status := cluster.Try("", cluster.Binary, "status", "--wait", "--timeout", kubetest.Patience.String())
		if status.Err != nil {
			t.Fatal(status.Stdout, status.Err)
		}
		for _, name := range []string{"trustloom", "pki", "agents"} {
			last := r.await(t, name, good).Status.OperationState
			if last.Operation.Sync.AutoHealAttemptsCount > 0 || name == "agents" && last.StartedAt != lastSync {
				t.Errorf("Argo CD has healed %s: %+v", name, last)
			}
		}
	}
	r.setValues(t, "", oldCA, newCA)
	settle("trustloom")
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("new", newCA.CertPEM, newCA.KeyPEM)))
	r.commit(t, "pki/pki.yaml", fmt.Sprintf(pki, "new"))
	settle("pki")
	r.setValues(t, "", newCA)
	settle("trustloom")
	kubetest.Must(t, agentTrusts(newCA))
	kubetest.Refused(t, agentTrusts(oldCA), "unknown authority")
}

func (r repository) badSource(t *testing.T) {
	cluster.Kubectl(t, "create", "configmap", "partners", "--namespace", kubetest.Release, "--from-literal=root.crt=TODO")
	r.setValues(t, "sources: [{configMap: {name: partners}}]", newCA)
	r.await(t, "trustloom", "Synced Degraded")
	kubetest.Must(t, agentTrusts(newCA))
	r.setValues(t, "", newCA)
	r.await(t, "trustloom", good)

	cluster.Kubectl(t, "delete", "secret/new", "--namespace", kubetest.Release)
	r.await(t, "pki", "Synced Degraded")
	kubetest.Must(t, cluster.Create(t.Context(), csrtest.SigningSecret("new", newCA.CertPEM, newCA.KeyPEM)))
	r.await(t, "pki", good)
}

func (r repository) nodeAgent(t *testing.T) {
	r.setValues(t, "nodeAgent: {enabled: true}", newCA)
	r.await(t, "trustloom", good)
	installed := func() error {
		_, err := os.Stat("/etc/containerd/certs.d/_default/trustloom.crt")
		return err
	}
	kubetest.Eventually(t, installed)
	r.setValues(t, kubetest.ManualBlocks(t, "operating.md", "### Turning the node agent off", "yaml")[0], newCA)
	r.await(t, "trustloom", good)
	cluster.AwaitNoPods(t, kubetest.Release, client.MatchingLabels{"app.kubernetes.io/component": "node-agent"})
	r.setValues(t, "", newCA)
	r.await(t, "trustloom", good)
	kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "get", "daemonset/trustloom-node-agent", "--namespace", kubetest.Release, "--output=json"), "--merge-only"))
	kubetest.Must(t, installed())
}

func (r repository) withoutDiffSetting(t *testing.T) {
	generation := func() string {
		return cluster.Kubectl(t, "get", "daemonset/agent", "--namespace=agents", "--output=jsonpath={.metadata.generation}")
	}
	before := generation()
	r.commit(t, "apps/agents.yaml", r.local(fmt.Sprintf(otherApplication, "agents", "agents", 2)))
	cluster.Kubectl(t, "annotate", "--namespace=argocd", "application/root", "argocd.argoproj.io/refresh=hard")
	kubetest.Eventually(t, func() error {
		if strings.Contains(cluster.Kubectl(t, "get", "application/agents", "--namespace=argocd", "--output=jsonpath={.metadata.annotations}"), "compare-options") {
			return errors.New("the parent has not removed the diff setting yet")
		}
		return nil
	})
	kubetest.Eventually(t, func() error {
		if r.await(t, "agents", "OutOfSync Healthy").Status.OperationState.Operation.Sync.AutoHealAttemptsCount == 0 {
			return errors.New("no attempt to heal it yet")
		}
		return nil
	})
	if after := generation(); after != before {
		t.Errorf("healing took the DaemonSet from generation %s to %s", before, after)
	}
}
