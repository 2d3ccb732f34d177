package signing

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The conditions of a TrustBundle that guards a Signer.
const (
	// ConditionPodsCurrent is true while the controller finds no pod of the bundle's namespaces that trustloom status
	// would wait for. Otherwise it is unknown, and never false: GitOps tools take a false condition for a failed sync.
	ConditionPodsCurrent = "PodsCurrent"
	// ConditionAnchorReplaced is there from when the bundle loses a CA through which it trusted a Signer, until all
	// pods and nodes are current. Some may still have that CA alone, such as an intermediate without its root.
	ConditionAnchorReplaced = "AnchorReplaced"
)

// Delivery is a bundle's content, and the status that says how far it has been rolled out.
type Delivery struct {
	Name string
	// Bundle is nil if there is none of that name.
	Bundle *v1alpha1.TrustBundle
	// Trust is the last good content, and Revision is that content's.
	Trust    trust.Content
	Revision string
}

// GuardingBundles names the bundles that must deliver a Signer's next CA.
func GuardingBundles(signer *v1alpha1.Signer) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(signer.Spec.TrustBundles, signer.Status.TrustBundles))))
}

// CheckChainSwitch refuses to sign with next until every bundle has delivered a CA of that chain.
// If any of the annotation maps in overrides names the CA in AnnotationOverrideGuard, the refusals become warnings.
func CheckChainSwitch(inUse, next Chain, deliveries []Delivery, overrides ...map[string]string) policy.Findings {
	var refusals, warnings policy.Findings
	ca := next[0]
	sameCA := len(inUse) > 0 && bytes.Equal(inUse[0].Raw, ca.Raw)
	// No rollout is needed if the CA is the same and clients still get the same intermediates. Others may lead to another root.
	keepsPath := sameCA && bytes.HasPrefix(next.Intermediates().PEM(), inUse.Intermediates().PEM())
	for _, d := range deliveries {
		level := next.trustedBy(d.Trust)
		switch {
		case sameCA && level < inUse.trustedBy(d.Trust):
			refusals = append(refusals, policy.Refusef(reason.CANotInBundle, "%s would no longer lead from %s to the root in TrustBundle %s", chainEntry, trust.DescribeCA(ca), d.Name).
				WithHint("keep the CAs between the two in it"))
		case keepsPath, inUse.sharesAnchorsWith(next, d.Trust) && !d.mayHaveReplacedAnchor():
			// Whoever trusts the CA in use trusts the next one too, so only the warning below can apply.
		case d.Bundle == nil:
			refusals = append(refusals, policy.Refusef(reason.CANotInBundle, "there is no TrustBundle %s to deliver %s", d.Name, trust.DescribeCA(ca)).
				WithHint("create it, or correct the Signer's trustBundles"))
		case level == untrusted:
			missing := policy.Refusef(reason.CANotInBundle, "TrustBundle %s holds neither %s nor its issuer", d.Name, trust.DescribeCA(ca)).
				WithHint("add it beside the old CA, and wait for 'trustloom status --wait'")
			if !trust.IsRoot(ca) {
				missing.Message += ", nor a CA that " + chainEntry + " leads to"
				missing = missing.WithHint("put the CAs above it in the Secret's %s and its root in the bundle, and wait for 'trustloom status --wait'", chainEntry)
			}
			refusals = append(refusals, missing)
		case d.outstanding() != "":
			refusals = append(refusals, policy.Refusef(reason.CANotDelivered, "TrustBundle %s has not yet delivered %s: %s", d.Name, trust.DescribeCA(ca), d.outstanding()).
				WithHint("wait for 'trustloom status --wait'"))
		// A first CA does not wait for pods, since they have no certificate from this Signer to lose.
		case len(inUse) > 0 && PodsOutstanding(d.Bundle) != "":
			refusals = append(refusals, policy.Refusef(reason.CANotDelivered, "some pods of TrustBundle %s may not trust %s yet: %s", d.Name, trust.DescribeCA(ca), PodsOutstanding(d.Bundle)).
				WithHint("run 'trustloom restart', and wait for 'trustloom status --wait'; to go on without a namespace, label it %s=true", v1alpha1.LabelPassOver))
		}
		if d.Bundle != nil && level == trustedWithoutRoot {
			warnings = append(warnings, policy.Warnf(reason.NoRoot, "TrustBundle %s has no path from %s to a self-signed root, so OpenSSL and Python will reject what it issues", d.Name, trust.DescribeCA(ca)).
				WithHint("put its root in the bundle"))
		}
	}
	return append(overridable(refusals, ca, overrides...), warnings...)
}

