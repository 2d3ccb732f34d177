package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/node/containers"
	"github.com/trustloom/trustloom/policy/inventory"
)

// republishAfter is when the agent looks again for an object that it has seen, in case someone has deleted it.
const republishAfter = 6 * time.Hour

type objectName struct{ kind, name string }

// publish creates those objects of the inventory that no node has created yet. own and images may be nil.
// The NodeTrust must name them first, or the controller might take them for unused.
func (a *Agent) publish(ctx context.Context, own *inventory.Inventory, images *containers.Report) (err error) {
	all := []*inventory.Inventory{own}
	if images != nil {
		for _, c := range listable(images.Containers) {
			all = append(all, c.Inventory)
		}
	}
	earlier := a.published
	a.published = map[objectName]time.Time{}
	once := func(name objectName, create func() error) {
		if _, done := a.published[name]; done {
			return
		}
		if time.Since(earlier[name]) < republishAfter {
			a.published[name] = earlier[name]
		} else if failure := cmp.Or(ctx.Err(), create()); failure != nil {
			err = cmp.Or(err, fmt.Errorf("storing %s %s: %w", name.kind, name.name, failure))
		} else {
			a.published[name] = time.Now()
		}
	}
	for _, found := range slices.DeleteFunc(all, func(found *inventory.Inventory) bool { return found == nil }) {
		once(objectName{"CAInventory", found.Object.Name}, func() error {
			return ensure(ctx, a.cluster.live, found.Object.DeepCopy(), inventory.IsGenuine)
		})
		for id := range found.Certificates {
			once(objectName{"CACertificate", id.String()}, func() error {
				return ensure(ctx, a.cluster.live, found.CertificateObject(id), inventory.IsGenuineCertificate)
			})
		}
	}
	return err
}

// ensure reads first, since nearly always another node has created the object.
func ensure[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Client, wanted P, isGenuine func(P) bool) error {
	existing, err := kube.Find[T, P](ctx, c, "", wanted.GetName())
	switch {
	case err != nil:
		return err
	case existing == nil:
		return c.Create(ctx, wanted)
	case !isGenuine(existing):
		return errors.New("a false one has its name, until the controller deletes that")
	}
	return nil
}
