package sa

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	// smMaxAge is how long an SM address is trusted, also by a waiting request.
	// Reading it may take many sysfs files, which is too slow for each request.
	smMaxAge = time.Second
	// maxFailovers bounds how often one request follows the SM.
	maxFailovers = 3
)

var errSMKeepsMoving = fmt.Errorf("%w: the SM moved more than %d times during the request", umad.ErrTimeout, maxFailovers)

// A locator knows where the SA is.
type locator struct {
	transport umad.Transport
	fixed     umad.Addr // if not zero, the answer for good

	mu     sync.Mutex
	addr   umad.Addr
	readAt time.Time
}

// find returns the SA's address, as read from the port within maxAge.
func (l *locator) find(ctx context.Context, maxAge time.Duration) (umad.Addr, error) {
	if l.fixed != (umad.Addr{}) {
		return l.fixed, nil
	}
	l.mu.Lock()
	addr, readAt := l.addr, l.readAt
	l.mu.Unlock()
	if !readAt.IsZero() && time.Since(readAt) < maxAge {
		return addr, nil
	}
	port, err := l.transport.Info(ctx)
	if err != nil {
		return umad.Addr{}, fmt.Errorf("read the local port: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !port.SM.LID.IsUnicast() && !port.SM.HasGRH() {
		l.readAt = time.Time{}
		return umad.Addr{}, fmt.Errorf("%w: port %d of %s is %v, with SM LID %v", ErrNoSM, port.Port, port.Device, port.State, port.SM.LID)
	}
	l.addr, l.readAt = port.SM, time.Now()
	return l.addr, nil
}

// follow calls ask with the SA's address, and again if that fails and the SM
// has moved meanwhile.
func (l *locator) follow(ctx context.Context, ask func(context.Context, umad.Addr) error) error {
	if l.fixed != (umad.Addr{}) {
		return ask(ctx, l.fixed)
	}
	addr, err := l.find(ctx, smMaxAge)
	if err != nil {
		return err
	}
	for range maxFailovers + 1 {
		abandoned, err := l.askWhileAt(ctx, addr, ask)
		if err == nil || ctx.Err() != nil || !abandoned && !mayBeWrongAddress(err) {
			return err
		}
		now, findErr := l.find(ctx, 0)
		if errors.Is(findErr, ErrNoSM) || findErr != nil && abandoned {
			return findErr
		}
		if findErr != nil || now == addr && !abandoned {
			return err
		}
		addr = now
	}
	return errSMKeepsMoving
}

// mayBeWrongAddress reports whether a port without an SA could have caused err.
// A standby SM stays silent, and Linux refuses a Get or Set that nobody serves.
func mayBeWrongAddress(err error) bool {
	return !isRefusal(err) && !errors.Is(err, mad.ErrMalformed) && !errors.Is(err, umad.ErrClosed)
}

// askWhileAt calls ask, and abandons it when the SM leaves addr, so that a
// request need not use up its retries on a dead SM first.
func (l *locator) askWhileAt(ctx context.Context, addr umad.Addr, ask func(context.Context, umad.Addr) error) (abandoned bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watched := make(chan bool, 1)
	timer := time.AfterFunc(smMaxAge, func() {
		watched <- l.awaitMove(ctx, addr)
		cancel()
	})
	err = ask(ctx, addr)
	if timer.Stop() {
		return false, err
	}
	cancel()
	return <-watched && errors.Is(err, context.Canceled), err
}

// awaitMove reports whether the SM left addr before ctx ended.
func (l *locator) awaitMove(ctx context.Context, addr umad.Addr) bool {
	for {
		if now, err := l.find(ctx, smMaxAge/2); err == nil && now != addr {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(smMaxAge):
		}
	}
}
