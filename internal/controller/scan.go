package controller

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// newScanClient returns the client for the controller's scans.
// Whole pods and workloads would take too much memory, so it reads those from the API server.
func newScanClient(mgr manager.Manager) (client.Client, error) {
	live := []client.Object{
		&corev1.Pod{}, &corev1.ConfigMap{}, &appsv1.DaemonSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &batchv1.Job{},
	}
	return client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		Cache: &client.CacheOptions{Reader: mgr.GetCache(), DisableFor: live},
	})
}

// NewScanner reads the facts for judging the pods of one namespace or, if that is empty, of all.
func (c *Cluster) NewScanner(ctx context.Context, namespace string) (*rollout.Scanner, error) {
	scanner, err := c.NewScannerWithoutNodeTrusts(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return scanner, scanner.ReadNodeTrusts(ctx)
}

// NewScannerWithoutNodeTrusts is for a look at one pod, which does not need a list of every node's report.
func (c *Cluster) NewScannerWithoutNodeTrusts(ctx context.Context, namespace string) (*rollout.Scanner, error) {
	scanner := &rollout.Scanner{Client: c.ScanClient, Source: caches{c}, Settings: c.Settings, Namespace: namespace}
	if err := scanner.ReadNamespaces(ctx); err != nil {
		return nil, err
	}
	return scanner, scanner.ReadBundles(ctx)
}

// caches is the controller's rollout.Source.
type caches struct{ cluster *Cluster }

func (c caches) ConfigMaps(ctx context.Context, namespace string) (*metav1.PartialObjectMetadataList, error) {
	list := kube.MetadataList("ConfigMap")
	return list, c.cluster.CAConfigMaps.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
}

func (c caches) Nodes(ctx context.Context) (*nodes.Snapshot, error) {
	return c.cluster.Nodes.Await(ctx)
}

func (c caches) NodeTrusts(ctx context.Context) (map[string]*v1alpha1.NodeTrust, error) {
	var list v1alpha1.NodeTrustList
	err := c.cluster.Client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	byNode := map[string]*v1alpha1.NodeTrust{}
	for i := range list.Items {
		byNode[list.Items[i].Name] = &list.Items[i]
	}
	return byNode, err
}

// IgnoreForbidden ignores nothing, since the chart grants all that the controller reads.
func (caches) IgnoreForbidden(err error, _ string) error { return err }
