package holders

import (
	"context"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// reportDelay is how long an agent may take to report the stores of a new container, with time to spare.
const reportDelay = time.Minute

// agentPatience is for the agent to read a new container's stores, and for its next report.
const agentPatience = 15 * time.Second

// Container is one of a pod's, with the stores that have wanted CAs.
type Container struct {
	Name, Image string
	Stores      []Store
	// Seen is true if Stores includes all of its image's own.
	Seen bool
}

// eachContainer comes to the newest pods last, and gives their nodes' agents some time to report them.
func (f *Finder) eachContainer(ctx context.Context, visit func(Holder, []Store)) error {
	return f.scan.EachReportedPod(ctx, agentPatience, f.ReadNodeTrusts, func(pod *corev1.Pod, mayWait bool) (bool, error) {
		if mayWait && f.awaitsReport(ctx, pod) {
			return true, nil
		}
		containers, err := f.OfPod(ctx, pod)
		kind, name := workloadOf(pod)
		for _, container := range containers {
			visit(Holder{kind, pod.Namespace, name, container.Name, container.Image}, container.Stores)
		}
		return false, err
	})
}

// OfPod returns the containers of a pod that run, or are still to run.
func (f *Finder) OfPod(ctx context.Context, pod *corev1.Pod) (containers []Container, err error) {
	specs := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, ephemeral := range pod.Spec.EphemeralContainers {
		specs = append(specs, corev1.Container(ephemeral.EphemeralContainerCommon))
	}
	statuses := statusesOf(pod)
	for _, spec := range specs {
		var status corev1.ContainerStatus
		if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == spec.Name }); i >= 0 {
			status = statuses[i]
		}
		if status.State.Terminated != nil {
			continue
		}
		container := Container{Name: spec.Name, Image: spec.Image}
		var mounted []*volume
		for _, mount := range spec.VolumeMounts {
			for _, v := range f.volumesOf(pod, mount) {
				if f.mountedIn.Insert(pod.Namespace); !slices.Contains(mounted, v) {
					mounted, container.Stores = append(mounted, v), append(container.Stores, f.storesIn(v, pod, spec.Name, mount.MountPath)...)
				}
			}
		}
		if f.NodeTrusts != nil {
			if err := f.addOwnStores(ctx, &container, pod, status, len(mounted) > 0); err != nil {
				return nil, err
			}
		}
		containers = append(containers, container)
	}
	return containers, nil
}

// ofNewPods returns what the next pod of a namespace would get. It returns nothing if OfPod has met a pod there that has that already.
func (f *Finder) ofNewPods(namespace string) (stores []Store) {
	if f.mountedIn.Has(namespace) {
		return nil
	}
	volumes := []*volume{f.volumes[namespace]}
	if plan := f.scan.Namespaces[namespace].Delivery; plan.Served && plan.Projection.Used {
		for _, part := range plan.Projection.Parts {
			volumes = append(volumes, f.parts[part])
		}
	}
	for _, v := range volumes {
		if v != nil {
			stores = append(stores, f.storesIn(v, &corev1.Pod{}, "", "its next pod's "+inject.TrustFolder)...)
		}
	}
	return stores
}

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

func (f *Finder) addOwnStores(ctx context.Context, container *Container, pod *corev1.Pod, status corev1.ContainerStatus, hasVolume bool) error {
	report := f.NodeTrusts[pod.Spec.NodeName]
	entry, _ := report.Container(status.ContainerID)
	own, err := f.ownStoresNamed(ctx, entry.Inventory)
	name := pod.Namespace + "/" + pod.Name + " container " + container.Name
	switch {
	case own != nil:
		container.Stores, container.Seen = append(container.Stores, own.stores...), own.incomplete == ""
		f.noteUnread(own, name)
	case status.State.Running == nil:
		f.Gaps.add("the images of containers that are not running", name)
	case readsContainers(report):
		f.Gaps.Unreported = true
		f.Gaps.add("the images of containers that their node's agent has not reported", name)
	default:
		f.Gaps.add("the images of containers on nodes where no agent reads them", name)
	}
	// Other targets are the fallback for a node that cannot merge.
	isToBeMerged := hasVolume && pod.Annotations[v1alpha1.AnnotationInjected] == policy.TargetImage
	if isToBeMerged && status.State.Running != nil && (own == nil || !hasLiveAgent(report)) {
		f.Gaps.Unreported = true
	}
	return err
}

func readsContainers(report *v1alpha1.NodeTrust) bool {
	return report != nil && meta.IsStatusConditionTrue(report.Status.Conditions, v1alpha1.ConditionMergesImages)
}

// awaitsReport reports whether a pod has a new container whose stores its node's agent is about to report.
func (f *Finder) awaitsReport(ctx context.Context, pod *corev1.Pod) bool {
	report := f.NodeTrusts[pod.Spec.NodeName]
	return readsContainers(report) && slices.ContainsFunc(statusesOf(pod), func(status corev1.ContainerStatus) bool {
		if running := status.State.Running; running == nil || time.Since(running.StartedAt.Time) > reportDelay {
			return false
		}
		entry, _ := report.Container(status.ContainerID)
		// OfPod meets an error again, and returns it.
		own, err := f.ownStoresNamed(ctx, entry.Inventory)
		return own == nil && err == nil
	})
}

// workloadOf names a pod's workload without reading it. A pod that has none stands for itself.
func workloadOf(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return "Pod", pod.Name
	}
	if deployment, found := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); found && owner.Kind == "ReplicaSet" {
		return "Deployment", cli.Printable(kube.Shorten(deployment, 253))
	}
	return cli.Printable(kube.Shorten(owner.Kind, 63)), cli.Printable(kube.Shorten(owner.Name, 253))
}
