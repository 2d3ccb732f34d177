package trust

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Projection describes one of the controller's ClusterTrustBundles.
type Projection struct {
	Revision         string
	Created, Changed time.Time
	// These are copied from the TrustBundle, which the ClusterTrustBundle may outlive.
	PublicRoots       bool
	NamespaceSelector *metav1.LabelSelector
	NotProjected      string
}

// Projections holds them by part. A part is the name of a bundle, or projection.PublicRoots.
type Projections map[string]Projection

// ProjectionPlan says whether a namespace's pods get their CAs from ClusterTrustBundles, and from which.
type ProjectionPlan struct {
	// Used is true if new pods get a projection, so that the namespace needs no ConfigMap.
	Used bool
	// WhyNot is set if the settings ask for projections, and the namespace needs a ConfigMap all the same.
	WhyNot string
	// Obstacle says why no projection can hold all of the namespace's CAs, whatever a pod's targets are.
	Obstacle string
	// Parts is what a new pod's projection selects. It is nil if one does not exist yet, or there is an obstacle.
	Parts []string
	// Expected is what a running pod's projection should select, even if a part does not exist.
	Expected []string
	// MayHaveMore is true while a bundle is not ready. Its name may be a misspelling of one that pods have.
	MayHaveMore bool
}

func (p *Plan) chooseProjection(targets []string) {
	asked := p.Catalog.Settings.Project
	if !asked && len(p.Catalog.Projections) == 0 {
		return
	}
	plan, ready := &p.Projection, p.ReadyBundles()
	plan.Obstacle = p.projectionObstacle()
	plan.MayHaveMore = len(ready) < len(p.Bundles)
	// A pod would hang on a missing part, or silently lack it.
	isMissing := func(part string) bool { return p.Catalog.Projections[part].Revision == "" }
	parts := withPublicRoots(p.Bundles, func(name string) bool { return p.Catalog.Projections[name].PublicRoots })
	if plan.Obstacle == "" && !plan.MayHaveMore && !slices.ContainsFunc(parts, isMissing) {
		plan.Parts, plan.Expected = parts, parts
	} else if p.CanServe(ready) {
		plan.Expected = withPublicRoots(slices.Sorted(maps.Keys(ready)), p.hasPublicRoots)
	}
	switch {
	case !asked:
	case plan.Obstacle != "":
		plan.WhyNot = plan.Obstacle
	case policy.NeedJavaStore(targets):
		plan.WhyNot = "the targets java and system need a Java store, and a projection holds only PEM"
	default:
		// Do not fall back to a ConfigMap while a ClusterTrustBundle is being created. It would stay for good.
		plan.Used = true
	}
}

// withPublicRoots returns the bundles' names, followed by the part for the public roots if any of them has those.
func withPublicRoots(bundles []string, hasPublicRoots func(string) bool) []string {
	if slices.ContainsFunc(bundles, hasPublicRoots) {
		return append(slices.Clone(bundles), projection.PublicRoots)
	}
	return bundles
}

func (p *Plan) projectionObstacle() string {
	if p.HasTeamCAs {
		return "the namespace has CAs of its own in ConfigMap " + v1alpha1.TeamConfigMapName
	}
	if len(strings.Join(p.Bundles, ","))+len(","+projection.PublicRoots) > projection.LongestParts {
		return "the namespace has more bundles than a projection lists"
	}
	for _, name := range p.Bundles {
		switch bundle := p.Catalog.Bundle(name); {
		case bundle.NotProjected != "":
			return fmt.Sprintf("TrustBundle %s %s", name, bundle.NotProjected)
		case bundle.isDeleted() && p.History.Bundles[name] != "":
			// Its ClusterTrustBundle cannot tell the namespaces that had the bundle from new ones.
			return fmt.Sprintf("TrustBundle %s is deleted, and stays in the namespace's ConfigMap", name)
		}
	}
	return ""
}

// Volume describes a projected volume of these parts. Created is zero if a part is missing.
func (p Projections) Volume(parts []string) VolumeState {
	volume := VolumeState{ByController: true, History: History{Bundles: map[string]string{}}}
	complete := true
	for _, name := range parts {
		part, found := p[name]
		complete = complete && found
		// The public roots need no entry: a bundle's revision changes with them, and is written after them.
		if !found || name == projection.PublicRoots {
			continue
		}
		volume.Bundles[name] = part.Revision
		volume.Revision += part.Revision
		if part.Created.After(volume.Created) {
			volume.Created = part.Created
		}
		if part.Changed.After(volume.Changed) {
			volume.Changed = part.Changed
		}
	}
	if len(volume.Bundles) > 1 {
		volume.Revision = fmt.Sprintf("%.6x", sha256.Sum256([]byte(volume.Revision)))
	}
	if !complete {
		volume.Created = time.Time{}
	}
	return volume
}
