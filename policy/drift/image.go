package drift

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// PodUnmerged lacks some or all of what the target image should give it, and a restart would not mend that.
const PodUnmerged PodState = "unmerged"

// agentReports is how long a node agent may take to report a new container, with time to spare.
const agentReports = time.Minute

// JudgeImageTarget corrects the verdict of Judge.Pod by what the pod's node says of its running
// containers, and of its init containers that have ended.
// node is nil if there is no NodeTrust. A pod without the target image keeps its verdict.
//
// The result is PodStale only if a restart would help. Ephemeral containers do not count.
func JudgeImageTarget(verdict PodVerdict, pod *corev1.Pod, node *v1alpha1.NodeTrust, now time.Time) PodVerdict {
	injected := policy.InjectedTargets(pod.Annotations)
	if !slices.Contains(injected, policy.TargetImage) || slices.Contains([]PodState{PodMissed, PodSurplus, PodSkipped}, verdict.State) {
		return verdict
	}
	var (
		// The first container that has each of these faults.
		late, pending, lacking PodVerdict
		anyMerged              bool
	)
	for _, container := range slices.Concat(runningWithTrustFolder(pod), reportedInitContainers(pod, node)) {
		report := reportOn(container, node, now)
		message := fmt.Sprintf("container %s: %s", container.Name, cmp.Or(report.Message, "see the pod's Events for "+report.Reason))
		switch report.Reason {
		case "":
		case reason.MergedLate, reason.NeverMerged:
			late = cmp.Or(late, PodVerdict{PodStale, report.Reason, message})
		case reason.MergePending:
			pending = PodVerdict{PodBehind, report.Reason, "the node agent has not finished with it, or has not said so yet"}
		default:
			lacking = cmp.Or(lacking, PodVerdict{PodUnmerged, report.Reason, message})
		}
		anyMerged = anyMerged || !slices.Contains([]string{reason.NoNRI, reason.NoNodeAgent, reason.OutOfReach}, report.Reason)
	}
	noneCanBeMerged, hasOtherTargets := lacking.State != "" && !anyMerged, len(injected) > 1
	switch {
	case noneCanBeMerged && !hasOtherTargets:
		// New CAs would not reach it after a restart either.
		return lacking
	case verdict.State != PodCurrent:
		return verdict
	case noneCanBeMerged:
		return PodVerdict{PodUnmerged, reason.OtherTargetsOnly, lacking.Message}
	}
	return cmp.Or(late, lacking, pending, verdict)
}

func runningWithTrustFolder(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.DeleteFunc(StatusesWithTrustFolder(pod), func(status corev1.ContainerStatus) bool { return status.State.Running == nil })
}

// reportedInitContainers returns those that have ended, and that the node still finds fault with.
func reportedInitContainers(pod *corev1.Pod, node *v1alpha1.NodeTrust) []corev1.ContainerStatus {
	return slices.DeleteFunc(StatusesWithTrustFolder(pod), func(status corev1.ContainerStatus) bool {
		isInit := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == status.Name })
		report, _ := node.Container(status.ContainerID)
		return !isInit || status.State.Terminated == nil || report.Reason == ""
	})
}

// StatusesWithTrustFolder returns the statuses of a pod's containers, without those that were skipped.
func StatusesWithTrustFolder(pod *corev1.Pod) []corev1.ContainerStatus {
	mounted := map[string]bool{}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		mounted[container.Name] = slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool {
			return mount.Name == inject.TrustVolume && inject.Absolute(mount.MountPath) == inject.TrustFolder
		})
	}
	return slices.DeleteFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
		return !mounted[status.Name]
	})
}

// reportOn takes a container for merged only if the node says so, since a dead agent reports no failure.
func reportOn(container corev1.ContainerStatus, node *v1alpha1.NodeTrust, now time.Time) v1alpha1.NodeContainer {
	if report, listed := node.Container(container.ContainerID); listed {
		return report
	}
	var merges *metav1.Condition
	if node != nil {
		merges = meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionMergesImages)
	}
	switch {
	case merges == nil:
		return v1alpha1.NodeContainer{Reason: reason.NoNodeAgent, Message: "its node has no agent with mergeImages; run one there, or use the targets env,image"}
	case merges.Status != metav1.ConditionTrue:
		return v1alpha1.NodeContainer{Reason: cmp.Or(merges.Reason, reason.NoNRI), Message: "its node can merge no container; see kubectl describe nodetrust " + node.Name}
	case now.Before(container.State.Running.StartedAt.Add(agentReports)):
		return v1alpha1.NodeContainer{Reason: reason.MergePending}
	}
	return v1alpha1.NodeContainer{Reason: reason.NoNodeAgent, Message: "the agent on " + node.Name + " has not reported it; see whether that agent runs"}
}

// StartedWithoutAgent reports whether a running container of the pod, or an init container that has ended,
// started while the node agent was away. node is nil if the pod's node has no NodeTrust.
func StartedWithoutAgent(pod *corev1.Pod, node *v1alpha1.NodeTrust) bool {
	containers := slices.Concat(runningWithTrustFolder(pod), reportedInitContainers(pod, node))
	return slices.ContainsFunc(containers, func(container corev1.ContainerStatus) bool {
		report, _ := node.Container(container.ContainerID)
		return report.AgentAway
	})
}
