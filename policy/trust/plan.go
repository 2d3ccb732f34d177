package trust

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Namespace is what is known about one namespace. Only Meta is required.
type Namespace struct {
	Meta metav1.ObjectMeta
	// ConfigMap describes the namespace's trustloom-ca.
	ConfigMap  VolumeState
	HasTeamCAs bool
	// PodTargets holds the targets of the pods that mount the ConfigMap. A pod may have opted in by itself.
	PodTargets []string
	// PodBundles names the bundles in the pods' projected volumes.
	PodBundles []string
	// History is the controller's own record. Without one, the ConfigMap's annotations are believed.
	History History
}

// History holds the bundles that a namespace has been given. It keeps those even if they are deleted.
type History struct {
	// Bundles maps a name to its revision. The revision is empty if it is a guess that the namespace had the bundle.
	Bundles map[string]string
	// SelectedBy names the bundles that came only through their namespaceSelector.
	SelectedBy []string
}

// OptionalFiles says which files a ConfigMap has besides the two PEM files.
type OptionalFiles struct {
	JavaStore bool
	// HashedNames is one more key for each certificate, under the name by which OpenSSL looks for it.
	HashedNames bool
}

func filesFor(targets []string) OptionalFiles {
	return OptionalFiles{policy.NeedJavaStore(targets), slices.Contains(targets, policy.TargetSystem)}
}

func (f OptionalFiles) with(other OptionalFiles) OptionalFiles {
	return OptionalFiles{f.JavaStore || other.JavaStore, f.HashedNames || other.HashedNames}
}

// Plan says which bundles a namespace gets, by which way, and whether it is up to date.
// Admission, the controller and the command line all follow it.
type Plan struct {
	Namespace
	Catalog Catalog

	// Bundles names the namespace's bundles, sorted. SelectedBy holds those that the namespace does not name itself.
	Bundles, SelectedBy []string
	// Injected is true if the namespace's pods get CAs without opting in.
	Injected bool
	// Served is true if the controller delivers the bundles here, by either way.
	Served bool
	// WantsConfigMap is true if the controller keeps trustloom-ca here. Files is what that must have.
	WantsConfigMap bool
	Files          OptionalFiles
	Projection     ProjectionPlan
}

// Plan decides for one namespace. Admission calls it for every pod, so it must stay cheap.
func (c Catalog) Plan(namespace Namespace) Plan {
	p := Plan{Namespace: namespace, Catalog: c}
	p.chooseBundles()
	targets := DefaultTargets(namespace.Meta, c.Settings)
	p.chooseFiles(targets)
	p.chooseProjection(targets)
	// A ConfigMap that exists stays current beside a projection, since templates may name it.
	p.WantsConfigMap = p.Served && (!p.Projection.Used || p.ConfigMap.ByController || len(p.PodTargets) > 0)
	return p
}

// DefaultTargets returns the targets that a namespace's pods get unless they choose their own.
func DefaultTargets(namespace metav1.ObjectMeta, settings policy.Settings) []string {
	if settings.Audit || settings.Excludes(namespace.Name) {
		return nil
	}
	chosen, _ := policy.Choose(namespace.Annotations, nil, settings)
	return chosen.Targets
}

func (p *Plan) chooseFiles(targets []string) {
	p.Injected = len(targets) > 0
	if len(p.PodTargets) > 0 && !p.Catalog.Settings.Excludes(p.Meta.Name) {
		for _, value := range p.PodTargets {
			targets = slices.Concat(targets, spelling.List(value))
		}
	}
	needed := filesFor(targets)
	// No file is taken away. A template may still need it, and a pod whose volume names a missing key stops updating.
	p.Files = needed.with(p.ConfigMap.OptionalFiles)
	switch {
	case p.Meta.DeletionTimestamp != nil:
	case p.ConfigMap.ByInject:
		// Leave it to the manifests that it came with, unless the namespace is injected or a pod would hang on it.
		p.Served = p.Injected || needed.JavaStore && !p.ConfigMap.JavaStore
	default:
		// The controller's ConfigMap stays current after an opt-out, since templates may still name it.
		p.Served = len(targets) > 0 || p.ConfigMap.ByController
	}
}

// chooseBundles takes the bundles that the namespace names, or else the default, and adds those that select it.
func (p *Plan) chooseBundles() {
	unrecorded := p.History.Bundles == nil
	if unrecorded {
		p.History = p.ConfigMap.History
	}
	lostConfigMap := unrecorded && len(p.History.Bundles) == 0 && len(p.PodTargets) > 0
	p.addPodsToHistory()

	named, selecting := spelling.List(p.Meta.Annotations[v1alpha1.AnnotationBundles]), p.selectingBundles()
	if len(named) == 0 && !p.goesBySelectorsAlone(selecting) {
		named = []string{v1alpha1.DefaultBundle}
	}
	p.SelectedBy = slices.DeleteFunc(selecting, func(name string) bool { return slices.Contains(named, name) })
	p.Bundles = append(named, p.SelectedBy...)
	slices.Sort(p.Bundles)

	if lostConfigMap {
		// The ConfigMap was the only record of what the pods had, so assume that they had every bundle.
		for _, name := range p.Bundles {
			p.History = p.History.with(name, p.History.Bundles[name])
		}
	}
}

