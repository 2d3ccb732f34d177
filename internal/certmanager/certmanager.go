// Package certmanager waits for cert-manager and settles its CertificateRequests, for the roles that approve them.
package certmanager

import (
	"context"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const discoveryInterval = 5 * time.Second

// WhenInstalled has the manager call setup as soon as the cluster serves CertificateRequests.
func WhenInstalled(mgr manager.Manager, setup func() error) error {
	if err := cmapi.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	kind := cmapi.SchemeGroupVersion.WithKind(cmapi.CertificateRequestKind)
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		err := wait.PollUntilContextCancel(ctx, discoveryInterval, true, func(context.Context) (bool, error) {
			_, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil && !meta.IsNoMatchError(err) {
				mgr.GetLogger().Error(err, "cannot tell whether cert-manager is installed")
			}
			return err == nil, nil
		})
		if wait.Interrupted(err) {
			return nil
		}
		return setup()
	}))
}

// IsSettled reports whether a request is approved or denied, which is for good.
func IsSettled(request *cmapi.CertificateRequest) bool {
	return slices.ContainsFunc(request.Status.Conditions, func(condition cmapi.CertificateRequestCondition) bool {
		return condition.Type == cmapi.CertificateRequestConditionApproved || condition.Type == cmapi.CertificateRequestConditionDenied
	})
}

// Settle approves or denies a request, unless it has changed since it was read.
func Settle(ctx context.Context, c client.StatusClient, request *cmapi.CertificateRequest, approved bool, code, message string) error {
	condition := cmapi.CertificateRequestCondition{
		Type: cmapi.CertificateRequestConditionDenied, Status: cmmeta.ConditionTrue,
		Reason: code, Message: message, LastTransitionTime: new(metav1.Now()),
	}
	if approved {
		condition.Type = cmapi.CertificateRequestConditionApproved
	}
	// A patch keeps the fields of a cert-manager newer than these types.
	patch := client.MergeFromWithOptions(request.DeepCopy(), client.MergeFromWithOptimisticLock{})
	request.Status.Conditions = append(request.Status.Conditions, condition)
	return c.Status().Patch(ctx, request, patch)
}