// CandidateChain returns the CAs in the Secret that an update points a Signer at. Admission may read no
// Secret, so it goes by the Signer's status. If that does not list the Secret, the findings say so.
func CandidateChain(signer, old *v1alpha1.Signer, settings policy.Settings) (Chain, policy.Findings) {
	for _, candidate := range old.Status.Candidates {
		if candidate.SecretName != signer.Spec.SecretName {
			continue
		}
		if chain := readChain(cmp.Or(candidate.ChainPEM, candidate.CertificatePEM)); len(chain) > 0 {
			return chain, nil
		}
	}
	unknown := policy.Refusef(reason.CAUnknown, "the approver has found no signing CA in Secret %s, so its trust cannot be checked", signer.Spec.SecretName).
		WithHint("create it in namespace %s with the label %s=true, and wait until the Signer's status.candidates lists it", settings.ReleaseNamespace, v1alpha1.LabelSigningCert)
	// The signer controller still checks the CA, and that the override names it.
	override := signer.Annotations[v1alpha1.AnnotationOverrideGuard]
	if override != "" && override != old.Annotations[v1alpha1.AnnotationOverrideGuard] {
		unknown.Severity, unknown.Hint = policy.Warning, "see whether the Signer becomes Ready"
	}
	return nil, policy.Findings{unknown}
}

// outstanding describes what has not received the bundle yet. It returns "" once the rollout is complete.
func (d Delivery) outstanding() string {
	status := d.Bundle.Status
	if status.ObservedGeneration != d.Bundle.Generation || status.Revision != d.Revision || status.Namespaces == nil {
		return "the controller has not reported on its last change"
	}
	var behind []string
	count := func(what string, n int32) {
		if n > 0 {
			behind = append(behind, fmt.Sprintf("%s behind: %d", what, n))
		}
	}
	count("namespaces", status.Namespaces.Pending+status.Namespaces.Failed)
	count("pods", status.PendingPods)
	if status.Nodes != nil {
		count("nodes", status.Nodes.Pending+status.Nodes.Failed)
	}
	return strings.Join(behind, ", ")
}

// mayHaveReplacedAnchor reports whether some clients may trust a Signer only through a CA that the bundle no longer has.
// That cannot be ruled out until the controller has reported on the bundle's content.
func (d Delivery) mayHaveReplacedAnchor() bool {
	return d.Bundle != nil && (d.Bundle.Status.Revision != d.Revision || meta.IsStatusConditionTrue(d.Bundle.Status.Conditions, ConditionAnchorReplaced))
}

// PodsOutstanding describes the pods that have not taken up a guarding bundle yet. It returns "" if there are none.
func PodsOutstanding(bundle *v1alpha1.TrustBundle) string {
	switch pods := meta.FindStatusCondition(bundle.Status.Conditions, ConditionPodsCurrent); {
	case pods == nil:
		return "the controller has not looked at them since the bundle changed"
	case pods.Status != metav1.ConditionTrue:
		return pods.Message
	}
	return ""
}

// CheckCARemoval refuses a change that takes a CA out of a bundle while a Signer uses it, or while a certificate from it is valid.
// It needs no clock, since the approver removes a CA from the Signer's status when its last certificate expires.
func CheckCARemoval(bundle *v1alpha1.TrustBundle, before, after trust.Content, signers []v1alpha1.Signer) (findings policy.Findings) {
	for _, signer := range signers {
		inUse := ChainInUse(signer.Status)
		if inUse.losesTrust(before, after) {
			removed := policy.Refusef(reason.SigningCARemoved, "Signer %s signs with %s, which TrustBundle %s would no longer trust", signer.Name, trust.DescribeCA(inUse[0]), bundle.Name).
				WithHint("keep it until the Signer has switched to another CA and what it issued is replaced")
			if inUse.trustedBy(after) == trustedWithoutRoot {
				removed.Message += " through a root, as OpenSSL and Python need"
				removed.Hint = "keep its root in the bundle"
			}
			findings = append(findings, overridable(policy.Findings{removed}, inUse[0], bundle.Annotations)...)
		}
		for _, used := range signer.Status.SignedWith {
			earlier := readChain(used.ChainPEM)
			if inUse.IsRecordedAs(used) || !earlier.losesTrust(before, after) {
				continue
			}
			needed := policy.Refusef(reason.CAStillNeeded, "Signer %s has issued certificates from %s that are valid until %s, and TrustBundle %s would no longer trust them",
				signer.Name, trust.DescribeCA(earlier[0]), used.LastExpiry.UTC().Format(time.RFC3339), bundle.Name).
				WithHint("keep that CA until then, unless they have all been replaced")
			findings = append(findings, overridable(policy.Findings{needed}, earlier[0], bundle.Annotations)...)
		}
	}
	return findings
}

// overridable turns refusals into warnings if an annotation names this CA's fingerprint.
// Requiring the fingerprint keeps a forgotten annotation from switching off the guard for the next rotation.
func overridable(findings policy.Findings, ca certs.Certificate, overrides ...map[string]string) policy.Findings {
	const shortest = 8
	overridden := slices.ContainsFunc(overrides, func(annotations map[string]string) bool {
		values := spelling.List(strings.ToLower(strings.ReplaceAll(annotations[v1alpha1.AnnotationOverrideGuard], ":", "")))
		return slices.ContainsFunc(values, func(value string) bool { return len(value) >= shortest && strings.HasPrefix(ca.SHA256(), value) })
	})
	for i := range findings {
		if overridden {
			findings[i].Severity, findings[i].Hint = policy.Warning, "allowed by "+v1alpha1.AnnotationOverrideGuard
		} else {
			findings[i].Hint += fmt.Sprintf("; to go on all the same, annotate with %s=%s", v1alpha1.AnnotationOverrideGuard, ca.SHA256()[:shortest])
		}
	}
	return findings
}
