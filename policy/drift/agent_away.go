package drift

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// StartedWithoutAgent reports whether a running container of the pod, or an init container that has ended,
// started while the node agent was away. node is nil if the pod's node has no NodeTrust.
func StartedWithoutAgent(pod *corev1.Pod, node *v1alpha1.NodeTrust) bool {
	containers := slices.Concat(runningWithTrustFolder(pod), reportedInitContainers(pod, node))
	return slices.ContainsFunc(containers, func(container corev1.ContainerStatus) bool {
		report, _ := node.Container(container.ContainerID)
		return report.AgentAway
	})
}
