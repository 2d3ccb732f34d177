// Package signer signs approved requests with the CA of their Signer, and keeps each Signer's status.
package signer

import (
	"context"
	"fmt"
	"slices"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const workers = 4

type signer struct {
	*review.Reviewer
	client client.Client
	events events.EventRecorder
}

// Setup adds the signer to a manager, whose cache must be limited to the Secrets in the release's namespace.
func Setup(mgr manager.Manager, reviewer *review.Reviewer) error {
	s := &signer{Reviewer: reviewer, client: mgr.GetClient(), events: mgr.GetEventRecorder("trustloom-signer")}
	// Any change can affect them all: Signers are few, and one's deletion frees its duplicate.
	allSigners := kube.EnqueueAll(s.client, &v1alpha1.SignerList{}, nil)
	err := kube.NewController(mgr, "signer-status", 1).
		Watches(&v1alpha1.Signer{}, allSigners).
		Watches(&v1alpha1.TrustBundle{}, allSigners).
		WatchesMetadata(&corev1.Secret{}, allSigners).
		Complete(reconcile.AsReconciler(s.client, statuses{s}))
	if err != nil {
		return err
	}
	return kube.NewController(mgr, "signer", workers).
		For(&certificatesv1.CertificateSigningRequest{}).
		Watches(&v1alpha1.Signer{}, kube.EnqueueCSRs(s.client, s.SignerNames, kube.AwaitsSigning)).
		Complete(reconcile.AsReconciler(s.client, requests{s}))
}

// loadCA returns the CA that a Signer may sign with now, or nil and the findings that stop it. It
// reads the Secret each time, so a key that was withdrawn is never used from a cache.
func (s *signer) loadCA(ctx context.Context, object *v1alpha1.Signer, all []v1alpha1.Signer, now time.Time) (*signing.CA, policy.Findings, error) {
	stopped := func(code, hint, format string, args ...any) (*signing.CA, policy.Findings, error) {
		return nil, policy.Findings{{Severity: policy.Refusal, Reason: code, Message: fmt.Sprintf(format, args...), Hint: hint}}, nil
	}
	spec := object.Spec
	if findings := signing.CheckSigner(object, all); findings.Refused() {
		return nil, findings, nil
	}
	if findings := csr.CheckSignerListed(spec.SignerName, s.SignerNames); findings.Refused() {
		return nil, findings, nil
	}
	namespace := s.Settings.ReleaseNamespace
	secret, err := kube.Find[corev1.Secret](ctx, s.Live, namespace, spec.SecretName)
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("reading Secret %s: %w", spec.SecretName, err)
	case secret == nil:
		return stopped(reason.SecretMissing, "create it, or correct secretName",
			"there is no Secret %s in namespace %s", spec.SecretName, namespace)
	case secret.Labels[v1alpha1.LabelSigningCert] != "true":
		return stopped(reason.SecretMissing, "label it "+v1alpha1.LabelSigningCert+"=true", "Secret %s does not have the signing role", spec.SecretName)
	}
	ca, findings := signing.CheckSecret(secret, now)
	findings = policy.Prefixed("Secret "+spec.SecretName, findings)
	if ca == nil {
		return nil, findings, nil
	} else if ca.PrivateKey == nil {
		return stopped(reason.NoKey, "add it as "+corev1.TLSPrivateKeyKey, "Secret %s has no private key", spec.SecretName)
	}
	// Admission has the same guard. This one holds however the CA came to be in the Secret.
	trust, err := s.CheckSwitch(ctx, object, ca.Chain, secret.Annotations)
	if err != nil || trust.Refused() {
		return nil, trust, err
	}
	return ca, append(findings, trust...), nil
}

func (s *signer) listSigners(ctx context.Context) ([]v1alpha1.Signer, error) {
	var list v1alpha1.SignerList
	if err := s.client.List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing Signers: %w", err)
	}
	return list.Items, nil
}

// signerFor returns nil if someone else signs for that name.
func signerFor(signerName string, all []v1alpha1.Signer) *v1alpha1.Signer {
	i := slices.IndexFunc(all, func(candidate v1alpha1.Signer) bool {
		return candidate.Spec.SignerName == signerName && !signing.CheckSigner(&candidate, all).Refused()
	})
	if i < 0 {
		return nil
	}
	return &all[i]
}
