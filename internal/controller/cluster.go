// Package controller holds what the controllers share.
//
// Package bundle resolves a TrustBundle's sources, and sync writes the result to namespaces.
// Package wake then prompts kubelets, and progress counts how far the result has got.
package controller

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Cluster is how the controllers read and write.
type Cluster struct {
	Settings policy.Settings
	// Client reads from the manager's cache, which has only the release namespace's ConfigMaps.
	Client client.Client
	// ScanClient is like Client, but reads pods, workloads and ConfigMaps from the API server.
	ScanClient client.Client
	Live       client.Reader
	Events     events.EventRecorder
	Pods       *kube.Pods
	Nodes      *kube.NodeSnapshots
	// CAConfigMaps holds the metadata of each namespace's trustloom-ca.
	CAConfigMaps cache.Cache
	// ClusterTrustBundles is nil if the API server does not serve that kind.
	ClusterTrustBundles *kube.ClusterTrustBundles
}

// CacheOptions is what the manager's cache must be made with.
func CacheOptions(namespace string) cache.Options {
	return cache.Options{
		NewInformer: kube.NewPagedInformer,
		ByObject:    map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Namespaces: kube.Only(namespace)}},
	}
}

// NewCluster takes its clients from the manager, and adds the shared caches to it.
// Without watchNodes, the nodes count as not known.
func NewCluster(mgr manager.Manager, settings policy.Settings, watchNodes bool) (*Cluster, error) {
	c := &Cluster{
		Settings: settings, Client: mgr.GetClient(), Live: mgr.GetAPIReader(),
		Events: mgr.GetEventRecorder("trustloom-controller"), Nodes: kube.FixedNodes(nil),
	}
	var clientErr, cacheErr, podsErr, servedErr, nodesErr error
	c.ScanClient, clientErr = newScanClient(mgr)
	c.CAConfigMaps, cacheErr = kube.NewNamedCache(mgr, "", v1alpha1.ConfigMapName)
	c.Pods, podsErr = kube.WatchPods(mgr)
	c.ClusterTrustBundles, servedErr = kube.ServedClusterTrustBundles(mgr.GetRESTMapper())
	if watchNodes {
		c.Nodes, nodesErr = kube.WatchNodes(mgr)
	}
	return c, errors.Join(clientErr, cacheErr, podsErr, servedErr, nodesErr)
}

// Projections describes the controller's ClusterTrustBundles.
func (c *Cluster) Projections(ctx context.Context) (trust.Projections, error) {
	return store.Projections(ctx, c.Client, c.ClusterTrustBundles)
}

// ProjectedBundles names the bundles in a pod's projected volume. It is empty if the pod has none.
func ProjectedBundles(pod client.Object) []string {
	parts := pod.GetAnnotations()[projection.AnnotationParts]
	return projection.Bundles(strings.FieldsFunc(parts, func(r rune) bool { return r == ',' }))
}
