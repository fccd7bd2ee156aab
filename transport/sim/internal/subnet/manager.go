// Package subnet is the simulator's built-in SM and SA: LIDs, routes, partitions, multicast groups,
// services, subscriptions, and the sources of the SA's records.
//
// Unless a function says otherwise, its caller holds the fabric's lock. No query holds that for long:
// paths and forwarding tables are worked out from a view, and other tables release it as they go.
package subnet

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// Config has the fields of sim.Config that concern the SM, which explains them.
type Config struct {
	SM           mad.GUID
	SweepDelay   time.Duration
	LMC          uint8
	SubnetPrefix uint64
	MKey, SMKey  mad.Key
	Partitions   []Partition

	// Open gives the SA a Transport on an end port. It is called with the fabric locked.
	Open func(*wire.Port) umad.Transport
}

const defaultSMKey = 1

// A Manager is the built-in SM and the data of its SA. It sends no SMPs: it writes to the nodes
// directly, which is why a large subnet is up at once. The fabric's lock guards it.
type Manager struct {
	fabric  *wire.Fabric
	agents  *device.Agents
	open    func(*wire.Port) umad.Transport
	life    context.Context
	endLife context.CancelFunc
	running sync.WaitGroup // the goroutines that send Reports

	port        *wire.Port
	mkey, smKey mad.Key
	prefix      uint64
	lmc         uint8
	pkeyPlan    map[*wire.Port]wire.PKeyTable
	otherPKeys  wire.PKeyTable // of the ports that the plan leaves out

	ports      []portRecord // by the ports' Index
	lids       lidTable
	routes     *routes
	lastView   *view
	sweeps     uint32
	sweepDelay time.Duration
	sweepTimer wire.Timer

	groups        groups
	services      []*service
	subscriptions []*subscription

	// moving is held, without the fabric's lock, while an SA starts or stops.
	moving     sync.Mutex
	sa         *saServer
	redirected *saServer // where sa sends its clients, or nil
	busy       int       // requests still to answer with busy
}

// A portRecord is what the SM knows of one port.
type portRecord struct {
	swept   *wire.Port // its peer, if the link was up at the last sweep
	reached uint32     // the last sweep that did
	managed bool       // it is an end port of the subnet
}

func (m *Manager) of(p *wire.Port) *portRecord { return &m.ports[p.Index] }

// New starts an SM and its SA, and brings the subnet up. Call it without the fabric's lock,
// before anything else uses the fabric.
func New(f *wire.Fabric, agents *device.Agents, cfg *Config) (*Manager, error) {
	m := &Manager{
		fabric: f, agents: agents, open: cfg.Open, mkey: cfg.MKey, smKey: cmp.Or(cfg.SMKey, defaultSMKey), lmc: cfg.LMC,
		prefix: cmp.Or(cfg.SubnetPrefix, mad.DefaultSubnetPrefix), sweepDelay: cfg.SweepDelay,
		ports: make([]portRecord, f.NumPorts), lids: lidTable{given: make([]mad.LID, f.NumPorts)},
	}
	m.sweepTimer.Owner = wire.ExpireFunc(m.sweep)
	m.port = f.DefaultPort()
	if peer := m.port.Peer; peer != nil && peer.Node.Switch != nil {
		m.port = peer.EndPort()
	}
	if cfg.SM != 0 {
		var err error
		if m.port, err = f.PortByGUID(cfg.SM); err != nil {
			return nil, err
		}
	}
	if err := m.planPartitions(cfg.Partitions); err != nil {
		return nil, err
	}
	if err := m.assignLIDs(); err != nil {
		return nil, err
	}
	agents.Manager = m
	m.life, m.endLife = context.WithCancel(context.Background())
	if err := m.Move(m.port); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close stops the SA and its Reports. Call it without the fabric's lock, once the fabric is closed.
func (m *Manager) Close() {
	m.moving.Lock()
	defer m.moving.Unlock()
	m.endLife()
	m.sa.stop()
	m.redirected.stop()
	m.running.Wait()
}

// AddNode makes room for a node that the fabric has just gained.
func (m *Manager) AddNode(n *wire.Node) {
	for i := range n.Ports {
		m.ports, m.lids.given = append(m.ports, portRecord{}), append(m.lids.given, 0)
		if n.Switch == nil {
			n.Ports[i].LMC = m.lmc
		}
	}
}

// AssignLID makes sure that an end port that is about to get a cable has a LID.
func (m *Manager) AssignLID(p *wire.Port) error { return m.lids.assign(p) }

// WouldAdoptLID implements [device.Manager].
func (m *Manager) WouldAdoptLID(p *wire.Port) bool { return m.lids.available(p, int(p.LID)) }

// TakeTrap implements [device.Manager].
func (m *Manager) TakeTrap(from *wire.Port, n *mad.Notice) bool {
	if !m.port.Owns(from.SMLID) {
		return false
	}
	if m.of(from).managed {
		n.IssuerGID = from.GID()
		m.report(n, from)
	}
	return true
}

// SMInfo implements [device.Manager].
func (m *Manager) SMInfo(at *wire.Port, key mad.Key) (smp.SMInfo, bool) {
	return m.smInfo(key == m.smKey), at == m.port
}

func (m *Manager) smInfo(trusted bool) smp.SMInfo {
	// A master's count keeps rising, which is how a standby knows that it lives.
	info := smp.SMInfo{GUID: m.port.GUID, ActCount: m.sweeps + uint32(m.fabric.Clock.Now()/time.Second), SMState: smp.SMMaster}
	if trusted {
		info.SMKey = m.smKey
	}
	return info
}

// subnet yields the end ports that the last sweep reached, in order of LID.
func (m *Manager) subnet() iter.Seq[*wire.Port] {
	return func(yield func(*wire.Port) bool) {
		for lid, p := range m.lids.owners {
			if p != nil && m.of(p).managed && int(m.lids.given[p.Index]) == lid && !yield(p) {
				return
			}
		}
	}
}

// byLID returns the port of the subnet that has lid among its LIDs, or nil.
func (m *Manager) byLID(lid mad.LID) *wire.Port {
	if p := m.lids.owner(lid); p != nil && m.of(p).managed {
		return p
	}
	return nil
}

// byGID returns the port of the subnet that has gid, or nil.
func (m *Manager) byGID(gid mad.GID) *wire.Port {
	if p := m.fabric.GUIDIndex()[gid.GUID()]; p != nil && m.of(p).managed && p.HasGID(gid) {
		return p
	}
	return nil
}
