package servingcert

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
)

const (
	// settling is how long API servers get to learn of a new CA before the webhook uses it.
	settling = 3 * time.Second
	// longestOverlap is how long replicas get to load a new pair before the old CA is dropped.
	longestOverlap = 10 * time.Minute
)

type keeper struct {
	client    client.Client
	live      client.Reader
	namespace string
	lifetime  time.Duration
	// next is issued and on its way into the Secret. Keeping it saves a retry from adding another CA.
	next map[string][]byte
}

// Keep adds the controller that issues and renews the serving Secret and sets caBundle in the
// registrations. It owns no other field of theirs, and never creates one.
func Keep(mgr manager.Manager, namespace string, lifetime time.Duration) error {
	secrets, err := kube.NewNamedCache(mgr, namespace, install.ServingSecret)
	if err != nil {
		return err
	}
	registrations, err := kube.NewNamedCache(mgr, "", install.Registration)
	if err != nil {
		return err
	}
	wake := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	return kube.NewController(mgr, "serving-certificate", 1).
		WatchesRawSource(source.Kind[client.Object](secrets, &corev1.Secret{}, wake)).
		WatchesRawSource(source.Kind[client.Object](registrations, &admissionv1.MutatingWebhookConfiguration{}, wake)).
		WatchesRawSource(source.Kind[client.Object](registrations, &admissionv1.ValidatingWebhookConfiguration{}, wake)).
		Complete(&keeper{client: mgr.GetClient(), live: mgr.GetAPIReader(), namespace: namespace, lifetime: lifetime})
}

func (k *keeper) host() string { return install.Service + "." + k.namespace + ".svc" }

func (k *keeper) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: k.namespace, Name: install.ServingSecret}, Type: corev1.SecretTypeTLS}
	if err := k.live.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	now := time.Now()
	issued, due := schedule(secret, k.host(), now)
	if !now.Before(due) {
		return reconcile.Result{RequeueAfter: time.Second}, k.renew(ctx, secret)
	}
	k.next = nil
	wakeAt, overlapping := due, false
	if end := issued.Add(min(longestOverlap, due.Sub(issued)/2)); now.Before(end) {
		wakeAt, overlapping = end, true
	}
	_, err := k.register(ctx, secret.Data[caKey], overlapping)
	return reconcile.Result{RequeueAfter: wakeAt.Sub(now)}, err
}

// renew has the new CA trusted beside the old before any replica can serve the new pair.
func (k *keeper) renew(ctx context.Context, secret *corev1.Secret) (err error) {
	if k.next == nil {
		if k.next, err = issue(k.host(), time.Now(), k.lifetime); err != nil {
			return fmt.Errorf("issuing the serving certificate: %w", err)
		}
	}
	inUse, err := k.register(ctx, k.next[caKey], true)
	if err != nil {
		return err
	}
	if inUse {
		time.Sleep(settling)
	}
	secret.Data = k.next
	metav1.SetMetaDataLabel(&secret.ObjectMeta, install.LabelManagedBy, install.ByController)
	// Should cert-manager take over, this makes it issue anew. It would otherwise adopt the pair without
	// marking the Secret as its own, and cainjector would then set no caBundle.
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, cmapi.IssuerNameAnnotationKey, install.Controller)
	if secret.ResourceVersion == "" {
		err = k.client.Create(ctx, secret)
	} else {
		err = k.client.Update(ctx, secret)
	}
	if err != nil {
		return fmt.Errorf("storing the serving certificate: %w", err)
	}
	k.next = nil
	log.FromContext(ctx).Info("issued a serving certificate", "lifetime", k.lifetime.String())
	return nil
}

// register makes every webhook trust ca, and with keepOthers also what any of them trusts now.
// inUse reports whether there was another CA.
func (k *keeper) register(ctx context.Context, ca []byte, keepOthers bool) (inUse bool, err error) {
	mutating, validating := &admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}
	registrations := map[client.Object][]*[]byte{}
	for _, registration := range []client.Object{mutating, validating} {
		if err := k.live.Get(ctx, client.ObjectKey{Name: install.Registration}, registration); client.IgnoreNotFound(err) != nil {
			return false, err
		}
	}
	for i := range mutating.Webhooks {
		registrations[mutating] = append(registrations[mutating], &mutating.Webhooks[i].ClientConfig.CABundle)
	}
	for i := range validating.Webhooks {
		registrations[validating] = append(registrations[validating], &validating.Webhooks[i].ClientConfig.CABundle)
	}

	trusted, err := certs.Read(caKey, ca)
	if err != nil {
		return false, err
	}
	if keepOthers {
		for _, caBundle := range slices.Concat(registrations[mutating], registrations[validating]) {
			// What cannot be read is of no use to the API server either.
			others, _ := certs.Read("caBundle", *caBundle)
			trusted = append(trusted, others...)
		}
	}
	bundle := certs.NewBundle(trusted)
	wanted := bundle.PEM()
	for registration, caBundles := range registrations {
		if !slices.ContainsFunc(caBundles, func(caBundle *[]byte) bool { return !bytes.Equal(*caBundle, wanted) }) {
			continue
		}
		before := registration.DeepCopyObject().(client.Object)
		for _, caBundle := range caBundles {
			*caBundle = wanted
		}
		if err := k.client.Patch(ctx, registration, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return false, fmt.Errorf("setting caBundle: %w", err)
		}
	}
	return len(bundle.Certificates()) > 1, nil
}
