// Package lasting is a transport that outlives its device, for programs that run for long.
//
// When the adapter is reset, removed or renamed, a [Transport] looks for the port's GUID until it is
// back, and binds its Conns again. So clients and servers are made once, and an SA client renews its
// subscriptions and kept records by itself.
package lasting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/ibwire/ibwire/internal/eventhub"
	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/umad"
)

// The pause between two looks for the port doubles between these.
const (
	firstPause = 10 * time.Millisecond
	lastPause  = time.Second
)

// channelPatience is how long a port that is back may lack the kernel's event channel that it had.
// The two device nodes, and their permissions, come one after the other.
const channelPatience = 3 * time.Second

// ErrAway is the cause of every failure while the device is away. Those errors also match
// [umad.ErrPortDown]. A Set that was under way when the device went may have been applied.
var ErrAway = errors.New("the local port's device is away")

type awayError struct{ why error }

func (e awayError) Error() string { return fmt.Sprintf("%v: %v", ErrAway, e.why) }

// Unwrap leaves out why, since a [umad.FatalError] tells callers to give up.
func (awayError) Unwrap() []error { return []error{ErrAway, umad.ErrPortDown} }

// Config chooses the port. Nil or the zero value means the first active InfiniBand port.
type Config struct {
	// Port is passed to [ibumad.Open]. Its Device and Port count only the first time; after that the
	// port is found by its GUID. Port.Logger is also told when the device goes and when it is back.
	Port ibumad.Config
	// Open, if set, takes the place of [ibumad.Open], for example to open a simulated port. guid is
	// that of the port to find again. It is 0 in the first call, and if the port has no GUID.
	Open func(ctx context.Context, guid mad.GUID) (umad.Transport, error)
}

func (c Config) openLocal(ctx context.Context, guid mad.GUID) (umad.Transport, error) {
	if guid != 0 {
		c.Port.Device, c.Port.Port, c.Port.GUID = "", 0, guid
	}
	return ibumad.Open(ctx, &c.Port)
}

// Transport is one local port, on whichever device has it. It implements [umad.Transport].
type Transport struct {
	owner
	open    func(context.Context, mad.GUID) (umad.Transport, error)
	log     *slog.Logger
	guid    mad.GUID
	port    mad.PortNum
	hub     *eventhub.Hub
	life    context.Context // ends with umad.ErrClosed
	end     context.CancelCauseFunc
	keeping sync.WaitGroup

	// mu guards the rest. It is held while Conns are bound, so that none misses a device.
	mu     sync.Mutex
	device *device // the latest, which may have gone
	away   error   // why the last look found no device
	conns  map[*conn]struct{}
}

// owner gives the clients one view of the port, without an exported field.
type owner = localport.Owner

var _ umad.Transport = (*Transport)(nil)

// A device is the port from one opening to its failure.
type device struct {
	umad.Transport
	view   *localport.View
	opened umad.LocalPort
	events iter.Seq2[umad.Event, error]
	life   context.Context // its cause says why the device went
	lose   context.CancelCauseFunc
}

// Open opens the port, which must be there now. ctx covers only this first opening.
func Open(ctx context.Context, cfg *Config) (*Transport, error) {
	c := *cmp.Or(cfg, new(Config))
	t := &Transport{open: c.Open, log: cmp.Or(c.Port.Logger, slog.New(slog.DiscardHandler)), conns: map[*conn]struct{}{}}
	if t.open == nil {
		t.open = c.openLocal
	}
	t.life, t.end = context.WithCancelCause(context.Background())
	d, err := t.openDevice(ctx)
	if err != nil {
		return nil, err
	}
	t.device, t.guid, t.port = d, d.opened.GUID, d.opened.Port
	t.hub = eventhub.New(eventhub.Config{Port: t.port})
	t.owner = localport.Own(t, localport.Source{
		Addresses: func(ctx context.Context) (umad.LocalPort, error) { return t.read(ctx, (*device).addresses) },
		Events:    t.hub.Changes,
	})
	t.keeping.Go(func() { t.keep(d) })
	return t, nil
}

func (t *Transport) openDevice(ctx context.Context) (*device, error) {
	port, err := t.open(ctx, t.guid)
	if err != nil {
		return nil, err
	}
	d := &device{Transport: port, view: localport.Of(port)}
	d.life, d.lose = context.WithCancelCause(t.life)
	d.events = port.Events(d.life) // before the port is read, so that no change falls between
	if d.opened, err = d.addresses(ctx); err == nil && t.guid != 0 && d.opened.GUID != t.guid {
		err = fmt.Errorf("found port %v in place of %v", d.opened.GUID, t.guid)
	}
	if err != nil {
		d.close(err)
		return nil, err
	}
	return d, nil
}

// addresses is Info without the tables, which are dear to read.
func (d *device) addresses(ctx context.Context) (umad.LocalPort, error) {
	r := d.view.Get(ctx, func(*localport.Reading) bool { return false })
	return r.LocalPort, r.Err
}

func (d *device) hasChannel() bool {
	local, ok := d.Transport.(interface{ Stats() ibumad.Stats })
	return ok && local.Stats().KernelEvents
}

// close ends the device's Conns too. Some drivers hold up a removal until then.
func (d *device) close(why error) {
	d.lose(why)
	_ = d.Close() // nobody is left to tell
}

