package signer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// recheckInterval is for what only time changes, such as a CA that becomes valid.
const recheckInterval = time.Minute

// statuses reconciles Signers.
type statuses struct{ *signer }

func (s statuses) Reconcile(ctx context.Context, object *v1alpha1.Signer) (reconcile.Result, error) {
	all, err := s.listSigners(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	now := time.Now()
	ca, findings, err := s.loadCA(ctx, object, all, now)
	if err != nil {
		return reconcile.Result{}, err
	}

	before := object.Status.DeepCopy()
	if err := s.recordEarlierRelease(ctx, object, now); err != nil {
		return reconcile.Result{}, err
	}
	object.Status.SignedWith = stillValid(object.Status.SignedWith, now)
	result := reconcile.Result{RequeueAfter: recheckInterval}
	ready := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, ObservedGeneration: object.Generation}
	if ca == nil {
		ready.Reason, ready.Message = kube.RefusalCondition(findings)
	} else {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, reason.Signing, fmt.Sprintf(`signing with "%s" (%.8s)`, ca.Subject, ca.SHA256())
		if len(findings) > 0 {
			ready.Message += " | " + findings.String()
		}
		object.Status.Certificate = &v1alpha1.CAStatus{Subject: ca.Subject, SHA256: ca.SHA256(), NotAfter: metav1.NewTime(ca.NotAfter)}
		object.Status.CertificatePEM, object.Status.ChainPEM = string(ca.PEM()), string(ca.Chain.PEM())
		result.RequeueAfter = min(recheckInterval, firstExpiry(ca.Chain).Sub(now))
	}
	for _, used := range object.Status.SignedWith {
		result.RequeueAfter = min(result.RequeueAfter, used.LastExpiry.Sub(now))
	}
	meta.SetStatusCondition(&object.Status.Conditions, ready)
	if err := s.describeTrust(ctx, object, now); err != nil {
		return reconcile.Result{}, err
	}
	object.Status.ObservedGeneration = object.Generation
	if equality.Semantic.DeepEqual(before, &object.Status) {
		return result, nil
	}
	if err := s.client.Status().Update(ctx, object); err != nil {
		return reconcile.Result{}, kube.IgnoreLostRace(err)
	}
	eventType := corev1.EventTypeNormal
	if len(findings) > 0 {
		eventType = corev1.EventTypeWarning
	}
	kube.Record(s.events, object, eventType, ready.Reason, "LoadCA", ready.Message)
	return result, nil
}

const conditionTrusted = "Trusted"

// findBundles reads the bundles that guard a Signer: those in its spec, and those that hold the CA in use.
// If none holds it, as after an override, the earlier ones go on guarding. The Signer is then reported as not trusted.
func (s *signer) findBundles(ctx context.Context, object *v1alpha1.Signer, inUse signing.Chain) ([]signing.Delivery, error) {
	var bundles v1alpha1.TrustBundleList
	if err := s.client.List(ctx, &bundles, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing TrustBundles: %w", err)
	}
	likely := sets.New(object.Spec.TrustBundles...)
	for _, bundle := range bundles.Items {
		if slices.Contains(object.Status.TrustBundles, bundle.Name) || inUse.MayBeHeldBy(bundle.Status) {
			likely.Insert(bundle.Name)
		}
	}
	deliveries, err := store.Deliveries(ctx, s.Live, s.Settings.ReleaseNamespace, sets.List(likely)...)
	guards := func(d signing.Delivery) bool { return d.Bundle != nil && inUse.IsHeldBy(d.Trust) }
	if !slices.ContainsFunc(deliveries, guards) {
		guards = func(d signing.Delivery) bool { return slices.Contains(object.Status.TrustBundles, d.Name) }
	}
	return slices.DeleteFunc(deliveries, func(d signing.Delivery) bool {
		return !guards(d) && !slices.Contains(object.Spec.TrustBundles, d.Name)
	}), err
}

// describeTrust fills in the part of the status that the guards go by.
func (s *signer) describeTrust(ctx context.Context, object *v1alpha1.Signer, now time.Time) (err error) {
	status := &object.Status
	inUse := signing.ChainInUse(*status)
	if len(inUse) == 0 {
		return nil
	}
	if status.Candidates, err = s.candidates(ctx, now); err != nil {
		return err
	}
	deliveries, err := s.findBundles(ctx, object, inUse)
	status.TrustBundles = nil
	for _, delivery := range deliveries {
		status.TrustBundles = append(status.TrustBundles, delivery.Name)
	}
	if len(deliveries) == 0 || err != nil {
		meta.RemoveStatusCondition(&status.Conditions, conditionTrusted)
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
	return nil
}

// candidates tells admission, which can read no Secret, what a new secretName would mean.
func (s *signer) candidates(ctx context.Context, now time.Time) (found []v1alpha1.CandidateCA, err error) {
	var secrets corev1.SecretList
	labelled := client.MatchingLabels{v1alpha1.LabelSigningCert: "true"}
	if err := s.Live.List(ctx, &secrets, client.InNamespace(s.Settings.ReleaseNamespace), labelled); err != nil {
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
