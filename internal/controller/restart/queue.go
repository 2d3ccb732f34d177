package restart

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Changes that come close together make one restart: a namespace waits for quiet, but not for ever.
const (
	quiet       = 10 * time.Second
	longestWait = time.Minute
)

// queue holds the namespaces that are to be looked at.
type queue struct {
	mutex   sync.Mutex
	waiting map[string]turnTime
	// urgent and routine have the same turns as waiting, each in the order in which they are due.
	urgent, routine []turnTime
}

type turnTime struct {
	namespace string
	due       time.Time
	// firstChange is zero if no change has been seen since the last look.
	firstChange time.Time
	// routine comes after every namespace in which something has happened.
	routine bool
}

func (q *queue) changed(namespace string, now time.Time) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	first := q.waiting[namespace].firstChange
	if first.IsZero() {
		first = now
	}
	q.put(turnTime{namespace: namespace, due: now.Add(min(quiet, first.Add(longestWait).Sub(now))), firstChange: first})
}

// add leaves a namespace that is waiting for quiet as it is.
func (q *queue) add(namespace string, due time.Time, routine bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if earlier, found := q.waiting[namespace]; !found || earlier.routine && !routine {
		q.put(turnTime{namespace: namespace, due: due, routine: routine})
	}
}

// put replaces the turn that the namespace had.
func (q *queue) put(turn turnTime) {
	if earlier, found := q.waiting[turn.namespace]; found {
		line, i := q.placeOf(earlier)
		*line = slices.Delete(*line, i, i+1)
	}
	line, i := q.placeOf(turn)
	*line, q.waiting[turn.namespace] = slices.Insert(*line, i, turn), turn
}

func (q *queue) placeOf(turn turnTime) (line *[]turnTime, index int) {
	if line = &q.urgent; turn.routine {
		line = &q.routine
	}
	index, _ = slices.BinarySearchFunc(*line, turn, func(a, b turnTime) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.namespace, b.namespace)) })
	return line, index
}

// next takes out the namespace that has been due the longest, and returns "" if none is due.
func (q *queue) next(now time.Time) (namespace string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, line := range []*[]turnTime{&q.urgent, &q.routine} {
		if len(*line) > 0 && !(*line)[0].due.After(now) {
			namespace, *line = (*line)[0].namespace, (*line)[1:]
			delete(q.waiting, namespace)
			break
		}
	}
	return namespace
}
