package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
)

// Readmission is a stored pod beside what admission would give it now.
type Readmission struct {
	Mutation
	Has, WouldHave Footprint
	WouldBe        *podspec.Template
	// Tolerations are those that it would gain.
	Tolerations []corev1.Toleration
}

func Readmit(pod []byte, facts Facts) (r Readmission, err error) {
	if r.WouldBe, err = kubejson.Decode[podspec.Template]("Pod", pod); err != nil {
		return r, err
	}
	r.Has = footprintOf(r.WouldBe)
	strip(r.WouldBe)
	tolerated := len(r.WouldBe.Spec.Tolerations)
	if r.Mutation, err = mutateTemplate(r.WouldBe, "", false, facts, nil); err != nil {
		return r, err
	}
	r.WouldHave, r.Tolerations = footprintOf(r.WouldBe), r.WouldBe.Spec.Tolerations[tolerated:]
	// A pod that has a node needs no toleration, so its caller reads no nodes for it.
	r.Findings = slices.DeleteFunc(r.Findings, func(f policy.Finding) bool { return f.Reason == reason.NodesUnknown })
	// Audit mode asks for no change, and a mirror pod is the kubelet's.
	if facts.Settings.Audit || r.Reason == reason.MirrorPod {
		r.WouldHave, r.Tolerations = r.Has, nil
	}
	return r, nil
}

// WrittenBy returns what a workload's author put in its template, by hand or with trustloom inject.
// No restart would take that out.
func WrittenBy(workload []byte) Footprint {
	// Any kind with a spec.template reads as a DaemonSet that has no record.
	set, err := decodeDaemonSet(workload)
	if err != nil {
		return nil
	}
	template, err := set.decodeTemplate()
	if err != nil {
		return nil
	}
	(&podspec.Editor{Template: template}).Undo(set.additions())
	return footprintOf(template)
}

// TemplateChange is what a restart would change in a stored DaemonSet's template.
type TemplateChange struct {
	GainedTolerations, LostTolerations []corev1.Toleration
	Lost                               Footprint
}

// ReadmitDaemonSet runs a stored DaemonSet through admission again, as if its owner had changed the template.
func ReadmitDaemonSet(object []byte, facts Facts) (TemplateChange, error) {
	stored, err := decodeDaemonSet(object)
	if err != nil {
		return TemplateChange{}, err
	}
	template, err := stored.decodeTemplate()
	if err != nil {
		return TemplateChange{}, err
	}
	has, tolerates := footprintOf(template), slices.Clone(template.Spec.Tolerations)
	facts.Delivery, facts.TLS = nil, nil
	m := newMutator(template, templatePointer, facts)
	m.redo(stored.additions())
	return TemplateChange{
		GainedTolerations: uncovered(m.Added.Tolerations, tolerates),
		LostTolerations:   uncovered(policy.Intersect(stored.additions().Tolerations, tolerates), m.Spec.Tolerations),
		Lost:              has.Without(footprintOf(template)),
	}, nil
}

func uncovered(wanted, tolerations []corev1.Toleration) []corev1.Toleration {
	return slices.DeleteFunc(slices.Clone(wanted), func(t corev1.Toleration) bool { return covers(tolerations, t) })
}
