package ibumad

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

// A lost wake-up leaves every goroutine blocked, which synctest reports.
func TestLockIsHeldByOneWhileOthersGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l lock
		l.init()
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		holders := 0
		var group sync.WaitGroup
		for _, ctx := range []context.Context{t.Context(), t.Context(), t.Context(), cancelled, cancelled} {
			group.Go(func() {
				for range 2000 {
					if !l.take(ctx, nil) {
						continue
					}
					holders++
					if runtime.Gosched(); holders != 1 {
						t.Errorf("%d hold the lock", holders)
					}
					holders--
					l.release()
				}
			})
		}
		group.Wait()

		ended := make(chan struct{})
		close(ended)
		if !l.take(t.Context(), nil) || l.take(cancelled, nil) || l.take(t.Context(), ended) {
			t.Error("want the first to get the lock, and the others to give up")
		}
	})
}

func TestLockGoesToWhoeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l lock
		l.init()
		l.take(t.Context(), nil)
		served := false
		go func() {
			l.take(t.Context(), nil)
			served = true
			l.release()
		}()
		synctest.Wait()
		l.release()
		if l.take(t.Context(), nil); !served {
			t.Error("the holder got the lock back before the waiter")
		}
		l.release()
	})
}
