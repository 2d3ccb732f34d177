package trust

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// A dry-run ConfigMap whose probe label is AskForView gets its namespace's View from the webhook, as JSON under ViewKey.
const (
	AskForView = "view"
	ViewKey    = "view.json"
)

// View is what a tenant may know of the install. It gives the same Plan for the tenant's namespace
// as the whole cluster does, and names no other namespace but the release's.
type View struct {
	Settings        policy.Settings        `json:"settings"`
	ControllerAlive bool                   `json:"controllerAlive"`
	Bundles         []v1alpha1.TrustBundle `json:"bundles"`
	Projections     Projections            `json:"projections"`
}

// View returns the view for the plan's namespace. all holds the cluster's bundles.
func (p *Plan) View(all []v1alpha1.TrustBundle) View {
	view := View{Settings: p.Catalog.Settings, Projections: Projections{}}
	view.Settings.ExcludeNamespaces = nil
	if p.Catalog.Settings.Excludes(p.Meta.Name) {
		view.Settings.ExcludeNamespaces, view.Settings.Env = []string{p.Meta.Name}, nil
	}
	for i := range all {
		if name := all[i].Name; slices.Contains(p.Bundles, name) || p.History.Bundles[name] != "" {
			view.Bundles = append(view.Bundles, p.bundleForTenant(&all[i]))
		}
	}
	for name, part := range p.Catalog.Projections {
		if name == projection.PublicRoots || slices.Contains(p.Bundles, name) {
			part.NamespaceSelector = nil
			view.Projections[name] = part
		}
	}
	return view
}

// bundleForTenant copies only named fields, since sources, selectors and messages can name other namespaces.
func (p *Plan) bundleForTenant(whole *v1alpha1.TrustBundle) v1alpha1.TrustBundle {
	status := &whole.Status
	bundle := v1alpha1.TrustBundle{
		ObjectMeta: metav1.ObjectMeta{Name: whole.Name, Generation: whole.Generation},
		Status: v1alpha1.TrustBundleStatus{
			ObservedGeneration: status.ObservedGeneration, Revision: status.Revision, NotProjected: status.NotProjected,
			Certificates: status.Certificates, OwnCertificates: status.OwnCertificates,
		},
	}
	// A tenant can write any name into its ConfigMap's history, so that alone shows no CA.
	if slices.Contains(p.Bundles, whole.Name) {
		bundle.Status.CAs, bundle.Status.Distrusted = status.CAs, status.Distrusted
	}
	if slices.Contains(p.SelectedBy, whole.Name) {
		bundle.Spec.NamespaceSelector = &metav1.LabelSelector{}
	}
	for _, condition := range status.Conditions {
		condition.Message = "its reason is " + condition.Reason + ", and an administrator can see more"
		bundle.Status.Conditions = append(bundle.Status.Conditions, condition)
	}
	for _, blocked := range status.Blocked {
		if blocked.Name == p.Meta.Name {
			bundle.Status.Blocked = append(bundle.Status.Blocked, blocked)
		}
	}
	return bundle
}
