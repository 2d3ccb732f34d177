// Package csr decides whether a certificate request is approved, and checks the CSRPolicies that say so.
package csr

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/pkcs10"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Facts is what the rules need to know of the cluster.
type Facts struct {
	// Policies may hold those of other signers.
	Policies []v1alpha1.CSRPolicy
	// Nodes may be nil, which is the same as none.
	Nodes *nodes.Snapshot
	// Namespace is the one that CSR.Namespace names, or nil if it has not been seen.
	Namespace *metav1.ObjectMeta
	// APIService is the Service default/kubernetes, or nil if it has not been seen.
	APIService *corev1.Service
	// Signers says which signer names trustloom signs for. It is nil if that is not known.
	Signers *v1alpha1.SignerList
}

// Verdict is what the rules make of a request.
type Verdict string

const (
	// CSRPass means that the request may be approved and signed.
	CSRPass Verdict = "Pass"
	// CSRRefuse means that it must not be.
	CSRRefuse Verdict = "Refuse"
	// CSRWait means that a fact is missing, and nobody should approve or deny the request yet.
	CSRWait Verdict = "Wait"
	// CSRAbstain means that the signer's policies are all in audit mode, so others decide.
	CSRAbstain Verdict = "Abstain"
)

// Decision is a verdict and its grounds.
type Decision struct {
	Verdict Verdict
	// Findings has every violation as a refusal. Missing facts and audit results are warnings.
	Findings policy.Findings
	// Policy names the CSRPolicy that passed the request, if it took one.
	Policy string
	// Nodes names those that the verdict rests on, first the node that a kubelet's request is for.
	Nodes []string

	csr     Request
	request *pkcs10.Request
	passed  v1alpha1.CSRPolicySpec
	missing policy.Findings
}

// csrTrial is one request on its way to a decision.
type csrTrial struct {
	Decision
	facts Facts
	// node is the one that a kubelet's request is for, if it exists.
	node   *nodes.Node
	claims addressClaims
}

// Judge applies the rules for every request, those of the kubelet signers, and the policies.
// Whether RBAC lets a kubelet's client certificate be approved without a person is not its concern.
func Judge(csr Request, facts Facts) Decision {
	if csr.oversized {
		return Decision{Verdict: CSRRefuse, Findings: policy.Findings{
			policy.Refusef(reason.TooLarge, "the request has too many labels, usages or other items").WithHint("keep only what it needs"),
		}}
	}
	if len(csr.pem) > largestRequest {
		return Decision{Verdict: CSRRefuse, Findings: policy.Findings{
			policy.Refusef(reason.TooLarge, "the request is over %d KiB", largestRequest>>10).WithHint("send the CERTIFICATE REQUEST block alone, with fewer names"),
		}}
	}
	request, err := pkcs10.Parse(csr.pem)
	if err != nil {
		return Decision{Verdict: CSRRefuse, Findings: policy.Findings{
			policy.Refusef(reason.BadRequest, "the request cannot be read: %v", err).WithHint("make it again, as with 'openssl req -new'"),
		}}
	}
	t := &csrTrial{Decision: Decision{csr: csr, request: request}, facts: facts}
	t.checkForm()
	if IsKubeletSigner(csr.signerName) {
		t.checkKubelet()
	}
	enforcing, auditing := t.policies()
	switch {
	case len(enforcing) > 0:
		t.enforce(enforcing)
	case IsKubeletSigner(csr.signerName):
		t.Findings = append(t.Findings, t.refuseClaims(v1alpha1.CSRAllow{})...)
	case len(auditing) > 0:
		t.Verdict = CSRAbstain
	default:
		t.await(policy.Warnf(reason.NoPolicy, "signer %s has no CSRPolicy, so nothing is approved for it", csr.signerName).
			WithHint("create one"))
	}
	t.audit(auditing)

	switch {
	case t.Findings.Refused():
		t.Verdict, t.Policy = CSRRefuse, ""
	case len(t.missing) > 0:
		t.Verdict, t.Policy, t.Findings = CSRWait, "", slices.Concat(t.missing, t.Findings)
	case t.Verdict != CSRAbstain:
		t.Verdict, t.Findings = CSRPass, append(t.Findings, t.warnOfLooseCertificate()...)
	}
	return t.Decision
}

