package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
)

// agentsFirst is a readiness check. In an upgrade to the target image, it keeps a new replica unready until
// the node agents merge. The old replicas go on giving their targets meanwhile, so that no new pod is left with none.
func agentsFirst(reader client.Reader, namespace string, settings policy.Settings) healthz.Checker {
	if !slices.Contains(settings.Targets, policy.TargetImage) {
		return healthz.Ping
	}
	return kube.ReadyOnce(func(ctx context.Context) error { return agentsMerge(ctx, reader, namespace) })
}

func agentsMerge(ctx context.Context, reader client.Reader, namespace string) error {
	webhooks, err := kube.InstallPods(ctx, reader, namespace, "webhook")
	if err != nil || !slices.ContainsFunc(webhooks, servesWithoutImage) {
		return err
	}
	agents, err := kube.InstallPods(ctx, reader, namespace, "node-agent")
	if err != nil {
		return err
	} else if len(agents) == 0 {
		return errors.New("the node agent has no pods yet; see kubectl describe daemonset trustloom-node-agent")
	}
	for _, agent := range agents {
		merges := isServing(agent) && slices.Contains(agent.Spec.Containers[0].Args, "--merge-images")
		if merges || agent.Spec.NodeSelector[corev1.LabelOSStable] == "windows" {
			continue
		}
		// A node that is down starts no pods, and is not waited for.
		var found corev1.NodeList
		if err := reader.List(ctx, &found, client.MatchingFields{metav1.ObjectNameField: agent.Spec.NodeName}); err != nil {
			return err
		}
		if len(found.Items) == 0 || nodes.IsReady(&found.Items[0]) {
			return fmt.Errorf("the node agent's pod %s does not merge yet", agent.Name)
		}
	}
	return nil
}

func servesWithoutImage(webhook corev1.Pod) bool {
	return isServing(webhook) && !slices.ContainsFunc(webhook.Spec.Containers[0].Args, func(arg string) bool {
		return strings.HasPrefix(arg, "--injection-targets=") && strings.Contains(arg, policy.TargetImage)
	})
}

func isServing(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && kube.IsReady(&pod)
}
