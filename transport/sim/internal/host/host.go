// Package host is the software on the simulator's end ports: an imitation of Linux's MAD layer behind
// umad.Transport, and beside it the raw port to which a real kernel can be cabled.
//
// Its exported functions take the fabric's lock unless they say otherwise. The others expect it held.
package host

import (
	"maps"
	"slices"

	"github.com/ibwire/ibwire/internal/eventhub"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// Hosts is the software on all of a fabric's end ports. The fabric's lock guards it.
type Hosts struct {
	fabric     *wire.Fabric
	agents     *device.Agents
	transports map[*Transport]struct{}
	sends      wire.Pool[send]
}

// New returns Hosts on which nothing is open.
func New(f *wire.Fabric, agents *device.Agents) *Hosts {
	return &Hosts{fabric: f, agents: agents, transports: map[*Transport]struct{}{}}
}

// Open returns a new Transport on an end port. The caller holds the fabric's lock.
func (hs *Hosts) Open(p *wire.Port, features umad.Features) *Transport {
	h := hostOn(p)
	if h == nil {
		h = &host{Hosts: hs, port: p}
		p.SetDriver(h)
	}
	hub := eventhub.New(eventhub.Config{Port: p.Num, Ports: p.Node.NumPorts(), Logger: hs.fabric.Log})
	t := &Transport{host: h, features: features, hub: hub}
	h.opened = append(h.opened, t)
	hs.transports[t] = struct{}{}
	return t
}

// OpenForSA is Open for the built-in SA. Its Conns drop a request's duplicate, as the SA does while it is at
// work on the original. Left to the SA, that would be a race.
func (hs *Hosts) OpenForSA(p *wire.Port) umad.Transport {
	t := hs.Open(p, umad.Features{})
	t.dropsDuplicates = true
	return t
}

// Close closes every Transport.
func (hs *Hosts) Close() {
	hs.fabric.Lock()
	transports := slices.Collect(maps.Keys(hs.transports))
	hs.fabric.Unlock()
	for _, t := range transports {
		t.Close()
	}
}

// Raise gives an event to the Transports on p, or on any port of its node if the event is the device's.
func (hs *Hosts) Raise(p *wire.Port, ev umad.Event) error {
	var transports []*Transport
	err := hs.fabric.Change(func() error {
		ports := p.AddressedPorts()
		if ev.Kind.Scope() == umad.ScopeDevice {
			ports = p.Node.Ports
		}
		for i := range ports {
			if h := hostOn(&ports[i]); h != nil {
				transports = slices.Concat(transports, h.opened)
			}
		}
		return nil
	})
	// A hub ends Conns as it publishes, which takes the fabric's lock.
	for _, t := range transports {
		id := uint64(t.host.port.Num)
		if ev.Kind.Scope() == umad.ScopeQP {
			id = uint64(ev.QP)
		}
		t.hub.Publish(ev.Kind, id)
	}
	return err
}

// A host is the software on one end port: what the kernel's MAD layer is to a real one.
type host struct {
	*Hosts
	port       *wire.Port
	opened     []*Transport
	conns      []*conn
	connsBound uint32   // counted for each port, so that other ports' Binds do not change its TIDs
	raw        *rawPort // takes the place of conns
}

func hostOn(p *wire.Port) *host {
	h, _ := p.Driver().(*host)
	return h
}

func (h *host) Notify(kind umad.EventKind) {
	for _, t := range h.opened {
		t.hub.Publish(kind, uint64(h.port.Num))
	}
}

func (h *host) Intercept(fr *wire.Frame) bool {
	if h.raw == nil || !h.raw.takes(&fr.Data) {
		return false
	}
	h.raw.deliver(fr)
	return true
}

// Deliver gives fr to the Conn that it is for, and reports whether there is one.
func (h *host) Deliver(fr *wire.Frame) bool {
	m := &fr.Data
	response, id := m.IsResponse(), uint32(m.TID()>>32)
	for _, c := range h.conns {
		if response && c.id == id || !response && c.serves(m) {
			c.receive(fr)
			return true
		}
	}
	return false
}

// Serves reports whether a Conn on an end port serves a method of a class. The caller holds the fabric's lock.
func Serves(p *wire.Port, class mad.Class, method mad.Method) bool {
	h := hostOn(p)
	return h != nil && slices.ContainsFunc(h.conns, func(c *conn) bool { return c.class == class && c.servesMethod(method) })
}
