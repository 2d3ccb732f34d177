package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Delivery says which files a namespace has for its pods, and whether the missing ones will be written.
type Delivery struct {
	trust.Plan
	// ControllerAlive is true while the controller's Lease is fresh.
	ControllerAlive bool
	// Quotas are the namespace's.
	Quotas []corev1.ResourceQuota
	// Overdue is true once admission has waited for the ConfigMap in vain.
	Overdue bool
}

// FilesReady reports whether every file exists that a pod of the namespace could be given.
// The rules then read neither ControllerAlive nor Quotas.
func (f Facts) FilesReady() bool {
	hasCAs := f.Delivery == nil || f.Delivery.isComplete(policy.OfferedTargets(f.Namespace.Annotations, f.Settings))
	return hasCAs && (f.TLS == nil || f.TLS.Present || !WantsTLSVariables(f.Namespace, f.Settings))
}

// letsStart reports whether the ConfigMap has the files without which a pod with these targets would hang.
func (d *Delivery) letsStart(targets []string) bool {
	return d.ConfigMap.Present && (d.ConfigMap.JavaStore || !policy.NeedJavaStore(targets))
}

// hasFiles is letsStart, and also asks for the hashed names.
func (d *Delivery) hasFiles(targets []string) bool {
	return d.letsStart(targets) && (d.ConfigMap.HashedNames || !slices.Contains(targets, policy.TargetSystem))
}

func (d *Delivery) isComplete(targets []string) bool {
	return d.hasFiles(targets) && len(d.Unwritten()) == 0
}

// dropUndeliverableTargets drops the targets whose files neither exist nor will be written. A pod would hang on them.
func (m *mutator) dropUndeliverableTargets() {
	delivery := m.facts.Delivery
	if delivery == nil || m.parts != nil || delivery.isComplete(m.Targets) {
		return
	}
	unready, ready := delivery.checkBundles(m.Targets)
	obstacle, blocked := delivery.whyUndeliverable()
	if !delivery.CanServe(ready) {
		obstacle, blocked = unready[0], true
	}
	if blocked && !delivery.letsStart(m.Targets) {
		m.dropTargets(obstacle)
		return
	}
	for _, finding := range unready {
		finding.Message += ", so its CAs are left out"
		m.warn(finding)
	}
	// Do not wait for a bundle that is not ready. That would take longer than admission may.
	willChange := !delivery.hasFiles(m.Targets) || len(delivery.Unwritten()) > len(unready)
	// In a namespace with projections, the controller creates the ConfigMap only once a pod names it.
	m.awaited = !blocked && delivery.Injected && willChange && (!delivery.Projection.Used || delivery.ConfigMap.Present)
}

func (m *mutator) dropTargets(obstacle policy.Finding) {
	if m.facts.Delivery.ConfigMap.Present {
		obstacle.Message = "the targets system and java are left out, since the Java store is missing and " + obstacle.Message
		m.Targets = policy.Intersect(m.Targets, []string{policy.TargetEnv, policy.TargetImage})
	} else {
		obstacle.Message = "no CAs are injected, since " + obstacle.Message
		m.Targets = nil
	}
	m.warn(obstacle)
}

// checkBundles warns of each bundle that has nothing for the pod, and returns the others as Plan.CanServe takes them.
func (d *Delivery) checkBundles(targets []string) (unready policy.Findings, ready map[string]bool) {
	ready = d.ReadyBundles()
	for _, name := range d.Bundles {
		switch _, isReady := ready[name]; {
		case isReady:
		case d.letsStart(targets) && !slices.Contains(d.Unwritten(), name):
			// The bundle is deleted, and the ConfigMap still has it.
			ready[name] = true
		case !d.Catalog.Bundle(name).Exists():
			unready = append(unready, noSuchBundle(name))
		default:
			unready = append(unready, policy.Warnf(reason.BundleNotReady, "TrustBundle %q is not ready", name).WithHint("see kubectl describe trustbundle %s", name))
		}
	}
	return unready, ready
}

func noSuchBundle(name string) policy.Finding {
	if name == v1alpha1.DefaultBundle {
		return policy.Warnf(reason.NoBundle, "there is no TrustBundle %q", name).WithHint("create it, as the chart does from --set-file ca=FILE")
	}
	return policy.Warnf(reason.NoBundle, "there is no TrustBundle %q", name).WithHint("create it, or correct the namespace's %s", v1alpha1.AnnotationBundles)
}

// CheckNamespaceBundles warns of each bundle that a namespace names and that is not among those that exist.
func CheckNamespaceBundles(namespace metav1.ObjectMeta, existing []v1alpha1.TrustBundle) (findings policy.Findings) {
	for _, name := range spelling.List(namespace.Annotations[v1alpha1.AnnotationBundles]) {
		if !slices.ContainsFunc(existing, func(b v1alpha1.TrustBundle) bool { return b.Name == name }) {
			findings = append(findings, noSuchBundle(name))
		}
	}
	return findings
}

// whyUndeliverable says what keeps the controller from writing the namespace's ConfigMap, if anything does.
func (d *Delivery) whyUndeliverable() (policy.Finding, bool) {
	for _, name := range d.Bundles {
		bundle := d.Catalog.Bundle(name)
		// If the bundle's list is incomplete, a ConfigMap that has not arrived in time is taken to be blocked.
		if _, listed := bundle.BlockedIn(d.Meta.Name); listed || bundle.MoreBlocked && d.Overdue {
			return policy.Warnf(reason.ConfigMapBlocked, "the controller cannot write ConfigMap %s here", v1alpha1.ConfigMapName).
				WithHint("see kubectl describe trustbundle %s", bundle.Name), true
		}
	}
	if !d.ControllerAlive {
		return policy.Warnf(reason.ControllerDown, "trustloom's controller is not running to write ConfigMap %s", v1alpha1.ConfigMapName).
			WithHint("start it, then create the pod again"), true
	}
	if i := slices.IndexFunc(d.Quotas, forbidsConfigMap); i >= 0 && !d.ConfigMap.Present {
		return policy.Warnf(reason.QuotaFull, "ResourceQuota %q leaves no room for ConfigMap %s", d.Quotas[i].Name, v1alpha1.ConfigMapName).
			WithHint("allow one more ConfigMap"), true
	}
	return policy.Finding{}, false
}

func forbidsConfigMap(quota corev1.ResourceQuota) bool {
	for _, name := range []corev1.ResourceName{corev1.ResourceConfigMaps, "count/configmaps"} {
		if hard, limited := quota.Spec.Hard[name]; limited && hard.Cmp(quota.Status.Used[name]) <= 0 {
			return true
		}
	}
	return false
}
