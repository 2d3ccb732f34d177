// Package readiness decides when the controller reports ready. Nothing is routed to it, so its
// readiness is free to mean "the install works", which is what helm --wait should wait for.
// It also holds a new webhook back until the node agents can serve its targets.
package readiness

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// annotationSettingsHash is where the chart records the settings of each pod of the webhook.
const annotationSettingsHash = "trustloom.dev/settings-hash"

// Options say what to wait for.
type Options struct {
	// Webhook waits until the API server reaches it.
	Webhook bool
	// SettingsHash, if set, waits until no replica of the webhook with other settings can answer.
	SettingsHash string
	// Bundle, if set, names a TrustBundle that must be delivered.
	Bundle string
}

// Check passes for good once it has passed: a later fault shows in the bundle's status and in the
// webhook's own pods.
func Check(mgr manager.Manager, namespace string, options Options) healthz.Checker {
	var leadership kube.Leadership
	return kube.ReadyOnce(func(ctx context.Context) error {
		standby, err := anotherLeads(ctx, &leadership, mgr.GetAPIReader(), namespace)
		// In an upgrade the bundle may need this replica's new settings, and the old leader stays until it is ready.
		if err == nil && !standby {
			err = bundleDelivered(ctx, mgr.GetAPIReader(), options.Bundle)
		}
		if err == nil && options.SettingsHash != "" {
			err = oldWebhooksGone(ctx, mgr.GetAPIReader(), namespace, options.SettingsHash)
		}
		if err == nil && options.Webhook {
			err = kube.ProbeWebhook(ctx, mgr.GetClient(), namespace)
		}
		return err
	})
}

func anotherLeads(ctx context.Context, leadership *kube.Leadership, reader client.Reader, namespace string) (bool, error) {
	err := leadership.Read(ctx, reader, namespace)
	leader := leadership.Leader(time.Now())
	if err != nil || leader == "" {
		return false, err
	}
	// controller-runtime names a holder by its hostname and a random part.
	hostname, err := os.Hostname()
	return !strings.HasPrefix(leader, hostname+"_"), err
}

// oldWebhooksGone waits for the old replicas to exit, which Helm does not. One that is terminating still
// answers on the connections that the API server has kept alive.
func oldWebhooksGone(ctx context.Context, reader client.Reader, namespace, settingsHash string) error {
	webhooks, err := kube.InstallPods(ctx, reader, namespace, "webhook")
	if err != nil {
		return err
	}
	for _, pod := range webhooks {
		exited := kube.HasFinished(&pod)
		// This time is the end of the grace period. A pod that outlasts it is on a node that is down.
		overdue := pod.DeletionTimestamp != nil && time.Now().After(pod.DeletionTimestamp.Time)
		if pod.Annotations[annotationSettingsHash] != settingsHash && !exited && !overdue {
			return fmt.Errorf("the webhook's pod %s still answers with other settings", pod.Name)
		}
	}
	return nil
}

func bundleDelivered(ctx context.Context, reader client.Reader, name string) error {
	if name == "" {
		return nil
	}
	var bundle v1alpha1.TrustBundle
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &bundle); err != nil {
		return err
	}
	switch ready := meta.FindStatusCondition(bundle.Status.Conditions, "Ready"); {
	case ready == nil || ready.ObservedGeneration != bundle.Generation:
		return fmt.Errorf("TrustBundle %s has not been read yet", name)
	case ready.Status != metav1.ConditionTrue:
		return fmt.Errorf("TrustBundle %s is not ready: %s", name, ready.Message)
	case bundle.Status.DeliveredRevision != bundle.Status.Revision:
		return fmt.Errorf("TrustBundle %s is still being delivered", name)
	}
	return nil
}
