package kube

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
)

// Latest holds a value that one watch keeps current, and that many goroutines read.
type Latest[T any] struct {
	current atomic.Pointer[T]
	// loaded is closed by the first Store. Until then, readers get errUnread.
	loaded    chan struct{}
	first     sync.Once
	errUnread error
}

// NewLatest returns a Latest that has no value yet. errUnread says what it waits for.
func NewLatest[T any](errUnread error) *Latest[T] {
	return &Latest[T]{loaded: make(chan struct{}), errUnread: errUnread}
}

// Store replaces the value.
func (l *Latest[T]) Store(next *T) {
	l.current.Store(next)
	l.first.Do(func() { close(l.loaded) })
}

// Current returns the latest value, or nil before the first.
func (l *Latest[T]) Current() *T { return l.current.Load() }

// Await is Current, but waits for the first value.
func (l *Latest[T]) Await(ctx context.Context) (*T, error) {
	select {
	case <-l.loaded:
		return l.Current(), nil
	case <-ctx.Done():
		return nil, l.errUnread
	}
}

// Ready is a readiness check.
func (l *Latest[T]) Ready(*http.Request) error {
	if l.Current() == nil {
		return l.errUnread
	}
	return nil
}
