package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
)

// Readmission compares a stored pod with what admission would give it now.
type Readmission struct {
	Mutation
	// Tolerations are those that the pod would gain.
	Tolerations []corev1.Toleration

	stored         []byte
	facts          Facts
	wouldBe        *Pod
	has, wouldHave footprint
}

// Readmit runs the JSON of a stored pod through admission again. A pod past a size limit gives a *kubejson.Error.
func Readmit(stored []byte, facts Facts) (Readmission, error) {
	pod, err := kubejson.Decode[Pod]("Pod", stored)
	if err != nil {
		return Readmission{}, err
	}
	facts = facts.keepingEnv(pod)
	r := Readmission{stored: stored, facts: facts, wouldBe: pod, has: footprintOf(pod)}
	strip(pod)
	tolerated := len(pod.Spec.Tolerations)
	r.Mutation, err = MutateDecodedPod(pod, facts)
	r.wouldHave, r.Tolerations = footprintOf(pod), pod.Spec.Tolerations[tolerated:]
	// Callers do not read the nodes for a pod that is already scheduled, so that is no cause for a warning.
	r.Findings = slices.DeleteFunc(r.Findings, func(f policy.Finding) bool { return f.Reason == reason.NodesUnknown })
	// Admission changes nothing in audit mode, and never changes a mirror pod.
	if facts.Settings.Audit || r.Reason == reason.MirrorPod {
		r.wouldHave, r.Tolerations = r.has, nil
	}
	return r, err
}

// Missing returns what a new pod would get and the stored pod lacks, targets first.
func (r Readmission) Missing() []Piece { return r.wouldHave.without(r.has) }

// ReadOwner returns a pod's workload, or nil if that is not known.
type ReadOwner func() (metav1.Object, error)

// Surplus returns what the stored pod has from admission and a new pod would not get.
// Whatever the author of its workload wrote in the template is not surplus. readOwner is called only if
// that matters, and may be nil.
func (r Readmission) Surplus(readOwner ReadOwner) ([]Piece, error) {
	// If the pod never had a variable's target, its author wrote that variable, even if it names our file.
	extra := slices.DeleteFunc(r.has.without(r.wouldHave), func(p Piece) bool {
		return p.target != "" && !slices.Contains(r.has, Piece{kind: targetPiece, name: p.target})
	})
	if len(extra) == 0 {
		return nil, nil
	}
	// Admission holds back some pieces while the ConfigMap is missing. Those are not surplus either.
	r.facts.Delivery = nil
	delivered, err := Readmit(r.stored, r.facts)
	if extra = extra.without(delivered.wouldHave); len(extra) == 0 || err != nil || readOwner == nil {
		return extra, err
	}
	owner, err := readOwner()
	return extra.without(writtenByAuthor(owner)), err
}

// Pods returns the stored pod and the pod that admission would make of it.
// Their variables are those that apply if the containers' own envFrom sets none of ours.
func (r Readmission) Pods() (stored, wouldBe *Pod) {
	stored, _ = kubejson.Decode[Pod]("Pod", r.stored) // Readmit has decoded it before.
	for _, pod := range []*Pod{stored, r.wouldBe} {
		for _, c := range pod.Spec.Regular() {
			assumeEnvFromSetsNothing(c)
		}
	}
	return stored, r.wouldBe
}

// writtenByAuthor returns the pieces that a workload's author put in its template, by hand or with trustloom inject.
func writtenByAuthor(workload metav1.Object) footprint {
	// Any kind with a spec.template reads as a DaemonSet that has no record.
	set, template, err := readDaemonSet(workload)
	if err != nil {
		return nil
	}
	(&podspec.Editor{Template: template}).Undo(set.additions())
	return footprintOf(template)
}

// TemplateChange is what a restart would change in a stored DaemonSet's template.
type TemplateChange struct {
	GainedTolerations, LostTolerations []corev1.Toleration
	Lost                               []Piece
}

// ReadmitDaemonSet runs a stored DaemonSet through admission again, as if its owner had changed the template.
func ReadmitDaemonSet(object metav1.Object, facts Facts) (TemplateChange, error) {
	stored, template, err := readDaemonSet(object)
	if err != nil {
		return TemplateChange{}, err
	}
	has, tolerates := footprintOf(template), slices.Clone(template.Spec.Tolerations)
	facts.Delivery, facts.TLS = nil, nil
	m := newMutator(template, templatePointer, toDaemonSet, facts.keepingEnv(template))
	m.redo(stored.additions())
	return TemplateChange{
		GainedTolerations: uncovered(m.Added.Tolerations, tolerates),
		LostTolerations:   uncovered(policy.Intersect(stored.additions().Tolerations, tolerates), m.Spec.Tolerations),
		Lost:              has.without(footprintOf(template)),
	}, nil
}

func uncovered(wanted, tolerations []corev1.Toleration) []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(wanted), func(t corev1.Toleration) bool { return covers(tolerations, t) })
}

// keepingEnv returns the facts by which to judge a stored pod or template. One that has the target env keeps it
// when the cluster moves to image, since its variables still work and follow the bundle.
// A namespace that names its own targets is not affected.
func (f Facts) keepingEnv(stored *Pod) Facts {
	injected := policy.InjectedTargets(stored.Annotations())
	if slices.Equal(f.Settings.Targets, []string{policy.TargetImage}) && slices.Contains(injected, policy.TargetEnv) {
		f.Settings.Targets = policy.Intersect([]string{policy.TargetEnv, policy.TargetImage}, injected)
	}
	return f
}
