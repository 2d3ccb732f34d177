// Package approver approves and denies the certificate requests of the signers it is given.
//
// Every write names the version it was decided on, so replicas need no leader.
package approver

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/telemetry"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const workers = 4

type approver struct {
	client   client.Client
	reviewer *review.Reviewer
	events   events.EventRecorder
}

// Setup adds the approver to a manager.
func Setup(mgr manager.Manager, reviewer *review.Reviewer) error {
	a := &approver{client: mgr.GetClient(), reviewer: reviewer, events: mgr.GetEventRecorder("trustloom-approver")}
	err := kube.NewController(mgr, "approver", workers).
		For(&certificatesv1.CertificateSigningRequest{}).
		Watches(&v1alpha1.CSRPolicy{}, kube.EnqueueCSRs(a.client, reviewer.SignerNames, kube.AwaitsApproval)).
		Complete(reconcile.AsReconciler(a.client, signingRequests{a}))
	if err != nil {
		return err
	}
	return a.watchCertManager(mgr)
}

// verdict is an approval or a denial, as a condition words it.
type verdict struct {
	approved        bool
	reason, message string
}

// settle acts on a decision. write stores a verdict in the request.
func (a *approver) settle(ctx context.Context, request client.Object, decision csr.Decision, write func(verdict) error) (reconcile.Result, error) {
	v := verdict{approved: true, reason: reason.BuiltInRules, message: "trustloom: the request passes the built-in rules"}
	eventType, outcome := corev1.EventTypeNormal, reason.Approved
	switch {
	case decision.Verdict == csr.CSRWait || decision.Verdict == csr.CSRAbstain:
		kube.RecordWarnings(a.events, request, "Judge", decision.Findings)
		return kube.RetryByAge(request), nil
	case decision.Verdict == csr.CSRRefuse:
		v.approved, eventType, outcome = false, corev1.EventTypeWarning, reason.Denied
		v.reason, v.message = kube.RefusalCondition(decision.Findings)
	case decision.Policy != "":
		v.reason, v.message = reason.PolicyPassed, "trustloom: the request passes CSRPolicy "+decision.Policy
	}
	if err := write(v); err != nil {
		return reconcile.Result{}, kube.IgnoreLostRace(err)
	}
	telemetry.CountVerdict(ctx, outcome, v.reason)
	logr.FromContextOrDiscard(ctx).Info(outcome, "reason", v.reason, "message", v.message)
	kube.Record(a.events, request, eventType, outcome, "Judge", v.message)
	kube.RecordWarnings(a.events, request, "Judge", decision.Findings)
	return reconcile.Result{}, nil
}

// signingRequests reconciles CertificateSigningRequests.
type signingRequests struct{ *approver }

func (a signingRequests) Reconcile(ctx context.Context, cached *certificatesv1.CertificateSigningRequest) (reconcile.Result, error) {
	signingRequest, err := a.reviewer.Awaiting(ctx, cached, kube.AwaitsApproval)
	if signingRequest == nil {
		return reconcile.Result{}, err
	}
	decision, err := a.reviewer.FinalDecision(ctx, csr.NewRequest(signingRequest))
	if err != nil {
		return reconcile.Result{}, err
	}
	if decision.Verdict == csr.CSRPass && signingRequest.Spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName {
		authorized, err := a.mayHaveNodeCertificate(ctx, signingRequest.Spec, decision.Nodes[0])
		if err != nil {
			return reconcile.Result{}, err
		}
		if !authorized {
			// Kubernetes does not deny these either: some clusters have a person approve each join.
			decision.Verdict = csr.CSRWait
			decision.Findings = append(decision.Findings, policy.Finding{
				Severity: policy.Warning, Reason: reason.NotAuthorized,
				Message: fmt.Sprintf("RBAC does not let %q have a node's client certificate approved", signingRequest.Spec.Username),
				Hint:    "bind the ClusterRole system:certificates.k8s.io:certificatesigningrequests:nodeclient (selfnodeclient for renewals), or approve it by hand",
			})
		}
	}
	return a.settle(ctx, signingRequest, decision, func(v verdict) error {
		condition := certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateDenied, Status: corev1.ConditionTrue,
			Reason: v.reason, Message: v.message, LastUpdateTime: metav1.Now(),
		}
		if v.approved {
			condition.Type = certificatesv1.CertificateApproved
		}
		signingRequest.Status.Conditions = append(signingRequest.Status.Conditions, condition)
		err := a.client.SubResource("approval").Update(ctx, signingRequest)
		if node := review.RefusedNode(signingRequest, decision); node != nil && err == nil {
			kube.RecordRefusals(a.events, node, decision.Findings)
		}
		return err
	})
}

// mayHaveNodeCertificate asks the questions that kube-controller-manager's approver asks.
func (a *approver) mayHaveNodeCertificate(ctx context.Context, spec certificatesv1.CertificateSigningRequestSpec, node string) (bool, error) {
	subresources := []string{"nodeclient"}
	if spec.Username == "system:node:"+node {
		subresources = []string{"selfnodeclient", "nodeclient"}
	}
	extra := map[string]authorizationv1.ExtraValue{}
	for key, values := range spec.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	for _, subresource := range subresources {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: spec.Username, UID: spec.UID, Groups: spec.Groups, Extra: extra,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: "create", Group: certificatesv1.GroupName, Version: "*",
				Resource: "certificatesigningrequests", Subresource: subresource,
			},
		}}
		if err := a.client.Create(ctx, review); err != nil {
			return false, fmt.Errorf("reviewing the access of %s: %w", spec.Username, err)
		}
		if review.Status.Allowed {
			return true, nil
		}
	}
	return false, nil
}
