package trust

import (
	"k8s.io/utils/ptr"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// PublicRoots says who gets the public roots together with a bundle's own CAs.
type PublicRoots struct {
	ForPods, ForOutputs bool
	From                v1alpha1.PublicRootsFrom
	// onlyDistrusts is true for a bundle that has a distrust, and neither has nor had any CA to give.
	onlyDistrusts bool
}

// ChoosePublicRoots follows a bundle's publicRoots. If that is unset, pods follow the chart and outputs get none.
// A bundle that is only there to distrust adds none either.
//
// Before release 0.3.0 the API server wrote publicRoots: true into each bundle that left it out. Replacing such a
// bundle with its unchanged manifest takes the field away. Nobody has then asked for less trust, so the roots stay.
func ChoosePublicRoots(bundle *v1alpha1.TrustBundle, settings policy.Settings) PublicRoots {
	given, status := bundle.Spec.PublicRoots, &bundle.Status
	fromEarlierRelease := status.PublicRootsFrom == v1alpha1.PublicRootsFromEarlierRelease ||
		status.PublicRootsFrom == "" && hasPublicRoots(status)
	wouldLoseThem := settings.OmitPublicRoots || len(bundle.Spec.Outputs) > 0 && status.Outputs != nil
	spec := &bundle.Spec
	// One that has been in use without any CA does not gain the public roots by losing its distrust.
	addsNoCA := (spec.Distrust != nil || status.PublicRootsFrom == v1alpha1.PublicRootsFromBundle) &&
		len(spec.Sources)+len(spec.Outputs) == 0 && status.Certificates == 0
	switch {
	case addsNoCA && !ptr.Deref(given, bundle.Name == v1alpha1.DefaultBundle && !settings.OmitPublicRoots):
		return PublicRoots{From: v1alpha1.PublicRootsFromBundle, onlyDistrusts: spec.Distrust != nil}
	case fromEarlierRelease && (given != nil && *given || given == nil && wouldLoseThem):
		return PublicRoots{ForPods: true, ForOutputs: true, From: v1alpha1.PublicRootsFromEarlierRelease}
	case given != nil:
		return PublicRoots{ForPods: *given, ForOutputs: *given, From: v1alpha1.PublicRootsFromBundle}
	}
	return PublicRoots{ForPods: !settings.OmitPublicRoots, From: v1alpha1.PublicRootsFromChart}
}

// warnIfKept warns of public roots that stay although the spec no longer asks for them.
func (r PublicRoots) warnIfKept(spec v1alpha1.TrustBundleSpec) policy.Findings {
	if r.From != v1alpha1.PublicRootsFromEarlierRelease || spec.PublicRoots != nil {
		return nil
	}
	return policy.Findings{policy.Warnf(reason.PublicRootsKept, "the bundle keeps the public roots that it had before release 0.3.0, though publicRoots is now unset").
		WithHint("set publicRoots to true, or to false for only the CAs in sources")}
}

// refuseWithoutOwnCAs is for a bundle with no CA of its own. It refuses that if pods or outputs would get nothing.
func (r PublicRoots) refuseWithoutOwnCAs(spec v1alpha1.TrustBundleSpec) policy.Findings {
	cause := "the bundle has no sources"
	if len(spec.Sources) > 0 {
		cause = "the sources reject every certificate that they hold"
	}
	const hint = "add a source, or set publicRoots to true; a bundle that is only for distrusting CAs keeps 'distrust: []'"
	switch {
	case !r.ForPods:
		return policy.Findings{policy.Refusef(reason.Empty, "%s, and there are no public roots, so pods would trust nothing", cause).WithHint(hint)}
	case !r.ForOutputs && len(spec.Outputs) > 0:
		return policy.Findings{policy.Refusef(reason.Empty, "%s, and publicRoots is unset, so the outputs would be empty", cause).WithHint(hint)}
	}
	return nil
}
