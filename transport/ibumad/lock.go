package ibumad

import (
	"context"
	"sync/atomic"
)

// A lock is a mutex whose waiters can give up. Without contention it costs a tenth of a channel.
type lock struct {
	held    atomic.Bool
	waiters atomic.Int32
	freed   chan struct{} // tells one waiter to try again
}

func (l *lock) init() { l.freed = make(chan struct{}, 1) }

// take reports false if ctx ends or ended is closed first.
func (l *lock) take(ctx context.Context, ended <-chan struct{}) bool {
	return l.held.CompareAndSwap(false, true) || l.wait(ctx, ended)
}

func (l *lock) wait(ctx context.Context, ended <-chan struct{}) bool {
	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	for !l.held.CompareAndSwap(false, true) {
		select {
		case <-l.freed:
		case <-ended:
			return false
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (l *lock) release() {
	if l.held.Store(false); l.waiters.Load() > 0 {
		select {
		case l.freed <- struct{}{}:
		default:
		}
	}
}
