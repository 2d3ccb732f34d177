package signer

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const conditionTrusted = "Trusted"

// awaitTrust holds back a CA or a chain other than the one in use, however it came to be in the Secret.
func (s *signer) awaitTrust(ctx context.Context, object *v1alpha1.Signer, secret *corev1.Secret, ca *signing.CA) (policy.Findings, error) {
	inUse := signing.ChainInUse(object.Status)
	if ca == nil || bytes.Equal(inUse.PEM(), ca.Chain.PEM()) {
		return nil, nil
	}
	deliveries, err := store.Deliveries(ctx, s.live, s.namespace, object.Spec.TrustBundles...)
	return signing.CheckChainSwitch(inUse, ca.Chain, deliveries, object.Annotations, secret.Annotations), err
}

// describeTrust fills in the status that goes with trustBundles.
func (s *signer) describeTrust(ctx context.Context, object *v1alpha1.Signer, now time.Time) (err error) {
	status := &object.Status
	inUse := signing.ChainInUse(*status)
	if len(object.Spec.TrustBundles) == 0 || len(inUse) == 0 {
		status.Candidates = nil
		meta.RemoveStatusCondition(&status.Conditions, conditionTrusted)
		return nil
	}
	deliveries, err := store.Deliveries(ctx, s.live, s.namespace, object.Spec.TrustBundles...)
	if err != nil {
		return err
	}
	trusted := metav1.Condition{
		Type: conditionTrusted, Status: metav1.ConditionTrue, ObservedGeneration: object.Generation,
		Reason: reason.InBundles, Message: "every bundle holds the CA in use, or a CA above it",
	}
	// A later revision that is on its way takes nothing from a CA that is in use.
	for _, finding := range signing.CheckChainSwitch(nil, inUse, deliveries) {
		if finding.Reason != reason.CANotDelivered && trusted.Status == metav1.ConditionTrue {
			trusted.Status, trusted.Reason, trusted.Message = metav1.ConditionFalse, finding.Reason, finding.Message
		}
	}
	meta.SetStatusCondition(&status.Conditions, trusted)
	status.Candidates, err = s.candidates(ctx, now)
	return err
}

// candidates tells admission, which can read no Secret, what a new secretName would mean.
func (s *signer) candidates(ctx context.Context, now time.Time) (found []v1alpha1.CandidateCA, err error) {
	var secrets corev1.SecretList
	if err := s.live.List(ctx, &secrets, client.InNamespace(s.namespace), client.MatchingLabels{v1alpha1.LabelSigningCert: "true"}); err != nil {
		return nil, fmt.Errorf("listing the signing Secrets: %w", err)
	}
	for _, secret := range secrets.Items {
		if ca, _ := signing.CheckSecret(&secret, now); ca != nil && ca.PrivateKey != nil {
			found = append(found, v1alpha1.CandidateCA{SecretName: secret.Name, CertificatePEM: string(ca.PEM()), ChainPEM: string(ca.Chain.PEM())})
		}
	}
	slices.SortFunc(found, func(a, b v1alpha1.CandidateCA) int { return cmp.Compare(a.SecretName, b.SecretName) })
	return found, nil
}
