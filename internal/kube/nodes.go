package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/policy/nodes"
)

// NodeSnapshots keeps a current policy.Nodes. It is no informer, which would hold whole Nodes.
type NodeSnapshots struct {
	// Changed is sent after each new snapshot.
	Changed Signal
	current atomic.Pointer[nodes.Snapshot]
	loaded  chan struct{}
}

// WatchNodes adds a NodeSnapshots to the manager.
func WatchNodes(mgr manager.Manager) (*NodeSnapshots, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	snapshots := &NodeSnapshots{Changed: NewSignal(), loaded: make(chan struct{})}
	feed := &nodeFeed{NodeSnapshots: snapshots, nodes: core.Nodes()}
	source := &toolscache.ListWatch{ListWithContextFunc: feed.list, WatchFuncWithContext: feed.nodes.Watch}
	reflector := toolscache.NewReflectorWithOptions(toolscache.ToListWatcherWithWatchListSemantics(source, feed), &corev1.Node{}, feed, toolscache.ReflectorOptions{Name: "nodes"})
	return snapshots, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		reflector.RunWithContext(ctx)
		return nil
	}))
}

// FixedNodes stands in for a watch where the nodes come from files. nodes is nil if there are none.
func FixedNodes(nodes *nodes.Snapshot) *NodeSnapshots {
	snapshots := &NodeSnapshots{loaded: make(chan struct{})}
	snapshots.current.Store(nodes)
	close(snapshots.loaded)
	return snapshots
}

// Current returns the latest snapshot, or nil before the first.
func (s *NodeSnapshots) Current() *nodes.Snapshot { return s.current.Load() }

// Await is Current, but waits for the first snapshot.
func (s *NodeSnapshots) Await(ctx context.Context) (*nodes.Snapshot, error) {
	select {
	case <-s.loaded:
		return s.Current(), nil
	case <-ctx.Done():
		return nil, errNodesUnread
	}
}

var errNodesUnread = errors.New("still reading the nodes")

// Ready is a readiness check.
func (s *NodeSnapshots) Ready(*http.Request) error {
	if s.Current() == nil {
		return errNodesUnread
	}
	return nil
}

// nodeFeed is both the source and the store of a reflector.
type nodeFeed struct {
	*NodeSnapshots
	nodes corev1client.NodeInterface
	// listed is on its way from list to Replace.
	listed *nodes.Snapshot
	first  sync.Once
}

// IsWatchListSemanticsUnSupported has the reflector call list. It would keep all of a streamed list in memory.
func (*nodeFeed) IsWatchListSemanticsUnSupported() bool { return true }

// list hands the reflector only the version to watch from.
func (f *nodeFeed) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	listed, version, err := ListNodes(func(paging metav1.ListOptions) (*corev1.NodeList, error) { return f.nodes.List(ctx, paging) })
	f.listed = listed
	return &corev1.NodeList{ListMeta: version}, err
}

const nodesInAPage = 100

// ListNodes makes a snapshot a page at a time, so that few whole Nodes are in memory at once.
func ListNodes(list func(paging metav1.ListOptions) (*corev1.NodeList, error)) (*nodes.Snapshot, metav1.ListMeta, error) {
	listed := nodes.NewSnapshot(nil)
	for paging := (metav1.ListOptions{Limit: nodesInAPage}); ; {
		page, err := list(paging)
		if err != nil {
			return nil, metav1.ListMeta{}, err
		}
		listed = listed.With(page.Items...)
		if paging.Continue = page.Continue; page.Continue == "" {
			return listed, page.ListMeta, nil
		}
	}
}

func (f *nodeFeed) Replace([]any, string) error { return f.publish(f.listed) }
func (f *nodeFeed) Add(node any) error          { return f.Update(node) }
func (f *nodeFeed) Update(node any) error       { return f.publish(f.Current().With(*node.(*corev1.Node))) }
func (f *nodeFeed) Delete(node any) error {
	return f.publish(f.Current().Without(node.(*corev1.Node).Name))
}
func (*nodeFeed) Resync() error { return nil }

func (f *nodeFeed) publish(next *nodes.Snapshot) error {
	if f.current.Swap(next) != next {
		f.first.Do(func() { close(f.loaded) })
		f.Changed.Send()
	}
	return nil
}
