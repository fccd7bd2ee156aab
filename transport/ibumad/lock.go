package ibumad

import (
	"context"
	"runtime"
	"sync/atomic"
)

// A lock is a mutex whose waiters take turns, and can give up. Without contention it is cheaper than a channel.
type lock struct {
	users atomic.Int32 // the holder and the waiters
	// passed takes the lock straight to a waiter, or a busy sender would get it back before the receiver woke.
	passed chan struct{}
}

func (l *lock) init() { l.passed = make(chan struct{}, 1) }

// take reports false if ctx ends or ended is closed first.
func (l *lock) take(ctx context.Context, ended <-chan struct{}) bool {
	return l.users.Add(1) == 1 || l.wait(ctx, ended)
}

func (l *lock) wait(ctx context.Context, ended <-chan struct{}) bool {
	select {
	case <-l.passed:
		return true
	case <-ended:
	case <-ctx.Done():
	}
	for ; ; runtime.Gosched() {
		if users := l.users.Load(); users > 1 && l.users.CompareAndSwap(users, users-1) {
			return false
		}
		// The lock may be on its way here, with nobody else left to take it.
		select {
		case <-l.passed:
			l.release()
			return false
		default:
		}
	}
}

func (l *lock) release() {
	if l.users.Add(-1) > 0 {
		l.passed <- struct{}{}
	}
}
