package kube

import (
	"context"
	"errors"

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
	*Latest[nodes.Snapshot]
}

func newNodeSnapshots() *NodeSnapshots {
	return &NodeSnapshots{NewSignal(), NewLatest[nodes.Snapshot](errors.New("still reading the nodes"))}
}

// WatchNodes adds a NodeSnapshots to the manager.
func WatchNodes(mgr manager.Manager) (*NodeSnapshots, error) {
	core, err := corev1client.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	feed := &nodeFeed{NodeSnapshots: newNodeSnapshots(), nodes: core.Nodes()}
	source := &toolscache.ListWatch{ListWithContextFunc: feed.list, WatchFuncWithContext: feed.nodes.Watch}
	return feed.NodeSnapshots, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		runReflector(ctx, "nodes", source, &corev1.Node{}, feed)
		return nil
	}))
}

// FixedNodes stands in for a watch where the nodes come from files. nodes is nil if there are none.
func FixedNodes(nodes *nodes.Snapshot) *NodeSnapshots {
	snapshots := newNodeSnapshots()
	snapshots.Store(nodes)
	return snapshots
}

// nodeFeed is both the source and the store of a reflector.
type nodeFeed struct {
	selfListing
	*NodeSnapshots
	nodes corev1client.NodeInterface
}

// list hands the reflector only the version to watch from.
func (f *nodeFeed) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	listed, version, err := ListNodes(func(paging metav1.ListOptions) (*corev1.NodeList, error) { return f.nodes.List(ctx, paging) })
	if err != nil {
		return nil, err
	}
	return &corev1.NodeList{ListMeta: version}, f.publish(listed)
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

func (f *nodeFeed) Add(node any) error    { return f.Update(node) }
func (f *nodeFeed) Update(node any) error { return f.publish(f.Current().With(*node.(*corev1.Node))) }
func (f *nodeFeed) Delete(node any) error {
	return f.publish(f.Current().Without(node.(*corev1.Node).Name))
}

func (f *nodeFeed) publish(next *nodes.Snapshot) error {
	if next != f.Current() {
		f.Store(next)
		f.Changed.Send()
	}
	return nil
}
