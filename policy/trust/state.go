package trust

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// State says whether an object has a bundle's revision. A higher value is worse.
type State int

// The states. Only the controller can tell Failed from Pending.
const (
	NotApplicable State = iota
	Current
	Pending
	Failed
)

// ConfigMapState compares the namespace's ConfigMap with one bundle.
func (p *Plan) ConfigMapState(bundle string) State {
	switch {
	case !p.WantsConfigMap || !slices.Contains(p.Bundles, bundle):
		return NotApplicable
	case p.ConfigMap.Bundles[bundle] == p.Catalog.Bundle(bundle).Revision:
		return Current
	}
	return Pending
}

// ProjectionState compares a bundle with its ClusterTrustBundle, if the namespace's pods project that or will.
func (p *Plan) ProjectionState(bundle string) State {
	_, exists := p.Catalog.Projections[bundle]
	forNewPods := p.Served && p.Projection.Used && slices.Contains(p.Bundles, bundle)
	switch {
	case !forNewPods && (!exists || !slices.Contains(p.PodBundles, bundle)):
		return NotApplicable
	case p.Catalog.ProjectionLags(bundle):
		return Pending
	case p.Catalog.Bundle(bundle).NotProjected != "":
		return NotApplicable
	}
	return Current
}

// ProjectionLags reports whether a bundle's ClusterTrustBundle has yet to get the bundle's revision.
func (c *Catalog) ProjectionLags(name string) bool {
	bundle := c.Bundle(name)
	return bundle.Revision != "" && bundle.NotProjected == "" && bundle.Revision != c.Projections[name].Revision
}

// Lag returns the worst state of the namespace's bundles, and says why if that is not Current.
func (p *Plan) Lag() (state State, why string) {
	state = Current
	if p.WantsConfigMap && len(p.ConfigMap.Bundles) > len(p.Bundles) {
		state, why = Pending, "it still has a bundle that it no longer names"
	}
	for _, name := range p.Bundles {
		bundle := p.Catalog.Bundle(name)
		message, blocked := bundle.BlockedIn(p.Meta.Name)
		switch {
		case !bundle.Exists() && p.History.Bundles[name] != "":
			// A deleted bundle has no newer revision to wait for.
		case bundle.Revision == "":
			state, why = Failed, fmt.Sprintf("TrustBundle %s does not exist or has never been ready", name)
		case blocked:
			state, why = Failed, message
		case state != Failed && max(p.ConfigMapState(name), p.ProjectionState(name)) == Pending:
			state, why = Pending, fmt.Sprintf("revision %s of %s is not written yet", bundle.Revision, name)
		}
	}
	return state, why
}

// Unwritten names the bundles of which the controller's ConfigMap has no revision at all.
func (p *Plan) Unwritten() []string {
	// A ConfigMap cannot exist without its only bundle.
	if !p.ConfigMap.ByController || slices.Equal(p.Bundles, []string{v1alpha1.DefaultBundle}) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Bundles), func(name string) bool { return p.ConfigMap.Bundles[name] != "" })
}

// PassedOver reports whether an administrator has said not to wait for a namespace.
func PassedOver(namespace metav1.ObjectMeta) bool {
	return strings.EqualFold(namespace.Labels[v1alpha1.LabelPassOver], "true")
}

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
