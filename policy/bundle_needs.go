package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Needs is what a namespace's ConfigMap must hold.
type Needs struct {
	// Wanted is false where no pod is injected.
	Wanted    bool
	JavaStore bool
	// HashedNames is a further key for each certificate, under the name by which OpenSSL looks for it.
	HashedNames bool
	Bundles     []string
	// SelectedBy holds those of Bundles that the namespace does not name.
	SelectedBy []string
	// OmitPublicRoots is true if the chart says that pods can do without the public roots.
	OmitPublicRoots bool
}

func (n *Needs) add(targets []string) {
	n.Wanted = true
	n.JavaStore = n.JavaStore || needJavaStore(targets)
	n.HashedNames = n.HashedNames || slices.Contains(targets, targetSystem)
}

// MetInPart reports whether the namespace is better off with only these of its bundles than with none.
// ready says for each whether it keeps the public roots: without those, injection would take trust
// away, unless that is what the chart or the default bundle does everywhere.
func (n Needs) MetInPart(ready map[string]bool) bool {
	_, hasDefault := ready[v1alpha1.DefaultBundle]
	isIntended := hasDefault || n.OmitPublicRoots && len(ready) > 0
	return len(ready) == len(n.Bundles) || isIntended || slices.Contains(slices.Collect(maps.Values(ready)), true)
}

// NamespaceNeeds says what the controller must keep in a namespace. podTargets holds the
// AnnotationInjected values of its pods, which may have opted in alone or before a change of policy.
func NamespaceNeeds(namespace metav1.ObjectMeta, podTargets []string, settings Settings) Needs {
	needs := Needs{Bundles: spelling.List(namespace.Annotations[v1alpha1.AnnotationBundles]), OmitPublicRoots: settings.OmitPublicRoots}
	if len(needs.Bundles) == 0 {
		needs.Bundles = []string{v1alpha1.DefaultBundle}
	}
	slices.Sort(needs.Bundles)
	if settings.excludes(namespace.Name) {
		return needs
	}
	if chosen, _ := choose(namespace.Annotations, nil, settings); !settings.Audit && len(chosen.targets) > 0 {
		needs.add(chosen.targets)
	}
	for _, value := range podTargets {
		needs.add(spelling.List(value))
	}
	return needs
}

// WithSelecting adds the bundles whose namespaceSelector picks the namespace. bundles are all that
// exist, and held is what the namespace has now.
func (n Needs) WithSelecting(namespace metav1.ObjectMeta, bundles []v1alpha1.TrustBundle, held Delivered) Needs {
	// A bundle that is deleted, or whose selector is broken, stays where it is.
	selecting := slices.Clone(held.SelectedBy)
	hasDefault, bringsPublicRoots := held.Bundles[v1alpha1.DefaultBundle] != "", false
	for i := range bundles {
		bundle := &bundles[i]
		hasDefault = hasDefault || bundle.Name == v1alpha1.DefaultBundle
		selector, err := metav1.LabelSelectorAsSelector(bundle.Spec.NamespaceSelector)
		// One that has never been ready changes nothing yet, so that it cannot hold up the namespace's own.
		if err != nil || bundle.Status.Revision == "" {
			continue
		}
		selecting = slices.DeleteFunc(selecting, func(name string) bool { return name == bundle.Name })
		if selector.Matches(labels.Set(namespace.Labels)) {
			selecting = append(selecting, bundle.Name)
			bringsPublicRoots = bringsPublicRoots || bundle.Status.Certificates > bundle.Status.OwnCertificates
		}
	}
	if len(selecting) == 0 {
		return n
	}
	// A cluster may have no default bundle and go by selectors alone, unless that would take the public roots away unasked.
	namesNone := len(spelling.List(namespace.Annotations[v1alpha1.AnnotationBundles])) == 0
	doesWithout := len(held.SelectedBy) > 0 && len(among(held.SelectedBy, selecting)) == len(held.SelectedBy)
	if namesNone && !hasDefault && (bringsPublicRoots || doesWithout || n.OmitPublicRoots) {
		n.Bundles = nil
	}
	n.SelectedBy = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(selecting))), func(name string) bool { return slices.Contains(n.Bundles, name) })
	n.Bundles = slices.Sorted(slices.Values(slices.Concat(n.Bundles, n.SelectedBy)))
	return n
}

// PassedOver reports whether an administrator has said not to wait for a namespace.
func PassedOver(namespace metav1.ObjectMeta) bool {
	return strings.EqualFold(namespace.Labels[v1alpha1.LabelPassOver], "true")
}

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
func (d Delivered) Needs(namespace metav1.ObjectMeta, podTargets []string, settings Settings) Needs {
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
