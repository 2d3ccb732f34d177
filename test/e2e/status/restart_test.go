//go:build e2e

package status

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

// asTenant runs trustloom in a namespace, with the token of an account that has the role edit there and nothing else.
func asTenant(t *testing.T, namespace string) func(args ...string) process.Result {
	cluster.Kubectl(t, "create", "rolebinding", "tenant", "-n", namespace, "--clusterrole=edit", "--serviceaccount="+namespace+":default")
	token := "--token=" + cluster.Kubectl(t, "create", "token", "default", "-n", namespace)
	return func(args ...string) process.Result {
		result := trustloom(append([]string{args[0], token, "-n", namespace}, args[1:]...)...)
		t.Logf("trustloom %v\n%s%s", args, result.Stdout, result.Stderr)
		return result
	}
}

// restartDoesNoHarm has a tenant mend workloads that are all from before their namespace was injected.
func restartDoesNoHarm(t *testing.T) {
	namespace := cluster.NewNamespace(t, "inject=false")
	withSpec := func(kind, name, spec string) string {
		return strings.Replace(manifest(kind, namespace, name, ""), "spec: {", "spec: {"+spec+", ", 1)
	}
	needsCA := fmt.Sprintf("name: probe, readinessProbe: {periodSeconds: 1, timeoutSeconds: 5, exec: {command: [probe, get, %q]}},", node.ServeHTTPS(t, corp))
	cluster.ApplyYAML(t, "---\n"+strings.Join([]string{
		strings.Replace(manifest("Deployment", namespace, "never", ""), "template: {metadata: {", "template: {metadata: {annotations: {trustloom.dev/restart: never}, ", 1),
		manifest("StatefulSet", namespace, "single", ""),
		withSpec("Deployment", "recreate", "strategy: {type: Recreate}"),
		manifest("Deployment", namespace, "guarded", ""),
		strings.Replace(manifest("StatefulSet", namespace, "stuck", ""), "name: probe,", needsCA, 1),
		// Its old pod outlives a restart that is soon undone.
		withSpec("Deployment", "operated", "minReadySeconds: 4"),
	}, "\n---\n"))
	cluster.Kubectl(t, "create", "pdb", "guard", "-n", namespace, "--selector=app=guarded", "--min-available=1")
	cluster.Kubectl(t, "create", "job", "nightly", "-n", namespace, "--image="+node.ProbeImage)
	trustloom := asTenant(t, namespace)
	stuck := cluster.PodOf(t, namespace, "stuck")
	for _, workload := range []string{"deployment/never", "statefulset/single", "deployment/recreate", "deployment/guarded", "deployment/operated"} {
		cluster.Kubectl(t, "rollout", "status", workload, "-n", namespace, "--timeout="+kubetest.Patience.String())
	}
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
	cluster.AwaitCAs(t, namespace, corp)
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(trustloom("status").Stdout, "7 missed", "Next: trustloom restart -n "+namespace, "for lack of permission")
	})
	kubetest.Must(t, kubetest.Contains(trustloom("explain", "sts/stuck").Stdout, "stuck-0 is missed"))
	for _, command := range [][]string{{"status"}, {"restart"}, {"explain", "deployment/trustloom-webhook"}} {
		kubetest.Refused(t, trustloom(append(command, "-n", kubetest.Release)...).Err, "exit status 3", "forbidden")
	}

	actAsOperator(t, client.ObjectKey{Namespace: namespace, Name: "operated"})
	result, of := trustloom("restart"), " "+namespace+"/"
	kubetest.Must(t, kubetest.Contains(result.Stdout,
		"left deployment"+of+"never: its trustloom.dev/restart is never",
		"left statefulset"+of+"single: a restart may take it down, since it has one replica",
		"left deployment"+of+"recreate: a restart may take it down, since its strategy is Recreate",
		"left deployment"+of+"guarded: a restart may take it down, since PodDisruptionBudget guard allows no disruption",
		"belongs to Job nightly, and is left to finish",
		"deleted pod"+of+"stuck-0", "restarted statefulset"+of+"stuck", "the restart of deployment"+of+"operated was undone"))
	kubetest.Refused(t, result.Err, "exit status 1", "its restart was undone", "delete pod operated-")
	if mended := cluster.PodOf(t, namespace, "stuck"); mended.UID == stuck.UID || !mended.Status.ContainerStatuses[0].Ready {
		t.Error("the stuck StatefulSet has no new pod that is ready")
	}
	generations := cluster.Kubectl(t, "get", "deploy/never", "sts/single", "deploy/recreate", "deploy/guarded", "-n", namespace, "-o=jsonpath={..metadata.generation}")
	if generations != "1 1 1 1" {
		t.Errorf("the workloads that were left have the generations %s", generations)
	}

	result = trustloom("restart", "statefulset/single", "deployment/never")
	kubetest.Refused(t, result.Err, "1 workload left alone")
	kubetest.Must(t, kubetest.Contains(result.Stdout, "restarted statefulset"+of+"single", "left deployment"+of+"never"))
	cluster.Kubectl(t, "delete", "deployment/never", "-n", namespace, "--cascade=foreground")
	kubetest.Must(t, kubetest.Contains(trustloom("restart", "--allow-downtime").Stdout,
		"restarted deployment"+of+"recreate", "restarted deployment"+of+"guarded", "left deployment"+of+"operated: its restart was undone"))

	// Each next step works: deleting the operator's pod, and waiting for the Job.
	operated := cluster.PodOf(t, namespace, "operated").Name
	kubetest.Must(t, kubetest.Contains(trustloom("status").Stdout, "Next: deployment"+of+"operated: its restart was undone", "delete pod "+operated))
	cluster.Kubectl(t, "delete", "pod", operated, "-n", namespace)
	kubetest.Must(t, trustloom("restart").Err)
	// A replaced pod counts until it has gone.
	kubetest.Eventually(t, func() error { return kubetest.Contains(trustloom("status").Stdout, "1 missed", "Next: wait") })
	cluster.Kubectl(t, "delete", "job/nightly", "-n", namespace)
	kubetest.Must(t, trustloom("status", "--wait", "--timeout", kubetest.Patience.String()).Err)
	cluster.Kubectl(t, "delete", "deployments,statefulsets", "--all", "-n", namespace)
}

// actAsOperator takes every annotation out of a Deployment's template, until the test ends.
func actAsOperator(t *testing.T, key client.ObjectKey) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			var deployment appsv1.Deployment
			if cluster.Get(ctx, key, &deployment) == nil && len(deployment.Spec.Template.Annotations) > 0 {
				deployment.Spec.Template.Annotations = nil
				// After a conflict, the next round tries again.
				_ = cluster.Update(ctx, &deployment)
			}
		}, 100*time.Millisecond)
	})
}

func podWithNoOwner(t *testing.T) {
	namespace := cluster.NewNamespace(t, "inject=false")
	file := kubetest.WriteFile(t, "pod.yaml", fmt.Appendf(nil,
		`{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: alone}, spec: {containers: [{name: probe, image: %q}]}}`, namespace, node.ProbeImage))
	cluster.Kubectl(t, "create", "-f", file)
	cluster.Kubectl(t, "annotate", "namespace", namespace, "trustloom.dev/inject-")
	awaitFinding(t, namespace, "Next: pod "+namespace+"/alone: it has no owner", "kubectl replace --force -f FILE")
	cluster.Kubectl(t, "replace", "--force", "-f", file)
	awaitNoFinding(t, "-n", namespace)
	cluster.Kubectl(t, "delete", "-f", file, "--wait=false")
}
