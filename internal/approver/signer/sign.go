package signer

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"github.com/go-logr/logr"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/telemetry"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/signing"
)

// requests reconciles CertificateSigningRequests.
type requests struct{ *signer }

func (s requests) Reconcile(ctx context.Context, cached *certificatesv1.CertificateSigningRequest) (reconcile.Result, error) {
	// The API server would store a certificate for a request that nobody has approved.
	if kube.Awaits(cached, s.SignerNames) != kube.AwaitsSigning {
		return reconcile.Result{}, nil
	}
	all, err := s.listSigners(ctx)
	object := signerFor(cached.Spec.SignerName, all)
	if object == nil {
		return reconcile.Result{}, err
	}
	signingRequest, err := s.Awaiting(ctx, cached, kube.AwaitsSigning)
	if signingRequest == nil {
		return reconcile.Result{}, err
	}
	now := time.Now()
	ca, findings, err := s.loadCA(ctx, object, all, now)
	if err != nil {
		return reconcile.Result{}, err
	}
	if ca == nil {
		return s.postpone(signingRequest, reason.SignerStopped, "Signer "+object.Name+" is not signing: "+findings.String())
	}
	decision, err := s.FinalDecision(ctx, csr.NewRequest(signingRequest))
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case decision.Verdict == csr.CSRRefuse:
		if node := review.RefusedNode(signingRequest, decision); node != nil {
			kube.RecordRefusals(s.events, node, decision.Findings)
		}
		code, message := kube.RefusalCondition(decision.Findings)
		return s.fail(ctx, signingRequest, code, "approved, but it does not pass: "+message)
	case decision.Verdict != csr.CSRPass:
		return s.postpone(signingRequest, reason.SigningPostponed, "approved, but no rule has passed it yet: "+decision.Findings.String())
	}
	text, issued, err := issue(decision, ca, now)
	if err != nil {
		return s.fail(ctx, signingRequest, reason.SigningFailed, err.Error())
	}
	if unusable := ca.CheckIssued(issued); unusable.Refused() {
		code, message := kube.RefusalCondition(unusable)
		return s.fail(ctx, signingRequest, code, message)
	}
	if err := s.record(ctx, object, ca, issued.NotAfter, now); errors.Is(err, errSignerChanged) {
		return kube.RetryByAge(signingRequest), nil
	} else if err != nil {
		return reconcile.Result{}, fmt.Errorf("recording the certificate's expiry in Signer %s: %w", object.Name, err)
	}
	signingRequest.Status.Certificate = append(text, ca.Chain.Intermediates().PEM()...)
	return s.finish(ctx, signingRequest, corev1.EventTypeNormal, reason.Signed, reason.None, fmt.Sprintf(`Signer %s signed it with "%s" (%.8s)`, object.Name, ca.Subject, ca.SHA256()))
}

// issue returns the certificate, as PEM and parsed.
func issue(decision csr.Decision, ca *signing.CA, now time.Time) ([]byte, *x509.Certificate, error) {
	template, usages, err := decision.Template(ca.Parsed, now)
	if err != nil {
		return nil, nil, err
	}
	template.NotAfter = earlier(template.NotAfter, firstExpiry(ca.Chain))
	if template.KeyUsage, template.ExtKeyUsage, err = pki.BuildKeyUsagesKube(usages); err != nil {
		return nil, nil, err
	}
	return pki.SignCertificate(template, ca.Parsed, template.PublicKey, ca.PrivateKey)
}

// firstExpiry is when whatever a chain has issued stops being accepted. A root above the CA does not
// count, since clients may have a renewal of it.
func firstExpiry(chain signing.Chain) time.Time {
	return slices.MinFunc(append(chain.Intermediates(), chain[0]), func(a, b certs.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

func (s *signer) postpone(csr *certificatesv1.CertificateSigningRequest, code, note string) (reconcile.Result, error) {
	kube.Record(s.events, csr, corev1.EventTypeWarning, code, "Sign", note)
	return kube.RetryByAge(csr), nil
}

func (s *signer) fail(ctx context.Context, csr *certificatesv1.CertificateSigningRequest, code, message string) (reconcile.Result, error) {
	csr.Status.Conditions = append(csr.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue,
		Reason: code, Message: message, LastUpdateTime: metav1.Now(),
	})
	return s.finish(ctx, csr, corev1.EventTypeWarning, reason.Failed, code, message)
}

func (s *signer) finish(ctx context.Context, csr *certificatesv1.CertificateSigningRequest, eventType, outcome, code, note string) (reconcile.Result, error) {
	if err := s.client.Status().Update(ctx, csr); err != nil {
		return reconcile.Result{}, kube.IgnoreLostRace(err)
	}
	telemetry.CountVerdict(ctx, outcome, code)
	logr.FromContextOrDiscard(ctx).Info(outcome, "message", note)
	kube.Record(s.events, csr, eventType, outcome, "Sign", note)
	return reconcile.Result{}, nil
}
