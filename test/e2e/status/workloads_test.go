//go:build e2e

package status

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// earlySets are two namespaces, each with a DaemonSet that the node's taint keeps out.
type earlySets struct{ byHand, byController string }

func applyBeforeTheInstall(t *testing.T) earlySets {
	sets := earlySets{cluster.NewNamespace(t, "tolerations=match"), cluster.NewNamespace(t, "tolerations=match", "restart=missed")}
	// This label keeps them off the node until it has its taint, which would keep trustloom itself away too.
	for _, namespace := range []string{sets.byHand, sets.byController} {
		cluster.ApplyYAML(t, manifest("DaemonSet", namespace, "agent", "nodeSelector: {pool: gpu}"))
	}
	return sets
}

func (s earlySets) mendTolerations(t *testing.T) {
	cluster.Kubectl(t, "taint", "node", node.Name, "gpu=true:NoSchedule")
	cluster.Kubectl(t, "label", "node", node.Name, "pool=gpu")
	defer cluster.Kubectl(t, "taint", "node", node.Name, "gpu-")
	// A new taint alone would wait for the controller's round of every namespace.
	cluster.Kubectl(t, "annotate", "namespace", s.byController, "trustloom.dev/targets=env,system,java")

	awaitFinding(t, s.byHand, "missed  "+s.byHand+"/agent: its template lacks the tolerations gpu=true:NoSchedule", "Next: trustloom restart")
	expect(t, []string{"restart", "-n", s.byHand}, "restarting daemonset "+s.byHand+"/agent, for its template")
	for _, namespace := range []string{s.byHand, s.byController} {
		cluster.PodOf(t, namespace, "agent")
		awaitNoFinding(t, "-n", namespace)
	}
	cluster.AwaitEvent(t, s.byController, "agent", "restarted, since agent is missed")
}

func (s earlySets) restartIsLimited(t *testing.T) {
	cluster.ApplyYAML(t, manifest("Deployment", s.byHand, "web", ""))
	cluster.ApplyYAML(t, manifest("StatefulSet", s.byHand, "db", ""))
	patch := func(object, metadata, spec, templateMetadata, podSpec string) error {
		text := fmt.Sprintf(`{"metadata":{%s},"spec":{%s"template":{"metadata":{"annotations":{%s"kubectl.kubernetes.io/restartedAt":"2030-01-01T00:00:00Z"}},"spec":{%s}}}}`,
			metadata, spec, templateMetadata, podSpec)
		return cluster.Try("", "kubectl", "patch", object, "-n", s.byHand, "--dry-run=server", "--patch="+text, "--as=system:serviceaccount:trustloom:trustloom-controller").Err
	}
	for _, object := range []string{"deployment/web", "statefulset/db", "daemonset/agent"} {
		kubetest.Must(t, patch(object, "", "", "", ""))
		for _, change := range [][4]string{
			{`"labels":{"a":"b"}`}, {`"annotations":{"a":"b"}`}, {`"finalizers":["a.example/b"]`}, {1: `"minReadySeconds":9,`},
			{2: `"a":"b",`}, {2: `"trustloom.dev/inject":"false",`}, {3: `"hostPID":true`}, {3: `"tolerations":[{"operator":"Exists"}]`},
			{3: `"containers":[{"name":"probe","image":"other"}]`}, {3: `"containers":[{"name":"probe","env":[{"name":"A","value":"b"}]}]`},
		} {
			err := patch(object, change[0], change[1], change[2], change[3])
			if text := fmt.Sprint(err); !strings.Contains(text, "only the restart annotation") && !strings.Contains(text, "only admission may write") {
				t.Errorf("%s with %q gives %v", object, change, err)
			}
		}
	}
	cluster.Kubectl(t, "delete", "deployment/web", "statefulset/db", "-n", s.byHand)
}

