// Package topofile reads and writes the files that describe a fabric, a format to a file:
// ibnetdiscover's text and ports report, the .lst of OpenSM and ibdiagnet, JSON, Graphviz DOT and
// node-name maps. Package fabric is its only user, and documents what it accepts.
//
// Its [Topology] mirrors fabric's, which it cannot import.
package topofile

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// Limits on a topology, whether it is built, read or discovered.
const (
	maxNodes     = 1 << 17
	maxPorts     = 1 << 21 // of all nodes together
	MaxNodePorts = 254
	MaxLMC       = 7
	MaxText      = 1024 // bytes of a description, name or message
)

// CheckSize reports a topology that is above the limits.
func CheckSize(nodes, ports int) error {
	if nodes > maxNodes {
		return fmt.Errorf("more than the limit of %d nodes", maxNodes)
	}
	if ports > maxPorts {
		return fmt.Errorf("more than the limit of %d ports", maxPorts)
	}
	return nil
}

// A Topology is what a file says. The writers need a valid one, with nodes that share a GUID side by side.
type Topology struct {
	Nodes    []Node
	Failures []Failure
	State    *State // nil unless the file is a snapshot or a .db_csv
}

// A NodeID is an index into [Topology.Nodes].
type NodeID int32

// A Node is a switch, a channel adapter or a router.
type Node struct {
	Type                  smp.NodeType
	GUID, SystemImageGUID mad.GUID
	Description, Name     string
	VendorID              mad.OUI
	DeviceID              uint16
	EnhancedPort0         bool
	Ports                 []Port // by number, from 0
}

// A Port is one port of a node.
type Port struct {
	GUID             mad.GUID
	Peer             End
	LID              mad.LID
	LMC              uint8
	State            mad.PortState
	Width, BestWidth mad.Width
	Speed, BestSpeed mad.Speed
}

// An End names one port of one node.
type End struct {
	Node NodeID
	Port mad.PortNum
}

// A Failure is something that discovery could not read.
type Failure struct {
	Fault   string
	At      End
	Route   smp.Route
	Message string
}

func (p *Port) linked() bool { return p.Peer.Port != 0 }

func (p *Port) rate() Rate { return Rate{p.Width, p.Speed} }

func (n *Node) numPorts() int { return len(n.Ports) - 1 }

func (n *Node) label() string { return cmp.Or(n.Name, n.Description) }

func (t *Topology) port(e End) *Port { return &t.Nodes[e.Node].Ports[e.Port] }

// endPort returns the port whose GUID and LID address e.
func (t *Topology) endPort(e End) *Port {
	if t.Nodes[e.Node].Type == smp.Switch {
		e.Port = 0
	}
	return t.port(e)
}

// links yields the first end of each cable.
func (t *Topology) links() iter.Seq2[End, *Port] {
	return func(yield func(End, *Port) bool) {
		for i := range t.Nodes {
			for num := range t.Nodes[i].Ports {
				e := End{NodeID(i), mad.PortNum(num)}
				p := t.port(e)
				if first := e.Node < p.Peer.Node || e.Node == p.Peer.Node && e.Port < p.Peer.Port; first && p.linked() && !yield(e, p) {
					return
				}
			}
		}
	}
}

// IDPrefix returns the letter that starts ibnetdiscover's node ids, or 0 for an unknown type.
func IDPrefix(typ smp.NodeType) byte {
	switch typ {
	case smp.Switch:
		return 'S'
	case smp.CA:
		return 'H'
	case smp.Router:
		return 'R'
	}
	return 0
}

// id returns the id that ibnetdiscover gives a node.
func (n *Node) id() string {
	id := []byte("?-0000000000000000")
	digits := strconv.AppendUint(make([]byte, 0, 16), uint64(n.GUID), 16)
	id[0] = IDPrefix(n.Type)
	copy(id[len(id)-len(digits):], digits)
	return string(id)
}

// ids returns an id for each node. A repeated GUID gets a suffix, so that they are unique.
func (t *Topology) ids() []string {
	ids := make([]string, len(t.Nodes))
	copies := 0
	for i := range t.Nodes {
		n := &t.Nodes[i]
		ids[i] = n.id()
		if i > 0 && t.Nodes[i-1].GUID == n.GUID && t.Nodes[i-1].Type == n.Type {
			copies++
			ids[i] += "-" + strconv.Itoa(copies+1)
		} else {
			copies = 0
		}
	}
	return ids
}

// Count returns "1 link" or "2 links".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
