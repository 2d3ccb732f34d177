package containers

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/trustloom/trustloom/policy/inventory"
)

// While the plugin holds one container back, the runtime starts and stops no other on the node. So
// beyond a short time for each start, holding costs the container's namespace credit.
const (
	freeHold    = 100 * time.Millisecond
	longestHold = time.Second
	mostCredit  = 3 * time.Second
	// creditShare is the inverse of the share of all time that a namespace earns as credit.
	creditShare = 10
)

// tenant is a namespace. Its containers wait for each other, so that they do not keep another's waiting.
type tenant struct {
	starts, updates, searches, observations lane

	mutex sync.Mutex
	// spentUntil is when its credit is full again.
	spentUntil time.Time
	// slowImages has the names of the images whose last start was let go unmerged, although it had ample time.
	slowImages map[string]bool
	// stored has the size of each object that it has added to the inventory since storedSince, by name.
	stored      map[string]int
	storedSince time.Time
}

func newTenant() *tenant {
	return &tenant{starts: make(lane, 1), updates: make(lane, 1), searches: make(lane, 1), observations: make(lane, 1), slowImages: map[string]bool{}}
}

// mayHold offers half of the credit, so that one slow image leaves some for the next.
func (t *tenant) mayHold(now time.Time) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	credit := mostCredit - max(0, t.spentUntil.Sub(now))/creditShare
	return min(longestHold, freeHold+max(0, credit)/2)
}

func (t *tenant) charge(held time.Duration, now time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.spentUntil.Before(now) {
		t.spentUntil = now
	}
	t.spentUntil = t.spentUntil.Add(max(0, held-freeHold) * creditShare)
}

// noteStart records whether a start of an image ran out of time, and reports whether the one before did too.
func (t *tenant) noteStart(image string, overran bool) (again bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	again = overran && t.slowImages[image]
	if delete(t.slowImages, image); overran {
		t.slowImages[image] = true
	}
	return again
}

// mayStore bounds what a namespace's containers on one node add to etcd in a day, since they can make any number of CAs.
func (t *tenant) mayStore(encoded *inventory.Inventory, now time.Time) bool {
	const mostBytes, perObject, perStore = 4 << 20, 1 << 10, 512
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if now.Sub(t.storedSince) > 24*time.Hour {
		t.stored, t.storedSince = map[string]int{}, now
	}
	sizes, spec := maps.Clone(t.stored), encoded.Object.Spec
	sizes[encoded.Object.Name] = perObject + len(spec.CAs) + perStore*len(spec.Stores)
	for id, der := range encoded.Certificates {
		sizes[id.String()] = perObject + len(der.Value())
	}
	total := 0
	for _, size := range sizes {
		total += size
	}
	if total <= mostBytes {
		t.stored = sizes
	}
	return total <= mostBytes
}

// lane lets as many jobs run at once as it has room for, in the order in which they came.
type lane chan struct{}

func (l lane) run(ctx context.Context, job func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return job()
	case <-ctx.Done():
		return ctx.Err()
	}
}
