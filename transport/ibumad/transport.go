package ibumad

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"sync"
	"syscall"

	"github.com/ibwire/ibwire/internal/eventhub"
	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// Transport is one local port. It implements [umad.Transport].
type Transport struct {
	owner
	gsi        *endpoint
	smi        *endpoint // nil if no device carries the port's SMPs
	kernelRMPP bool
	hub        *eventhub.Hub
	monitor    *monitor
	ioctl      func(*os.File) ioctlFunc // a test stands in for an older kernel here

	// The kernel lets one descriptor mark a port as an SM, so Conns share it.
	issmMu    sync.Mutex
	issm      *os.File
	issmUsers int
}

// owner gives the clients one view of the port, without an exported field.
type owner = localport.Owner

var _ umad.Transport = (*Transport)(nil)

// Stats describes how a [Transport] learns of events.
type Stats struct {
	// KernelEvents is true if events come from the kernel's channel, and false
	// if they come from comparing sysfs.
	KernelEvents bool
	// UnknownEvents counts those that named no port or queue pair of the device.
	UnknownEvents uint64
}

// Open opens the port that cfg names. Where that leaves a choice, it takes the
// first InfiniBand port that can be opened, preferring an active one, then one
// whose link is up, and among equals one that can send SMPs. An Omni-Path port
// comes last. A port that is named is opened in any state.
//
// If there is none, the error wraps [ErrNoPort] and each port's reason.
//
// RoCE is chosen only on a device that is named and has no InfiniBand port. iWARP and ports without
// a GUID are never chosen. A port that cannot be opened is passed over, but never for one that is
// down. The two devices of a multi-plane adapter are paired by their port GUID, so either may be
// named.
func Open(ctx context.Context, cfg *Config) (*Transport, error) {
	c, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	devices, err := scan(ctx, &c)
	if err != nil {
		return nil, err
	}
	ports, err := choose(devices, &c)
	if err != nil {
		return nil, err
	}
	t := &Transport{
		gsi:        newEndpoint(ports.gsi, c.Logger),
		kernelRMPP: c.KernelRMPP,
		ioctl:      fileIoctl,
		hub:        eventhub.New(eventhub.Config{Port: ports.gsi.Port, Ports: ports.gsi.lastPort, Logger: c.Logger}),
	}
	if ports.smi != nil {
		t.smi = newEndpoint(ports.smi, c.Logger)
	}
	t.owner = localport.Own(t, localport.Source{Addresses: t.addresses, Events: t.hub.Changes, Opened: t.gsi.asScanned()})
	t.monitor = startMonitor(t.gsi, t.hub, &c)
	c.Logger.Debug("port opened", "port", ports.gsi.String(), "path", ports.gsi.Path)
	return t, nil
}

// Bind registers a kernel agent. On a port without QP0 it fails for the SM
// classes with an error that wraps [errors.ErrUnsupported].
//
// Only one Transport can hold [umad.Binding.IsSM] on a port. Another gets [umad.ErrInUse].
func (t *Transport) Bind(ctx context.Context, b umad.Binding) (umad.Conn, error) {
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	c, err := t.bind(b)
	if err != nil {
		return nil, fmt.Errorf("bind class %v on %v: %w", b.Class, t.gsi, err)
	}
	return c, nil
}

func (t *Transport) bind(b umad.Binding) (*conn, error) {
	reg, err := newRegistration(b, !t.kernelRMPP)
	if err != nil {
		return nil, err
	}
	end := t.gsi
	if b.Class.IsSM() {
		if end = t.smi; end == nil {
			return nil, fmt.Errorf("the port has IsSMDisabled, and no other device carries its SMPs; "+
				"on a multi-plane adapter, add one with \"rdma dev add smi0 type SMI parent %s\": %w", t.gsi.Device, errors.ErrUnsupported)
		}
	}
	// After a removal the node's name may belong to another device.
	if err := t.monitor.checkPresent(); err != nil {
		return nil, err
	}
	if end.Path == "" {
		return nil, fmt.Errorf("%v: %w", end, end.Err)
	}
	file, err := end.umad.open()
	if err != nil {
		return nil, err
	}
	agent, err := register(t.ioctl(file), reg)
	if err == nil && b.IsSM {
		err = t.holdISSM()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	c := newConn(file, agent, b.Class, end, t.hub)
	c.kernelRMPP = t.kernelRMPP || reg.kernelRMPP()
	if b.IsSM {
		c.release = t.releaseISSM
	}
	return c, c.attach(mad.QPN(reg.qpn))
}

func (t *Transport) holdISSM() error {
	t.issmMu.Lock()
	defer t.issmMu.Unlock()
	if t.issmUsers == 0 {
		if t.smi == nil || t.smi.issm.path == "" {
			return fmt.Errorf("the port has no issm device, so it cannot run an SM: %w", errors.ErrUnsupported)
		}
		file, err := t.smi.issm.open()
		if errors.Is(err, syscall.EAGAIN) {
			return fmt.Errorf("another SM holds %s: %w", t.smi.issm.path, umad.ErrInUse)
		}
		if err != nil {
			return err
		}
		t.issm = file
	}
	t.issmUsers++
	return nil
}

func (t *Transport) releaseISSM() {
	t.issmMu.Lock()
	defer t.issmMu.Unlock()
	if t.issmUsers--; t.issmUsers == 0 {
		t.issm.Close()
	}
}

// Info reads the port's present state from sysfs. GIDs holds at most the first
// 256 slots, as the umad interface can address no others.
//
// Of the P_Key and GID tables, the slots in use and the next are read each time.
// A value put further behind shows after its event, or within a minute. A slot
// that cannot be read is logged, and keeps its last value or is empty.
func (t *Transport) Info(ctx context.Context) (umad.LocalPort, error) {
	localport.Announce(ctx, t.hub.Changes)
	return t.read(ctx, t.gsi.info)
}

func (t *Transport) addresses(ctx context.Context) (umad.LocalPort, error) {
	return t.read(ctx, t.gsi.addresses)
}

func (t *Transport) read(ctx context.Context, read func() (umad.LocalPort, error)) (umad.LocalPort, error) {
	if err := t.usable(ctx); err != nil {
		return umad.LocalPort{}, err
	}
	info, err := read()
	if gone := t.monitor.checkPresent(); gone != nil {
		return umad.LocalPort{}, gone
	}
	return info, err
}

func (t *Transport) usable(ctx context.Context) error {
	if err := t.hub.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// Events yields the port's events, as [umad.Transport] describes. Up to 64 wait
// for a slow listener.
//
// EventSMChange and EventGIDChange, which most InfiniBand drivers never report,
// come from comparing sysfs every [Config.PollInterval]. So do all events
// without the kernel's channel, and then there is no EventClientReregister.
// A change that is undone within the interval can go unseen.
//
// Each event comes once, from one of the two sources. Linux keeps the QP and CQ events of QP0 and
// QP1 to itself. If the device is removed or renamed, that is an EventDeviceFatal.
func (t *Transport) Events(ctx context.Context) iter.Seq2[umad.Event, error] {
	return t.monitor.events(ctx)
}

// Stats returns the counters since Open.
func (t *Transport) Stats() Stats {
	return Stats{KernelEvents: t.monitor.channel != nil, UnknownEvents: t.hub.Unknown()}
}

// Close closes the port and its Conns. It may be called more than once.
func (t *Transport) Close() error {
	t.hub.Close()
	t.monitor.running.Wait()
	return nil
}