// keep goes from one device to the next until the Transport is closed.
func (t *Transport) keep(d *device) {
	for ; d != nil; d = t.awaitDevice(d.hasChannel()) {
		d.close(t.relayEvents(d))
		if t.life.Err() != nil {
			return
		}
		why := context.Cause(d.life)
		t.log.Warn("the port's device is away", "guid", t.guid, "error", why)
		t.hub.Relay(umad.Event{Kind: umad.EventPortError, Port: t.port})
		t.mu.Lock()
		for c := range t.conns {
			c.unbind(awayError{why})
		}
		t.mu.Unlock()
	}
}

// relayEvents returns why d has to be given up.
func (t *Transport) relayEvents(d *device) error {
	for ev, err := range d.events {
		if err != nil {
			return err
		}
		// What else can be said of a device's end comes with the error that follows.
		if ev.Kind.Severity() == umad.SeverityQPFatal {
			return &umad.FatalError{Event: ev}
		} else if ev.Kind.Severity() != umad.SeverityDeviceFatal {
			t.hub.Relay(ev)
		}
	}
	return errors.New("its events ended")
}

// awaitDevice returns the next device with every Conn bound to it, or nil after Close.
func (t *Transport) awaitDevice(hadChannel bool) *device {
	var firstSeen time.Time
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		select {
		case <-t.life.Done():
			return nil
		case <-time.After(pause):
		}
		d, err := t.openDevice(t.life)
		if err == nil && hadChannel && !d.hasChannel() {
			if firstSeen = cmp.Or(firstSeen, time.Now()); time.Since(firstSeen) < channelPatience {
				err = errors.New("its event channel is not back yet")
				d.close(err)
			}
		}
		t.mu.Lock()
		if err == nil {
			err = t.bindAll(d)
		}
		t.away = err
		t.mu.Unlock()
		if err != nil {
			t.log.Debug("the port is not back", "guid", t.guid, "error", err)
			continue
		}
		t.log.Info("the port is back", "guid", t.guid, "device", d.opened.Device)
		// Reports were lost meanwhile, and the SA may have dropped what it held for the port.
		t.hub.Relay(umad.Event{Kind: umad.EventClientReregister, Port: t.port})
		if d.opened.State == mad.PortActive {
			t.hub.Relay(umad.Event{Kind: umad.EventPortActive, Port: t.port})
		}
		return d
	}
}

// bindAll moves all Conns to d, or none: a device may come back in parts. The lock is held.
func (t *Transport) bindAll(d *device) error {
	bound, taken := map[*conn]umad.Conn{}, map[*conn]error{}
	for c := range t.conns {
		if c.life.Err() != nil {
			continue
		}
		switch inner, err := d.Bind(t.life, c.binding); {
		case err == nil:
			bound[c] = inner
		case errors.Is(err, umad.ErrInUse):
			taken[c] = fmt.Errorf("bind again after the device was away: %w", err)
		default:
			d.close(err)
			return err
		}
	}
	for c, inner := range bound {
		c.rebind(d, inner)
	}
	for c, err := range taken {
		c.end(err) // to wait for the other program would leave a server deaf, and nobody the wiser
	}
	t.device = d
	return nil
}

// explain turns what d returned into what the caller should see. A fatal error gives d up.
func (t *Transport) explain(d *device, err error) error {
	if _, fatal := errors.AsType[*umad.FatalError](err); fatal {
		d.lose(err)
	}
	switch {
	case t.life.Err() != nil:
		return umad.ErrClosed
	case err == nil || d.life.Err() == nil:
		return err
	}
	return awayError{context.Cause(d.life)}
}

// present returns the device, or why there is none. The lock is held.
func (t *Transport) present() (*device, error) {
	if t.away != nil && t.life.Err() == nil {
		return nil, awayError{t.away}
	}
	return t.device, t.explain(t.device, t.device.life.Err())
}

// Bind returns a Conn that lasts as the Transport does. While the device is away, its Send fails and its
// Recv waits; a request that was unanswered when the device went ends with a Packet.Err.
//
// If another program has taken one of b's methods when the port is back, the Conn ends with [umad.ErrInUse].
func (t *Transport) Bind(ctx context.Context, b umad.Binding) (umad.Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	d, err := t.present()
	if err != nil {
		return nil, err
	}
	inner, err := d.Bind(ctx, b)
	if err != nil {
		return nil, t.explain(d, err)
	}
	c := newConn(t, b, d, inner)
	t.conns[c] = struct{}{}
	return c, nil
}

// Info returns the port's present state, or [ErrAway].
func (t *Transport) Info(ctx context.Context) (umad.LocalPort, error) {
	localport.Announce(ctx, t.hub.Changes)
	return t.read(ctx, (*device).Info)
}

func (t *Transport) read(ctx context.Context, read func(*device, context.Context) (umad.LocalPort, error)) (umad.LocalPort, error) {
	t.mu.Lock()
	d, err := t.present()
	t.mu.Unlock()
	if err != nil {
		return umad.LocalPort{}, err
	}
	port, err := read(d, ctx)
	return port, t.explain(d, err)
}

// Events yields the port's events, none of which is fatal. The device's going is an EventPortError. Its
// return is an EventClientReregister, and an EventPortActive follows once the port is active.
func (t *Transport) Events(ctx context.Context) iter.Seq2[umad.Event, error] {
	return t.hub.Events(ctx)
}

// Close closes the port and its Conns. It may be called more than once.
func (t *Transport) Close() error {
	t.end(umad.ErrClosed)
	t.hub.Close()
	t.keeping.Wait()
	return nil
}
