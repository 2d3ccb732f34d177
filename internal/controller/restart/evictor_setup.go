package restart

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// SetupEvictor adds the controller that evicts missed pods. restartPolicy is for the pods and namespaces that name none.
func SetupEvictor(mgr manager.Manager, settings policy.Settings, restartPolicy string, nodes *kube.NodeSnapshots, delivered cache.Cache, pods *kube.Pods) error {
	c, err := rollout.NewCachedClient(mgr)
	if err != nil {
		return err
	}
	e := &evictor{
		suspects: newSuspects(settings, mgr.GetCache()), policy: restartPolicy,
		client: c, live: mgr.GetAPIReader(), source: rollout.NewCachedSource(mgr.GetCache(), delivered, nodes), nodes: nodes,
		events: mgr.GetEventRecorder("trustloom-controller"),
	}
	b := kube.NewController(mgr, "evict", 1).WatchesRawSource(source.Func(func(ctx context.Context, q kube.Queue) error {
		e.start(q)
		pods.OnCreate(func(pod client.Object) { e.addIfUninjected(ctx, pod) })
		for _, young := range pods.Requests("", func(pod client.Object) bool { return !isInjected(pod) && isYoung(pod) }) {
			if pod := pods.Find(young.NamespacedName); pod != nil {
				e.addIfUninjected(ctx, pod)
			}
		}
		return nil
	}))
	if settings.MergeImages {
		b = b.Watches(&v1alpha1.NodeTrust{}, handler.Funcs{
			CreateFunc: func(_ context.Context, e event.CreateEvent, q kube.Queue) {
				addNode(e.Object.(*v1alpha1.NodeTrust), nil, q)
			},
			UpdateFunc: func(_ context.Context, e event.UpdateEvent, q kube.Queue) {
				addNode(e.ObjectNew.(*v1alpha1.NodeTrust), e.ObjectOld.(*v1alpha1.NodeTrust), q)
			},
		})
	}
	return b.Complete(e)
}

// start has the history loaded at once, since a new one notes from when pods can have been missed.
func (e *evictor) start(q kube.Queue) {
	// The other controllers start at the same time, and may have written something already.
	e.queue, e.started = q, time.Now().Add(-lookDelay)
	q.Add(reconcile.Request{})
}
