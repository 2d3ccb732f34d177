package webhook

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBody fits the review of most pods. Only a few larger reviews run at once, so that a flood of them
	// neither fills memory nor delays the small ones.
	smallBody                 = 32 << 10
	largeBody                 = 256 << 10
	mediumAtOnce, largeAtOnce = 32, 2

	// namespaceShare is how many bytes of reviews one namespace may have in progress: one large review,
	// a few medium ones, or 64 small ones. So no namespace can use up the slots of all the others.
	namespaceShare = 4 * largeBody
	leastCharge    = namespaceShare / 64
)

var errBusy = &httpError{http.StatusServiceUnavailable, errors.New("too many reviews of this size or from this namespace at once; try again")}

// limiter limits the reviews in progress, by their size and by their namespace.
type limiter struct {
	medium, large *semaphore.Weighted

	mutex sync.Mutex
	// shares has an entry only while a namespace has reviews running or waiting.
	shares map[string]*share
}

type share struct {
	*semaphore.Weighted
	users int
}

func newLimiter() *limiter {
	return &limiter{medium: semaphore.NewWeighted(mediumAtOnce), large: semaphore.NewWeighted(largeAtOnce), shares: map[string]*share{}}
}

// with runs review as soon as the limits allow it, unless ctx ends first. size is negative if it is not known.
// costly marks a review that can take much CPU whatever its size. It uses the namespace's whole share.
func (l *limiter) with(ctx context.Context, namespace string, size int64, costly bool, review func() *httpError) *httpError {
	pool, charge := l.medium, max(size, leastCharge)
	switch {
	case size < 0 || size > largeBody:
		pool, charge = l.large, namespaceShare
	case size > smallBody:
		charge = max(size, namespaceShare/8)
	default:
		pool = nil
	}
	if costly {
		charge = namespaceShare
	}
	own := l.join(namespace)
	defer l.leave(namespace, own)
	if own.Acquire(ctx, charge) != nil {
		return errBusy
	}
	defer own.Release(charge)
	if pool != nil {
		if pool.Acquire(ctx, 1) != nil {
			return errBusy
		}
		defer pool.Release(1)
	}
	return review()
}

func (l *limiter) join(namespace string) *share {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.shares[namespace] == nil {
		l.shares[namespace] = &share{Weighted: semaphore.NewWeighted(namespaceShare)}
	}
	l.shares[namespace].users++
	return l.shares[namespace]
}

func (l *limiter) leave(namespace string, own *share) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if own.users--; own.users == 0 {
		delete(l.shares, namespace)
	}
}
