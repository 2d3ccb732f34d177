// Package projection has the names and the volume by which pods get their CAs from ClusterTrustBundles.
//
// Each ClusterTrustBundle holds one part: a TrustBundle's own CAs, or the public roots. A pod selects
// its parts by a label, and its kubelet joins them into one file.
package projection

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// Kind is that of the objects.
	Kind = "ClusterTrustBundle"
	// Signer is what they are linked to. Only linked ones can be selected by a label, and only
	// those who may attest for the signer can write one.
	Signer = "trustloom.dev/bundles"
	// LabelPart has the name of the TrustBundle, or PublicRoots.
	LabelPart = "trustloom.dev/part"
	// PublicRoots has an underscore, so that no TrustBundle can have this name.
	PublicRoots = "public_roots"
	// AnnotationParts lists a pod's parts, for those who see only its metadata.
	AnnotationParts = "trustloom.dev/projected"
	// LongestParts is the most bytes that its value has.
	LongestParts = 320
)

// ObjectName returns the name of a part's ClusterTrustBundle, which must start with the signer's.
func ObjectName(part string) string {
	if part == PublicRoots {
		return "trustloom.dev:bundles:public-roots"
	}
	return "trustloom.dev:bundles:bundle-" + part
}

// Bundles returns the parts without the public roots.
func Bundles(parts []string) []string {
	return slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == PublicRoots })
}

// Volume shows the parts as the two files that the ConfigMap has. Neither is optional, so that a running
// pod keeps its files if the objects are deleted.
func Volume(parts []string) *corev1.ProjectedVolumeSource {
	file := func(path string, parts []string) corev1.VolumeProjection {
		return corev1.VolumeProjection{ClusterTrustBundle: &corev1.ClusterTrustBundleProjection{
			Path: path, SignerName: new(Signer),
			LabelSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: LabelPart, Operator: metav1.LabelSelectorOpIn, Values: parts}}},
		}}
	}
	// The mode is the API server's default, spelt out so that a stored template equals a fresh one.
	return &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources:     []corev1.VolumeProjection{file(v1alpha1.KeyAll, parts), file(v1alpha1.KeyPrivate, Bundles(parts))},
	}
}

// PartsOf returns what Volume was given, and nil for any other volume or none.
func PartsOf(volume *corev1.ProjectedVolumeSource) []string {
	if volume == nil || len(volume.Sources) == 0 {
		return nil
	}
	if parts := Selected(volume.Sources[0]); len(parts) > 0 && reflect.DeepEqual(volume.Sources, Volume(parts).Sources) {
		return parts
	}
	return nil
}

// Selected returns the parts that one file of a volume is made of.
func Selected(source corev1.VolumeProjection) []string {
	file := source.ClusterTrustBundle
	if file == nil || file.SignerName == nil || *file.SignerName != Signer || file.LabelSelector == nil || len(file.LabelSelector.MatchExpressions) == 0 {
		return nil
	}
	return file.LabelSelector.MatchExpressions[0].Values
}

// PartsIn returns the parts that admission gave a pod, and nil if it has no such volume.
func PartsIn(spec *corev1.PodSpec) []string {
	for _, volume := range spec.Volumes {
		if volume.Name == v1alpha1.ConfigMapName {
			return PartsOf(volume.Projected)
		}
	}
	return nil
}
