package explain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
)

// ownStore is one of a container's own stores, with the CAs that it has now.
type ownStore struct {
	path string
	cas  []certs.Certificate
}

// ownStoresOf returns, by container, the stores that the node agent has read. A merged one also has the pod's own CAs.
func ownStoresOf(ctx context.Context, scan *rollout.Scanner, pod *corev1.Pod,
	podsOwn []certs.Certificate) (map[string][]ownStore, error) {
	if scan.NodeTrusts[pod.Spec.NodeName] == nil {
		return nil, nil
	}
	finder, err := holders.NewFinder(ctx, scan)
	if err != nil {
		return nil, err
	}
	finder.Wanted, finder.NodeTrusts = func(*holders.CA) bool { return true }, scan.NodeTrusts
	containers, err := finder.OfPod(ctx, pod)
	byContainer := map[string][]ownStore{}
	for _, container := range slices.DeleteFunc(containers, func(c holders.Container) bool { return !c.Seen }) {
		stores := []ownStore{}
		for _, store := range container.Stores {
			if store.From != "" || store.State != holders.Trusts {
				continue
			}
			held := ownStore{path: store.Path}
			if store.Merged {
				held.cas = slices.Clone(podsOwn)
			}
			for _, id := range store.CAs {
				if ca := finder.CA(id).Certificate; ca != nil {
					held.cas = append(held.cas, *ca)
				}
			}
			stores = append(stores, held)
		}
		byContainer[container.Name] = stores
	}
	return byContainer, err
}

// rootsOf returns all that any client in the pod may trust. Under the target image alone, no client reads the bundle's public roots.
func (e *Explanation) rootsOf(stores map[string][]ownStore, all, own []certs.Certificate) []certs.Certificate {
	if len(stores) == 0 {
		return all
	}
	var sets [][]certs.Certificate
	for _, c := range e.Containers {
		for _, store := range stores[c.Name] {
			sets = append(sets, store.cas)
		}
		if stores[c.Name] != nil && slices.Equal(c.Targets, []string{policy.TargetImage}) && c.ReachesAny {
			sets = append(sets, own)
		} else if c.ReachesAny {
			sets = append(sets, all)
		}
	}
	return certs.NewBundle(sets...).Certificates()
}

// applyToStores names the stores of a container that do not verify the server. delivered is what its volume has.
func (s *Server) applyToStores(c drift.ContainerTrust, stores []ownStore, delivered []certs.Certificate) {
	var lacking []string
	for _, store := range stores {
		if !s.isVerifiedBy(store.cas) {
			lacking = append(lacking, store.path)
		}
	}
	readsVolume := c.ReachesAny && !slices.Equal(c.Targets, []string{policy.TargetImage})
	switch {
	case len(lacking) > 0:
		s.refusedBy(reason.ServerCAUnknown, "", "programs in container %s that read %s", c.Name, policy.ListSome(lacking))
	case len(stores) == 0 && !c.ReachesAny:
		s.refusedBy(reason.ServerCAUnknown, "", "container %s, which has no store", c.Name)
	}
	if readsVolume && !s.isVerifiedBy(delivered) {
		s.refusedBy(reason.ServerCAUnknown, "use the target image, or add the CA to a bundle", "programs in container %s that read trustloom's files, which hide the image's CA", c.Name)
	}
}
