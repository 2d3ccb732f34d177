package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Verdict is the state of a pod or of a DaemonSet's template. Its JSON is part of what status -o json prints.
type Verdict struct {
	Namespace        string `json:"namespace"`
	Name             string `json:"name"`
	drift.PodVerdict `json:",inline"`

	// Replaceable is true if a restart after ChangedAt would make it current.
	Replaceable bool      `json:"-"`
	ChangedAt   time.Time `json:"-"`
	// Automatic is true if its restart policy has the controller do that restart.
	Automatic bool `json:"-"`
	// Revision is that of the CAs in its volume.
	Revision string `json:"-"`
	// Owner is the pod's controller, or the DaemonSet itself.
	Owner *metav1.OwnerReference `json:"-"`

	// daemonSet is set in the verdict on a template.
	daemonSet *appsv1.DaemonSet
}

// EachPod visits the pods that have not ended, a page at a time.
func (s *Scanner) EachPod(ctx context.Context, visit func(*corev1.Pod) error) error {
	unlessEnded := func(pod *corev1.Pod) error {
		// A pod on a lost node is never removed, so one whose grace period is over counts as ended.
		overdue := pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(time.Now())
		if overdue || kube.HasFinished(pod) || s.Namespaces[pod.Namespace] == nil {
			return nil
		}
		return visit(pod)
	}
	switch {
	case !s.Interactive || s.Namespace != "":
		return kube.Each(ctx, s.Client, &corev1.PodList{}, unlessEnded, client.InNamespace(s.Namespace))
	case s.hasManyPodsPerNamespace(ctx):
		return kube.EachIn(ctx, s.Client, slices.Sorted(maps.Keys(s.Namespaces)), &corev1.PodList{}, unlessEnded)
	}
	// Use large pages, since etcd may count the remaining pods for each one.
	return kube.Each(ctx, s.Client, &corev1.PodList{}, unlessEnded, client.Limit(2000))
}

// hasManyPodsPerNamespace reports whether there are so many pods that a call for each namespace saves time.
func (s *Scanner) hasManyPodsPerNamespace(ctx context.Context) bool {
	const fewestOnAverage = 100
	first := kube.MetadataList("Pod")
	// If this fails, so does the list that follows.
	_ = s.Client.List(ctx, first, client.Limit(1))
	return ptr.Deref(first.RemainingItemCount, 0) >= fewestOnAverage*int64(len(s.Namespaces))
}

// VolumeOf describes the CA files that a pod mounts, and says whether they lack a bundle's revision.
func (s *Scanner) VolumeOf(pod *corev1.Pod) (volume trust.VolumeState, behind bool) {
	if parts := projection.PartsIn(&pod.Spec); parts != nil {
		return s.catalog.Projections.Volume(parts), slices.ContainsFunc(parts, s.catalog.ProjectionLags)
	}
	namespace := s.Namespaces[pod.Namespace]
	return namespace.ConfigMap, namespace.Behind()
}

// JudgePod returns a pod's state, and says whether a restart would help.
func (s *Scanner) JudgePod(ctx context.Context, pod *corev1.Pod) (Verdict, error) {
	state, err := s.StateOf(ctx, pod)
	volume, _ := s.VolumeOf(pod)
	verdict := s.newVerdict(pod, pod.Annotations, state, volume)
	verdict.Owner = metav1.GetControllerOf(pod)
	needsReplacing := slices.Contains([]drift.PodState{drift.PodBehind, drift.PodStale, drift.PodMissed, drift.PodSurplus}, state.State)
	if needsReplacing && pod.DeletionTimestamp != nil {
		verdict.Reason, verdict.Message = reason.Terminating, "it is about to go"
	} else {
		// A surplus pod does not wait for its namespace, so that an opt-out works even where delivery is blocked.
		awaitsCAs := s.Namespaces[pod.Namespace].Behind() && state.State != drift.PodSurplus || state.Reason == reason.NamespaceBehind
		verdict.Replaceable = needsReplacing && !awaitsCAs && state.Reason != reason.MergePending
	}
	return verdict, err
}

