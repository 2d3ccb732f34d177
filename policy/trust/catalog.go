package trust

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Catalog is what the cluster has to offer to any namespace.
type Catalog struct {
	Settings    policy.Settings
	Bundles     []Bundle
	Projections Projections
}

// Bundle is what the rules need to know about one TrustBundle.
type Bundle struct {
	Name string
	// Revision is that of the last good content. It is empty if the bundle has never been ready.
	Revision string
	// Observed is true once the controller has read the bundle.
	Observed    bool
	PublicRoots bool
	// onlyDistrusts is true if it has a revision and gives no CA at all.
	onlyDistrusts bool
	// distrusted is shared with the bundle's status, so that admission pays nothing for it.
	distrusted []v1alpha1.DistrustedCA
	// Selector is nil if the bundle's namespaceSelector is invalid.
	Selector labels.Selector
	// NotProjected says why a ClusterTrustBundle cannot hold the bundle.
	NotProjected string
	// Blocked lists the objects that the controller cannot write. MoreBlocked is true if it may omit a namespace.
	Blocked     []v1alpha1.BlockedNamespace
	MoreBlocked bool
}

// NewCatalog describes all of a cluster's bundles.
func NewCatalog(bundles []v1alpha1.TrustBundle, projections Projections, settings policy.Settings) Catalog {
	catalog := Catalog{Settings: settings, Bundles: make([]Bundle, len(bundles)), Projections: projections}
	for i := range bundles {
		status := &bundles[i].Status
		bundle := Bundle{
			Name: bundles[i].Name, Revision: status.Revision, Observed: status.ObservedGeneration > 0,
			PublicRoots: hasPublicRoots(status), NotProjected: status.NotProjected, Blocked: status.Blocked, distrusted: status.Distrusted,
		}
		bundle.onlyDistrusts = bundles[i].Spec.Distrust != nil && len(bundles[i].Spec.Sources) == 0 && status.Revision != "" && status.Certificates == 0
		bundle.Selector, _ = metav1.LabelSelectorAsSelector(bundles[i].Spec.NamespaceSelector)
		// Outputs come last on the list, so no namespace was cut off if it has one.
		isOutput := func(blocked v1alpha1.BlockedNamespace) bool { return blocked.Output != "" }
		if status.Namespaces != nil && !slices.ContainsFunc(status.Blocked, isOutput) {
			bundle.MoreBlocked = int(status.Namespaces.Failed+status.PassedOver) > len(status.Blocked)
		}
		catalog.Bundles[i] = bundle
	}
	return catalog
}

// hasPublicRoots compares the two counts, which is the only way in which a status shows the public roots.
func hasPublicRoots(status *v1alpha1.TrustBundleStatus) bool {
	return status.Certificates > status.OwnCertificates
}

// Bundle returns the zero value if there is no bundle of that name.
func (c *Catalog) Bundle(name string) Bundle {
	if i := slices.IndexFunc(c.Bundles, func(bundle Bundle) bool { return bundle.Name == name }); i >= 0 {
		return c.Bundles[i]
	}
	return Bundle{}
}

// Exists is false for the zero value.
func (b Bundle) Exists() bool { return b.Name != "" }

// isDeleted is also true if the bundle was created again, and the controller has found nothing to deliver in it.
func (b Bundle) isDeleted() bool { return !b.Exists() || b.Observed && b.Revision == "" }

// BlockedIn returns the status's entry for a namespace whose ConfigMap the controller cannot write.
func (b Bundle) BlockedIn(namespace string) (message string, blocked bool) {
	for _, entry := range b.Blocked {
		if entry.Name == namespace && entry.Output == "" {
			return entry.Message, true
		}
	}
	return "", false
}
