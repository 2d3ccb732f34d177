package survey

import (
	"context"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func (s *survey) judge(ctx context.Context, pod *corev1.Pod) (Pod, error) {
	p := s.places[pod.Namespace]
	verdict, err := s.verdictOn(ctx, pod, p)
	held, _ := s.filesOf(pod)
	judged := Pod{Judged: s.judged(p, held, pod.Name, pod.Annotations, verdict), Owner: metav1.GetControllerOf(pod), Selected: s.Selector.Matches(labels.Set(pod.Labels))}
	needsReplacing := slices.Contains([]drift.PodState{drift.PodBehind, drift.PodStale, drift.PodMissed, drift.PodSurplus}, verdict.State)
	if needsReplacing && pod.DeletionTimestamp != nil {
		judged.Reason, judged.Message = reason.Terminating, "it is about to go"
	} else {
		// Backing out of a breakage must not wait for a namespace that is blocked.
		awaitsCAs := p.behind && verdict.State != drift.PodSurplus || verdict.Reason == reason.NamespaceBehind
		judged.Replaceable = needsReplacing && !awaitsCAs && verdict.Reason != reason.MergePending
	}
	return judged, err
}

func (s *survey) judged(p *place, held trust.VolumeState, name string, annotations map[string]string, verdict drift.PodVerdict) Judged {
	verdict.Message = kube.Shorten(verdict.Message, 1000)
	return Judged{
		Namespace: p.Namespace.Name, Name: name, PodVerdict: verdict, ChangedAt: held.Changed, Revision: held.Revision,
		Automatic: verdict.State.RestartedUnder(s.settings.RestartPolicy(p.Namespace, annotations)),
	}
}

func (s *survey) verdictOn(ctx context.Context, pod *corev1.Pod, p *place) (verdict drift.PodVerdict, err error) {
	facts := p.Facts
	if pod.Spec.NodeName == "" {
		if facts, err = s.factsWithNodes(ctx, p, pod.Annotations); err != nil {
			return verdict, err
		}
	}
	held, behind := s.filesOf(pod)
	verdict, err = drift.JudgePod(held, pod, nil, facts, behind, s.now)
	if verdict.State == drift.PodSurplus {
		var owner []byte
		if owner, err = s.ownerOf(ctx, pod); owner != nil {
			verdict, err = drift.JudgePod(held, pod, owner, facts, behind, s.now)
		}
	}
	if s.agents != nil {
		verdict = drift.JudgeImageTarget(verdict, pod, s.agents[pod.Spec.NodeName], s.now)
	}
	return verdict, err
}

// ownerOf returns the JSON of the workload that made a pod, or nil if that cannot be known.
func (s *survey) ownerOf(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return nil, nil
	}
	// Pods come in the order of their names, so those of one owner come together.
	if s.lastOwner.uid == owner.UID {
		return s.lastOwner.object, nil
	}
	object := map[string]client.Object{
		"apps/v1 ReplicaSet": &appsv1.ReplicaSet{}, "apps/v1 StatefulSet": &appsv1.StatefulSet{}, "apps/v1 DaemonSet": &appsv1.DaemonSet{}, "batch/v1 Job": &batchv1.Job{},
	}[owner.APIVersion+" "+owner.Kind]
	if object == nil || !kube.MayBeAName(owner.Name) {
		return nil, nil
	}
	err := s.client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, object)
	if apierrors.IsForbidden(err) && !s.ownersForbidden {
		s.ownersForbidden = true
		return nil, s.warnIfForbidden(err, "the templates of surplus pods")
	} else if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s.lastOwner.uid = owner.UID
	s.lastOwner.object, err = json.Marshal(object)
	return s.lastOwner.object, err
}

// readDaemonSets judges templates, since one that lacks a toleration has no pod on those nodes to be judged.
func (s *survey) readDaemonSets(ctx context.Context) error {
	report := s.report
	err := kube.Each(ctx, s.client, &appsv1.DaemonSetList{}, func(set *appsv1.DaemonSet) error {
		p := s.places[set.Namespace]
		if p == nil || set.DeletionTimestamp != nil {
			return nil
		}
		facts, err := s.factsWithNodes(ctx, p, set.Spec.Template.Annotations)
		if err != nil {
			return err
		}
		verdict, err := drift.JudgeDaemonSet(set, facts)
		if verdict.State == drift.PodMissed || verdict.State == drift.PodSurplus {
			judged := s.judged(p, p.held, set.Name, set.Spec.Template.Annotations, verdict)
			// A person may want the tolerations at once. The controller waits, or it would restart twice.
			judged.Replaceable, judged.Automatic = true, judged.Automatic && !p.behind
			report.DaemonSets = append(report.DaemonSets, judged)
		}
		return err
	}, client.InNamespace(s.Namespace))
	if len(report.DaemonSets) > 0 {
		next := ""
		for _, set := range report.DaemonSets {
			if next != s.command("restart") {
				next = s.howToRestart(set, true)
			}
		}
		s.problem(reason.DaemonSetsOutdated, next, "%s whose template is not what admission would give now", cli.Count(len(report.DaemonSets), "DaemonSet"))
	}
	return s.warnIfForbidden(err, "the DaemonSets")
}

// Subject is one pod, with all that was looked at to judge it.
type Subject struct {
	Pod     *corev1.Pod
	Verdict drift.PodVerdict
	Facts   inject.Facts
	Held    trust.VolumeState
	// Served is nil where ClusterTrustBundles are not.
	Served *kube.ClusterTrustBundles
	// Agent is the NodeTrust of the pod's node, if the target image is served and there is one.
	Agent *v1alpha1.NodeTrust
}

// GatherPod judges one pod of options.Namespace, even one that has ended.
func GatherPod(ctx context.Context, c client.Client, options Options, name string) (*Subject, error) {
	pod := &corev1.Pod{}
	if err := c.Get(ctx, client.ObjectKey{Namespace: options.Namespace, Name: name}, pod); err != nil {
		return nil, err
	}
	s := newSurvey(c, options)
	if _, err := s.run(ctx, s.readInstall, s.readBundles, s.readAgents); err != nil {
		return nil, err
	}
	p := s.places[pod.Namespace]
	verdict, err := s.verdictOn(ctx, pod, p)
	held, _ := s.filesOf(pod)
	return &Subject{Pod: pod, Verdict: verdict, Facts: p.Facts, Held: held, Served: s.served, Agent: s.agents[pod.Spec.NodeName]}, err
}
