package restart

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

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

// suspects fills the evictor's queue with the pods that may have been missed. It goes by what the controller
// has in memory anyway, so a cluster in which no pod is missed costs no API call.
type suspects struct {
	settings policy.Settings
	cache    client.Reader
	queue    kube.Queue

	mutex sync.Mutex
	// lastLook holds, by namespace, the time of the last look that is planned.
	lastLook *lru.Cache
}

func newSuspects(settings policy.Settings, cache client.Reader) *suspects {
	return &suspects{settings: settings, cache: cache, lastLook: lru.New(4096)}
}

func isYoung(pod client.Object) bool {
	return pod.GetDeletionTimestamp() == nil && time.Since(pod.GetCreationTimestamp().Time) < evictionWindow
}

func isInjected(pod client.Object) bool {
	return pod.GetAnnotations()[v1alpha1.AnnotationInjected] != ""
}

// targetsOf returns the targets that a replacement of the pod would ask for.
func (s *suspects) targetsOf(namespace metav1.ObjectMeta, pod client.Object) []string {
	if s.settings.Audit || s.settings.Excludes(pod.GetNamespace()) {
		return nil
	}
	chosen, _ := policy.Choose(namespace.Annotations, pod.GetAnnotations(), s.settings)
	return chosen.Targets
}

func (s *suspects) wantsCAs(ctx context.Context, pod client.Object) bool {
	// A cache fails only while the manager stops.
	namespace, _ := kube.FindMetadata(ctx, s.cache, "Namespace", "", pod.GetNamespace())
	return len(s.targetsOf(namespace, pod)) > 0
}

// add queues a pod for its namespace's next free turn, unless it would be too old by then.
func (s *suspects) add(pod client.Object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	turn := time.Now().Add(lookDelay)
	if last, found := s.lastLook.Get(pod.GetNamespace()); found && last.(time.Time).Add(lookPause).After(turn) {
		turn = last.(time.Time).Add(lookPause)
	}
	if turn.Before(pod.GetCreationTimestamp().Add(evictionWindow)) {
		s.lastLook.Add(pod.GetNamespace(), turn)
		s.queue.AddAfter(kube.RequestFor(pod), time.Until(turn))
	}
}

// addIfUninjected is for each new pod, and for all pods when the controller starts.
func (s *suspects) addIfUninjected(ctx context.Context, pod client.Object) {
	if !isInjected(pod) && isYoung(pod) && s.wantsCAs(ctx, pod) {
		s.add(pod)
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
		q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: node.Name}})
	}
}

// addPodsOn queues a node's young pods that are injected. A NodeTrust names containers, and not their pods.
func (s *suspects) addPodsOn(ctx context.Context, live client.Reader, node string) error {
	pods := kube.MetadataList("Pod")
	fromWatchCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	if err := live.List(ctx, pods, fromWatchCache, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if isInjected(&pod) && isYoung(&pod) && s.wantsCAs(ctx, &pod) {
			s.add(&pod)
		}
	}
	return nil
}
