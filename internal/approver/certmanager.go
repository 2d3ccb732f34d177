package approver

import (
	"context"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/certmanager"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func (a *approver) watchCertManager(mgr manager.Manager) error {
	if !slices.ContainsFunc(a.reviewer.SignerNames, kube.IsIssuer) {
		return nil
	}
	isPending := func(request client.Object) bool { return !certmanager.IsSettled(request.(*cmapi.CertificateRequest)) }
	return certmanager.WhenInstalled(mgr, func() error {
		return kube.NewController(mgr, "cert-manager-approver", workers).
			For(&cmapi.CertificateRequest{}).
			Watches(&v1alpha1.CSRPolicy{}, kube.EnqueueAll(a.client, &cmapi.CertificateRequestList{}, isPending)).
			Complete(reconcile.AsReconciler(a.client, certificateRequests{a}))
	})
}

// certificateRequests reconciles cert-manager's CertificateRequests.
type certificateRequests struct{ *approver }

// awaits reports whether a request is ours to judge and has no verdict.
func (a certificateRequests) awaits(request *cmapi.CertificateRequest) bool {
	return !certmanager.IsSettled(request) && a.reviewer.Judges(csr.NewCertManagerRequest(request))
}

func (a certificateRequests) Reconcile(ctx context.Context, cached *cmapi.CertificateRequest) (reconcile.Result, error) {
	if !a.awaits(cached) {
		return reconcile.Result{}, nil
	}
	request, err := kube.Find[cmapi.CertificateRequest](ctx, a.reviewer.Live, cached.Namespace, cached.Name)
	if request == nil || !a.awaits(request) {
		return reconcile.Result{}, err
	}
	decision, err := a.reviewer.FinalDecision(ctx, csr.NewCertManagerRequest(request))
	if err != nil {
		return reconcile.Result{}, err
	}
	return a.settle(ctx, request, decision, func(v verdict) error {
		return certmanager.Settle(ctx, a.client, request, v.approved, v.reason, v.message)
	})
}