func (s *Scanner) newVerdict(object metav1.Object, annotations map[string]string, state drift.PodVerdict, volume trust.VolumeState) Verdict {
	state.Message = kube.Shorten(state.Message, 1000)
	restartPolicy := s.Settings.RestartPolicy(s.Namespaces[object.GetNamespace()].Namespace, annotations)
	return Verdict{
		Namespace: object.GetNamespace(), Name: object.GetName(), PodVerdict: state,
		ChangedAt: volume.Changed, Revision: volume.Revision, Automatic: state.State.RestartedUnder(restartPolicy),
	}
}

// StateOf compares a pod with what admission would give it now, and with its node's report.
func (s *Scanner) StateOf(ctx context.Context, pod *corev1.Pod) (state drift.PodVerdict, err error) {
	facts := s.Namespaces[pod.Namespace].Facts
	if pod.Spec.NodeName == "" {
		if facts, err = s.factsWithNodes(ctx, pod.Namespace, pod.Annotations); err != nil {
			return state, err
		}
	}
	volume, behind := s.VolumeOf(pod)
	owner := func() (metav1.Object, error) { return s.ownerOf(ctx, pod) }
	state, err = s.judge.Pod(volume, pod, owner, facts, behind, time.Now())
	if s.NodeTrusts != nil {
		state = drift.JudgeImageTarget(state, pod, s.NodeTrusts[pod.Spec.NodeName], time.Now())
	}
	return state, err
}

// factsWithNodes reads the nodes only for a pod or a template that asks for tolerations. In most clusters none does.
func (s *Scanner) factsWithNodes(ctx context.Context, namespace string, annotations map[string]string) (facts inject.Facts, err error) {
	facts = s.Namespaces[namespace].Facts
	if cmp.Or(annotations[v1alpha1.AnnotationTolerations], facts.Namespace.Annotations[v1alpha1.AnnotationTolerations]) != "" {
		facts.Nodes, err = s.Source.Nodes(ctx)
	}
	return facts, err
}

// ownerOf returns the workload that made a pod, or nil if that is not known.
func (s *Scanner) ownerOf(ctx context.Context, pod *corev1.Pod) (client.Object, error) {
	reference := metav1.GetControllerOf(pod)
	if reference == nil {
		return nil, nil
	} else if s.lastOwner != nil && s.lastOwner.GetUID() == reference.UID {
		return s.lastOwner, nil
	}
	owner, err := getOwner(ctx, s.Client, pod.Namespace, reference)
	if owner == nil || err != nil {
		return nil, s.Source.IgnoreForbidden(client.IgnoreNotFound(err), "the templates of surplus pods")
	}
	s.lastOwner = owner
	return owner, nil
}

// OutdatedDaemonSets returns a verdict on each template that is not what admission would make of it now.
// Pods alone would not show that: a DaemonSet that lacks a toleration has no pod on the tainted nodes.
func (s *Scanner) OutdatedDaemonSets(ctx context.Context) ([]Verdict, error) {
	outdated := []Verdict{}
	err := kube.Each(ctx, s.Client, &appsv1.DaemonSetList{}, func(set *appsv1.DaemonSet) error {
		namespace := s.Namespaces[set.Namespace]
		if namespace == nil || set.DeletionTimestamp != nil {
			return nil
		}
		facts, err := s.factsWithNodes(ctx, set.Namespace, set.Spec.Template.Annotations)
		if err != nil {
			return err
		}
		state := drift.JudgeDaemonSet(set, facts)
		if state.State == drift.PodMissed || state.State == drift.PodSurplus {
			verdict := s.newVerdict(set, set.Spec.Template.Annotations, state, namespace.ConfigMap)
			verdict.daemonSet, verdict.Owner = set.DeepCopy(), metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
			// A person may want the tolerations at once. The controller waits for the CAs, or it would restart twice.
			verdict.Replaceable, verdict.Automatic = true, verdict.Automatic && !namespace.Behind()
			outdated = append(outdated, verdict)
		}
		return nil
	}, client.InNamespace(s.Namespace))
	return outdated, s.Source.IgnoreForbidden(err, "the DaemonSets")
}
