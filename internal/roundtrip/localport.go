package roundtrip

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A LocalPort remembers what a transport said about its port. Asking costs dozens
// of firmware commands on real adapters, so it asks when the first request needs
// to know, and again only after a failure. It is safe for concurrent use.
type LocalPort struct {
	transport umad.Transport
	turn      chan struct{} // held by whoever is asking
	last      atomic.Pointer[Reading]
}

// A Reading is one answer of [umad.Transport.Info]. It never changes.
type Reading struct {
	umad.LocalPort
	Err error
}

// NewLocalPort asks nothing yet.
func NewLocalPort(t umad.Transport) *LocalPort {
	return &LocalPort{transport: t, turn: make(chan struct{}, 1)}
}

// Get returns the latest reading.
func (p *LocalPort) Get(ctx context.Context) *Reading { return p.Since(ctx, nil) }

// Since returns a reading that is newer than old. Requests that fail together
// thus share one.
func (p *LocalPort) Since(ctx context.Context, old *Reading) *Reading {
	if last := p.last.Load(); last != old && last != nil {
		return last
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return &Reading{Err: ctx.Err()}
	}
	if last := p.last.Load(); last != old && last != nil {
		return last
	}
	r := new(Reading)
	if r.LocalPort, r.Err = p.transport.Info(ctx); r.Err == nil || ctx.Err() == nil {
		p.last.Store(r)
	}
	return r
}

// The causes of a failure that lie with the local port, and not with the peer.
var (
	ErrPortNotUp = errors.New("the local port")
	ErrLimited   = errors.New("the local port is only a limited member")
)

// Below returns an error that wraps [ErrPortNotUp] if the port is known to be
// below a state. A switch's own port 0 has no link, so its state says nothing.
func (r *Reading) Below(state mad.PortState) error {
	if r.Err != nil || r.Port == 0 || r.State == mad.PortNoChange || r.State >= state {
		return nil
	}
	return NotUp(fmt.Sprintf("port %d of %s", r.Port, mad.Printable(r.Device)), r.State)
}

// NotUp returns the error for a local port, named which, that is in a state below Active.
func NotUp(which string, state mad.PortState) error {
	if state == mad.PortDown {
		return fmt.Errorf("%w (%s) is down: it has no link", ErrPortNotUp, which)
	}
	return fmt.Errorf("%w (%s) is in state %v: no subnet manager has brought it up", ErrPortNotUp, which, state)
}

// Limited returns an error that wraps [ErrLimited] if what is sent under pkey
// leaves as from a limited member. Zero stands for the default partition.
func (r *Reading) Limited(pkey mad.PKey) error {
	if pkey == 0 {
		pkey = mad.DefaultPKey
	}
	// A transport sends the same value if the table has it, or else the same partition.
	limited := pkey.Partition()
	if !slices.Contains(r.PKeys, limited) || pkey != limited && slices.Contains(r.PKeys, pkey) {
		return nil
	}
	return fmt.Errorf("%w of partition %v, so only full members can answer it", ErrLimited, limited)
}

// WhySilent returns err, the failure of a request on QP1, with the cause that the
// local port shows, if any. pkeys are those that were tried.
func (r *Reading) WhySilent(err error, pkeys ...mad.PKey) error {
	cause := r.Below(mad.PortActive)
	for _, pkey := range pkeys {
		if cause == nil && errors.Is(err, umad.ErrTimeout) {
			cause = r.Limited(pkey)
		}
	}
	if cause == nil {
		return err
	}
	return fmt.Errorf("%w; %w", err, cause)
}

// PKeyChoices returns the P_Keys to try for a peer of which nothing is known, the
// likeliest first. A full member of the default partition reaches everyone by it.
// Anyone else tries index 0 first, which is what perfquery uses.
func (r *Reading) PKeyChoices() (choices [2]mad.PKey, n int) {
	limited := mad.DefaultPKey.Partition()
	switch {
	case len(r.PKeys) == 0, slices.Contains(r.PKeys, mad.DefaultPKey), r.PKeys[0].Partition() == 0, r.PKeys[0] == limited:
		return [2]mad.PKey{0}, 1
	case slices.Contains(r.PKeys, limited):
		return [2]mad.PKey{r.PKeys[0], 0}, 2
	}
	return [2]mad.PKey{r.PKeys[0]}, 1
}
