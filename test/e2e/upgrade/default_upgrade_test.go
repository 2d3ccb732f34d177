//go:build e2e

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/releases"
)

// lastWithEnv is release 0.2.0, the last whose default target was env.
const lastWithEnv = "4945d4373045e33b80b67bc1a64da492bc9c7ee5"

// installEarlierDefault returns a namespace for clients.
func installEarlierDefault(t *testing.T) string {
	all, err := releases.All()
	kubetest.Must(t, errors.Join(err, node.LoadImage("trustloom-"+lastWithEnv)))
	release := all[slices.IndexFunc(all, func(r releases.Release) bool { return r.Commit == lastWithEnv })]
	args := node.PlainHelmArgs(release.Chart(), "install", setCA(t, corp), oneReplica, "--set-string=image.tag="+lastWithEnv)
	kubetest.Must(t, cluster.Try("", "helm", args...).Err)
	namespace := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, namespace, corp)
	return namespace
}

// clients call a server under corp: one pod all the time, and a new pod about every second.
type clients struct {
	poller    *corev1.Pod
	polls     atomic.Int64
	hasFailed atomic.Bool
	stop      func()
}

func startClients(t *testing.T, namespace string) *clients {
	c := &clients{poller: node.NewPod(namespace)}
	url := node.ServeHandler(t, corp, http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if failed := request.FormValue("failed"); failed == "0" {
			c.polls.Add(1)
		} else if failed != "" {
			c.hasFailed.Store(true)
		}
	}))
	c.poller.Spec.Containers[0].Command = []string{"probe", "poll", url}
	cluster.StartPod(t, c.poller)

	ctx, cancel := context.WithCancel(t.Context())
	var creating sync.WaitGroup
	creating.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			pod := node.NewPod(namespace)
			pod.Labels, pod.Spec.RestartPolicy = map[string]string{"app": "once"}, corev1.RestartPolicyNever
			pod.Spec.Containers[0].Command = []string{"probe", "get", url}
			if err := cluster.Create(context.Background(), pod); err != nil {
				t.Error(err)
			}
		}, 1500*time.Millisecond)
	})
	c.stop = func() {
		cancel()
		creating.Wait()
	}
	t.Cleanup(c.stop)
	return c
}

// finish checks that no connection has failed, and that the new pods have had exactly these targets.
func (c *clients) finish(t *testing.T, targets ...string) {
	t.Helper()
	c.stop()
	var pods corev1.PodList
	pollsBefore := c.polls.Load()
	kubetest.Eventually(t, func() error {
		kubetest.Must(t, cluster.List(t.Context(), &pods, client.InNamespace(c.poller.Namespace), client.MatchingLabels{"app": "once"}))
		for _, pod := range pods.Items {
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				return fmt.Errorf("pod %s is %s", pod.Name, pod.Status.Phase)
			}
		}
		if c.polls.Load() == pollsBefore && !c.hasFailed.Load() {
			return errors.New("the running client no longer calls")
		}
		return nil
	})
	var seen []string
	for _, pod := range pods.Items {
		seen = append(seen, pod.Annotations["trustloom.dev/injected"])
		if pod.Status.Phase == corev1.PodFailed {
			t.Errorf("pod %s, with %v, could not connect", pod.Name, pod.Annotations)
		}
	}
	if seen = slices.Compact(slices.Sorted(slices.Values(seen))); c.hasFailed.Load() || !slices.Equal(seen, targets) {
		t.Errorf("the running client has failed: %t; new pods had the targets %q, and should have had %q", c.hasFailed.Load(), seen, targets)
	}
	t.Logf("%d connections of a running pod, and %d new pods", c.polls.Load(), len(pods.Items))
}

func upgradeWithoutNRI(t *testing.T) {
	namespace := installEarlierDefault(t)
	calls := startClients(t, namespace)
	expectAdvice(t, helm("upgrade", oneReplica), node.Name+" cannot merge", "containerd://1.6")
	kubetest.Must(t, helm("upgrade", "--reuse-values"))
	calls.finish(t, "env")
	expectNoWorkloads(t, "daemonsets")
	removeAll(t, namespace)
}

func upgradeWithNRI(t *testing.T) {
	namespace := installEarlierDefault(t)
	cluster.ApplyYAML(t, daemonSet, "--namespace", namespace)
	logs := cluster.PodOf(t, namespace, "logs")
	calls := startClients(t, namespace)

	// Helm hands the chart the old default as if someone had chosen it.
	kubetest.Must(t, helm("upgrade", "--reuse-values"))
	expectNoWorkloads(t, "daemonsets")
	kubetest.Must(t, cluster.Try("", "helm", "rollback", kubetest.Release, "1", "--namespace", kubetest.Release, "--wait").Err)

	// containerd 1.7 may have NRI on, so the chart leaves this node to the hook.
	down := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node2"}}
	down.Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.7.27"
	kubetest.Must(t, cluster.Create(t.Context(), down))
	refusal := helm("upgrade", oneReplica)
	if kubetest.Refused(t, refusal, "pre-upgrade"); printsHookLogs() {
		expectAdvice(t, refusal, "node2 cannot merge")
	}
	expectNoWorkloads(t, "daemonsets")
	kubetest.Must(t, cluster.Delete(t.Context(), down))

	kubetest.Must(t, helm("upgrade", oneReplica))
	merged := nextPod(t, vendorsImage, "image")
	calls.finish(t, "env", "image")
	kubetest.Must(t, cluster.Try("", cluster.Binary, "status", "--wait", "--timeout", kubetest.Patience.String()).Err)

	cluster.Helm(t, "upgrade", "--reuse-values", setCA(t, next))
	for _, pod := range []*corev1.Pod{calls.poller, logs, merged} {
		kubetest.Eventually(t, func() error { return podTrusts(pod, next) })
	}
	removeAll(t, namespace, merged.Namespace)
}

// printsHookLogs is false for the oldest Helm that the chart supports.
func printsHookLogs() bool {
	return cluster.Try("", "helm", "version", "--template={{.Version}}").Stdout >= "v3.18"
}
