package trust

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Projection is what one of the controller's ClusterTrustBundles says of itself.
type Projection struct {
	Delivered
	// These are its TrustBundle's.
	PublicRoots       bool
	NamespaceSelector *metav1.LabelSelector
	NotProjected      string
}

// Projections holds one for the public roots, and one for each bundle under the bundle's name.
type Projections map[string]Projection

// Route is the way by which the CAs reach a namespace's new pods.
type Route struct {
	// Projected is true if that is a projection, so that the namespace needs no ConfigMap.
	Projected bool
	// Why says what it needs the ConfigMap for, where the settings ask for projections.
	Why string
	// Bundles are those that a projection is to have.
	Bundles []string

	// Parts is what a pod's projection selects. It is nil if one is missing, or if there is an obstacle.
	Parts []string
	// Due is what a running pod's projection should have, even if a part is missing.
	Due []string
	// MayHaveMore is true while a bundle is not ready. Its name may be a misspelling of one that pods have.
	MayHaveMore bool
	// Obstacle says why no projection can have all of the namespace's CAs.
	Obstacle string
}

// Route decides for a namespace. bundles are all that exist, held is its ConfigMap, and hasTeamCAs is
// true if it has a TeamConfigMapName that counts.
func (p Projections) Route(namespace metav1.ObjectMeta, bundles []v1alpha1.TrustBundle, held Delivered, hasTeamCAs bool, settings policy.Settings) Route {
	if len(p) == 0 && !settings.Project {
		return Route{}
	}
	needs := NamespaceNeeds(namespace, nil, settings).WithSelecting(namespace, bundles, Delivered{})
	route := Route{Bundles: needs.Bundles, Obstacle: projectionObstacle(needs.Bundles, bundles, held, hasTeamCAs)}
	if route.Obstacle == "" {
		route.Parts = p.partsFor(needs.Bundles, bundles)
	}
	if route.Due = route.Parts; route.Due == nil {
		route.Due, route.MayHaveMore = partsByStatus(needs, bundles)
	}
	if !settings.Project {
		return route
	}
	// A part that is missing is no reason: it is about to come, and a ConfigMap would stay for good.
	if route.Why = route.Obstacle; route.Why == "" && needs.JavaStore {
		route.Why = "the targets java and system need a Java store, and a projection holds only PEM"
	}
	route.Projected = route.Why == ""
	return route
}

// KeepDeleted adds to held the deleted bundles that a namespace had by projection, so that its ConfigMap takes them over.
// A ClusterTrustBundle cannot go on serving new pods, since it does not tell such a namespace from a new one.
func (p Projections) KeepDeleted(namespace metav1.ObjectMeta, projected []string, bundles []v1alpha1.TrustBundle, held Delivered) Delivered {
	for _, name := range projected {
		if p[name].Revision == "" || held.Bundles[name] != "" || !isDeleted(name, bundles) {
			continue
		}
		named := slices.Contains(NamespaceNeeds(namespace, nil, policy.Settings{}).Bundles, name)
		selector, err := metav1.LabelSelectorAsSelector(p[name].NamespaceSelector)
		selected := err == nil && selector.Matches(labels.Set(namespace.Labels))
		if !named && !selected {
			continue
		}
		revisions := map[string]string{}
		maps.Copy(revisions, held.Bundles)
		revisions[name] = p[name].Revision
		held.Bundles = revisions
		if !named {
			held.SelectedBy = append(slices.Clone(held.SelectedBy), name)
		}
	}
	return held
}

// isDeleted is also true if a new bundle has the name, and the controller has found that it has nothing to deliver.
func isDeleted(name string, bundles []v1alpha1.TrustBundle) bool {
	for i := range bundles {
		if bundle := &bundles[i]; bundle.Name == name {
			return bundle.Status.Revision == "" && bundle.Status.ObservedGeneration > 0
		}
	}
	return true
}

// statusOf is empty for a bundle that does not exist.
func statusOf(name string, bundles []v1alpha1.TrustBundle) v1alpha1.TrustBundleStatus {
	for i := range bundles {
		if bundles[i].Name == name {
			return bundles[i].Status
		}
	}
	return v1alpha1.TrustBundleStatus{}
}

func projectionObstacle(wanted []string, bundles []v1alpha1.TrustBundle, held Delivered, hasTeamCAs bool) string {
	if hasTeamCAs {
		return "the namespace has CAs of its own in ConfigMap " + v1alpha1.TeamConfigMapName
	}
	if len(strings.Join(wanted, ","))+len(","+projection.PublicRoots) > projection.LongestParts {
		return "the namespace has more bundles than a projection lists"
	}
	for _, name := range wanted {
		if why := statusOf(name, bundles).NotProjected; why != "" {
			return fmt.Sprintf("TrustBundle %s %s", name, why)
		}
	}
	for _, name := range slices.Concat(wanted, held.SelectedBy) {
		if held.Bundles[name] != "" && statusOf(name, bundles).Revision == "" {
			return fmt.Sprintf("TrustBundle %s is deleted, and stays in the namespace's ConfigMap", name)
		}
	}
	return ""
}

// partsFor returns nil unless all are there, since a pod would hang on a missing one or silently lack it.
// What a deleted bundle has left counts as missing.
func (p Projections) partsFor(wanted []string, bundles []v1alpha1.TrustBundle) []string {
	if slices.ContainsFunc(wanted, func(name string) bool { return statusOf(name, bundles).Revision == "" }) {
		return nil
	}
	parts := slices.Clone(wanted)
	if slices.ContainsFunc(wanted, func(name string) bool { return p[name].PublicRoots }) {
		parts = append(parts, projection.PublicRoots)
	}
	if slices.ContainsFunc(parts, func(part string) bool { return p[part].Revision == "" }) {
		return nil
	}
	return parts
}

// partsByStatus is partsFor for bundles that get no ClusterTrustBundle, as after a switch back to the ConfigMap.
// It leaves out those that are not ready, as the ConfigMap does.
func partsByStatus(needs Needs, bundles []v1alpha1.TrustBundle) (parts []string, someUnready bool) {
	ready, publicRoots := map[string]bool{}, false
	for _, name := range needs.Bundles {
		if status := statusOf(name, bundles); status.Revision != "" {
			ready[name] = status.Certificates > status.OwnCertificates
			parts, publicRoots = append(parts, name), publicRoots || ready[name]
		}
	}
	if !needs.MetInPart(ready) {
		return nil, true
	}
	if publicRoots {
		parts = append(parts, projection.PublicRoots)
	}
	return parts, len(ready) < len(needs.Bundles)
}

// Joined says of a projection of these parts what a ConfigMap says of itself. Created is zero if a part is missing.
func (p Projections) Joined(parts []string) Delivered {
	joined := Delivered{ByController: true, Bundles: map[string]string{}}
	var revisions []string
	whole := true
	for _, name := range parts {
		part, found := p[name]
		whole = whole && found
		// A bundle's revision changes with the public roots, and is written after them.
		if !found || name == projection.PublicRoots {
			continue
		}
		joined.Bundles[name], revisions = part.Revision, append(revisions, part.Revision)
		if part.Created.After(joined.Created) {
			joined.Created = part.Created
		}
		if part.Changed.After(joined.Changed) {
			joined.Changed = part.Changed
		}
	}
	if joined.Revision = strings.Join(revisions, ""); len(revisions) > 1 {
		joined.Revision = fmt.Sprintf("%.6x", sha256.Sum256([]byte(joined.Revision)))
	}
	if !whole {
		joined.Created = time.Time{}
	}
	return joined
}
