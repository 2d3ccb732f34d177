package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// Queue is a controller's queue of work.
type Queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// NewManager returns a manager for one of the roles. It is ready once its cache is filled, so that in
// an upgrade the old replica stays until the new one has read the cluster, which can take minutes.
func NewManager(config *rest.Config, healthAddress, metricsAddress string, options manager.Options) (manager.Manager, error) {
	options.Scheme, options.Cache.DefaultTransform = NewScheme(), Slim
	options.HealthProbeBindAddress, options.Metrics.BindAddress = healthAddress, metricsAddress
	config = rest.CopyConfig(config)
	config.Wrap(LimitPages(pageBytes))
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", Synced(mgr.GetCache())))
}

// NewController starts building a controller that retries at least every half minute. The default
// goes to 16 minutes, which is too long for a pod to wait after a quota has been raised.
func NewController(mgr manager.Manager, name string, workers int) *builder.Builder {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, 30*time.Second)
	return builder.ControllerManagedBy(mgr).Named(name).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers, RateLimiter: retries, UsePriorityQueue: new(true)})
}

// RequestFor names an object for a queue.
func RequestFor(object client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
}

// RequestNamed names an object that is in no namespace, such as a namespace itself, for a queue.
func RequestNamed(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// Requests names the cached objects of a list's kind that are due, which is all of them if due is nil.
func Requests(ctx context.Context, cache client.Reader, kind client.ObjectList, due func(client.Object) bool, options ...client.ListOption) (requests []reconcile.Request) {
	list := kind.DeepCopyObject().(client.ObjectList)
	// A cache fails only while the manager stops.
	_ = cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
	_ = meta.EachListItem(list, func(item runtime.Object) error {
		if object := item.(client.Object); due == nil || due(object) {
			requests = append(requests, RequestFor(object))
		}
		return nil
	})
	return requests
}

// EnqueueAll answers any event with Requests.
func EnqueueAll(cache client.Reader, kind client.ObjectList, due func(client.Object) bool) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request { return Requests(ctx, cache, kind, due) })
}

// Signal tells one receiver that something has changed. Signals that it has not yet received merge into one.
type Signal chan struct{}

// NewSignal returns a Signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// EnqueueAll is a source that answers the signal with Requests, after a pause in which further ones merge.
func (s Signal) EnqueueAll(cache client.Reader, kind client.ObjectList, due func(client.Object) bool, pause time.Duration) source.Source {
	return source.Func(func(ctx context.Context, q Queue) error {
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			select {
			case <-ctx.Done():
			case <-s:
				time.Sleep(pause)
				for _, request := range Requests(ctx, cache, kind, due) {
					q.Add(request)
				}
			}
		}, 0)
		return nil
	})
}

// IgnoreLostRace ignores a conflict, since the write that won queues the object again, and an object that is gone.
func IgnoreLostRace(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// longestMessage keeps a condition readable in kubectl describe.
const longestMessage = 4096

// SetCondition sets a condition of a status that is about the given generation of its object.
func SetCondition(conditions *[]metav1.Condition, generation int64, kind string, holds metav1.ConditionStatus, code, message string) {
	meta.SetStatusCondition(conditions, metav1.Condition{
		Type: kind, Status: holds, ObservedGeneration: generation, Reason: code, Message: Shorten(message, longestMessage),
	})
}
