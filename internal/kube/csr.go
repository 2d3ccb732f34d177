package kube

import (
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
)

// What a request may be waiting for.
const (
	AwaitsApproval = "approval"
	AwaitsSigning  = "signing"
)

// Awaits says what a request waits for. It is empty once the request has an outcome, and for other signers' requests.
func Awaits(signingRequest *certificatesv1.CertificateSigningRequest, signerNames []string) string {
	switch {
	case !csr.CoversSigner(signerNames, signingRequest.Spec.SignerName), len(signingRequest.Status.Certificate) > 0,
		HasCondition(signingRequest, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed):
		return ""
	case HasCondition(signingRequest, certificatesv1.CertificateApproved):
		return AwaitsSigning
	}
	return AwaitsApproval
}

// IsIssuer is the test by which the chart grants the rights on cert-manager's CertificateRequests.
func IsIssuer(signerName string) bool {
	resource, _, _ := strings.Cut(signerName, ".")
	return strings.HasSuffix(resource, "issuers")
}

// EnqueueCSRs answers any event by queueing the requests of these signers that wait for one thing.
func EnqueueCSRs(cache client.Reader, signerNames []string, awaited string) handler.EventHandler {
	return EnqueueAll(cache, &certificatesv1.CertificateSigningRequestList{}, func(csr client.Object) bool {
		return Awaits(csr.(*certificatesv1.CertificateSigningRequest), signerNames) == awaited
	})
}

// RetryByAge looks at a young request often and at an old one seldom.
func RetryByAge(request client.Object) reconcile.Result {
	age := time.Since(request.GetCreationTimestamp().Time)
	return reconcile.Result{RequeueAfter: min(max(age/4, time.Second), 30*time.Second)}
}

// RefusalCondition gives the reason and the message of the condition for findings that refuse.
func RefusalCondition(findings policy.Findings) (code, message string) {
	refusals := findings.Refusals()
	return refusals[0].Reason, Shorten(refusals.String(), 2*longestMessage)
}

// HasCondition reports whether a request has any of the conditions.
func HasCondition(csr *certificatesv1.CertificateSigningRequest, types ...certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(csr.Status.Conditions, func(condition certificatesv1.CertificateSigningRequestCondition) bool {
		return slices.Contains(types, condition.Type) && condition.Status != corev1.ConditionFalse && condition.Status != corev1.ConditionUnknown
	})
}
