package tenant

import (
	"maps"
	"sync"
	"time"

	"github.com/trustloom/trustloom/policy/inventory"
)

// InventoryBudget bounds what each namespace's containers on this node add to etcd in a day, since they can make any number of CAs.
type InventoryBudget struct {
	mutex sync.Mutex
	since time.Time
	// sizes has, for each namespace, the size of each object that it has added since then.
	sizes map[string]map[string]int
}

// Take reports whether an inventory fits, and charges for it if so.
func (b *InventoryBudget) Take(namespace string, encoded *inventory.Inventory, now time.Time) bool {
	const mostBytes, perObject, perStore = 4 << 20, 1 << 10, 512
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if now.Sub(b.since) > 24*time.Hour {
		b.sizes, b.since = map[string]map[string]int{}, now
	}
	spec := encoded.Object.Spec
	sizes := map[string]int{encoded.Object.Name: perObject + len(spec.CAs) + perStore*len(spec.Stores)}
	for id, der := range encoded.Certificates {
		sizes[id.String()] = perObject + len(der.Value())
	}
	maps.Copy(sizes, b.sizes[namespace])
	total := 0
	for _, size := range sizes {
		total += size
	}
	if total <= mostBytes {
		b.sizes[namespace] = sizes
	}
	return total <= mostBytes
}
