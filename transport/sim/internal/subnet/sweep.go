package subnet

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// SubnetChanged implements [device.Manager].
func (m *Manager) SubnetChanged() {
	switch {
	case !m.isRunning():
	case m.sweepDelay == 0:
		m.sweep()
	case !m.sweepTimer.IsSet():
		m.fabric.Clock.After(&m.sweepTimer, m.sweepDelay)
	}
	m.sendReports()
}

// sweep configures all that the SM can reach, routes it, and reports who came and went.
func (m *Manager) sweep() {
	f := m.fabric
	f.Clock.Stop(&m.sweepTimer)
	m.sweeps++
	var joined []*wire.Port
	reached, anyLeftOut := m.explore(), false
	if m.sweeps == 1 { // the ports have their LIDs and nobody listens yet, so any order will do
		reached = m.appendOthersReached(reached[:1])
	}
	for _, p := range reached {
		if err := m.lids.assign(p); err != nil {
			m.of(p).reached, anyLeftOut = 0, true
			if f.Log != nil {
				f.Log.Warn("a port stays out of the subnet", "err", err)
			}
			continue
		}
		if m.isNew || !m.of(p).managed || p.SMLID != m.port.LID {
			m.configure(p)
		} else if m.partitions.pending {
			m.partition(p)
		}
		if !m.of(p).managed {
			m.of(p).managed, joined = true, append(joined, p)
		}
		m.watchForSM(p)
	}
	m.isNew, m.partitions.pending = false, false
	for _, p := range reached {
		m.activate(p, anyLeftOut || p.HasPlanes())
	}
	m.routes = m.findRoutes()
	f.Router = &router{routes: m.routes}
	f.Revise()
	m.groups.stale = true

	for p := range m.subnet() {
		if m.of(p).reached != m.sweeps {
			m.remove(p)
		}
	}
	for _, p := range joined {
		m.announcePort(smp.TrapGIDInService, p)
	}
	m.sendReports()
}

// explore returns the end ports that links connect to the SM's, that one first, and notes the links.
// What is out of reach keeps the links it had, and so its routes, as real switches keep their tables.
func (m *Manager) explore() []*wire.Port {
	m.of(m.port).reached = m.sweeps
	reached := []*wire.Port{m.port}
	for i := 0; i < len(reached); i++ {
		exits := reached[i].PhysicalPorts()
		forwards := i == 0 || reached[i].Node.Switch != nil // nothing passes from one plane of an adapter to another
		for j := range exits {
			p := &exits[j]
			known := m.of(p)
			if old := known.swept; old != nil && m.of(old).swept == p && (old != p.Peer || p.State == mad.PortDown) {
				m.of(old).swept = nil
			}
			if known.swept = nil; p.State == mad.PortDown {
				continue
			}
			if known.swept = p.Peer; !forwards {
				continue
			}
			if far := p.Peer.EndPort(); m.of(far).reached != m.sweeps {
				m.of(far).reached = m.sweeps
				reached = append(reached, far)
			}
		}
	}
	return reached
}

// appendOthersReached appends the reached end ports but the SM's, as they lie in memory. In the order of
// the search, cache misses would be a quarter of a large torus's start.
func (m *Manager) appendOthersReached(ports []*wire.Port) []*wire.Port {
	for p := range m.fabric.EndPorts() {
		if p != m.port && m.of(p).reached == m.sweeps {
			ports = append(ports, p)
		}
	}
	return ports
}

// configure gives an end port the subnet's settings.
func (m *Manager) configure(p *wire.Port) {
	m.mkeys.apply(p)
	if p.Prefix() != m.prefix {
		p.EditSettings().GIDPrefix = m.prefix
		p.Notify(umad.EventGIDChange)
	}
	m.partition(p)
	if m.isNew || p.SMLID != m.port.LID {
		p.SMLID = m.port.LID
		p.Notify(umad.EventSMChange)
	}
	// The SA holds nothing for a port that has just joined, or that another SM served.
	if p.Node.Switch == nil {
		p.Notify(umad.EventClientReregister)
	}
}

// activate brings up an end port's links. It reads their far ends only if it must, as those cache misses
// would be much of a large fabric's start: a far end can be outside the subnet only if mayLeadOut.
func (m *Manager) activate(end *wire.Port, mayLeadOut bool) {
	if m.of(end).reached != m.sweeps {
		return
	}
	if sw := end.Node.Switch; sw != nil {
		sw.Table.Reroute(m.lids.top())
		sw.Info.PortStateChange, sw.Info.LifeTimeValue = false, wire.SubnetTimeout
		end.SetState(mad.PortActive)
	}
	exits := end.PhysicalPorts()
	for i := range exits {
		p := &exits[i]
		far := m.of(p).swept
		switch {
		case far == nil || p.State == mad.PortActive || mayLeadOut && m.of(far.EndPort()).reached != m.sweeps:
			continue
		case end.Node.Switch == nil && far.Node.Switch != nil:
			m.partitionSwitchPort(far)
		case end.Node.Switch != nil && (p.EnforcesInbound || p.EnforcesOutbound || !slices.Equal(p.PKeys(), wire.DefaultPKeys)):
			m.partitionSwitchPort(p) // it may have faced something else before
		}
		p.SetState(mad.PortActive)
	}
}

// remove drops a port that the SM has lost, and what the SA held for it. Its services run out by lease.
func (m *Manager) remove(p *wire.Port) {
	m.of(p).managed = false
	m.forgetStandby(p)
	m.dropSubscriber(p)
	m.leaveAllGroups(p)
	m.announcePort(smp.TrapGIDOutOfService, p)
}
