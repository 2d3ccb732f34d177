// Package tlsprofiles carries TLS profiles to containers, through a ConfigMap in each namespace, and
// keeps each TLSProfile's status.
package tlsprofiles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const writers = 4

// keeper writes each namespace's ConfigMap. It never removes one, since a template may name it.
type keeper struct {
	client client.Client
	live   client.Reader
	pods   *kube.Pods
	// configMaps holds only our part of each.
	configMaps cache.Cache
	events     events.EventRecorder
	source     *clustertls.Source
	settings   policy.Settings
	// attempts holds an *attempt for each namespace, which only that namespace's worker touches.
	attempts sync.Map
}

// attempt is the last try at writing a namespace's ConfigMap.
type attempt struct {
	variables string
	pace      kube.Pace
}

// Setup adds the controllers for ConfigMaps and for status to the manager.
func Setup(ctx context.Context, mgr manager.Manager, settings policy.Settings, pods *kube.Pods) error {
	profiles, err := clustertls.Watch(ctx, mgr)
	if err != nil {
		return err
	}
	configMaps, err := kube.NewNamedCache(mgr, "", v1alpha1.TLSConfigMapName)
	if err != nil {
		return err
	}
	k := &keeper{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), pods: pods, configMaps: configMaps,
		events: mgr.GetEventRecorder("trustloom-controller"), source: profiles, settings: settings,
	}
	return errors.Join(k.watch(mgr), (&reporter{mgr.GetClient(), profiles, settings.TLS}).watch(mgr))
}

func configMapOf(pod client.Object) []string {
	if name := pod.GetAnnotations()[v1alpha1.AnnotationTLSSource]; name == v1alpha1.TLSConfigMapName {
		return []string{name}
	}
	return nil
}

func (k *keeper) watch(mgr manager.Manager) error {
	itsNamespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, configMap client.Object) []reconcile.Request {
		return []reconcile.Request{kube.RequestForNamespace(configMap)}
	})
	onNewPod := k.pods.Created(func(pod client.Object, q kube.Queue) {
		if configMapOf(pod) != nil {
			q.Add(kube.RequestForNamespace(pod))
		}
	})
	return kube.NewController(mgr, "tls-configmap", writers).
		For(kube.Metadata("Namespace")).
		WatchesRawSource(onNewPod).
		Watches(&v1alpha1.TLSProfile{}, kube.EnqueueAll(k.client, kube.MetadataList("Namespace"), nil)).
		WatchesRawSource(source.Kind[client.Object](k.configMaps, &corev1.ConfigMap{}, itsNamespace)).
		WatchesRawSource(k.source.APIServerChanged().EnqueueAll(k.client, kube.MetadataList("Namespace"), nil, 0)).
		Complete(k)
}

func (k *keeper) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	namespace, err := kube.FindMetadata(ctx, k.client, "Namespace", "", request.Name)
	if namespace.Name == "" || namespace.DeletionTimestamp != nil {
		k.attempts.Delete(request.Name)
		return reconcile.Result{}, err
	}
	current := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: v1alpha1.TLSConfigMapName}}
	if err := k.configMaps.Get(ctx, client.ObjectKeyFromObject(current), current); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if !k.wanted(namespace, current) {
		return reconcile.Result{}, nil
	}
	profiles, err := k.source.Profiles(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	choice := profiles.ForNamespace(namespace.Annotations)
	if equality.Semantic.DeepEqual(current, withProfile(current, choice)) {
		return reconcile.Result{}, nil
	}
	if wait := k.awaitTurn(current, choice); wait > 0 {
		return reconcile.Result{RequeueAfter: wait}, nil
	}
	switch err := k.write(ctx, client.ObjectKeyFromObject(current), choice); {
	case err == nil:
		return reconcile.Result{}, nil
	case kube.CacheBehind(err):
		return reconcile.Result{RequeueAfter: kube.CacheLag}, nil
	default:
		kube.Warn(k.events, current, reason.NotWritten, "Deliver", err.Error())
		return reconcile.Result{}, fmt.Errorf("writing ConfigMap %s: %w", v1alpha1.TLSConfigMapName, err)
	}
}

// wanted stays true after a namespace drops its annotation, for the pods and templates that it had.
func (k *keeper) wanted(namespace metav1.ObjectMeta, current *corev1.ConfigMap) bool {
	if inject.WantsTLSVariables(namespace, k.settings) && !k.settings.Audit || current.Labels[install.LabelManagedBy] == install.ByController {
		return true
	}
	return len(k.pods.Values(namespace.Name, configMapOf)) > 0
}

// awaitTurn returns how long a write must wait. Only repeats do: a change of profile is not the namespace's doing.
func (k *keeper) awaitTurn(current *corev1.ConfigMap, choice tlsprofile.Choice) time.Duration {
	variables := fmt.Sprint(choice.Source, inject.TLSVariables(choice.TLSSettings))
	stored, _ := k.attempts.LoadOrStore(current.Namespace, &attempt{})
	last := stored.(*attempt)
	if last.variables != variables {
		last.variables = variables
		return 0
	}
	wait, tooOften := last.pace.Take(time.Now())
	if tooOften {
		kube.Warn(k.events, current, reason.ChangedTooOften, "Deliver", kube.ErrTooOften.Error())
	}
	return wait
}

// write reads the whole ConfigMap first, so that other people's keys, labels and annotations stay.
func (k *keeper) write(ctx context.Context, key client.ObjectKey, choice tlsprofile.Choice) error {
	current := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if err := k.live.Get(ctx, key, current); client.IgnoreNotFound(err) != nil {
		return err
	}
	return kube.Write(ctx, k.client, current, withProfile(current, choice))
}

func withProfile(current *corev1.ConfigMap, choice tlsprofile.Choice) *corev1.ConfigMap {
	next := current.DeepCopy()
	next.Immutable = nil
	if next.Data == nil {
		next.Data = map[string]string{}
	}
	maps.Copy(next.Data, inject.TLSVariables(choice.TLSSettings))
	maps.DeleteFunc(next.BinaryData, func(key string, _ []byte) bool { _, taken := next.Data[key]; return taken })
	metav1.SetMetaDataLabel(&next.ObjectMeta, install.LabelManagedBy, install.ByController)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, v1alpha1.AnnotationTLSSource, choice.Source)
	return next
}
