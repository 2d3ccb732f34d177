package distribution

import (
	"context"
	"fmt"
	"math/bits"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	wakers = 8
	// podRecount is how often a bundle's pods are counted while some are behind.
	podRecount = time.Second
)

// waker has kubelets refresh their pods' files at once. Any change to a pod makes its kubelet do so.
type waker struct {
	*distributor
	pace flowcontrol.RateLimiter
}

func (d *distributor) watchForPods(mgr manager.Manager) error {
	if d.WakeRate == 0 {
		return nil
	}
	d.changedFiles = make(chan event.TypedGenericEvent[string])
	onChange := handler.TypedFuncs[string, reconcile.Request]{GenericFunc: func(_ context.Context, e event.TypedGenericEvent[string], q kube.Queue) {
		written, _ := d.ledger.get(configMapOf(e.Object))
		enqueueFairly(q, d.podsBehind(e.Object, written.held))
	}}
	onPart := func(ctx context.Context, part client.Object, q kube.Queue) {
		// A cache fails only while the manager stops.
		projections, _ := d.projections(ctx)
		enqueueFairly(q, d.projectedPodsBehind(part.GetLabels()[projection.LabelPart], projections))
	}
	// A pod from just before a change may reach the cache just after it.
	onNewPod := d.pods.Created(func(pod client.Object, q kube.Queue) {
		if pod.GetAnnotations()[v1alpha1.AnnotationInjected] != "" {
			q.Add(kube.RequestFor(pod))
		}
	})
	watches := kube.NewController(mgr, "wake", wakers).
		WatchesRawSource(onNewPod).
		WatchesRawSource(source.Channel(d.changedFiles, onChange))
	if served := d.sources.ClusterTrustBundles; served != nil {
		watches.Watches(served.Metadata(), handler.Funcs{
			CreateFunc: func(ctx context.Context, e event.CreateEvent, q kube.Queue) { onPart(ctx, e.Object, q) },
			UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q kube.Queue) { onPart(ctx, e.ObjectNew, q) },
		})
	}
	return watches.Complete(waker{d, flowcontrol.NewTokenBucketRateLimiter(float32(d.WakeRate), 1)})
}

// enqueueFairly puts each namespace's first pods before any other's last, so that a large one holds up no small one.
func enqueueFairly(q kube.Queue, pods []reconcile.Request) {
	earlier := map[string]uint{}
	for _, pod := range pods {
		q.(priorityqueue.PriorityQueue[reconcile.Request]).AddWithOpts(priorityqueue.AddOpts{Priority: new(-bits.Len(earlier[pod.Namespace]))}, pod)
		earlier[pod.Namespace]++
	}
}

// wakePods follows a visit, before which the ledger held earlier. The waker goes by the ledger and not
// by the ConfigMap, or one forged annotation would have it write to all of a namespace's pods.
func (d *distributor) wakePods(ctx context.Context, namespace string, earlier entry) {
	written, _ := d.ledger.get(configMapOf(namespace))
	changed := written.held.Revision != earlier.held.Revision || !written.held.Changed.Equal(earlier.held.Changed)
	if d.changedFiles != nil && changed {
		select {
		case d.changedFiles <- event.TypedGenericEvent[string]{Object: namespace}:
		case <-ctx.Done():
		}
	}
}

func (d *distributor) podsBehind(namespace string, held trust.VolumeState) []reconcile.Request {
	now := time.Now()
	if !trust.Refreshing(held.Changed, now) {
		return nil
	}
	isBehind := func(pod client.Object) bool {
		return pod.GetAnnotations()[projection.AnnotationParts] == "" && held.FilesBehind(pod, now)
	}
	return d.pods.Requests(namespace, isBehind)
}

func (d *distributor) projectedPodsBehind(bundle string, projections trust.Projections) []reconcile.Request {
	now := time.Now()
	if !trust.Refreshing(projections[bundle].Changed, now) {
		return nil
	}
	// Nearly all pods have the same few parts.
	filesByParts := map[string]trust.VolumeState{}
	return d.pods.Requests("", func(pod client.Object) bool {
		parts := pod.GetAnnotations()[projection.AnnotationParts]
		files, known := filesByParts[parts]
		if !known {
			files = projections.Volume(projectedBundles(pod))
			filesByParts[parts] = files
		}
		return files.Bundles[bundle] != "" && files.FilesBehind(pod, now)
	})
}

// filesOf says what a pod's volume should hold.
func (d *distributor) filesOf(ctx context.Context, pod client.Object) (trust.VolumeState, error) {
	if bundles := projectedBundles(pod); len(bundles) > 0 {
		projections, err := d.projections(ctx)
		return projections.Volume(bundles), err
	}
	written, _ := d.ledger.get(configMapOf(pod.GetNamespace()))
	return written.held, nil
}

func (w waker) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := w.pods.Find(request.NamespacedName)
	if pod == nil {
		return reconcile.Result{}, nil
	}
	files, err := w.filesOf(ctx, pod)
	if err != nil || !files.FilesBehind(pod, time.Now()) {
		return reconcile.Result{}, err
	}
	if err := w.pace.Wait(ctx); err != nil {
		return reconcile.Result{}, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationRevision, files.Revision)
	// The right to write pods/status cannot change a pod's spec.
	if err := w.client.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("waking the pod's kubelet: %w", err)
	}
	return reconcile.Result{}, nil
}
