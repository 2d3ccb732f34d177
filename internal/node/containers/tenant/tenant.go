// Package tenant bounds what the containers of one namespace can take of the node agent, and so from other namespaces.
package tenant

import (
	"context"
	"sync"
	"time"
)

// While the plugin holds one container back, the runtime starts and stops no other on the node. So
// beyond a short time for each start, holding costs the container's namespace credit.
const (
	freeHold    = 100 * time.Millisecond
	LongestHold = time.Second
	mostCredit  = 3 * time.Second
	// creditShare is the inverse of the share of all time that a namespace earns as credit.
	creditShare = 10
)

// Tenant is a namespace. Its containers wait for each other, so that they do not keep another's waiting.
type Tenant struct {
	Starts, Updates, Searches, Observations Lane

	mutex sync.Mutex
	// spentUntil is when its credit is full again.
	spentUntil time.Time
	// slowImages has the names of the images whose last start was let go unmerged, although it had ample time.
	slowImages map[string]bool
}

// New returns a tenant with full credit.
func New() *Tenant {
	return &Tenant{
		Starts: make(Lane, 1), Updates: make(Lane, 1), Searches: make(Lane, 1), Observations: make(Lane, 1),
		slowImages: map[string]bool{},
	}
}

// MayHold offers half of the credit, so that one slow image leaves some for the next.
func (t *Tenant) MayHold(now time.Time) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	credit := mostCredit - max(0, t.spentUntil.Sub(now))/creditShare
	return min(LongestHold, freeHold+max(0, credit)/2)
}

// Charge takes credit for the time that a start was held.
func (t *Tenant) Charge(held time.Duration, now time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.spentUntil.Before(now) {
		t.spentUntil = now
	}
	t.spentUntil = t.spentUntil.Add(max(0, held-freeHold) * creditShare)
}

// NoteStart records whether a start of an image ran out of time, and reports whether the one before did too.
func (t *Tenant) NoteStart(image string, overran bool) (again bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	again = overran && t.slowImages[image]
	if delete(t.slowImages, image); overran {
		t.slowImages[image] = true
	}
	return again
}

// Lane lets as many jobs run at once as it has room for, in the order in which they came.
type Lane chan struct{}

// Run waits for room, and then does the job.
func (l Lane) Run(ctx context.Context, job func() error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return job()
	case <-ctx.Done():
		return ctx.Err()
	}
}
