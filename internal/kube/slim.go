package kube

import (
	"maps"
	"math"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The most bytes that a cache keeps of a value that a tenant can write. Each is far above what
// trustloom itself writes there, and a longer value counts as absent.
const (
	shortValue = 320
	longValue  = 20 << 10
	// largestDaemonSet is for all that is kept of one.
	largestDaemonSet = 32 << 10
)

var (
	podAnnotations = map[string]int{
		v1alpha1.AnnotationInject: 64, v1alpha1.AnnotationInjected: 64, v1alpha1.AnnotationRevision: 64, v1alpha1.AnnotationTLSSource: 64,
		projection.AnnotationParts: projection.LongestParts,
	}

	configMapLabels      = map[string]int{install.LabelManagedBy: shortValue, v1alpha1.LabelOutputOf: shortValue}
	configMapAnnotations = map[string]int{
		v1alpha1.AnnotationRevision: shortValue, v1alpha1.AnnotationTLSSource: longValue, install.AnnotationSources: longValue,
		install.AnnotationChanged: shortValue, install.AnnotationJavaStore: shortValue, install.AnnotationHashedNames: shortValue,
		install.AnnotationSelectedBy: longValue, install.AnnotationRemovedCAs: 4 << 10,
	}
	// outputAnnotations are for Secrets and all other ConfigMaps, of which a tenant can make any number.
	outputAnnotations = map[string]int{v1alpha1.AnnotationRevision: 64, install.AnnotationLayout: 64, v1alpha1.AnnotationHandOver: 64}

	tlsKeys = map[string]int{v1alpha1.KeyTLSMinVersion: shortValue, v1alpha1.KeyTLSCipherSuites: longValue}
)

// Slim is a cache transform that drops what trustloom never reads. Of the kinds that a tenant can
// write, it keeps only named parts of a limited size. Such an object must not be written back.
func Slim(object any) (any, error) {
	switch typed := object.(type) {
	case *metav1.PartialObjectMetadata:
		slimMetadata(typed)
	case *corev1.ConfigMap:
		typed.ManagedFields = nil
		if typed.Name == v1alpha1.TLSConfigMapName {
			typed.ObjectMeta = identity(typed.ObjectMeta, configMapLabels, configMapAnnotations)
			typed.Data, typed.BinaryData = pick(typed.Data, tlsKeys), nil
		}
	case *appsv1.DaemonSet:
		slimDaemonSet(typed)
	case metav1.Object:
		typed.SetManagedFields(nil)
	}
	return object, nil
}

func slimMetadata(object *metav1.PartialObjectMetadata) {
	switch {
	case object.Kind == "ConfigMap" && (object.Name == v1alpha1.ConfigMapName || object.Name == v1alpha1.TLSConfigMapName):
		object.ObjectMeta = identity(object.ObjectMeta, configMapLabels, configMapAnnotations)
	case object.Kind == "ConfigMap" || object.Kind == "Secret":
		object.ObjectMeta = identity(object.ObjectMeta, configMapLabels, outputAnnotations)
	default:
		object.ManagedFields, object.OwnerReferences = nil, nil
		maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "trustloom.dev/") })
		if len(object.Annotations) == 0 {
			object.Annotations = nil
		}
	}
}

// annotationTooLarge exists only in caches.
const annotationTooLarge = "trustloom.dev/too-large"

// slimDaemonSet keeps what says which tolerations a DaemonSet lacks.
func slimDaemonSet(set *appsv1.DaemonSet) {
	if TooLargeToCache(set) {
		return
	}
	template := set.Spec.Template
	*set = appsv1.DaemonSet{TypeMeta: set.TypeMeta, ObjectMeta: identity(set.ObjectMeta, nil, map[string]int{v1alpha1.AnnotationAdded: math.MaxInt})}
	// An annotation that is too long must still hide the namespace's, so it is not left out alone.
	set.Spec.Template.Annotations = pick(template.Annotations, map[string]int{v1alpha1.AnnotationTolerations: math.MaxInt})
	set.Spec.Template.Spec = corev1.PodSpec{Tolerations: template.Spec.Tolerations, NodeName: template.Spec.NodeName, NodeSelector: template.Spec.NodeSelector}
	if affinity := template.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		set.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	if set.Size() > largestDaemonSet {
		set.Annotations, set.Spec = map[string]string{annotationTooLarge: "true"}, appsv1.DaemonSetSpec{}
	}
}

// TooLargeToCache reports whether Slim has kept no more of a DaemonSet than its name. No stored one
// can pose as such, since each must have a selector.
func TooLargeToCache(set *appsv1.DaemonSet) bool {
	return set.Spec.Selector == nil && set.Annotations[annotationTooLarge] != ""
}

// identity returns the fields whose size the API server limits, with the given labels and annotations.
func identity(whole metav1.ObjectMeta, labels, annotations map[string]int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, ResourceVersion: whole.ResourceVersion,
		CreationTimestamp: whole.CreationTimestamp, DeletionTimestamp: whole.DeletionTimestamp,
		Labels: pick(whole.Labels, labels), Annotations: pick(whole.Annotations, annotations),
	}
}

// pick copies the entries that limits names, unless they are longer than it says. Deleting the others
// would not do, since a map never shrinks.
func pick(all map[string]string, limits map[string]int) (picked map[string]string) {
	for key, limit := range limits {
		if value, found := all[key]; found && len(value) <= limit {
			if picked == nil {
				picked = map[string]string{}
			}
			picked[key] = value
		}
	}
	return picked
}
