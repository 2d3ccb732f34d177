package nodes

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"
)

// passingTaints are the prefixes of taints that say what state a node is in, and not what it is for.
var passingTaints = []string{"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "trustloom.dev/"}

// firstWithNRI holds the first release of each runtime in which NRI is on by default.
var firstWithNRI = map[string]*version.Version{"containerd": version.MajorMinor(2, 0), "cri-o": version.MajorMinor(1, 30)}

// TakesOrdinaryPods reports whether a Linux pod with no tolerations may run on a node, now or once it has recovered.
func TakesOrdinaryPods(node *corev1.Node) bool {
	keepsPodsOff := func(taint corev1.Taint) bool {
		passes := slices.ContainsFunc(passingTaints, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !passes
	}
	return node.Labels[corev1.LabelOSStable] != "windows" && RunsAgent(node) && !slices.ContainsFunc(node.Spec.Taints, keepsPodsOff)
}

// RunsAgent reports whether a node can run the node agent's pod.
func RunsAgent(node *corev1.Node) bool { return !IsVirtual(labels.Set(node.Labels)) }

// HasNRIByDefault reports whether a node's runtime has NRI unless someone has turned it off.
func HasNRIByDefault(node *corev1.Node) bool {
	name, release, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, "://")
	parsed, err := version.ParseGeneric(release)
	return err == nil && firstWithNRI[name] != nil && parsed.AtLeast(firstWithNRI[name])
}

// IsReady reports whether a node's kubelet can start pods.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
}

const labelComputeType = "eks.amazonaws.com/compute-type"

// IsVirtual reports whether a node with these labels runs no DaemonSet's pod, and so no node agent.
// The chart keeps the agent off the same nodes.
func IsVirtual(node labels.Labels) bool {
	return IsFargate(node) || node.Get("type") == "virtual-kubelet"
}

// IsFargate reports whether a node with these labels was made by AWS Fargate, for a single pod.
func IsFargate(node labels.Labels) bool { return node.Get(labelComputeType) == "fargate" }
