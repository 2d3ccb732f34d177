package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/install"
)

// Leadership tells whether the controller is at work. It goes by when it saw the Lease renewed,
// since the times in the Lease come from another machine's clock.
type Leadership struct {
	mutex sync.Mutex
	lease coordinationv1.LeaseSpec
	// renewed is by this machine's clock. It is zero until a Lease has been observed.
	renewed time.Time
}

// Observe takes in the Lease as it is now. One that is missing has the empty spec.
func (l *Leadership) Observe(lease coordinationv1.LeaseSpec, now time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// Until a renewal has been seen, the Lease's own time is all there is to go by.
	if firstSight := l.renewed.IsZero(); firstSight && lease.RenewTime != nil && lease.RenewTime.Time.Before(now) {
		l.renewed = lease.RenewTime.Time
	} else if firstSight || !lease.RenewTime.Equal(l.lease.RenewTime) {
		l.renewed = now
	}
	l.lease = lease
}

// Read observes the Lease in the release's namespace.
func (l *Leadership) Read(ctx context.Context, reader client.Reader, namespace string) error {
	var lease coordinationv1.Lease
	err := client.IgnoreNotFound(reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: install.Lease}, &lease))
	if err == nil {
		l.Observe(lease.Spec, time.Now())
	}
	return err
}

// Watch observes every change to the Lease, which must be the only one in the cache.
func (l *Leadership) Watch(ctx context.Context, leases cache.Cache) error {
	informer, err := leases.GetInformer(ctx, &coordinationv1.Lease{})
	if err != nil {
		return err
	}
	observe := func(lease any) { l.Observe(lease.(*coordinationv1.Lease).Spec, time.Now()) }
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: observe, UpdateFunc: func(_, lease any) { observe(lease) }})
	return err
}

// Leader names the replica that is at work, and is empty if none is. One that stops in good order clears the Lease.
func (l *Leadership) Leader(now time.Time) string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if now.Sub(l.renewed) >= time.Duration(ptr.Deref(l.lease.LeaseDurationSeconds, 0))*time.Second {
		return ""
	}
	return ptr.Deref(l.lease.HolderIdentity, "")
}

// handover is how long the next replica may take to pick up a Lease that was cleared. It asks every 2 to 4.4 seconds.
const handover = 6 * time.Second

// Alive reports whether any replica is at work, or is about to be. Without the second, each upgrade
// would have a moment in which the pods of a new namespace get no CAs.
func (l *Leadership) Alive() bool { return l.aliveAt(time.Now()) }

func (l *Leadership) aliveAt(now time.Time) bool {
	if l.Leader(now) != "" {
		return true
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.lease.RenewTime != nil && now.Sub(l.renewed) < handover
}

// AnyOfInstall reports whether the cluster has a part of trustloom that would put back what is taken away.
func AnyOfInstall(ctx context.Context, reader client.Reader) (bool, error) {
	registration, err := Find[admissionregistrationv1.MutatingWebhookConfiguration](ctx, reader, "", install.Registration)
	if err != nil {
		return false, err
	}
	var controllers appsv1.DeploymentList
	err = reader.List(ctx, &controllers, client.MatchingFields{metav1.ObjectNameField: install.Controller})
	return registration != nil || len(controllers.Items) > 0, err
}

// ProbeWebhook sends a dry run through the API server to the webhook. namespace is the release's.
func ProbeWebhook(ctx context.Context, writer client.Writer, namespace string) error {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: "trustloom-probe", Labels: map[string]string{install.LabelProbe: "sent"},
	}}
	if err := writer.Create(ctx, probe, client.DryRunAll); err != nil {
		return fmt.Errorf("probing the webhook: %w", err)
	}
	if probe.Labels[install.LabelProbe] != install.ProbeAnswered {
		return errors.New("the API server does not reach the webhook: check its pods, and that the control plane may connect to their port")
	}
	return nil
}

// InstallPods lists the pods of one of trustloom's own components, such as the webhook.
func InstallPods(ctx context.Context, reader client.Reader, namespace, component string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	labels := client.MatchingLabels{"app.kubernetes.io/name": "trustloom", "app.kubernetes.io/component": component}
	err := reader.List(ctx, &pods, client.InNamespace(namespace), labels)
	return pods.Items, err
}
