package containers

import (
	"context"
	"sync"
	"time"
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