// addPodsToHistory adds the deleted bundles that pods still project. After a restart nothing else shows those.
func (p *Plan) addPodsToHistory() {
	for _, name := range p.PodBundles {
		part := p.Catalog.Projections[name]
		if part.Revision == "" || p.History.Bundles[name] != "" || !p.Catalog.Bundle(name).isDeleted() {
			continue
		}
		p.History = p.History.with(name, part.Revision)
		if policy.Selector(part.NamespaceSelector).Matches(labels.Set(p.Meta.Labels)) {
			p.History.SelectedBy = append(slices.Clone(p.History.SelectedBy), name)
		}
	}
}

// with returns a copy, since the map belongs to the caller.
func (h History) with(name, revision string) History {
	bundles := map[string]string{}
	maps.Copy(bundles, h.Bundles)
	bundles[name] = revision
	return History{bundles, h.SelectedBy}
}

// selectingBundles returns, sorted, the bundles whose namespaceSelector picks the namespace.
// A bundle that is deleted, has never been ready or has an invalid selector neither gains nor loses a namespace.
func (p *Plan) selectingBundles() []string {
	selecting := slices.Clone(p.History.SelectedBy)
	for _, bundle := range p.Catalog.Bundles {
		switch {
		case bundle.Selector == nil || bundle.Revision == "":
		case bundle.Selector.Matches(labels.Set(p.Meta.Labels)):
			selecting = append(selecting, bundle.Name)
		default:
			selecting = slices.DeleteFunc(selecting, func(name string) bool { return name == bundle.Name })
		}
	}
	slices.Sort(selecting)
	return slices.Compact(selecting)
}

// goesBySelectorsAlone reports whether the namespace can do without a default bundle that does not exist.
// It cannot if that would take the public roots away unasked.
func (p *Plan) goesBySelectorsAlone(selecting []string) bool {
	hasDefault := p.Catalog.Bundle(v1alpha1.DefaultBundle).Exists() || p.History.Bundles[v1alpha1.DefaultBundle] != ""
	if hasDefault || !slices.ContainsFunc(selecting, p.givesCAs) {
		return false
	}
	earlier := p.History.SelectedBy
	alreadyDoes := len(earlier) > 0 && len(policy.Intersect(earlier, selecting)) == len(earlier)
	return alreadyDoes || p.Catalog.Settings.OmitPublicRoots || slices.ContainsFunc(selecting, p.hasPublicRoots)
}

func (p *Plan) givesCAs(bundle string) bool { return !p.Catalog.Bundle(bundle).onlyDistrusts }

func (p *Plan) hasPublicRoots(bundle string) bool { return p.Catalog.Bundle(bundle).PublicRoots }

// NextHistory returns the History that the controller must record before it writes any ConfigMap.
// Projected bundles enter it here, since they reach a namespace without a write to that namespace.
func (p *Plan) NextHistory() History {
	if !p.Projection.Used || p.Served && !p.CanServe(p.ReadyBundles()) {
		return p.History
	}
	next := History{Bundles: map[string]string{}}
	// A namespace that has opted out has no bundles, so one that is deleted meanwhile must not return with an opt-in.
	if !p.Served {
		return next
	}
	next.SelectedBy = p.SelectedBy
	for _, name := range p.Bundles {
		if revision := p.Catalog.Bundle(name).Revision; revision != "" {
			next.Bundles[name] = revision
		} else if revision, had := p.History.Bundles[name]; had {
			next.Bundles[name] = revision
		}
	}
	return next
}

// ReadyBundles maps each of the namespace's bundles that has a revision to whether it has the public roots.
func (p *Plan) ReadyBundles() map[string]bool {
	ready := map[string]bool{}
	for _, name := range p.Bundles {
		if bundle := p.Catalog.Bundle(name); bundle.Revision != "" {
			ready[name] = bundle.PublicRoots
		}
	}
	return ready
}

// CanServe reports whether pods are better off with only the ready bundles than with none.
// Without the public roots they would lose trust, unless the chart or the default bundle omits those on purpose.
func (p *Plan) CanServe(ready map[string]bool) bool {
	_, hasDefault := ready[v1alpha1.DefaultBundle]
	onPurpose := hasDefault || p.Catalog.Settings.OmitPublicRoots && slices.ContainsFunc(slices.Collect(maps.Keys(ready)), p.givesCAs)
	return len(ready) == len(p.Bundles) || onPurpose || slices.Contains(slices.Collect(maps.Values(ready)), true)
}
