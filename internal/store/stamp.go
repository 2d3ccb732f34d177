package store

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Stamp marks a ConfigMap with its writer and with what it holds.
func Stamp(configMap *corev1.ConfigMap, writer, revision string) {
	metav1.SetMetaDataLabel(&configMap.ObjectMeta, install.LabelManagedBy, writer)
	metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, v1alpha1.AnnotationRevision, revision)
	if _, found := configMap.BinaryData[v1alpha1.KeyJava]; found {
		metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, install.AnnotationJavaStore, "true")
	}
}

// Stamped reads Stamp's marks: whether the PEM files are there, and whether the Java store is.
func Stamped(configMap metav1.Object) (present, javaStore bool) {
	annotations := configMap.GetAnnotations()
	present = annotations[v1alpha1.AnnotationRevision] != "" && configMap.GetDeletionTimestamp() == nil
	return present, present && annotations[install.AnnotationJavaStore] == "true"
}
