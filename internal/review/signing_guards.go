package review

import (
	"bytes"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The guards keep a rotation's steps in order. They read from the API server, since each step
// follows closely on the one before.

func (c cluster) guardedSigners(ctx context.Context) ([]v1alpha1.Signer, error) {
	signers, err := c.signers(ctx, c.Live)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(signers.Items, func(signer v1alpha1.Signer) bool { return !hasCA(&signer) }), nil
}

// hasCA is false until a Signer has had one. Only a change of CA is guarded here, and the signer
// controller checks the first one.
func hasCA(signer *v1alpha1.Signer) bool { return signer.Status.Certificate != nil }

// CheckSwitch holds back a CA or a chain other than the one that a Signer uses, until its bundles have delivered it.
func (r *Reviewer) CheckSwitch(ctx context.Context, signer *v1alpha1.Signer, next signing.Chain,
	secretAnnotations map[string]string) (policy.Findings, error) {
	inUse := signing.ChainInUse(signer.Status)
	if bytes.Equal(inUse.PEM(), next.PEM()) {
		return nil, nil
	}
	deliveries, err := store.Deliveries(ctx, r.Live, r.Settings.ReleaseNamespace, signing.GuardingBundles(signer)...)
	return signing.CheckChainSwitch(inUse, next, deliveries, signer.Annotations, secretAnnotations), err
}

func (r *Reviewer) guardSwitch(ctx context.Context, signer *v1alpha1.Signer, next signing.Chain, secretAnnotations map[string]string) (policy.Findings, error) {
	inUse := signing.ChainInUse(signer.Status)
	findings, err := r.CheckSwitch(ctx, signer, next, secretAnnotations)
	for i, finding := range findings {
		lead := " would switch too early: "
		if finding.Reason == reason.NoRoot || len(inUse) > 0 && inUse[0].SHA256() == next[0].SHA256() {
			lead = ": "
		}
		findings[i].Message = "Signer " + signer.Name + lead + finding.Message
	}
	return findings, err
}

// guardSecret judges a new CA in a Secret that Signers use.
func (r *Reviewer) guardSecret(ctx context.Context, secret *corev1.Secret, ca *signing.CA) (findings policy.Findings, err error) {
	signers, err := r.source().guardedSigners(ctx)
	for _, signer := range signers {
		if signer.Spec.SecretName == secret.Name {
			more, guardErr := r.guardSwitch(ctx, &signer, ca.Chain, secret.Annotations)
			findings, err = append(findings, more...), errors.Join(err, guardErr)
		}
	}
	return findings, err
}

// guardSecretName judges a Signer that is pointed at another Secret.
func (r *Reviewer) guardSecretName(ctx context.Context, signer, old *v1alpha1.Signer) (policy.Findings, error) {
	if old == nil || old.Spec.SecretName == signer.Spec.SecretName {
		return nil, nil
	}
	if signer.Status = old.Status; !hasCA(signer) || len(signing.GuardingBundles(signer)) == 0 {
		return nil, nil
	}
	next, unknown := signing.CandidateChain(signer, old, r.Settings)
	if next == nil {
		return unknown, nil
	}
	return r.guardSwitch(ctx, signer, next, nil)
}

// guardBundle judges new sources. What it cannot read, it leaves to the controller, which has the same guard.
func (r *Reviewer) guardBundle(ctx context.Context, bundle *v1alpha1.TrustBundle) (policy.Findings, error) {
	signers, err := r.source().guardedSigners(ctx)
	if err != nil || len(signers) == 0 {
		return nil, err
	}
	before, err := store.Deliveries(ctx, r.Live, r.Settings.ReleaseNamespace, bundle.Name)
	if err != nil {
		return nil, err
	}
	readable, complete := readableSources(bundle.Spec)
	after, problems, err := Sources{Namespace: r.Settings.ReleaseNamespace, ConfigMaps: r.Live}.Resolve(ctx, readable, trust.ChoosePublicRoots(bundle, r.Settings))
	findings := signing.CheckCARemoval(bundle, before[0].Trust, after, signers)
	if problems.Refused() || !complete {
		for i := range findings.AsWarnings() {
			findings[i].Message += ", unless it is in a source that admission cannot read"
			findings[i].Hint = "the controller reads them all, and checks again"
		}
	}
	return findings, err
}

// readableSources drops the sources that admission cannot read, from distrust too. complete is true if there were none.
// The webhook may read no Secret, and only the controller reads selected ConfigMaps and ClusterTrustBundles.
func readableSources(spec v1alpha1.TrustBundleSpec) (readable v1alpha1.TrustBundleSpec, complete bool) {
	unreadable := func(source v1alpha1.Source) bool {
		selects := source.ConfigMap != nil && source.ConfigMap.Selector != nil
		return selects || source.Secret != nil || source.ClusterTrustBundle != nil
	}
	readable = spec
	readable.Sources = slices.DeleteFunc(slices.Clone(spec.Sources), unreadable)
	readable.Distrust = slices.DeleteFunc(slices.Clone(spec.Distrust), func(entry v1alpha1.DistrustEntry) bool { return unreadable(entry.Source()) })
	return readable, len(readable.Sources) == len(spec.Sources) && len(readable.Distrust) == len(spec.Distrust)
}
