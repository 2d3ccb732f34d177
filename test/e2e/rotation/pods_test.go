//go:build e2e

package rotation

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func wake(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	pod := cluster.StartPod(t, node.NewPod(namespace))
	if revision, written := pod.Annotations[v1alpha1.AnnotationRevision]; written {
		t.Fatalf("a new pod was woken for revision %s", revision)
	}
	// Reading the volume from the node keeps the time of kubectl exec out of the figure.
	mounted, err := filepath.Glob("/var/lib/kubelet/pods/" + string(pod.UID) + "/volumes/*/trustloom-ca/" + v1alpha1.KeyAll)
	if err != nil || len(mounted) != 1 {
		t.Fatalf("the pod should have one such file, and has %q: %v", mounted, err)
	}
	var extra *testca.CA
	// Left alone, a kubelet refreshes a pod once a minute at most, so it cannot do so three times in one.
	var total time.Duration
	for i := range 3 {
		extra = testca.New(fmt.Sprint("extra CA ", i))
		started := time.Now()
		kubetest.Must(t, setInline(t, newCA, extra))
		kubetest.Eventually(t, func() error {
			held, err := os.ReadFile(mounted[0])
			return errors.Join(err, kubetest.Contains(string(held), string(extra.CertPEM)))
		})
		total += time.Since(started)
		t.Logf("the change was in the pod's files after %s", time.Since(started).Round(time.Millisecond))
	}
	if total > time.Minute {
		t.Errorf("three changes took %s, which is the kubelet's own pace", total)
	}
	kubetest.Must(t, verifies(pod, extra))
	if pods := report(t, namespace).Pods.Items; len(pods) != 1 || pods[0].Name != pod.Name || pods[0].State != drift.PodStale {
		t.Errorf("status should find the pod stale, and has %+v", pods)
	}
	left := trustloom("restart")
	kubetest.Refused(t, left.Err, "1 pod cannot be restarted")
	kubetest.Must(t, kubetest.Contains(left.Stdout, "cannot restart pod "+namespace+"/"+pod.Name+": it has no owner"))
	kubetest.Must(t, cluster.Delete(t.Context(), pod))
}

func wakeIsLimited(t *testing.T) {
	pod := node.NewPod(cluster.NewNamespace(t))
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/never"}}
	kubetest.Must(t, cluster.Create(t.Context(), pod))
	controller := csrtest.As(t, cluster.API, "system:serviceaccount:trustloom:trustloom-controller")
	patch := func(text string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(text)) }
	for _, text := range []string{
		`{"metadata":{"labels":{"app":"other"}}}`, `{"metadata":{"annotations":{"other":"x"}}}`, `{"metadata":{"finalizers":["example.com/stay"]}}`,
		`{"metadata":{"annotations":{"trustloom.dev/injected":null}}}`, `{"status":{"phase":"Failed"}}`,
	} {
		kubetest.Refused(t, controller.Status().Patch(t.Context(), pod, patch(text)), "only the revision annotation")
	}
	const deadline = `{"spec":{"activeDeadlineSeconds":1}}`
	kubetest.Refused(t, controller.Patch(t.Context(), pod, patch(deadline)), "forbidden")
	kubetest.Must(t, controller.Status().Patch(t.Context(), pod, patch(deadline)))
	if pod.Spec.ActiveDeadlineSeconds != nil {
		t.Error("a write to pods/status changed the spec")
	}
	kubetest.Must(t, cluster.Delete(t.Context(), pod))
}

func mendMissedPods(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	deploy(t, "Deployment", namespace, "fine", "idle")
	fine := cluster.PodOf(t, namespace, "fine")
	cluster.Kubectl(t, "scale", "-n", kubetest.Release, "deployment/trustloom-webhook", "--replicas=0")
	cluster.AwaitNoPods(t, kubetest.Release, client.MatchingLabels{"app.kubernetes.io/component": "webhook"})
	kinds := []string{"Deployment", "StatefulSet", "DaemonSet"}
	for _, kind := range kinds {
		deploy(t, kind, namespace, strings.ToLower(kind), "idle")
	}
	deploy(t, "Deployment", cluster.NewNamespace(t, "inject=false"), "opted-out", "idle")
	screen := []string{"3 missed", "1 OptedOut"}
	for _, kind := range kinds {
		missed := cluster.PodOf(t, namespace, strings.ToLower(kind))
		kubetest.Refused(t, verifies(missed, newCA), "x509")
		screen = append(screen, "missed  "+namespace+"/"+missed.Name)
	}
	awaitUnsafe(t, append(screen, "trustloom-webhook has no ready pod")...)
	kubetest.Refused(t, trustloom("restart").Err, "nothing was restarted, since the webhook is down")

	cluster.Kubectl(t, "scale", "-n", kubetest.Release, "deployment/trustloom-webhook", "--replicas=1")
	awaitUnsafe(t, append(screen, "Next: trustloom restart")...)
	if plan := mustRun(t, "restart", "--dry-run", "--allow-downtime"); strings.Count(plan, "would restart") != 3 || report(t, namespace).Pods.Counts[drift.PodMissed] != 3 {
		t.Errorf("a dry run should name three workloads and leave them alone, and printed: %s", plan)
	}
	mustRun(t, "restart", "-n", namespace, "--allow-downtime")
	for _, kind := range kinds {
		kubetest.Must(t, verifies(cluster.PodOf(t, namespace, strings.ToLower(kind)), newCA))
	}
	if cluster.PodOf(t, namespace, "fine").UID != fine.UID {
		t.Error("a workload that was current was restarted")
	}

	plugins := t.TempDir()
	kubetest.Must(t, os.Symlink(cluster.Binary, plugins+"/kubectl-trustloom"))
	t.Setenv("PATH", plugins+":"+os.Getenv("PATH"))
	kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "trustloom", "status", "-n", namespace, "--request-timeout=1m"), "Current: 4 of 4 pods"))
	cluster.Kubectl(t, "delete", "deployments,statefulsets,daemonsets", "--all", "-n", namespace)
}

func stopAtFailure(t *testing.T) {
	namespace := cluster.NewNamespace(t, "inject=false")
	deploy(t, "Deployment", namespace, "first", "idle")
	deploy(t, "Deployment", namespace, "second", "idle")
	cluster.PodOf(t, namespace, "first")
	cluster.PodOf(t, namespace, "second")
	cluster.Kubectl(t, "create", "quota", "no-more", "-n", namespace, "--hard=pods=0")
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
	awaitUnsafe(t, "2 missed", "Next: trustloom restart")

	stopped := trustloom("restart", "--parallel=1", "--timeout=3s")
	kubetest.Refused(t, stopped.Err, "stopped at deployment "+namespace+"/first", "did not come back")
	kubetest.Must(t, kubetest.Contains(stopped.Stdout, "not restarted: deployment "+namespace+"/second"))
	if generation := cluster.Kubectl(t, "get", "deployment/second", "-n", namespace, "-o=jsonpath={.metadata.generation}"); generation != "1" {
		t.Errorf("the second Deployment was changed, and has generation %s", generation)
	}
	cluster.Kubectl(t, "delete", "deployments", "--all", "-n", namespace)
}
