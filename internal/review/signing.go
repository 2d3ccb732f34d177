package review

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/trust"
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
	// Two Signers in one file would outrun a cache, and they are seldom written.
	var existing v1alpha1.SignerList
	if err := r.Live.List(ctx, &existing); err != nil {
		return Verdict{}, fmt.Errorf("listing Signers: %w", err)
	}
	guard, err := r.guardSecretName(ctx, object, old)
	return Verdict{Findings: slices.Concat(signing.CheckSigner(object, existing.Items), guard, r.warnIfNotListed(object.Spec.SignerName))}, err
}

// roleOf reads the metadata alone, so that an object with bad content is still known for what it is meant to be.
func roleOf(request Request) (signs, holdsTeamCAs bool) {
	object, _ := kubejson.Decode[metav1.PartialObjectMetadata](request.Kind.Kind, request.Object)
	return object.Labels[v1alpha1.LabelSigningCert] == "true", object.Name == v1alpha1.TeamConfigMapName
}

func (r *Reviewer) secret(ctx context.Context, request Request) (Verdict, error) {
	if signs, _ := roleOf(request); !signs {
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
	signs, holdsTeamCAs := roleOf(request)
	// In a cluster it is the controller that reads a team's CAs, and it reports by an Event.
	if holdsTeamCAs = holdsTeamCAs && r.fromFiles; !holdsTeamCAs && !signs {
		return Verdict{}, ErrNoRule
	}
	configMap, err := kubejson.Decode[corev1.ConfigMap](request.Kind.Kind, request.Object)
	var findings policy.Findings
	if holdsTeamCAs {
		_, findings = trust.ReadTeamCAs(configMap)
	}
	return Verdict{Findings: append(findings, signing.CheckConfigMap(configMap, time.Now())...)}, err
}
