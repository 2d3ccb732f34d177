package review

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	cmutil "github.com/cert-manager/cert-manager/pkg/api/util"
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// signingRequest judges a CertificateSigningRequest when it is created and when it is approved.
func (r *Reviewer) signingRequest(ctx context.Context, request Request) (Verdict, error) {
	object, stored, err := decodeBoth[certificatesv1.CertificateSigningRequest](request)
	switch {
	case err != nil:
		return r.refuseIfTooLarge(request, err)
	case stored == nil:
		object.Spec.Username, object.Spec.Groups = request.User.Username, request.User.Groups
		decision, err := r.judgeCSR(ctx, csr.NewRequest(object))
		return Verdict{Findings: decision.Findings, EventOn: RefusedNode(object, decision)}, err
	case kube.HasCondition(object, certificatesv1.CertificateApproved) && !kube.HasCondition(stored, certificatesv1.CertificateApproved):
		object.Spec = stored.Spec
		return r.approval(ctx, request, object, csr.NewRequest(object))
	default:
		return Verdict{Reason: reason.Unchanged}, nil
	}
}

// RefusedNode returns the Node that should get a refusal as Events, or nil. A request that admission
// refuses is never stored, so it has no Events of its own.
func RefusedNode(signingRequest *certificatesv1.CertificateSigningRequest, decision csr.Decision) *corev1.ObjectReference {
	if decision.Verdict != csr.CSRRefuse || !csr.IsKubeletSigner(signingRequest.Spec.SignerName) {
		return nil
	}
	// Only nodes and joining machines count, so that a tenant cannot put its own words on a Node.
	name, byNode := strings.CutPrefix(signingRequest.Spec.Username, "system:node:")
	if !byNode {
		if !slices.Contains(signingRequest.Spec.Groups, "system:bootstrappers") || len(decision.Nodes) == 0 {
			return nil
		}
		name = decision.Nodes[0]
	}
	// A kubelet gives its Events the node's name as their UID, and kubectl describe looks for that.
	// The field path tells status which of the node's two certificates was refused.
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(name), FieldPath: signingRequest.Spec.SignerName}
}

func (r *Reviewer) certificateRequest(ctx context.Context, request Request) (Verdict, error) {
	object, stored, err := decodeBoth[cmapi.CertificateRequest](request)
	switch {
	case err != nil:
		return r.refuseIfTooLarge(request, err)
	case cmutil.CertificateRequestIsApproved(object) && !cmutil.CertificateRequestIsApproved(stored):
		return r.approval(ctx, request, object, csr.NewCertManagerRequest(object))
	case stored != nil:
		return Verdict{Reason: reason.Unchanged}, nil
	}
	decision, err := r.judgeCSR(ctx, csr.NewCertManagerRequest(object))
	// Admit a bad request and let the approver deny it, since only a denial shows on its Certificate.
	return Verdict{Findings: decision.Findings.AsWarnings()}, err
}

func (r *Reviewer) approval(ctx context.Context, request Request, object client.Object, signingRequest csr.Request) (Verdict, error) {
	decision, err := r.judgeCSR(ctx, signingRequest)
	verdict := Verdict{Findings: decision.OnApproval()}
	// Another approver may be so quick that ours never sees the request pending, and records no audit result.
	if !r.isByOurApprover(request) && !verdict.Findings.Refused() {
		verdict.EventOn = &corev1.ObjectReference{
			APIVersion: request.Kind.Group + "/v1", Kind: request.Kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		}
	}
	return verdict, err
}

func (r *Reviewer) isByOurApprover(request Request) bool {
	return request.User.Username == "system:serviceaccount:"+r.Settings.ReleaseNamespace+":trustloom-approver"
}