// OnApproval gives the findings for an attempt to approve the request. An approval cannot be taken
// back, so here a missing fact refuses.
func (d Decision) OnApproval() policy.Findings {
	findings := slices.Clone(d.Findings)
	for i, finding := range findings {
		if slices.Contains(d.missing, finding) {
			findings[i].Severity = policy.Refusal
		}
	}
	return findings
}

func (t *csrTrial) report(finding policy.Finding) { t.Findings = append(t.Findings, finding) }

func (t *csrTrial) await(finding policy.Finding) { t.missing = append(t.missing, finding) }

func (t *csrTrial) policies() (enforcing, auditing []v1alpha1.CSRPolicy) {
	byName := func(a, b v1alpha1.CSRPolicy) int { return cmp.Compare(a.Name, b.Name) }
	for _, p := range slices.SortedFunc(slices.Values(t.facts.Policies), byName) {
		switch {
		case !CoversSigner([]string{p.Spec.SignerName}, t.csr.signerName):
		case p.Spec.Mode == v1alpha1.CSRPolicyAudit:
			auditing = append(auditing, p)
		default:
			enforcing = append(enforcing, p)
		}
	}
	return enforcing, auditing
}

// enforce picks, of the policies that pass the request, the one that gives it the longest life.
func (t *csrTrial) enforce(policies []v1alpha1.CSRPolicy) {
	var violations, missing policy.Findings
	var others []string
	for _, p := range policies {
		selected, unknown := t.selectedBy(p.Spec)
		if !selected {
			missing, others = append(missing, unknown...), append(others, p.Name)
			continue
		}
		found, claims := t.violationsOf(p.Spec), t.refuseClaims(p.Spec.Allow)
		if len(found)+len(claims) == 0 && (t.Policy == "" || longestLife(p.Spec) > longestLife(t.passed)) {
			t.Policy, t.passed = p.Name, p.Spec
		}
		for _, claim := range claims {
			if !slices.Contains(violations, claim) {
				violations = append(violations, claim)
			}
		}
		for _, violation := range found {
			violation.Message = "CSRPolicy " + p.Name + " " + violation.Message
			violations = append(violations, violation)
		}
	}
	switch {
	case t.Policy != "":
	case len(missing) > 0:
		if !slices.Contains(t.missing, missing[0]) {
			t.await(missing[0])
		}
	case len(violations) > 0:
		t.Findings = append(t.Findings, violations...)
	default:
		t.report(policy.Refusef(reason.NoMatchingPolicy, "no CSRPolicy of signer %s is for %s", t.csr.signerName, t.party()).
			WithHint("see the requesters and selectors of %s", policy.QuoteSome(others)))
	}
}

func (t *csrTrial) audit(policies []v1alpha1.CSRPolicy) {
	var others []string
	for _, p := range policies {
		selected, unknown := t.selectedBy(p.Spec)
		if !selected {
			if len(unknown) == 0 {
				others = append(others, p.Name)
			}
			continue
		}
		var causes []string
		for _, violation := range t.violationsOf(p.Spec) {
			causes = append(causes, violation.Message)
		}
		for _, claim := range t.refuseClaims(p.Spec.Allow) {
			causes = append(causes, "makes no exception, and "+claim.Message)
		}
		if len(causes) == 0 {
			t.report(policy.Warnf(reason.AuditPass, "CSRPolicy %s (audit) would pass this request", p.Name))
		} else {
			t.report(policy.Warnf(reason.AuditRefuse, "CSRPolicy %s (audit) would refuse this request: it %s", p.Name, strings.Join(causes, "; it ")))
		}
	}
	if len(others) > 0 && len(others) == len(policies) && t.Policy == "" {
		t.report(policy.Warnf(reason.AuditRefuse, "CSRPolicy %s (audit) would refuse this request: it is not for %s", policy.QuoteSome(others), t.party()))
	}
}

// party says whom a policy would have to select.
func (t *csrTrial) party() string {
	switch {
	case t.csr.certManager:
		return "namespace " + t.csr.namespace
	case t.node != nil:
		return "node " + t.node.Name
	default:
		return "requester " + policy.QuoteSome([]string{t.csr.username})
	}
}
