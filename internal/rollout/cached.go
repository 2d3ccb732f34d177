package rollout

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// NewCachedClient returns the client for the controller's scans.
// Whole pods and workloads would take too much memory, so it reads those from the API server.
func NewCachedClient(mgr manager.Manager) (client.Client, error) {
	live := []client.Object{
		&corev1.Pod{}, &corev1.ConfigMap{}, &appsv1.DaemonSet{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &batchv1.Job{},
	}
	return client.New(mgr.GetConfig(), client.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		Cache: &client.CacheOptions{Reader: mgr.GetCache(), DisableFor: live},
	})
}

// NewCachedSource returns the controller's Source. configMaps holds only the ConfigMaps named trustloom-ca.
func NewCachedSource(cache, configMaps client.Reader, nodes *kube.NodeSnapshots) Source {
	return cachedSource{cache, configMaps, nodes}
}

type cachedSource struct {
	cache      client.Reader
	configMaps client.Reader
	nodes      *kube.NodeSnapshots
}

func (s cachedSource) ConfigMaps(ctx context.Context, namespace string) (*metav1.PartialObjectMetadataList, error) {
	list := kube.MetadataList("ConfigMap")
	return list, s.configMaps.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
}

func (s cachedSource) Nodes(ctx context.Context) (*nodes.Snapshot, error) { return s.nodes.Await(ctx) }

func (s cachedSource) NodeTrusts(ctx context.Context) (map[string]*v1alpha1.NodeTrust, error) {
	var list v1alpha1.NodeTrustList
	err := s.cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	byNode := map[string]*v1alpha1.NodeTrust{}
	for i := range list.Items {
		byNode[list.Items[i].Name] = &list.Items[i]
	}
	return byNode, err
}

// IgnoreForbidden ignores nothing, since the chart grants all that the controller reads.
func (cachedSource) IgnoreForbidden(err error, _ string) error { return err }