func backOut(t *testing.T) {
	namespace := cluster.NewNamespace(t, "targets=env,system")
	for kind, name := range map[string]string{"Deployment": "web", "DaemonSet": "agent"} {
		cluster.ApplyYAML(t, manifest(kind, namespace, name, ""))
		cluster.PodOf(t, namespace, name)
	}
	awaitNoFinding(t, "-n", namespace)
	targetsOf := func(name string) string {
		return cluster.PodOf(t, namespace, name).Annotations[v1alpha1.AnnotationInjected]
	}

	cluster.Kubectl(t, "annotate", "--overwrite", "namespace", namespace, "trustloom.dev/targets=env")
	awaitFinding(t, namespace, "2 surplus", "it has the target system, which admission would no longer give", "Next: trustloom restart")
	kubetest.Refused(t, trustloom("restart", "-l", "app in web").Err, "--selector", "app=web")
	expect(t, []string{"restart", "-n", namespace, "-l", "app!=agent"}, "restarted deployment")
	if web, agent := targetsOf("web"), targetsOf("agent"); web != "env" || agent != "env,system" {
		t.Errorf("only web was selected, and it has %q and agent %q", web, agent)
	}

	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject=false")
	awaitFinding(t, namespace, "2 surplus", "it has the target env")
	expect(t, []string{"restart", "-n", namespace}, "restarted deployment", "restarted daemonset")
	if left := targetsOf("web") + targetsOf("agent"); left != "" {
		t.Errorf("the pods still have %q", left)
	}
	awaitNoFinding(t, "-n", namespace)
	cluster.Kubectl(t, "delete", "deployments,daemonsets", "--all", "-n", namespace)
}

func loseRegistrations(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	cluster.ApplyYAML(t, manifest("DaemonSet", namespace, "agent", ""))
	cluster.PodOf(t, namespace, "agent")

	cluster.Kubectl(t, "delete", "validatingwebhookconfiguration", "trustloom")
	awaitFinding(t, namespace, "ValidatingWebhookConfiguration trustloom is gone", "Next: run helm upgrade")
	cluster.Kubectl(t, "delete", "mutatingwebhookconfiguration", "trustloom")
	awaitFinding(t, namespace, "MutatingWebhookConfiguration trustloom is gone")
	missed := node.NewPod(namespace)
	kubetest.Eventually(t, func() error {
		missed = node.NewPod(namespace)
		if kubetest.Must(t, cluster.Create(t.Context(), missed)); kubetest.Injected(&missed.Spec) {
			return errors.Join(errors.New("the API server still calls the webhook"), cluster.Delete(t.Context(), missed))
		}
		return nil
	})
	cluster.Kubectl(t, "patch", "daemonset/agent", "-n", namespace, "--type=json",
		`--patch=[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"sidecar","image":"`+node.ProbeImage+`"}}]`)
	awaitFinding(t, namespace, "2 missed", `it lacks the mount at /etc/trustloom in container "sidecar"`)
	kubetest.Refused(t, trustloom("restart", "-n", namespace).Err, "nothing was restarted")
	expect(t, []string{"explain", missed.Name, "-n", namespace},
		"is missed: created while the webhook was down", "none, so it has only its image's CAs", "the pod lacks what admission would give it now", "trustloom restart")
	kubetest.Must(t, cluster.Delete(t.Context(), missed))

	cluster.Helm(t, "upgrade", "--reuse-values")
	awaitFinding(t, namespace, "1 missed", "Next: trustloom restart")
	expect(t, []string{"restart", "-n", namespace}, "restarted daemonset")
	awaitNoFinding(t, "-n", namespace)
}

func uninstall(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	cluster.ApplyYAML(t, manifest("Deployment", namespace, "web", ""))
	cluster.PodOf(t, namespace, "web")
	cluster.Kubectl(t, "delete", "deployment/trustloom-webhook", "-n", kubetest.Release)
	kubetest.Refused(t, trustloom("restart").Err, "the rest of trustloom is not")

	cluster.Uninstall(t)
	expect(t, []string{"restart", "--dry-run"}, "would restart deployment "+namespace+"/web", "would restart daemonset")
	kubetest.Must(t, kubetest.Contains(trustloom("cleanup", "--dry-run").Stdout, "kept ConfigMap "+namespace+"/trustloom-ca", "trustloom restart"))
	expect(t, []string{"restart"}, "trustloom is not installed", "restarted deployment "+namespace+"/web", "restarted daemonset")
	if kubetest.Injected(&cluster.PodOf(t, namespace, "web").Spec) {
		t.Error("the new pod has the CAs")
	}
	cluster.Kubectl(t, "delete", "trustbundles,csrpolicies", "--all")
	kubetest.Eventually(t, func() error { return trustloom("cleanup").Err })
	kubetest.Refused(t, trustloom("restart").Err, "not installed")
}
