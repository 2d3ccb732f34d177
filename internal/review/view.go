package review

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// View returns what the tenants of a namespace may know of the install, from the facts that their pods are admitted by.
func (r *Reviewer) View(ctx context.Context, namespace string) (trust.View, error) {
	facts, err := r.source().workloadFacts(ctx, namespace)
	if err != nil {
		return trust.View{}, err
	}
	var bundles v1alpha1.TrustBundleList
	err = r.Cache.List(ctx, &bundles, client.UnsafeDisableDeepCopy)
	view := facts.Delivery.View(bundles.Items)
	view.ControllerAlive = r.ControllerAlive()
	return view, err
}
