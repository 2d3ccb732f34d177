package restart

import (
	"cmp"
	"sync"
	"time"
)

// Changes that come close together should cause one restart. So a namespace is reconciled only after it has
// had no change for quietPeriod, or longestDelay after the first change.
const (
	quietPeriod  = 10 * time.Second
	longestDelay = time.Minute
)

// changes remembers when each namespace's current burst of changes began and ended.
type changes struct {
	mutex  sync.Mutex
	bursts map[string]burst
}

type burst struct{ first, last time.Time }

func (c *changes) add(namespace string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.bursts[namespace] = burst{first: cmp.Or(c.bursts[namespace].first, time.Now()), last: time.Now()}
}

// delay returns how much longer the namespace must wait. If that is over, it forgets the burst.
func (c *changes) delay(namespace string) time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	b := c.bursts[namespace]
	delay := min(time.Until(b.last.Add(quietPeriod)), time.Until(b.first.Add(longestDelay)))
	if delay <= 0 {
		delete(c.bursts, namespace)
	}
	return delay
}
