package restart

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// lookDelay is the least time before the evictor looks at a pod, and before it looks again.
	lookDelay = 5 * time.Second
	// lookPause is the time between two looks in one namespace, so that none can fill the queue.
	lookPause = time.Second
)

// SetupEvictor adds the controller that evicts missed pods.
// restartPolicy is for the pods and namespaces that name none.
//
// The evictor's queue is filled with the pods that may have been missed. That goes by what the controller
// has in memory anyway, so a cluster in which no pod is missed costs no API call.
func SetupEvictor(mgr manager.Manager, cluster *controller.Cluster, restartPolicy string) error {
	e := &evictor{Cluster: cluster, policy: restartPolicy, lastLook: lru.New(4096)}
	b := kube.NewController(mgr, "evict", 1).WatchesRawSource(source.Func(func(ctx context.Context, q kube.Queue) error {
		e.start(q)
		e.Pods.OnCreate(func(pod client.Object) { e.addIfUninjected(ctx, pod) })
		for _, young := range e.Pods.Requests("", func(pod client.Object) bool { return !isInjected(pod) && isYoung(pod) }) {
			if pod := e.Pods.Find(young.NamespacedName); pod != nil {
				e.addIfUninjected(ctx, pod)
			}
		}
		return nil
	}))
	if e.Settings.MergeImages {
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

func isYoung(pod client.Object) bool {
	return pod.GetDeletionTimestamp() == nil && time.Since(pod.GetCreationTimestamp().Time) < evictionWindow
}

func isInjected(pod client.Object) bool {
	return pod.GetAnnotations()[v1alpha1.AnnotationInjected] != ""
}

// targetsOf returns the targets that a replacement of the pod would ask for.
func (e *evictor) targetsOf(namespace metav1.ObjectMeta, pod client.Object) []string {
	if e.Settings.Audit || e.Settings.Excludes(pod.GetNamespace()) {
		return nil
	}
	chosen, _ := policy.Choose(namespace.Annotations, pod.GetAnnotations(), e.Settings)
	return chosen.Targets
}

func (e *evictor) wantsCAs(ctx context.Context, pod client.Object) bool {
	// A cache fails only while the manager stops.
	namespace, _ := kube.FindMetadata(ctx, e.Client, "Namespace", "", pod.GetNamespace())
	return len(e.targetsOf(namespace, pod)) > 0
}

// add queues a pod for its namespace's next free turn, unless it would be too old by then.
func (e *evictor) add(pod client.Object) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	turn := time.Now().Add(lookDelay)
	if last, found := e.lastLook.Get(pod.GetNamespace()); found && last.(time.Time).Add(lookPause).After(turn) {
		turn = last.(time.Time).Add(lookPause)
	}
	if turn.Before(pod.GetCreationTimestamp().Add(evictionWindow)) {
		e.lastLook.Add(pod.GetNamespace(), turn)
		e.queue.AddAfter(kube.RequestFor(pod), time.Until(turn))
	}
}

// addIfUninjected is for each new pod, and for all pods when the controller starts.
func (e *evictor) addIfUninjected(ctx context.Context, pod client.Object) {
	if !isInjected(pod) && isYoung(pod) && e.wantsCAs(ctx, pod) {
		e.add(pod)
	}
}

// addNode queues a node whose agent reports a miss that it has not reported before. old may be nil.
func addNode(node, old *v1alpha1.NodeTrust, q kube.Queue) {
	isNewMiss := func(c v1alpha1.NodeContainer) bool {
		return c.AgentAway && (old == nil || !slices.ContainsFunc(old.Status.Containers, func(known v1alpha1.NodeContainer) bool {
			return known.ID == c.ID && known.AgentAway
		}))
	}
	if slices.ContainsFunc(node.Status.Containers, isNewMiss) {
		q.Add(kube.RequestNamed(node.Name))
	}
}

// addPodsOn queues a node's young pods that are injected. A NodeTrust names containers, and not their pods.
func (e *evictor) addPodsOn(ctx context.Context, node string) error {
	pods := kube.MetadataList("Pod")
	if err := kube.ListOnNode(ctx, e.Live, pods, node); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if isInjected(&pod) && isYoung(&pod) && e.wantsCAs(ctx, &pod) {
			e.add(&pod)
		}
	}
	return nil
}
