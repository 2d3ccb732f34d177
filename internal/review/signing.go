package review

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func (r *Reviewer) signer(ctx context.Context, request Request) (Verdict, error) {
	object, old, err := decodeBoth[v1alpha1.Signer](request)
	if err != nil || old != nil && reflect.DeepEqual(old.Spec, object.Spec) {
		return Verdict{Reason: reason.Unchanged}, err
	}
	if old == nil || old.Spec.SignerName != object.Spec.SignerName {
		// A Signer that is new to a signer name never displaces the one that has it.
		object.CreationTimestamp = metav1.Time{}
	}
	// Ask the API server, since a cache would miss another Signer from the same manifest.
	existing, err := cluster{r}.signers(ctx, r.Live)
	if err != nil {
		return Verdict{}, err
	}
	guard, err := r.guardSecretName(ctx, object, old)
	return Verdict{Findings: slices.Concat(signing.CheckSigner(object, existing.Items), guard, r.warnIfNotListed(object.Spec.SignerName))}, err
}

func (cluster) signers(ctx context.Context, reader client.Reader) (*v1alpha1.SignerList, error) {
	signers := &v1alpha1.SignerList{}
	if err := reader.List(ctx, signers); err != nil {
		return nil, fmt.Errorf("listing Signers: %w", err)
	}
	return signers, nil
}

// metadataOf decodes only the metadata, so that an object with invalid content still gets the right rule.
func metadataOf(request Request) metav1.ObjectMeta {
	object, _ := kubejson.Decode[metav1.PartialObjectMetadata](request.Kind.Kind, request.Object)
	return object.ObjectMeta
}

func (r *Reviewer) secret(ctx context.Context, request Request) (Verdict, error) {
	if metadataOf(request).Labels[v1alpha1.LabelSigningCert] != "true" {
		return Verdict{}, ErrNoRule
	}
	secret, err := kubejson.Decode[corev1.Secret](request.Kind.Kind, request.Object)
	if err != nil {
		return Verdict{}, err
	}
	ca, findings := signing.CheckSecret(secret, time.Now())
	if ca == nil || request.Namespace != r.Settings.ReleaseNamespace {
		return Verdict{Findings: findings}, nil
	}
	guard, err := r.guardSecret(ctx, secret, ca)
	return Verdict{Findings: append(findings, guard...)}, err
}

func (r *Reviewer) configMap(_ context.Context, request Request) (Verdict, error) {
	if metadataOf(request).Labels[v1alpha1.LabelSigningCert] != "true" {
		return Verdict{}, ErrNoRule
	}
	configMap, err := kubejson.Decode[corev1.ConfigMap](request.Kind.Kind, request.Object)
	return Verdict{Findings: signing.CheckConfigMap(configMap, time.Now())}, err
}
