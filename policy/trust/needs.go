package trust

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/policy"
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
	n.JavaStore = n.JavaStore || policy.NeedJavaStore(targets)
	n.HashedNames = n.HashedNames || slices.Contains(targets, policy.TargetSystem)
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
func NamespaceNeeds(namespace metav1.ObjectMeta, podTargets []string, settings policy.Settings) Needs {
	needs := Needs{Bundles: spelling.List(namespace.Annotations[v1alpha1.AnnotationBundles]), OmitPublicRoots: settings.OmitPublicRoots}
	if len(needs.Bundles) == 0 {
		needs.Bundles = []string{v1alpha1.DefaultBundle}
	}
	slices.Sort(needs.Bundles)
	if settings.Excludes(namespace.Name) {
		return needs
	}
	if chosen, _ := policy.Choose(namespace.Annotations, nil, settings); !settings.Audit && len(chosen.Targets) > 0 {
		needs.add(chosen.Targets)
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
	doesWithout := len(held.SelectedBy) > 0 && len(policy.Intersect(held.SelectedBy, selecting)) == len(held.SelectedBy)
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
