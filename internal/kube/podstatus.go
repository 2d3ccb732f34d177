package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// UnfinishedPods selects the pods that run or may yet run. A watch with it reports a pod as deleted when it finishes.
var UnfinishedPods = fields.AndSelectors(
	fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)),
	fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)),
)

// ListOnNode lists those of a node's pods that the selectors match. The API server answers from its own cache.
func ListOnNode(ctx context.Context, reader client.Reader, pods client.ObjectList, node string,
	selectors ...fields.Selector) error {
	onNode := fields.AndSelectors(append(selectors, fields.OneTermEqualSelector("spec.nodeName", node))...)
	fromWatchCache := &metav1.ListOptions{ResourceVersion: "0"}
	if err := reader.List(ctx, pods, &client.ListOptions{FieldSelector: onNode, Raw: fromWatchCache}); err != nil {
		return fmt.Errorf("listing the node's pods: %w", err)
	}
	return nil
}

// IsReady reports whether a pod has the condition Ready.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
}

// HasFinished reports whether all of a pod's containers have ended for good.
func HasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
