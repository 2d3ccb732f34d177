package survey

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// A survey is the command line's rollout.Source. It asks the API server, and warns of what the user may not read.
var _ rollout.Source = (*survey)(nil)

func (s *survey) ConfigMaps(ctx context.Context, namespace string) (*metav1.PartialObjectMetadataList, error) {
	list := kube.MetadataList("ConfigMap")
	return list, s.client.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: v1alpha1.ConfigMapName})
}

func (s *survey) Nodes(ctx context.Context) (_ *nodes.Snapshot, err error) {
	if !s.nodesRead {
		s.nodesRead = true
		s.nodes, _, err = kube.ListNodes(func(paging metav1.ListOptions) (*corev1.NodeList, error) {
			page := &corev1.NodeList{}
			return page, s.client.List(ctx, page, client.Limit(paging.Limit), client.Continue(paging.Continue))
		})
	}
	return s.nodes, s.IgnoreForbidden(err, "the nodes' taints")
}

func (s *survey) NodeTrusts(ctx context.Context) (_ map[string]*v1alpha1.NodeTrust, err error) {
	s.nodeTrusts, err = holders.ListNodeTrusts(ctx, s.client)
	if apierrors.IsForbidden(err) && s.Namespace != "" {
		s.forbidden("the nodes' reports, so a failed merge shows only while its pod has the Event")
		return s.nodeTrustsFromEvents(ctx)
	}
	return s.nodeTrusts, s.IgnoreForbidden(err, "the nodes' reports on their own trust and on merges")
}

// readObstacles finds what would keep a missing ConfigMap from being written: a stopped controller, or a quota.
func (s *survey) readObstacles(ctx context.Context) error {
	var quotas corev1.ResourceQuotaList
	alive, err := s.controllerAlive(ctx)
	if err := errors.Join(err, s.client.List(ctx, &quotas, client.InNamespace(s.Namespace))); err != nil {
		return err
	}
	if s.controllerReady && !alive {
		logs := "see kubectl -n " + s.scan.Settings.ReleaseNamespace + " logs deployment/" + install.Controller
		s.problem(reason.ComponentDown, logs, "no replica of %s holds its Lease", install.Controller)
	}
	for _, namespace := range s.scan.Namespaces {
		namespace.Delivery.ControllerAlive = alive
	}
	for _, quota := range quotas.Items {
		if namespace := s.scan.Namespaces[quota.Namespace]; namespace != nil {
			namespace.Delivery.Quotas = append(namespace.Delivery.Quotas, quota)
		}
	}
	return nil
}

// controllerAlive reads the controller's Lease, as the webhook does. If the Lease looks expired while a pod
// is ready, the clocks may differ. So it then waits for a renewal, which comes every two seconds.
func (s *survey) controllerAlive(ctx context.Context) (bool, error) {
	if s.view != nil {
		return s.view.ControllerAlive, nil
	}
	var leadership kube.Leadership
	for giveUp := time.Now().Add(5 * time.Second); ; time.Sleep(time.Second / 2) {
		err := leadership.Read(ctx, s.client, s.scan.Settings.ReleaseNamespace)
		if apierrors.IsForbidden(err) {
			return s.controllerReady, nil
		}
		if err != nil || leadership.Alive() || !s.controllerReady || time.Now().After(giveUp) {
			return leadership.Alive(), err
		}
	}
}
