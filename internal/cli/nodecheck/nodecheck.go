// Package nodecheck finds out, before an install or an upgrade, whether a cluster can serve the target image.
package nodecheck

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// mostNamed is how many nodes or namespaces one line names.
const mostNamed = 10

// Run returns a line for each thing that stands in the way.
// probe is a pod in the release's namespace, with the agent's access, that fails on a node which cannot merge.
func Run(ctx context.Context, c client.Client, probe *corev1.Pod) (obstacles []string, err error) {
	webhook, err := kube.Find[appsv1.Deployment](ctx, c, probe.Namespace, install.Service)
	if err != nil {
		return nil, err
	}
	// This upgrade takes no trust away, and it may bring a CA that is needed urgently.
	if webhook != nil && slices.Contains(webhook.Spec.Template.Spec.Containers[0].Args, "--injection-targets="+policy.TargetImage) {
		return nil, nil
	}
	if refusal := c.Create(ctx, probe.DeepCopy(), client.DryRunAll); refusal != nil {
		return []string{"the agent's pod would be refused: " + refusal.Error()}, nil //nolint:nilerr // The refusal is the result.
	}

	var moving movingPods
	if webhook != nil {
		if moving, err = findMovingPods(ctx, c); err != nil {
			return nil, err
		}
	}
	if len(moving.sandboxedIn) > 0 {
		obstacles = append(obstacles, "sandboxed pods trust your CAs today, and cannot be merged, in these namespaces: "+firstFew(moving.sandboxedIn))
	}
	var needed []*corev1.Node
	err = kube.Each(ctx, c, &corev1.NodeList{}, func(node *corev1.Node) error {
		if nodes.TakesOrdinaryPods(node) || moving.onNode[node.Name] {
			needed = append(needed, node)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	unable := probeAll(ctx, c, probe, needed)
	for _, cause := range slices.Sorted(maps.Keys(unable)) {
		obstacles = append(obstacles, fmt.Sprintf("%s cannot merge: %s", firstFew(unable[cause]), cause))
	}
	return obstacles, nil
}

// movingPods describes the pods whose successors would get image in place of the targets that they have.
// They must not lose their trust, wherever they run.
type movingPods struct {
	onNode map[string]bool
	// sandboxedIn has the namespace of each that runs in a sandbox.
	sandboxedIn []string
}

func findMovingPods(ctx context.Context, c client.Client) (movingPods, error) {
	moving, namesTargets, isSandbox := movingPods{onNode: map[string]bool{}}, map[string]bool{}, map[string]bool{}
	err := errors.Join(
		kube.Each(ctx, c, kube.MetadataList("Namespace"), func(namespace *metav1.PartialObjectMetadata) error {
			namesTargets[namespace.Name] = namespace.Annotations[v1alpha1.AnnotationTargets] != ""
			return nil
		}),
		kube.Each(ctx, c, &nodev1.RuntimeClassList{}, func(class *nodev1.RuntimeClass) error {
			isSandbox[class.Name] = inject.IsSandbox(class.Handler)
			return nil
		}))
	if err != nil {
		return moving, err
	}
	err = kube.Each(ctx, c, &corev1.PodList{}, func(pod *corev1.Pod) error {
		injected, asked := pod.Annotations[v1alpha1.AnnotationInjected], strings.ToLower(pod.Annotations[v1alpha1.AnnotationTargets])
		if injected == "" || injected == policy.TargetImage || namesTargets[pod.Namespace] || strings.Contains(asked, policy.TargetEnv) {
			return nil
		}
		moving.onNode[pod.Spec.NodeName] = true
		if isSandbox[ptr.Deref(pod.Spec.RuntimeClassName, "")] {
			moving.sandboxedIn = append(moving.sandboxedIn, pod.Namespace)
		}
		return nil
	})
	return moving, err
}

func firstFew(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed], ", "), len(names)-mostNamed)
	}
	return strings.Join(names, ", ")
}
