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

// Supply is what is known of a namespace's ConfigMap, and of whether what it lacks will come.
type Supply struct {
	// These say what is there now.
	Present, JavaStore, HashedNames bool
	// Wanted names the namespace's bundles, as Needs.WithSelecting gives them. If it is nil, they are those that it names.
	Wanted []string
	// Lacking names the namespace's bundles that the ConfigMap does not hold.
	Lacking []string
	// Route says whether pods can do without it.
	Route trust.Route
	// ControllerAlive is true while the controller's Lease is fresh.
	ControllerAlive bool
	Bundles         []v1alpha1.TrustBundle
	// Quotas are the namespace's.
	Quotas []corev1.ResourceQuota
	// Overdue is true once admission has waited for the ConfigMap in vain.
	Overdue bool
}

// Supplied reports whether all that a pod of the namespace could be given is there. The rules then read
// only what the Supply says is there.
func (f Facts) Supplied() bool {
	trust := f.Supply == nil || f.Supply.covers(policy.OfferedTargets(f.Namespace.Annotations, f.Settings))
	return trust && (f.TLS == nil || f.TLS.Present || !WantsTLSVariables(f.Namespace, f.Settings))
}

// letsStart reports whether the files are there without which a pod with these targets would hang.
func (s *Supply) letsStart(targets []string) bool {
	return s.Present && (s.JavaStore || !policy.NeedJavaStore(targets))
}

func (s *Supply) covers(targets []string) bool {
	return s.letsStart(targets) && len(s.Lacking) == 0 && (s.HashedNames || !slices.Contains(targets, policy.TargetSystem))
}

// limitToSupply drops the targets whose files do not exist and will not be created: a pod would hang on them.
func (m *mutator) limitToSupply() {
	supply := m.facts.Supply
	if supply == nil || m.parts != nil || supply.covers(m.Targets) {
		return
	}
	needs := trust.NamespaceNeeds(m.facts.Namespace, nil, m.facts.Settings)
	if supply.Wanted != nil {
		needs.Bundles = supply.Wanted
	}
	unready, ready := supply.checkBundles(needs.Bundles, m.Targets)
	obstacle, blocked := supply.whyUndeliverable(m.facts.Namespace.Name, ready)
	if !needs.MetInPart(ready) {
		obstacle, blocked = unready[0], true
	}
	if blocked && !supply.letsStart(m.Targets) {
		m.dropTargets(obstacle)
		return
	}
	for _, finding := range unready {
		finding.Message += ", so its CAs are left out"
		m.warn(finding)
	}
	// Bundles that are not ready will not come within a pod's wait.
	willChange := !supply.letsStart(m.Targets) || len(supply.Lacking) > len(unready) || !supply.HashedNames && slices.Contains(m.Targets, policy.TargetSystem)
	// Where projections are the rule, the controller writes the ConfigMap only once a pod names it.
	m.awaited = !blocked && needs.Wanted && willChange && (!supply.Route.Projected || supply.Present)
}

func (m *mutator) dropTargets(obstacle policy.Finding) {
	if m.facts.Supply.Present {
		obstacle.Message = "the targets system and java are left out, since the Java store is missing and " + obstacle.Message
		m.Targets = policy.Intersect(m.Targets, []string{policy.TargetEnv, policy.TargetImage})
	} else {
		obstacle.Message = "no CAs are injected, since " + obstacle.Message
		m.Targets = nil
	}
	m.warn(obstacle)
}

// checkBundles warns of the named bundles that have nothing to deliver, and says of the others whether they keep the public roots.
func (s *Supply) checkBundles(names, targets []string) (unready policy.Findings, ready map[string]bool) {
	ready = map[string]bool{}
	for _, name := range names {
		i := slices.IndexFunc(s.Bundles, func(b v1alpha1.TrustBundle) bool { return b.Name == name })
		held := s.letsStart(targets) && !slices.Contains(s.Lacking, name)
		switch {
		// A bundle whose sources went bad still delivers its last good revision.
		case i >= 0 && s.Bundles[i].Status.Revision != "":
			ready[name] = s.Bundles[i].Status.Certificates > s.Bundles[i].Status.OwnCertificates
		// A deleted one stays where it is.
		case held:
			ready[name] = true
		case i < 0:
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

func (s *Supply) whyUndeliverable(namespace string, ready map[string]bool) (policy.Finding, bool) {
	for _, bundle := range s.Bundles {
		status := bundle.Status
		listed := slices.ContainsFunc(status.Blocked, func(b v1alpha1.BlockedNamespace) bool { return b.Name == namespace && b.Output == "" })
		// The list is cut short. A namespace that is not on it shows which kind it is by getting its ConfigMap, or not.
		// Outputs come last on it, so it is whole if it has any.
		reachesOutputs := slices.ContainsFunc(status.Blocked, func(b v1alpha1.BlockedNamespace) bool { return b.Output != "" })
		mayBeUnlisted := s.Overdue && !reachesOutputs && status.Namespaces != nil && int(status.Namespaces.Failed+status.PassedOver) > len(status.Blocked)
		if _, named := ready[bundle.Name]; named && (listed || mayBeUnlisted) {
			return policy.Warnf(reason.ConfigMapBlocked, "the controller cannot write ConfigMap %s here", v1alpha1.ConfigMapName).
				WithHint("see kubectl describe trustbundle %s", bundle.Name), true
		}
	}
	if !s.ControllerAlive {
		return policy.Warnf(reason.ControllerDown, "trustloom's controller is not running to write ConfigMap %s", v1alpha1.ConfigMapName).
			WithHint("start it, then create the pod again"), true
	}
	if i := slices.IndexFunc(s.Quotas, forbidsConfigMap); i >= 0 && !s.Present {
		return policy.Warnf(reason.QuotaFull, "ResourceQuota %q leaves no room for ConfigMap %s", s.Quotas[i].Name, v1alpha1.ConfigMapName).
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
