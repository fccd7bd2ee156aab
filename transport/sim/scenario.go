package sim

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// localGUIDs starts the GUIDs that the simulator makes up, which are locally administered.
const localGUIDs mad.GUID = 0x02 << 56

// Port finds a port of the node that name describes: by its Description or Name in the topology, by
// its own GUID or a port's, or by ibnetdiscover's id for it, such as "H-0002c90300000010". The empty name
// means the topology's first node. A name that fits several nodes is an error that lists them.
//
// Number 0 means the port that has the node's address: port 0 of a switch, and on other nodes the
// one whose GUID was given, or else the first with a cable.
func (f *Fabric) Port(name string, num mad.PortNum) (Port, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, err := f.portByName(name)
	if err != nil {
		return Port{}, err
	}
	if n := p.node; num != 0 {
		if p = n.port(num); p == nil {
			return Port{}, fmt.Errorf("sim: %v has no port %d; its last is %d", n, num, n.numPorts())
		}
	}
	return Port{f, p}, nil
}

func (f *Fabric) portByName(name string) (*port, error) {
	if name == "" {
		return f.nodes[0].mainPort(), nil
	}
	var found []*node
	for _, n := range f.nodes {
		if n.description == name || n.name == name {
			found = append(found, n)
		}
	}
	switch len(found) {
	case 0:
	case 1:
		return found[0].mainPort(), nil
	default:
		return nil, ambiguousNameError(name, found)
	}
	digits := name
	if len(name) > 2 && name[1] == '-' && strings.IndexByte("HSR", name[0]) >= 0 {
		digits = name[2:]
	}
	if guid, err := mad.ParseGUID(digits); err == nil && guid != 0 {
		if p, err := f.portByGUID(guid); err == nil {
			return p, nil
		}
	}
	return nil, fmt.Errorf("sim: no node has the description, name, GUID or id %q", name)
}

func ambiguousNameError(name string, nodes []*node) error {
	const mostListed = 8
	var guids []string
	for _, n := range nodes[:min(len(nodes), mostListed)] {
		guids = append(guids, n.guid.String())
	}
	if len(nodes) > mostListed {
		guids = append(guids, "...")
	}
	return fmt.Errorf("sim: %d nodes are called %q; name one by GUID: %s", len(nodes), name, strings.Join(guids, ", "))
}

// AddNode adds a node with made-up GUIDs and 4x EDR ports, and returns its first physical port. It
// joins the subnet when [Port.Connect] gives it a cable.
func (f *Fabric) AddNode(kind smp.NodeType, description string, ports mad.PortNum) (added Port, err error) {
	var t fabric.Topology
	t.Add(kind, description, ports)
	spec := &t.Nodes[0]
	if err := t.Validate(); err != nil {
		return Port{}, fmt.Errorf("sim: %w", err)
	}
	err = f.change(func() error {
		if kind == smp.Switch && len(f.switches) >= unicastLIDs {
			return fmt.Errorf("sim: the fabric has a switch for each of the %d unicast LIDs", unicastLIDs)
		}
		spec.GUID = localGUIDs | 0xad<<48 | mad.GUID(len(f.nodes))<<8
		spec.SystemImageGUID, spec.EnhancedPort0 = 0, true
		for i := range spec.Ports {
			spec.Ports[i].GUID = 0
		}
		n := new(node)
		f.addNode(n, spec, make([]port, len(spec.Ports)))
		f.byGUID = nil
		for i := range n.ports {
			if f.sm != nil && n.sw == nil {
				n.ports[i].lmc = f.sm.lmc
			}
		}
		added = Port{f, n.port(1)}
		return nil
	})
	return added, err
}

// MoveSM moves the built-in SM and SA to the end port that stands for p, as if a standby there had
// taken over. It keeps the LIDs, forgets all subscriptions, multicast memberships and services,
// and raises umad.EventSMChange and umad.EventClientReregister on the ports. The old SA stops
// answering. Moving the SM to where it is restarts it.
func (f *Fabric) MoveSM(p Port) error {
	m, to, err := f.lockSA(p)
	if err != nil {
		return err
	}
	defer m.moving.Unlock()
	old, oldRedirected := m.sa, m.redirected
	inPlace := old != nil && (old.transport.port == to || oldRedirected != nil && oldRedirected.transport.port == to)
	if inPlace { // the port's SA methods must be free first
		old.stop()
		oldRedirected.stop()
	}
	server, err := m.startSA(to)
	if err != nil {
		return err
	}
	err = f.change(func() error {
		m.sa, m.redirected, m.busy = server, nil, 0
		m.takeOver(to, old)
		return nil
	})
	old.stop()
	oldRedirected.stop()
	return err
}

// RedirectSA starts a second SA with the same records at the end port that stands for p. The one at
// the SM then answers every request with a redirect to it. Redirecting to the SM's port ends that.
func (f *Fabric) RedirectSA(p Port) error {
	m, to, err := f.lockSA(p)
	if err != nil {
		return err
	}
	defer m.moving.Unlock()
	old := m.redirected
	if old != nil && old.transport.port == to {
		return nil
	}
	var server *saServer
	if to != m.sa.transport.port {
		if server, err = m.startSA(to); err != nil {
			return err
		}
	}
	defer old.stop()
	return f.change(func() error {
		m.redirected = server
		return nil
	})
}

// lockSA checks that an SA may start on p, and takes the manager's moving lock if so.
func (f *Fabric) lockSA(p Port) (*manager, *port, error) {
	m := f.sm
	switch {
	case m == nil:
		return nil, nil, errNoSM
	case p.f != f:
		return nil, nil, errForeignPort
	}
	m.moving.Lock()
	to := p.p.endPort()
	err := f.change(func() error {
		if m.sa != nil && to.state == mad.PortDown {
			return fmt.Errorf("sim: %v is down", to)
		}
		return nil
	})
	if err != nil {
		m.moving.Unlock()
		return nil, nil, err
	}
	return m, to, nil
}

// SetSABusy makes the built-in SA answer its next requests, as many as given, with the busy status.
func (f *Fabric) SetSABusy(requests int) error {
	if f.sm == nil {
		return errNoSM
	}
	if requests < 0 {
		return errors.New("sim: the number of requests is negative")
	}
	return f.change(func() error {
		f.sm.busy = requests
		return nil
	})
}
