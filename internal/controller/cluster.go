// Package controller holds what the controllers that deliver bundles share.
//
// Package bundle resolves a TrustBundle's sources, and sync writes the result to namespaces.
// Package wake then prompts kubelets, and progress counts how far the result has got.
package controller

import (
	"context"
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
)

// Cluster is how the controllers read and write.
type Cluster struct {
	Settings policy.Settings
	// Client reads from the manager's cache, which has only the release namespace's ConfigMaps.
	Client client.Client
	Live   client.Reader
	Events events.EventRecorder
	Pods   *kube.Pods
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

// NewCluster takes its clients from the manager.
func NewCluster(mgr manager.Manager, settings policy.Settings, pods *kube.Pods) (*Cluster, error) {
	served, err := kube.ServedClusterTrustBundles(mgr.GetRESTMapper())
	return &Cluster{
		Settings: settings, Client: mgr.GetClient(), Live: mgr.GetAPIReader(),
		Events: mgr.GetEventRecorder("trustloom-controller"), Pods: pods, ClusterTrustBundles: served,
	}, err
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
