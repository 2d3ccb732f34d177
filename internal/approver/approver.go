// Package approver approves and denies the certificate requests of the signers it is given.
//
// Every write names the version it was decided on, so replicas need no leader.
package approver

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/telemetry"
	"github.com/trustloom/trustloom/policy/csr"
)

const workers = 4

type approver struct {
	client      client.Client
	reviewer    *review.Reviewer
	events      events.EventRecorder
	signerNames []string
}

// Setup adds the approver to a manager.
func Setup(mgr manager.Manager, reviewer *review.Reviewer) error {
	a := &approver{
		client: mgr.GetClient(), reviewer: reviewer,
		events: mgr.GetEventRecorder("trustloom-approver"), signerNames: reviewer.SignerNames,
	}
	if err := a.watchSigningRequests(mgr); err != nil {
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
