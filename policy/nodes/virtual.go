package nodes

import "k8s.io/apimachinery/pkg/labels"

const labelComputeType = "eks.amazonaws.com/compute-type"

// IsVirtual reports whether a node with these labels runs no DaemonSet's pod, and so no node agent.
// The chart keeps the agent off the same nodes.
func IsVirtual(node labels.Labels) bool {
	return IsFargate(node) || node.Get("type") == "virtual-kubelet"
}

// IsFargate reports whether a node with these labels was made by AWS Fargate, for a single pod.
func IsFargate(node labels.Labels) bool { return node.Get(labelComputeType) == "fargate" }
