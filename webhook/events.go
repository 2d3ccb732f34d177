package webhook

import (
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"
)

// eventLimits keeps callers from filling etcd with Events, and one namespace from using up the others' share.
type eventLimits struct {
	all         *rate.Limiter
	byNamespace *lru.Cache
}

func newEventLimits() eventLimits {
	return eventLimits{all: rate.NewLimiter(10, 500), byNamespace: lru.New(1024)}
}

func (l eventLimits) allow(namespace string) bool {
	own, known := l.byNamespace.Get(namespace)
	if !known {
		own = rate.NewLimiter(rate.Every(5*time.Second), 50)
		l.byNamespace.Add(namespace, own)
	}
	return own.(*rate.Limiter).Allow() && l.all.Allow()
}
