package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// Limits on a topology, whether it is built, read or discovered.
const (
	maxNodes     = 1 << 17
	maxPorts     = 1 << 21 // of all nodes together
	maxNodePorts = 254
	maxLMC       = 7
	maxText      = 1024 // bytes of a description, name or message
)

func checkSize(nodes, ports int) error {
	if nodes > maxNodes {
		return fmt.Errorf("more than the limit of %d nodes", maxNodes)
	}
	if ports > maxPorts {
		return fmt.Errorf("more than the limit of %d ports", maxPorts)
	}
	return nil
}

// A Topology is a fabric's nodes and the cables between them. The zero value is empty and ready for
// [Topology.Add]. Any number of goroutines may read a Topology that none is changing.
//
// Store one with [Topology.WriteJSON] or [Topology.WriteText]: [Read] does not take what json.Marshal
// makes of it.
type Topology struct {
	Nodes []Node
	// Failures lists what discovery could not read. A topology that has any is partial.
	Failures []Failure
}

// A NodeID is an index into [Topology.Nodes]. GUIDs cannot serve, as a faulty fabric repeats them.
type NodeID int32

// A Node is a switch, a channel adapter or a router.
type Node struct {
	GUID            mad.GUID
	SystemImageGUID mad.GUID
	// Description is text from the fabric: it may hold any bytes, and need not be unique.
	Description string
	// Name is the node's name in a node-name map, if it has one.
	Name string
	// Ports is indexed by port number. Ports[0] is a switch's management port, which holds the
	// switch's port GUID and LID; on other nodes it is unused.
	Ports         []Port
	VendorID      mad.OUI
	DeviceID      uint16
	Type          smp.NodeType
	EnhancedPort0 bool
}

// A Port is one port of a node. A zero field is unknown or does not apply.
type Port struct {
	// GUID, LID and LMC are set on a switch's port 0 and on the ports of other nodes.
	GUID mad.GUID
	// Peer is the other end of the cable, or the zero End.
	Peer End
	LID  mad.LID
	LMC  uint8
	// State is the logical state. Files from ibnetdiscover do not record it.
	State mad.PortState
	// Width and Speed are what the link runs at.
	Width mad.Width
	Speed mad.Speed
	// BestWidth and BestSpeed are the best that both ends of the link support. They are zero
	// unless the link runs below that.
	BestWidth mad.Width
	BestSpeed mad.Speed
}

// An End names one port of one node.
type End struct {
	Node NodeID
	Port mad.PortNum
}

// A Link is a cable between two ports.
type Link struct {
	A, B  End
	Width mad.Width
	Speed mad.Speed
}

// Linked reports whether the port's peer is known.
func (p *Port) Linked() bool { return p.Peer.Port != 0 }

// NumPorts returns the number of physical ports.
func (n *Node) NumPorts() int { return max(len(n.Ports)-1, 0) }

// IsHost reports whether the node is an adapter in a computer. The aggregation node that is built into
// recent switches is an adapter too, but no program runs on it.
func (n *Node) IsHost() bool {
	const aggregationNode = 0xcf09 // some files give only its description
	return n.Type == smp.CA && n.DeviceID != aggregationNode && !strings.HasSuffix(n.Description, "Technologies Aggregation Node")
}

// Port returns the port at e. It panics if there is none.
func (t *Topology) Port(e End) *Port { return &t.Nodes[e.Node].Ports[e.Port] }

// EndPort returns the port whose GUID and LID address e: port 0 of a switch, and otherwise e itself.
func (t *Topology) EndPort(e End) *Port { return t.Port(t.addressed(e)) }

func (t *Topology) addressed(e End) End {
	if t.Nodes[e.Node].Type == smp.Switch {
		e.Port = 0
	}
	return e
}

// Add appends a node with unconnected ports. It makes up GUIDs from the node's ID, so they differ from
// those of other added nodes. Set anything else through t.Nodes.
func (t *Topology) Add(typ smp.NodeType, description string, ports mad.PortNum) NodeID {
	id := NodeID(len(t.Nodes))
	guid := 0x02<<56 | mad.GUID(id+1)<<8 // locally administered, with room for 254 port GUIDs above it
	t.Nodes = append(t.Nodes, newNode(typ, guid, description, make([]Port, int(ports)+1)))
	return id
}

// newNode numbers port GUIDs as ibsim does.
func newNode(typ smp.NodeType, guid mad.GUID, description string, ports []Port) Node {
	if typ == smp.Switch {
		ports[0].GUID = guid
	} else {
		for p := 1; p < len(ports); p++ {
			ports[p].GUID = guid + mad.GUID(p)
		}
	}
	return Node{Type: typ, GUID: guid, SystemImageGUID: guid, Description: description, Ports: ports}
}