// refuseIfTooLarge answers for a request that could not be decoded. The API server ignores an error
// here, so a requester could otherwise escape the rules by padding its request with labels.
func (r *Reviewer) refuseIfTooLarge(request Request, cause error) (Verdict, error) {
	if bad, ok := errors.AsType[*kubejson.Error](cause); !ok || !bad.TooLarge {
		return Verdict{}, cause
	}
	var outline struct {
		Metadata struct {
			Namespace string `json:"namespace"`
		} `json:"metadata"`
		Spec struct {
			SignerName string                 `json:"signerName"`
			IssuerRef  cmmeta.IssuerReference `json:"issuerRef"`
		} `json:"spec"`
	}
	err := kubejson.IntoUnlimited(request.Kind.Kind, request.Object, &outline)
	if request.Kind == CertificateRequestKind {
		outline.Spec.SignerName = csr.IssuerSignerName(outline.Metadata.Namespace, outline.Spec.IssuerRef)
	}
	// Our approver has judged the request itself, and must be able to deny it.
	if err != nil || !r.serves(outline.Spec.SignerName) || r.isByOurApprover(request) {
		return Verdict{}, err
	}
	return Verdict{Findings: policy.Findings{{Severity: policy.Refusal, Reason: reason.TooLarge, Message: cause.Error(), Hint: "keep only what it needs"}}}, nil
}

// judgeCSR judges a request for one of our signers by the cache. It confirms a refusal with the API server,
// since a request often comes just after the policy or the node address that allows it.
func (r *Reviewer) judgeCSR(ctx context.Context, signingRequest csr.Request) (csr.Decision, error) {
	if !r.Judges(signingRequest) {
		return csr.Decision{}, nil
	}
	decision, err := r.judgeByCache(ctx, signingRequest)
	if decision.Verdict == csr.CSRRefuse {
		if final, err := r.FinalDecision(ctx, signingRequest); err == nil {
			return final, nil
		}
	}
	return decision, err
}

// Judges reports whether the rules for requests apply to this one. The controller approves the webhook's own.
func (r *Reviewer) Judges(signingRequest csr.Request) bool {
	return r.serves(signingRequest.SignerName()) && !signingRequest.IsForWebhook(r.Settings.ReleaseNamespace)
}

func (r *Reviewer) serves(signerName string) bool {
	return csr.CoversSigner(r.source().signerNames(signerName), signerName)
}

func (c cluster) signerNames(string) []string { return c.SignerNames }

func (r *Reviewer) csrPolicy(ctx context.Context, request Request) (Verdict, error) {
	object, old, err := decodeBoth[v1alpha1.CSRPolicy](request)
	if err != nil || old != nil && reflect.DeepEqual(old.Spec, object.Spec) {
		return Verdict{Reason: reason.Unchanged}, err
	}
	findings := append(csr.CheckPolicy(object.Spec), r.warnIfNotListed(object.Spec.SignerName)...)
	judgesKubelets := csr.IsKubeletSigner(object.Spec.SignerName) && r.serves(object.Spec.SignerName)
	if findings.Refused() || !judgesKubelets {
		return Verdict{Findings: findings}, nil
	}
	// The policies of several pools come in one file, too quickly for a cache.
	var existing v1alpha1.CSRPolicyList
	if err := r.Live.List(ctx, &existing); err != nil {
		return Verdict{}, fmt.Errorf("listing CSRPolicies: %w", err)
	}
	signers, err := r.source().signers(ctx, r.Live)
	unheld := csr.CheckDurationIsHeld(object.Spec, signers)
	if signers == nil {
		// The Signer may be in a file that was not given.
		unheld = unheld.AsWarnings()
	}
	return Verdict{Findings: slices.Concat(findings, unheld, csr.CheckPolicyNodes(*object, existing.Items, r.Nodes.Current()))}, err
}

// warnIfNotListed does not refuse, since the chart's value may be about to change.
func (r *Reviewer) warnIfNotListed(signerName string) policy.Findings {
	return csr.CheckSignerListed(signerName, r.source().signerNames(signerName)).AsWarnings()
}
