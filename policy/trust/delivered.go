package trust

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Delivered is what a namespace's ConfigMap says of itself. The zero value stands for no ConfigMap.
type Delivered struct {
	// ByController and ByInject say who wrote it. Neither is set for someone else's.
	ByController, ByInject bool
	// HashedNames is also set where they were needed and did not fit.
	JavaStore, HashedNames bool
	Revision               string
	// Bundles holds the revision of each bundle in it, by name.
	Bundles map[string]string
	// SelectedBy names those that came by their namespaceSelector.
	SelectedBy []string
	// Changed is the second in which Revision last changed, and zero if it never has.
	Created, Changed time.Time
}

// Needs is NamespaceNeeds for a namespace that already has this ConfigMap.
func (d Delivered) Needs(namespace metav1.ObjectMeta, podTargets []string, settings policy.Settings) Needs {
	needs := NamespaceNeeds(namespace, podTargets, settings)
	switch {
	case namespace.DeletionTimestamp != nil:
		needs.Wanted = false
	case d.ByController:
		// It stays current after an opt-out, since templates may still name it.
		needs.Wanted = true
	case d.ByInject:
		// It serves the manifests that came with it, unless the namespace is injected anyway or a pod would hang on it.
		needs.Wanted = NamespaceNeeds(namespace, nil, settings).Wanted || needs.JavaStore && !d.JavaStore
	}
	// Taking a key away would freeze the files of every pod whose volume names it.
	needs.JavaStore = needs.JavaStore || d.JavaStore
	// The names stay for templates that still have the target, and for which no pod runs just now.
	needs.HashedNames = needs.HashedNames || d.HashedNames
	return needs
}

// KubeletRefresh is how long a kubelet with default settings may take to refresh a pod's files by
// itself: its sync period of up to 90 seconds, and some to spare.
const KubeletRefresh = 2 * time.Minute

// Refreshing reports whether the ConfigMap changed so lately that some kubelet may not have noticed.
func (d Delivered) Refreshing(now time.Time) bool { return now.Before(d.Changed.Add(KubeletRefresh)) }

// FilesBehind reports whether a pod may still hold the files from before the ConfigMap changed: it
// was there at the time, and its kubelet has neither been prompted nor had time to look by itself.
func (d Delivered) FilesBehind(pod metav1.Object, now time.Time) bool {
	annotations := pod.GetAnnotations()
	mountedBefore := annotations[v1alpha1.AnnotationInjected] != "" && !pod.GetCreationTimestamp().After(d.Changed)
	prompted := annotations[v1alpha1.AnnotationRevision] == d.Revision
	return d.Refreshing(now) && mountedBefore && !prompted && pod.GetDeletionTimestamp() == nil
}
