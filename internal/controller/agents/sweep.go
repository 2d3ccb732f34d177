package agents

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const sweepPause = 10 * time.Minute

// Sweeper deletes the objects of the inventory that no node names any more, and those whose name is not their checksum.
// It lists the objects at each sweep, since a cache of them would take much memory.
type Sweeper struct {
	// Client may read the NodeTrusts from a cache.
	Client client.Client
	Live   client.Reader
	// unused holds the objects that nothing named in the last sweep.
	unused sets.Set[types.UID]
}

// Sweep deletes an object once two sweeps in a row have found it unused, so that one which a node is about to name stays.
func (s *Sweeper) Sweep(ctx context.Context) error {
	var nodes v1alpha1.NodeTrustList
	if err := s.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	named, namedCAs := sets.New[string](), sets.New[string]()
	for _, node := range nodes.Items {
		named.Insert(node.Status.Inventory)
		for _, container := range node.Status.Containers {
			named.Insert(container.Inventory)
		}
	}
	wasUnused := s.unused
	s.unused = sets.New[types.UID]()
	keepIf := func(object client.Object, isGenuine, isNamed bool) error {
		switch {
		case isGenuine && isNamed:
		case isGenuine && !wasUnused.Has(object.GetUID()):
			s.unused.Insert(object.GetUID())
		default:
			return client.IgnoreNotFound(s.Client.Delete(ctx, object))
		}
		return nil
	}
	err := kube.Each(ctx, s.Live, &v1alpha1.CAInventoryList{}, func(object *v1alpha1.CAInventory) error {
		if named.Has(object.Name) {
			for _, id := range inventory.CAsOf(object.Spec) {
				namedCAs.Insert(id.String())
			}
		}
		return keepIf(object, inventory.IsGenuine(object), named.Has(object.Name))
	})
	if err != nil {
		return err
	}
	return kube.Each(ctx, s.Live, &v1alpha1.CACertificateList{}, func(object *v1alpha1.CACertificate) error {
		return keepIf(object, inventory.IsGenuineCertificate(object), namedCAs.Has(object.Name))
	})
}
