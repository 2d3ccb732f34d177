package servingcert

import (
	"context"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/certmanager"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/csr"
)

type ownRequests struct {
	client    client.Client
	requests  client.Reader
	namespace string
}

// ApproveRequests adds the controller that approves cert-manager's requests for the serving certificate
// and its CA. cert-manager's own approver may be off, and the webhook cannot start without them.
func ApproveRequests(mgr manager.Manager, namespace string) error {
	return certmanager.WhenInstalled(mgr, func() error {
		requests, err := kube.NewNamedCache(mgr, namespace, kube.AnyName)
		if err != nil {
			return err
		}
		return kube.NewController(mgr, "serving-requests", 1).
			WatchesRawSource(source.Kind[client.Object](requests, &cmapi.CertificateRequest{}, &handler.EnqueueRequestForObject{})).
			Complete(ownRequests{client: mgr.GetClient(), requests: requests, namespace: namespace})
	})
}

func (o ownRequests) Reconcile(ctx context.Context, queued reconcile.Request) (reconcile.Result, error) {
	request, err := kube.Find[cmapi.CertificateRequest](ctx, o.requests, queued.Namespace, queued.Name)
	if request == nil || certmanager.IsSettled(request) || !csr.NewCertManagerRequest(request).IsForWebhook(o.namespace) {
		return reconcile.Result{}, err
	}
	if err := certmanager.Settle(ctx, o.client, request, true, reason.BuiltInRules, "trustloom: the request is for its own webhook"); err != nil {
		return reconcile.Result{}, kube.IgnoreLostRace(err)
	}
	log.FromContext(ctx).Info("approved a request for the serving certificate")
	return reconcile.Result{}, nil
}
