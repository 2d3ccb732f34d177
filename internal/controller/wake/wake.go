// Package wake prompts kubelets to refresh their pods' files after a change. Any update of a pod has that effect.
package wake

import (
	"context"
	"fmt"
	"math/bits"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/controller/sync"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const workers = 8

type waker struct {
	*controller.Cluster
	// records say what was written. If annotations decided, a forged one would make the waker write to every pod.
	records *sync.Records
	limiter *rate.Limiter
}

// Setup adds the controller to the manager, unless podsPerSecond is zero.
func Setup(mgr manager.Manager, syncer *sync.Syncer, podsPerSecond uint) error {
	if podsPerSecond == 0 {
		return nil
	}
	w := waker{syncer.Cluster, syncer.Records, rate.NewLimiter(rate.Limit(podsPerSecond), 1)}
	syncer.VolumeChanged = make(chan event.TypedGenericEvent[string])
	onChange := handler.TypedFuncs[string, reconcile.Request]{GenericFunc: func(_ context.Context, e event.TypedGenericEvent[string], q kube.Queue) {
		enqueueFairly(q, PodsBehind(w.Pods, e.Object, w.records.Get(sync.CAKey(e.Object)).Volume))
	}}
	onPart := func(ctx context.Context, part client.Object, q kube.Queue) {
		// A cache fails only while the manager stops.
		projections, _ := w.Projections(ctx)
		enqueueFairly(q, ProjectedPodsBehind(w.Pods, part.GetLabels()[projection.LabelPart], projections))
	}
	// A pod that was created just before a change may reach the cache just after it.
	onNewPod := w.Pods.Created(func(pod client.Object, q kube.Queue) {
		if pod.GetAnnotations()[v1alpha1.AnnotationInjected] != "" {
			q.Add(kube.RequestFor(pod))
		}
	})
	watches := kube.NewController(mgr, "wake", workers).
		WatchesRawSource(onNewPod).
		WatchesRawSource(source.Channel(syncer.VolumeChanged, onChange))
	if served := w.ClusterTrustBundles; served != nil {
		watches.Watches(served.Metadata(), handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, q kube.Queue) { onPart(ctx, e.Object, q) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q kube.Queue) { onPart(ctx, e.ObjectNew, q) },
		})
	}
	return watches.Complete(w)
}

// enqueueFairly gives a namespace's later pods a lower priority, so that a large namespace holds up no small one.
func enqueueFairly(q kube.Queue, pods []reconcile.Request) {
	earlier := map[string]uint{}
	for _, pod := range pods {
		q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(-bits.Len(earlier[pod.Namespace]))}, pod)
		earlier[pod.Namespace]++
	}
}

// PodsBehind returns the pods that mount a namespace's trustloom-ca, and may still have its earlier files.
func PodsBehind(pods *kube.Pods, namespace string, volume trust.VolumeState) []reconcile.Request {
	now := time.Now()
	if !trust.Refreshing(volume.Changed, now) {
		return nil
	}
	isBehind := func(pod client.Object) bool {
		return pod.GetAnnotations()[projection.AnnotationParts] == "" && volume.FilesBehind(pod, now)
	}
	return pods.Requests(namespace, isBehind)
}

// ProjectedPodsBehind returns the pods that project a bundle, and may still have its earlier files.
func ProjectedPodsBehind(pods *kube.Pods, bundle string, projections trust.Projections) []reconcile.Request {
	now := time.Now()
	if !trust.Refreshing(projections[bundle].Changed, now) {
		return nil
	}
	// Nearly all pods have the same few parts.
	filesByParts := map[string]trust.VolumeState{}
	return pods.Requests("", func(pod client.Object) bool {
		parts := pod.GetAnnotations()[projection.AnnotationParts]
		files, known := filesByParts[parts]
		if !known {
			files = projections.Volume(controller.ProjectedBundles(pod))
			filesByParts[parts] = files
		}
		return files.Bundles[bundle] != "" && files.FilesBehind(pod, now)
	})
}

// volumeOf says what a pod's volume should hold.
func (w waker) volumeOf(ctx context.Context, pod client.Object) (trust.VolumeState, error) {
	if bundles := controller.ProjectedBundles(pod); len(bundles) > 0 {
		projections, err := w.Projections(ctx)
		return projections.Volume(bundles), err
	}
	return w.records.Get(sync.CAKey(pod.GetNamespace())).Volume, nil
}

func (w waker) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := w.Pods.Find(request.NamespacedName)
	if pod == nil {
		return reconcile.Result{}, nil
	}
	files, err := w.volumeOf(ctx, pod)
	if err != nil || !files.FilesBehind(pod, time.Now()) {
		return reconcile.Result{}, err
	}
	if err := w.limiter.Wait(ctx); err != nil {
		return reconcile.Result{}, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationRevision, files.Revision)
	// Patch through the status, so that the controller needs no right to change a pod's spec.
	if err := w.Client.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("waking the pod's kubelet: %w", err)
	}
	return reconcile.Result{}, nil
}
