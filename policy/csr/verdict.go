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
	// Policies may include the policies of other signers, which are ignored.
	Policies []v1alpha1.CSRPolicy
	// Nodes may be nil, which is the same as none.
	Nodes *nodes.Snapshot
	// Namespace is the one that Request.Namespace names, or nil if it has not been seen.
	Namespace *metav1.ObjectMeta
	// Services are those of every namespace. Only their names and cluster IPs are read.
	Services []corev1.Service
	// Signers says which signer names trustloom signs for. It is nil if that is not known.
	Signers *v1alpha1.SignerList
}

// Verdict is the result of evaluating a request.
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

// Decision is a verdict and the reasons for it.
type Decision struct {
	Verdict Verdict
	// Findings has every violation as a refusal. Missing facts and audit results are warnings.
	Findings policy.Findings
	// Policy names the CSRPolicy that passed the request. It is empty if none was needed.
	Policy string
	// Nodes names the nodes that the verdict depends on. The first is the node that a kubelet's request is for.
	Nodes []string

	request Request
	// content is the request's PEM, parsed.
	content *pkcs10.Request
	passed  v1alpha1.CSRPolicySpec
	missing policy.Findings
}

// evaluation holds the state of one call to Judge.
type evaluation struct {
	Decision
	facts Facts
	// node is the one that a kubelet's request is for, if it exists.
	node   *nodes.Node
	claims addressClaims
}

// Judge applies the rules for all requests, the rules of the kubelet signers, and the CSRPolicies.
// It does not check RBAC, which the approver does before it approves a kubelet's client certificate.
func Judge(request Request, facts Facts) Decision {
	if len(request.pem) > largestRequest {
		return Decision{Verdict: CSRRefuse, Findings: policy.Findings{
			policy.Refusef(reason.TooLarge, "the request is over %d KiB", largestRequest>>10).WithHint("send the CERTIFICATE REQUEST block alone, with fewer names"),
		}}
	}
	content, err := pkcs10.Parse(request.pem)
	if err != nil {
		return Decision{Verdict: CSRRefuse, Findings: policy.Findings{
			policy.Refusef(reason.BadRequest, "the request cannot be read: %v", err).WithHint("make it again, as with 'openssl req -new'"),
		}}
	}
	e := &evaluation{Decision: Decision{request: request, content: content}, facts: facts}
	e.checkForm()
	if IsKubeletSigner(request.signerName) {
		e.checkKubelet()
	}
	enforcing, auditing := e.policies()
	switch {
	case len(enforcing) > 0:
		e.enforce(enforcing)
	case IsKubeletSigner(request.signerName):
		e.Findings = append(e.Findings, e.refuseClaims(v1alpha1.CSRPolicySpec{})...)
	case len(auditing) > 0:
		e.Verdict = CSRAbstain
	default:
		e.await(policy.Warnf(reason.NoPolicy, "signer %s has no CSRPolicy, so nothing is approved for it", request.signerName).
			WithHint("create one"))
	}
	e.audit(auditing)

	switch {
	case e.Findings.Refused():
		e.Verdict, e.Policy = CSRRefuse, ""
	case len(e.missing) > 0:
		e.Verdict, e.Policy, e.Findings = CSRWait, "", slices.Concat(e.missing, e.Findings)
	case e.Verdict != CSRAbstain:
		e.Verdict, e.Findings = CSRPass, append(e.Findings, e.warnOfUnheldDuration()...)
	}
	return e.Decision
}

// OnApproval returns the findings for an attempt to approve the request.
// An approval cannot be undone, so a fact that is still missing becomes a refusal.
func (d Decision) OnApproval() policy.Findings {
	findings := slices.Clone(d.Findings)
	for i, finding := range findings {
		if slices.Contains(d.missing, finding) {
			findings[i].Severity = policy.Refusal
		}
	}
	return findings
}

func (e *evaluation) report(finding policy.Finding) { e.Findings = append(e.Findings, finding) }

func (e *evaluation) await(finding policy.Finding) { e.missing = append(e.missing, finding) }

func (e *evaluation) policies() (enforcing, auditing []v1alpha1.CSRPolicy) {
	byName := func(a, b v1alpha1.CSRPolicy) int { return cmp.Compare(a.Name, b.Name) }
	for _, p := range slices.SortedFunc(slices.Values(e.facts.Policies), byName) {
		switch {
		case !CoversSigner([]string{p.Spec.SignerName}, e.request.signerName):
		case p.Spec.Mode == v1alpha1.CSRPolicyAudit:
			auditing = append(auditing, p)
		default:
			enforcing = append(enforcing, p)
		}
	}
	return enforcing, auditing
}

// enforce applies the policies. If several pass the request, it picks the one with the longest maxDuration.
func (e *evaluation) enforce(policies []v1alpha1.CSRPolicy) {
	var violations, missing policy.Findings
	var others []string
	for _, p := range e.withoutChosenPools(policies) {
		selected, unknown := e.selectedBy(p.Spec)
		if !selected {
			missing, others = append(missing, unknown...), append(others, p.Name)
			continue
		}
		found, claims := e.violationsOf(p.Spec), e.refuseClaims(p.Spec)
		if len(found)+len(claims) == 0 && (e.Policy == "" || LongestLife(p.Spec) > LongestLife(e.passed)) {
			e.Policy, e.passed = p.Name, p.Spec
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
	case e.Policy != "":
	case len(missing) > 0:
		if !slices.Contains(e.missing, missing[0]) {
			e.await(missing[0])
		}
	case len(violations) > 0:
		e.Findings = append(e.Findings, violations...)
	default:
		e.report(policy.Refusef(reason.NoMatchingPolicy, "no CSRPolicy of signer %s is for %s", e.request.signerName, e.describeRequester()).
			WithHint("see the requesters and selectors of %s", policy.QuoteSome(others)))
	}
}

func (e *evaluation) audit(policies []v1alpha1.CSRPolicy) {
	var others []string
	for _, p := range policies {
		selected, unknown := e.selectedBy(p.Spec)
		if !selected {
			if len(unknown) == 0 {
				others = append(others, p.Name)
			}
			continue
		}
		var causes []string
		for _, violation := range e.violationsOf(p.Spec) {
			causes = append(causes, violation.Message)
		}
		for _, claim := range e.refuseClaims(p.Spec) {
			causes = append(causes, "makes no exception, and "+claim.Message)
		}
		if len(causes) == 0 {
			e.report(policy.Warnf(reason.AuditPass, "CSRPolicy %s (audit) would pass this request", p.Name))
		} else {
			e.report(policy.Warnf(reason.AuditRefuse, "CSRPolicy %s (audit) would refuse this request: it %s", p.Name, strings.Join(causes, "; it ")))
		}
	}
	if len(others) > 0 && len(others) == len(policies) && e.Policy == "" {
		e.report(policy.Warnf(reason.AuditRefuse, "CSRPolicy %s (audit) would refuse this request: it is not for %s", policy.QuoteSome(others), e.describeRequester()))
	}
}

// describeRequester names the namespace, the node or the user that a policy would have to select.
func (e *evaluation) describeRequester() string {
	switch {
	case e.request.certManager:
		return "namespace " + e.request.namespace
	case e.node != nil:
		return "node " + e.node.Name
	default:
		return "requester " + policy.QuoteSome([]string{e.request.username})
	}
}