// Connect cables two free ports together.
func (t *Topology) Connect(l Link) error {
	for _, e := range [...]End{l.A, l.B} {
		switch {
		case e.Node < 0 || int(e.Node) >= len(t.Nodes):
			return fmt.Errorf("fabric: no node has ID %d", e.Node)
		case e.Port == 0 || !t.has(e):
			return fmt.Errorf("fabric: %s has no port %d to cable", t.nodeText(e.Node), e.Port)
		case t.Port(e).Linked():
			return fmt.Errorf("fabric: %s is already cabled to %s", t.endText(e), t.endText(t.Port(e).Peer))
		}
	}
	if l.A == l.B {
		return fmt.Errorf("fabric: %s cannot be cabled to itself", t.endText(l.A))
	}
	t.join(l)
	return nil
}

func (t *Topology) join(l Link) {
	a, b := t.Port(l.A), t.Port(l.B)
	a.Peer, a.Width, a.Speed = l.B, l.Width, l.Speed
	b.Peer, b.Width, b.Speed = l.A, l.Width, l.Speed
}

// Links yields each cable once, in the order of its first end.
func (t *Topology) Links() iter.Seq[Link] {
	return func(yield func(Link) bool) {
		for e, p := range t.ports() {
			if p.Linked() && e.compare(p.Peer) < 0 && !yield(Link{A: e, B: p.Peer, Width: p.Width, Speed: p.Speed}) {
				return
			}
		}
	}
}

// ports yields every port, port 0 of switches included.
func (t *Topology) ports() iter.Seq2[End, *Port] {
	return func(yield func(End, *Port) bool) {
		for i := range t.Nodes {
			n := &t.Nodes[i]
			for p := range n.Ports {
				if (p != 0 || n.Type == smp.Switch) && !yield(End{NodeID(i), mad.PortNum(p)}, &n.Ports[p]) {
					return
				}
			}
		}
	}
}

func (e End) compare(f End) int {
	return cmp.Or(cmp.Compare(e.Node, f.Node), cmp.Compare(e.Port, f.Port))
}

func (t *Topology) has(e End) bool {
	return e.Node >= 0 && int(e.Node) < len(t.Nodes) && int(e.Port) < len(t.Nodes[e.Node].Ports)
}

// Validate reports the first fault in the structure of a topology that was built or edited by hand:
// an unknown node type, a bad port count or LMC, or a cable that its two ends disagree about.
// Repeated GUIDs and LIDs are faults of a fabric, not of its description, and pass.
func (t *Topology) Validate() error {
	if len(t.Nodes) == 0 {
		return errors.New("fabric: the topology has no nodes")
	}
	total := 0
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if err := n.validate(); err != nil {
			return fmt.Errorf("fabric: node %.80q (%v) %w", n.label(), n.GUID, err)
		}
		if peer := n.Ports[0].Peer; peer.Port != 0 {
			return fmt.Errorf("fabric: port 0 of %s cannot be cabled to port %d of node %d", t.nodeText(NodeID(i)), peer.Port, peer.Node)
		}
		total += n.NumPorts()
	}
	if err := checkSize(len(t.Nodes), total); err != nil {
		return fmt.Errorf("fabric: %w", err)
	}
	for e, p := range t.ports() {
		switch {
		case p.LMC > maxLMC:
			return fmt.Errorf("fabric: %s has LMC %d, above %d", t.endText(e), p.LMC, maxLMC)
		case !p.Linked():
		case p.Peer == e || !t.has(p.Peer):
			return fmt.Errorf("fabric: %s cannot be cabled to port %d of node %d", t.endText(e), p.Peer.Port, p.Peer.Node)
		case t.Port(p.Peer).Peer != e:
			return fmt.Errorf("fabric: %s is cabled to %s, which is not cabled back", t.endText(e), t.endText(p.Peer))
		}
	}
	for _, f := range t.Failures {
		if !t.has(f.At) || !isWord(string(f.Fault)) {
			return fmt.Errorf("fabric: failure %q has no port of the topology, or no one-word Fault", f.message())
		}
	}
	return nil
}

// validate's error continues a sentence that names the node.
func (n *Node) validate() error {
	switch {
	case !isKnownType(n.Type):
		return fmt.Errorf("has the node type %d, not 1, 2 or 3", uint8(n.Type))
	case n.NumPorts() < 1 || n.NumPorts() > maxNodePorts:
		return fmt.Errorf("has %d ports, not 1 to %d", n.NumPorts(), maxNodePorts)
	case max(len(n.Description), len(n.Name)) > maxText:
		return fmt.Errorf("has a name or description above the limit of %d bytes", maxText)
	}
	return nil
}

func isKnownType(typ smp.NodeType) bool { return slices.Contains(typeOrder, typ) }

// isWord reports whether s reads back from topology text as one word.
func isWord(s string) bool { return s != "" && !strings.ContainsFunc(s, textio.IsBlank) }

func (n *Node) label() string { return cmp.Or(n.Name, n.Description) }

func (t *Topology) nodeText(id NodeID) string {
	return fmt.Sprintf("%q (%v)", t.Nodes[id].label(), t.Nodes[id].GUID)
}

func (t *Topology) endText(e End) string {
	return fmt.Sprintf("%s port %d", t.nodeText(e.Node), e.Port)
}
