package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// annotationWritten holds, as JSON, the keys, labels and annotations of an output that are ours. All
// others are someone else's, and stay.
const annotationWritten = "trustloom.dev/written"

type written struct {
	// Object is NAMESPACE/NAME, by which a copy that someone made can be told from an output.
	Object      string                     `json:"object"`
	Keys        map[string]v1alpha1.Format `json:"keys"`
	Labels      []string                   `json:"labels,omitempty"`
	Annotations []string                   `json:"annotations,omitempty"`
	// HandedOver is set on an object that was there before it became an output.
	HandedOver bool `json:"handedOver,omitempty"`
}

// writtenOn reads annotationWritten. A tenant can write that too, so an invalid or oversized one counts as empty.
func writtenOn(object metav1.Object) written {
	const mostKeys = 64
	var record written
	if json.Unmarshal([]byte(object.GetAnnotations()[annotationWritten]), &record) != nil || len(record.Keys) > mostKeys {
		return written{}
	}
	return record
}

// WrittenKeys returns the format of each of our keys in an output.
func WrittenKeys(object metav1.Object) map[string]v1alpha1.Format { return writtenOn(object).Keys }

// IsCopy reports whether an object has an output's label although the controller did not write it there.
func IsCopy(object client.Object) bool {
	return writtenOn(object).Object != client.ObjectKeyFromObject(object).String()
}

// NewOutput returns an empty ConfigMap or Secret.
func NewOutput(kind string, key client.ObjectKey) client.Object {
	metadata := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	if kind == "Secret" {
		return &corev1.Secret{ObjectMeta: metadata}
	}
	return &corev1.ConfigMap{ObjectMeta: metadata}
}

// Layout identifies all that an output asks of each object, besides the certificates.
func Layout(output v1alpha1.Output) string {
	// fmt prints a map in the order of its keys.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", trust.OutputKeys(output), output.Labels, output.Annotations))
	return hex.EncodeToString(sum[:6])
}

// WasHandedOver reports whether an output's object existed before, and its owner let the controller write to it.
// Either the record or the owner's annotation shows that: the annotation may be gone, and release 0.2 kept no record.
func WasHandedOver(object metav1.Object) bool {
	return writtenOn(object).HandedOver || object.GetAnnotations()[v1alpha1.AnnotationHandOver] != ""
}

// HandBack ends a hand-over. The object keeps all its keys, since ours may have replaced its owner's, and
// likewise the labels and annotations that the output asked for.
func HandBack(object metav1.Object) {
	unmark(object)
	delete(object.GetAnnotations(), v1alpha1.AnnotationHandOver)
}

// Withdraw takes all that is ours out of an output, and reports whether it has other keys.
func Withdraw(object client.Object) (hasOthers bool) {
	record := writtenOn(object)
	for _, key := range record.Labels {
		delete(object.GetLabels(), key)
	}
	for _, key := range record.Annotations {
		delete(object.GetAnnotations(), key)
	}
	unmark(object)
	return removeKeys(object, record.Keys) > 0
}

// unmark removes what makes an object an output.
func unmark(object metav1.Object) {
	delete(object.GetLabels(), v1alpha1.LabelOutputOf)
	for _, key := range []string{annotationWritten, install.AnnotationLayout, v1alpha1.AnnotationRevision} {
		delete(object.GetAnnotations(), key)
	}
}

// Content is what an output's object is to hold.
type Content struct {
	trust.Output
	Revision string
	// Keys are the output's, and any former ones that must stay.
	Keys map[string]v1alpha1.Format
	// Files has the bundle in each format of Keys.
	Files map[v1alpha1.Format][]byte
}

// Onto returns a copy of an object with the content in place of what was ours. Other people's parts stay.
func (c Content) Onto(current client.Object) (client.Object, error) {
	next := current.DeepCopyObject().(client.Object)
	wasTheirs := current.GetResourceVersion() != "" && current.GetLabels()[v1alpha1.LabelOutputOf] == ""
	// It must not be deleted along with whatever kept it before, even if that has claimed it again since the hand-over.
	if next.GetLabels()[v1alpha1.LabelOutputOf] == "" || metav1.GetControllerOf(next) != nil {
		next.SetOwnerReferences(nil)
	}
	Withdraw(next)
	hasOthers := removeKeys(next, c.Keys) > 0
	// An immutable object is deleted and created again, in between which its data is nowhere.
	if kube.IsImmutable(current) && hasOthers {
		return nil, errors.New("it is immutable, and has keys that are not the output's; create it again without immutable")
	}
	c.addKeys(next)
	record, err := json.Marshal(written{
		Object: client.ObjectKeyFromObject(next).String(), Keys: c.Keys, HandedOver: wasTheirs || writtenOn(current).HandedOver,
		Labels: slices.Sorted(maps.Keys(c.Spec.Labels)), Annotations: slices.Sorted(maps.Keys(c.Spec.Annotations)),
	})
	next.SetLabels(kube.Merged(next.GetLabels(), c.Spec.Labels, map[string]string{v1alpha1.LabelOutputOf: c.Bundle.Name}))
	next.SetAnnotations(kube.Merged(next.GetAnnotations(), c.Spec.Annotations, map[string]string{
		v1alpha1.AnnotationRevision: c.Revision, install.AnnotationLayout: Layout(c.Spec), annotationWritten: string(record),
	}))
	return next, err
}

func (c Content) addKeys(object client.Object) {
	texts, binaries := map[string]string{}, map[string][]byte{}
	secret, isSecret := object.(*corev1.Secret)
	for key, format := range c.Keys {
		if format == v1alpha1.FormatPEM && !isSecret {
			texts[key] = string(c.Files[format])
		} else {
			// The client decodes the server's answer into the object, so it must not share these bytes.
			binaries[key] = bytes.Clone(c.Files[format])
		}
	}
	if !isSecret {
		configMap := object.(*corev1.ConfigMap)
		configMap.Data, configMap.BinaryData, configMap.Immutable = kube.Merged(configMap.Data, texts), kube.Merged(configMap.BinaryData, binaries), nil
		return
	}
	// The controller may create no other type.
	if kube.IsImmutable(secret) {
		secret.Type = corev1.SecretTypeOpaque
	}
	secret.Data, secret.Immutable = kube.Merged(secret.Data, binaries), nil
}

// removeKeys returns how many others the object has.
func removeKeys(object client.Object, keys map[string]v1alpha1.Format) (left int) {
	var (
		texts    map[string]string
		binaries map[string][]byte
	)
	switch typed := object.(type) {
	case *corev1.Secret:
		binaries = typed.Data
	case *corev1.ConfigMap:
		texts, binaries = typed.Data, typed.BinaryData
	}
	for key := range keys {
		delete(texts, key)
		delete(binaries, key)
	}
	return len(texts) + len(binaries)
}
