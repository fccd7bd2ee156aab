package sim

import (
	"cmp"
	"iter"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// A manager is the built-in SM and the data of its SA. It sends no SMPs: it writes to the nodes
// directly, which is why a large subnet is up at once. The fabric's lock guards it.
type manager struct {
	fabric      *Fabric
	port        *port
	mkey, smKey mad.Key
	prefix      uint64
	lmc         uint8
	pkeyPlan    map[*port][]mad.PKey
	otherPKeys  []mad.PKey // of the ports that the plan leaves out

	lids       lidTable
	routes     routes
	sweeps     uint32
	sweepDelay time.Duration
	sweepTimer timer

	groups        groups
	services      []*service
	subscriptions []*subscription

	// moving is held, without the fabric's lock, while an SA starts or stops.
	moving     sync.Mutex
	sa         *saServer
	redirected *saServer // where sa sends its clients, or nil
	busy       int       // requests still to answer with busy
}

func newManager(f *Fabric, cfg *Config) (*manager, error) {
	m := &manager{
		fabric: f, mkey: cfg.MKey, smKey: cmp.Or(cfg.SMKey, defaultSMKey), lmc: cfg.LMC,
		prefix: cmp.Or(cfg.SubnetPrefix, mad.DefaultSubnetPrefix), sweepDelay: cfg.SweepDelay,
	}
	m.sweepTimer.owner = expireFunc(m.sweep)
	m.port = f.defaultPort()
	if peer := m.port.peer; peer != nil && peer.node.sw != nil {
		m.port = peer.endPort()
	}
	if cfg.SM != 0 {
		var err error
		if m.port, err = f.portByGUID(cfg.SM); err != nil {
			return nil, err
		}
	}
	if err := m.planPartitions(cfg.Partitions); err != nil {
		return nil, err
	}
	return m, m.assignLIDs()
}

// assignLIDs keeps the topology's valid LIDs, and numbers the other ports in its order.
func (m *manager) assignLIDs() error {
	for p := range m.fabric.endPorts() {
		if p.node.sw == nil && m.lmc != 0 {
			p.lmc = m.lmc
		}
		if !p.needsLID() || !m.lids.keep(p) {
			p.lid = 0
		}
	}
	for p := range m.fabric.endPorts() {
		if p.needsLID() || p == m.port {
			if err := m.lids.assign(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// subnet yields the end ports that the last sweep reached, in order of LID.
func (m *manager) subnet() iter.Seq[*port] {
	return func(yield func(*port) bool) {
		for lid, p := range m.lids.owners {
			if p != nil && p.managed && int(p.givenLID) == lid && !yield(p) {
				return
			}
		}
	}
}

// byLID returns the port of the subnet that has lid among its LIDs, or nil.
func (m *manager) byLID(lid mad.LID) *port {
	if p := m.lids.owner(lid); p != nil && p.managed {
		return p
	}
	return nil
}

// byGID returns the port of the subnet that has gid, or nil.
func (m *manager) byGID(gid mad.GID) *port {
	if p := m.fabric.guidIndex()[gid.GUID()]; p != nil && p.managed && p.hasGID(gid) {
		return p
	}
	return nil
}

// subnetChanged makes the built-in SM, if there is one, look at the fabric again.
func (f *Fabric) subnetChanged() {
	switch m := f.sm; {
	case m == nil:
	case m.sweepDelay == 0:
		m.sweep()
	case m.sweepTimer.slot == 0:
		f.clock.after(&m.sweepTimer, m.sweepDelay)
	}
}

// sweep configures all that the SM can reach, routes it, and reports who came and went.
func (m *manager) sweep() {
	f := m.fabric
	f.clock.stop(&m.sweepTimer)
	m.sweeps++
	var joined []*port
	reached := m.explore()
	for _, p := range reached {
		if err := m.lids.assign(p); err != nil {
			p.reached = 0
			if f.log != nil {
				f.log.Warn("a port stays out of the subnet", "err", err)
			}
			continue
		}
		if !p.managed || p.smLID != m.port.lid {
			m.configure(p)
		}
		if !p.managed {
			p.managed, joined = true, append(joined, p)
		}
	}
	for _, p := range reached {
		m.activate(p)
	}
	m.routes.rebuild(f.switches)
	m.groups.stale = true

	for p := range m.subnet() {
		if p.reached != m.sweeps {
			m.remove(p)
		}
	}
	for _, p := range joined {
		m.announce(smp.TrapGIDInService, p.gid())
	}
}

// explore returns the end ports that links connect to the SM's, that one first, and notes the links.
// What is out of reach keeps the links it had, and so its routes, as real switches keep their tables.
func (m *manager) explore() []*port {
	m.port.reached = m.sweeps
	reached := []*port{m.port}
	for i := 0; i < len(reached); i++ {
		exits := reached[i].physicalPorts()
		for j := range exits {
			p := &exits[j]
			if old := p.swept; old != nil && old.swept == p && (old != p.peer || p.state == mad.PortDown) {
				old.swept = nil
			}
			if p.swept = nil; p.state == mad.PortDown {
				continue
			}
			p.swept = p.peer
			if far := p.peer.endPort(); far.reached != m.sweeps {
				far.reached = m.sweeps
				reached = append(reached, far)
			}
		}
	}
	return reached
}

// configure gives an end port the subnet's settings.
func (m *manager) configure(p *port) {
	if s := p.settings(); s.MKey != m.mkey {
		info := &p.change().info
		info.MKey, info.MKeyProtectBits = m.mkey, 0
		if m.mkey != 0 {
			info.MKeyProtectBits = protectGetAndSet
		}
	}
	if p.prefix() != m.prefix {
		p.change().info.GIDPrefix = m.prefix
		p.notify(umad.EventGIDChange)
	}
	p.setPKeys(m.plannedPKeys(p))
	if p.smLID != m.port.lid {
		p.smLID = m.port.lid
		p.notify(umad.EventSMChange)
	}
	// The SA holds nothing for a port that has just joined, or that another SM served.
	if p.node.sw == nil {
		p.notify(umad.EventClientReregister)
	}
}

func (m *manager) activate(end *port) {
	if end.reached != m.sweeps {
		return
	}
	if sw := end.node.sw; sw != nil {
		sw.routed, sw.lft = true, nil
		sw.info.LinearFDBTop, sw.info.PortStateChange, sw.info.LifeTimeValue = m.lids.top(), false, subnetTimeout
		end.setState(mad.PortActive)
	}
	exits := end.physicalPorts()
	for i := range exits {
		if p := &exits[i]; p.swept != nil && p.swept.endPort().reached == m.sweeps {
			p.setState(mad.PortActive)
		}
	}
}

// remove drops a port that the SM has lost, and what the SA held for it. Its services run out by lease.
func (m *manager) remove(p *port) {
	p.managed = false
	m.dropSubscriptions(func(s *subscription) bool { return s.port == p })
	m.leaveAllGroups(p)
	m.announce(smp.TrapGIDOutOfService, p.gid())
}

// takeOver starts afresh on a port, as a standby SM does, and tells every client to register again.
func (m *manager) takeOver(p *port, old *saServer) {
	if old != nil {
		m.port.host.managers--
	}
	m.port = p
	m.dropSubscriptions(func(*subscription) bool { return true })
	m.services = nil
	m.resetGroups()
	for member := range m.subnet() {
		member.smLID = 0
	}
	p.host.managers++
	m.sweep()
}

func (m *manager) smInfo(trusted bool) smp.SMInfo {
	// A master's count keeps rising, which is how a standby knows that it lives.
	info := smp.SMInfo{GUID: m.port.guid, ActCount: m.sweeps + uint32(m.fabric.clock.now()/time.Second), SMState: smp.SMMaster}
	if trusted {
		info.SMKey = m.smKey
	}
	return info
}
