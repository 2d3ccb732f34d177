package store

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Render returns a namespace's trustloom-ca, labelled with its writer. The findings are warnings.
func Render(content trust.Content, namespace string, optional trust.OptionalFiles, writer string) (*corev1.ConfigMap, policy.Findings, error) {
	files, warnings, err := content.Files(namespace, optional)
	if err != nil {
		return nil, nil, err
	}
	Stamp(files, writer, content.Revision())
	if optional.HashedNames && len(warnings) == 0 {
		files.Annotations[install.AnnotationHashedNames] = "true"
	} else if optional.HashedNames {
		files.Annotations[install.AnnotationHashedNames] = "too-large"
	}
	return files, warnings, nil
}

// Stamp records in a ConfigMap's metadata who wrote it and what it holds.
func Stamp(configMap *corev1.ConfigMap, writer, revision string) {
	metav1.SetMetaDataLabel(&configMap.ObjectMeta, install.LabelManagedBy, writer)
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, v1alpha1.AnnotationRevision, revision)
	if _, found := configMap.BinaryData[v1alpha1.KeyJava]; found {
		metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, install.AnnotationJavaStore, "true")
	}
}

// HashedName matches the keys that come and go with the certificates. No volume names one, so it is safe to remove.
var HashedName = regexp.MustCompile(`^[0-9a-f]{8}\.[0-9]+$`)

// VolumeState reads the metadata of a namespace's trustloom-ca, which is empty if there is none.
func VolumeState(configMap metav1.Object) trust.VolumeState {
	annotations, writer := configMap.GetAnnotations(), configMap.GetLabels()[install.LabelManagedBy]
	state := trust.VolumeState{
		ByController: writer == install.ByController, ByInject: writer == install.ByCommandLine,
		Revision: annotations[v1alpha1.AnnotationRevision], Created: configMap.GetCreationTimestamp().Time,
		Changed: changedAt(configMap), History: trust.History{Bundles: map[string]string{}},
	}
	state.Present = state.Revision != "" && configMap.GetDeletionTimestamp() == nil
	state.JavaStore = state.Present && annotations[install.AnnotationJavaStore] == "true"
	state.HashedNames = annotations[install.AnnotationHashedNames] != ""
	for source := range strings.SplitSeq(annotations[install.AnnotationSources], ",") {
		if name, revision, found := strings.Cut(source, "="); found {
			state.Bundles[name] = revision
		}
	}
	if selectedBy := annotations[install.AnnotationSelectedBy]; selectedBy != "" {
		state.SelectedBy = slices.DeleteFunc(strings.Split(selectedBy, ","), func(name string) bool { return state.Bundles[name] == "" })
	}
	return state
}

// changedAt returns the zero time if the annotation is missing or damaged.
func changedAt(object metav1.Object) time.Time {
	changed, _ := time.Parse(time.RFC3339, object.GetAnnotations()[install.AnnotationChanged])
	return changed
}

// Save replaces or creates a ConfigMap with one key, which only the leading controller writes.
func Save(ctx context.Context, writer client.Writer, namespace, name, key, value string) error {
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{install.LabelManagedBy: install.ByController}},
		Data:       map[string]string{key: value},
	}
	err := writer.Update(ctx, configMap)
	if apierrors.IsNotFound(err) {
		return writer.Create(ctx, configMap)
	}
	return err
}
