package trust

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// VolumeState describes the files that pods mount, from a ConfigMap or from ClusterTrustBundles.
// It is read from metadata alone. The zero value means that there is no such object.
type VolumeState struct {
	// ByController and ByInject say who wrote the object. Neither is set if someone else did.
	ByController, ByInject bool
	// Present is true if the PEM files are there, and the object is not being deleted.
	Present bool
	// OptionalFiles also has HashedNames set if those were needed and did not fit.
	OptionalFiles
	// History holds the bundles in the files. Revision identifies all of their certificates together.
	History
	Revision string
	// Changed is the second in which Revision last changed, and zero if it never has.
	Created, Changed time.Time
}

// KubeletRefresh is how long a kubelet with default settings may take to refresh a pod's files by itself.
// That is its sync period of up to 90 seconds, and some to spare.
const KubeletRefresh = 2 * time.Minute

// Refreshing reports whether a change is so recent that some kubelet may not have noticed it.
func Refreshing(changed, now time.Time) bool { return now.Before(changed.Add(KubeletRefresh)) }

// FilesBehind reports whether a pod may still have the files from before the last change.
// That is so if it existed then, and its kubelet has neither been prompted nor had time to look by itself.
func (v VolumeState) FilesBehind(pod metav1.Object, now time.Time) bool {
	annotations := pod.GetAnnotations()
	mountedBefore := annotations[v1alpha1.AnnotationInjected] != "" && !pod.GetCreationTimestamp().After(v.Changed)
	prompted := annotations[v1alpha1.AnnotationRevision] == v.Revision
	return Refreshing(v.Changed, now) && mountedBefore && !prompted && pod.GetDeletionTimestamp() == nil
}
