package nodecheck

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/nodes"
)

const (
	nodesAtOnce = 200
	// timeout is for all nodes together. It leaves time to say why within Helm's own five minutes.
	timeout = 3 * time.Minute
	// lastStart leaves each probe time to pull its image. In a large cluster, some nodes' turn comes later.
	lastStart = timeout / 2
)

// probeAll returns the names of the nodes that cannot merge, by the cause.
func probeAll(ctx context.Context, c client.Client, probe *corev1.Pod, all []*corev1.Node) map[string][]string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	causes, started := make([]string, len(all)), time.Now()
	// Each node must get its turn even after the timeout, since one with no cause passes.
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), nodesAtOnce, len(all), func(i int) {
		switch node := all[i]; {
		case !nodes.RunsAgent(node):
			causes[i] = "a virtual node runs no agent, and has pods that trust your CAs today"
		case !nodes.IsReady(node) || time.Since(started) > lastStart:
			causes[i] = judgeByRuntime(node)
		default:
			causes[i] = probeNode(ctx, c, probe.DeepCopy(), node)
		}
	})
	unable := map[string][]string{}
	for i, node := range all {
		if causes[i] != "" {
			cause := fmt.Sprintf("%s (%s)", causes[i], node.Status.NodeInfo.ContainerRuntimeVersion)
			unable[cause] = append(unable[cause], node.Name)
		}
	}
	return unable
}

// probeNode says why a node cannot merge, and returns "" if it can.
func probeNode(ctx context.Context, c client.Client, pod *corev1.Pod, node *corev1.Node) string {
	pod.Spec.NodeName = node.Name
	if err := c.Create(ctx, pod); err != nil {
		return "the agent's pod cannot be created: " + err.Error()
	}
	// A pod that cannot be deleted has ended, or ends at its deadline.
	defer func() { _ = c.Delete(context.WithoutCancel(ctx), pod) }()
	gone := false
	err := wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		err := c.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		gone = err != nil && client.IgnoreNotFound(err) == nil
		return gone || kube.HasFinished(pod), nil
	})
	var state corev1.ContainerState
	if len(pod.Status.ContainerStatuses) > 0 {
		state = pod.Status.ContainerStatuses[0].State
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return ""
	case gone, strings.HasPrefix(pod.Status.Reason, "OutOf"), pod.Status.Reason == "Evicted":
		// The node is leaving, or has no room. The agent's priority would make room.
		return judgeByRuntime(node)
	case err == nil && state.Terminated != nil:
		return strings.TrimSpace(cmp.Or(state.Terminated.Message, state.Terminated.Reason))
	case state.Waiting != nil:
		return "the agent's pod does not start: " + state.Waiting.Reason
	}
	return "the agent's pod does not start: " + cmp.Or(pod.Status.Message, "its kubelet has not taken it")
}

func judgeByRuntime(node *corev1.Node) string {
	if nodes.HasNRIByDefault(node) {
		return ""
	}
	return "no pod could be tried there, and the runtime does not have NRI by default"
}
