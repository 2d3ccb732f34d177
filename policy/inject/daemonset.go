package inject

import (
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const templatePointer = "/spec/template"

// daemonSet is a DaemonSet's template, with the record of what admission added to it.
type daemonSet struct {
	metadata *podspec.Metadata
	template json.RawMessage
	record   string
}

func decodeDaemonSet(object []byte) (daemonSet, error) {
	decoded, err := kubejson.Decode[struct {
		Metadata *podspec.Metadata `json:"metadata"`
		Spec     struct {
			Template json.RawMessage `json:"template"`
		} `json:"spec"`
	}]("DaemonSet", object)
	if err != nil {
		return daemonSet{}, err
	}
	if len(decoded.Spec.Template) == 0 {
		return daemonSet{}, &kubejson.Error{Kind: "DaemonSet", Cause: "it has no spec.template"}
	}
	set := daemonSet{metadata: decoded.Metadata, template: decoded.Spec.Template}
	set.record = set.annotations()[v1alpha1.AnnotationAdded]
	return set, nil
}

func (d daemonSet) annotations() map[string]string {
	if d.metadata == nil {
		return nil
	}
	return d.metadata.Annotations
}

func (d daemonSet) decodeTemplate() (*podspec.Template, error) {
	return kubejson.Decode[podspec.Template]("DaemonSet", d.template)
}

// readDaemonSet reads a stored DaemonSet, and its template too.
func readDaemonSet(stored metav1.Object) (daemonSet, *podspec.Template, error) {
	object, err := json.Marshal(stored)
	if err != nil {
		return daemonSet{}, nil, err
	}
	set, err := decodeDaemonSet(object)
	if err != nil {
		return set, nil, err
	}
	template, err := set.decodeTemplate()
	return set, template, err
}

// additions decodes the record. A damaged record counts as empty, so that nothing is removed by mistake.
func (d daemonSet) additions() podspec.Additions {
	additions, err := kubejson.Decode[podspec.Additions]("record", []byte(d.record))
	if err != nil || !withinLimits(additions) {
		return podspec.Additions{}
	}
	return *additions
}

// original returns the template as its owner wrote it.
func (d daemonSet) original() ([]byte, error) {
	template, err := d.decodeTemplate()
	if err != nil {
		return nil, err
	}
	editor := podspec.Editor{Template: template}
	editor.Undo(d.additions())
	return applyPatch(&editor.Patch, d.template)
}

// MutateDaemonSet decides what a DaemonSet's template gets. old is nil for a new one.
//
// Any change to a template starts a rollout, so a template that its owner did not change stays exactly as stored.
// If the owner did change it, the earlier additions are replaced with the current ones.
func MutateDaemonSet(object, old []byte, facts Facts) (Mutation, error) {
	set, err := decodeDaemonSet(object)
	if err != nil {
		return Mutation{}, err
	}
	var stored daemonSet
	if old != nil {
		if stored, err = decodeDaemonSet(old); err != nil {
			return Mutation{}, err
		}
	}
	if max(len(set.template), len(stored.template)) > maxTemplateBytes {
		tooLarge := policy.Warnf(reason.TooLarge, "the template is left as it is, and only its pods are injected, since it has more than %d KiB", maxTemplateBytes>>10)
		return Mutation{Reason: tooLarge.Reason, Findings: policy.Findings{tooLarge}}, nil
	}
	if old != nil {
		if set.record == "" {
			set.record = stored.record
		}
		if unchanged, err := sameAsStored(set, stored); err != nil {
			return Mutation{}, err
		} else if unchanged {
			return keepStored(set, stored, facts)
		}
	}

	template, err := set.decodeTemplate()
	if err != nil {
		return Mutation{}, err
	}
	m := newMutator(template, templatePointer, toDaemonSet, facts)
	m.findings = append(policy.CheckWorkloadMetadata(set.metadata), m.findings...)
	m.redo(set.additions())

	// When admission is reinvoked, the patch only removes and adds the same things. Send no patch then.
	wrapped := fmt.Appendf(nil, `{"spec":{"template":%s}}`, set.template)
	patched, err := applyPatch(&m.Patch, wrapped)
	if err != nil {
		return Mutation{}, err
	}
	if kubejson.Equal(patched, wrapped) {
		m.Reset()
	}
	if fits, err := set.setRecord(&m.Patch, m.Added); err != nil || !fits {
		return noRoomForRecord(), err
	}
	return m.result()
}

// redo replaces the earlier additions to a template with the current ones.
func (m *mutator) redo(earlier podspec.Additions) {
	m.Undo(earlier)
	m.addTolerations(true, earlier.Tolerations)
	m.addToContainers()
}

// sameAsStored reports whether an update leaves the owner's part of the template alone.
func sameAsStored(set, stored daemonSet) (bool, error) {
	if kubejson.Equal(set.template, stored.template) {
		return true, nil
	}
	now, err := set.original()
	if err != nil {
		return false, err
	}
	before, err := stored.original()
	return err == nil && kubejson.Equal(now, before), err
}

// keepStored restores the stored template, since applying the original manifest again erases the additions.
// If the update changes the refresh annotation, it also adds the missing tolerations. A refresh changes nothing
// else, so that the controller's right to ask for one is harmless.
func keepStored(set, stored daemonSet, facts Facts) (Mutation, error) {
	mutation := Mutation{Reason: reason.Unchanged, Findings: policy.CheckWorkloadMetadata(set.metadata)}
	if facts.Settings.Audit {
		return mutation, nil
	}
	template, err := stored.decodeTemplate()
	if err != nil {
		return Mutation{}, err
	}
	editor := podspec.Editor{Template: template, Root: templatePointer, Added: stored.additions()}
	if !kubejson.Equal(set.template, stored.template) {
		editor.Set(templatePointer, stored.template)
	}
	refresh := set.annotations()[v1alpha1.AnnotationRefresh]
	if refresh != "" && refresh != stored.annotations()[v1alpha1.AnnotationRefresh] {
		editor.AddTolerations(stored.missingTolerations(template, facts)...)
		mutation.Reason = reason.Refreshed
	}
	if fits, err := set.setRecord(&editor.Patch, editor.Added); err != nil || !fits {
		return noRoomForRecord(), err
	}
	mutation.Patch, err = editor.JSON()
	return mutation, err
}

func noRoomForRecord() Mutation {
	return Mutation{Reason: reason.AnnotationsFull, Findings: policy.Findings{annotationsFull("the template is left as it is, and only its pods are injected")}}
}

func (d daemonSet) setRecord(patch *podspec.Patch, additions podspec.Additions) (fits bool, err error) {
	if additions.Empty() {
		patch.Unannotate("", d.metadata, v1alpha1.AnnotationAdded)
		return true, nil
	}
	record, err := json.Marshal(additions)
	if err != nil || !fitsAnnotations(d.annotations(), len(record)+annotationRoom, v1alpha1.AnnotationAdded) {
		return false, err
	}
	patch.Annotate("", &d.metadata, v1alpha1.AnnotationAdded, string(record))
	return true, nil
}

// RevertDaemonSet returns the patch that takes all of admission's additions out of a DaemonSet, or
// nil if it has none.
func RevertDaemonSet(object metav1.Object) ([]byte, error) {
	set, template, err := readDaemonSet(object)
	if err != nil {
		return nil, err
	}
	editor := podspec.Editor{Template: template, Root: templatePointer}
	editor.Undo(set.additions())
	editor.Unannotate("", set.metadata, v1alpha1.AnnotationAdded)
	editor.Unannotate("", set.metadata, v1alpha1.AnnotationRefresh)
	return editor.JSON()
}

func applyPatch(patch *podspec.Patch, object []byte) ([]byte, error) {
	encoded, err := patch.JSON()
	if encoded == nil {
		return object, err
	}
	decoded, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return decoded.Apply(object)
}
