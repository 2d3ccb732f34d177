package agent

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// cluster follows the few objects that concern one node.
type cluster struct {
	cache   cache.Cache
	live    client.Client
	synced  atomic.Bool
	changes kube.Signal
}

// view is the cluster at one moment.
type view struct {
	node     corev1.Node
	bundles  []v1alpha1.TrustBundle
	stored   []corev1.ConfigMap
	profiles []v1alpha1.TLSProfile
	// report is nil until the node has a NodeTrust.
	report *v1alpha1.NodeTrust
}

// knownKinds stands in for discovery, which would keep the agent from starting with no API server.
func knownKinds() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Node"), meta.RESTScopeRoot)
	// A cache that is limited to a namespace looks up the list's kind too.
	for _, kind := range []string{"ConfigMap", "ConfigMapList", "Event"} {
		mapper.Add(corev1.SchemeGroupVersion.WithKind(kind), meta.RESTScopeNamespace)
	}
	for _, kind := range []string{"TrustBundle", "NodeTrust", "TLSProfile", "CAInventory", "CACertificate"} {
		mapper.Add(v1alpha1.GroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	return mapper
}

func (a *Agent) watch(ctx context.Context, config *rest.Config) (*cluster, error) {
	c := &cluster{changes: kube.NewSignal()}
	isStoredBundle, err := labels.Parse(install.LabelBundle)
	if err != nil {
		return nil, err
	}
	watched := map[client.Object]cache.ByObject{
		&corev1.Node{}:        {Field: kube.Named(a.Node)},
		&v1alpha1.NodeTrust{}: {Field: kube.Named(a.Node)},
	}
	if !a.MergeOnly {
		watched[&corev1.ConfigMap{}] = cache.ByObject{Namespaces: kube.Only(a.Namespace), Label: isStoredBundle}
		watched[&v1alpha1.TrustBundle{}] = cache.ByObject{}
	}
	if a.KubeletConfigDir != "" {
		watched[&v1alpha1.TLSProfile{}] = cache.ByObject{}
	}
	// A scheme of all the built-in kinds would take memory on every node.
	scheme, mapper := runtime.NewScheme(), knownKinds()
	if err := errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	if c.live, err = client.New(config, client.Options{Scheme: scheme, Mapper: mapper}); err != nil {
		return nil, err
	}
	if c.cache, err = cache.New(config, cache.Options{Scheme: scheme, Mapper: mapper, ByObject: watched}); err != nil {
		return nil, err
	}
	for object := range watched {
		informer, err := c.cache.GetInformer(ctx, object)
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { c.notify() },
			DeleteFunc: func(any) { c.notify() },
			UpdateFunc: func(before, after any) {
				if matters(before, after) {
					c.notify()
				}
			},
		}); err != nil {
			return nil, err
		}
	}
	go func() { _ = c.cache.Start(ctx) }() // It fails only when started twice.
	go func() {
		c.synced.Store(c.cache.WaitForCacheSync(ctx))
		c.notify()
	}()
	return c, nil
}

// matters keeps heartbeats, and the counts in a bundle's status, from starting a pass on every node.
func matters(before, after any) bool {
	switch old := before.(type) {
	case *corev1.Node:
		now := after.(*corev1.Node)
		return !maps.Equal(old.Labels, now.Labels) || !reflect.DeepEqual(old.Spec.Taints, now.Spec.Taints) ||
			old.Status.NodeInfo.ContainerRuntimeVersion != now.Status.NodeInfo.ContainerRuntimeVersion
	case *v1alpha1.TrustBundle:
		now := after.(*v1alpha1.TrustBundle)
		return old.UID != now.UID || old.Generation != now.Generation ||
			old.Status.ObservedGeneration != now.Status.ObservedGeneration || old.Status.Revision != now.Status.Revision
	case *v1alpha1.NodeTrust:
		return false
	}
	return true
}

func (c *cluster) notify() {
	if c.synced.Load() {
		c.changes.Send()
	}
}

func (a *Agent) readCluster(ctx context.Context) (*view, error) {
	c := a.cluster
	if !c.synced.Load() {
		return nil, errors.New("the API server has not answered yet")
	}
	var (
		v        view
		bundles  v1alpha1.TrustBundleList
		stored   corev1.ConfigMapList
		profiles v1alpha1.TLSProfileList
		err      error
	)
	v.report, err = kube.Find[v1alpha1.NodeTrust](ctx, c.cache, "", a.Node)
	err = errors.Join(err, c.cache.Get(ctx, client.ObjectKey{Name: a.Node}, &v.node))
	if !a.MergeOnly {
		err = errors.Join(err, c.cache.List(ctx, &bundles), c.cache.List(ctx, &stored))
	}
	if a.KubeletConfigDir != "" {
		err = errors.Join(err, c.cache.List(ctx, &profiles))
	}
	v.bundles, v.stored, v.profiles = bundles.Items, stored.Items, profiles.Items
	return &v, err
}
