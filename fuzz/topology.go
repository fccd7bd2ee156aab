package fuzz

import (
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"pgregory.net/rapid"
)

// A Topology is a generated fabric that prints readably.
type Topology struct{ *fabric.Topology }

// Topologies generates small irregular fabrics for sim.New, of up to 26 nodes. Node 0 is an adapter
// whose port 1 has a cable, and so is where Fabric.Open(0, nil) attaches. There are switches of up
// to 254 ports, routers, adapters with two ports, parallel cables, switches cabled to themselves,
// every width and speed, LMCs, and descriptions with any bytes. The smallest is two adapters.
//
// In a Valid one every cable can be reached from node 0, and no LID is assigned. A NearlyValid one
// may have repeated or reserved LIDs, repeated GUIDs, or a node with no cable. It still passes
// Validate.
func Topologies(v Validity) *rapid.Generator[Topology] {
	growths := rapid.SliceOfN(rapid.Custom(drawGrowth), 0, 24)
	return rapid.Custom(func(t *rapid.T) Topology {
		var b builder
		first := b.add(smp.CA, growth{})
		if steps := growths.Draw(t, ""); len(steps) == 0 {
			b.cable(first, b.add(smp.CA, growth{}), growth{})
		} else {
			b.cable(first, b.add(smp.Switch, growth{}), growth{})
			for _, g := range steps {
				b.grow(g)
			}
		}
		spoil(t, v, &b.Topology, topologyFlaws...)
		return Topology{&b.Topology}
	})
}

// A growth adds a node or a cable. It names switches by any number, so that it still makes sense when
// shrinking removes an earlier one.
type growth struct {
	kind          smp.NodeType // 0 for a cable between switches
	at, other     int
	secondCable   bool
	skipped       int // ports left empty before the cable's
	width         mad.Width
	speed         mad.Speed
	lmc           uint8
	enhancedPort0 bool
	description   *string
}

func drawGrowth(t *rapid.T) growth {
	g := growth{
		kind: oneOf(t, smp.CA, smp.Switch, 0, smp.Switch, smp.CA, smp.Router), at: upTo(t, 23), other: upTo(t, 23),
		secondCable: rarely(t), enhancedPort0: maybe(t),
	}
	if maybe(t) {
		g.width = oneOf(t, mad.Width4x, mad.Width1x, mad.Width2x, mad.Width8x, mad.Width12x)
		g.speed = oneOf(t, mad.SpeedEDR, mad.SpeedSDR, mad.SpeedDDR, mad.SpeedQDR, mad.SpeedFDR10, mad.SpeedFDR, mad.SpeedHDR, mad.SpeedNDR, mad.SpeedXDR)
	}
	if rarely(t) {
		g.skipped = oneOf(t, 1, 2, 3, 5, 127, mostPorts)
	}
	if rarely(t) {
		g.lmc = uint8(upTo(t, 3))
	}
	if rarely(t) {
		g.description = new(drawText(t, len(mad.Text{})))
	}
	return g
}

const mostPorts = 254

// A builder gives nodes their ports as cables need them.
type builder struct {
	fabric.Topology
	switches []fabric.NodeID
}

func (b *builder) grow(g growth) {
	at, other := b.switches[g.at%len(b.switches)], b.switches[g.other%len(b.switches)]
	// Each end of two cables must fit, even if all are on one switch.
	if max(b.Nodes[at].NumPorts(), b.Nodes[other].NumPorts()) > mostPorts-2 {
		return
	}
	if g.kind == 0 {
		b.cable(other, at, g)
		return
	}
	node := b.add(g.kind, g)
	if g.secondCable {
		b.cable(node, other, growth{lmc: g.lmc})
	}
	b.cable(node, at, g)
}

func (b *builder) add(kind smp.NodeType, g growth) fabric.NodeID {
	description := fmt.Sprint(map[smp.NodeType]string{smp.CA: "host", smp.Switch: "switch", smp.Router: "router"}[kind], len(b.Nodes))
	if g.description != nil {
		description = *g.description
	}
	id := b.Add(kind, description, 0)
	if kind == smp.Switch {
		b.Nodes[id].EnhancedPort0 = g.enhancedPort0
		b.switches = append(b.switches, id)
	}
	return id
}

func (b *builder) cable(from, to fabric.NodeID, g growth) {
	link := fabric.Link{A: b.newPort(from, 0, g.lmc), B: b.newPort(to, g.skipped, 0), Width: mad.Width4x, Speed: mad.SpeedEDR}
	if g.width != 0 {
		link.Width, link.Speed = g.width, g.speed
	}
	if err := b.Connect(link); err != nil {
		panic(err) // both ports are new
	}
}

func (b *builder) newPort(id fabric.NodeID, skipped int, lmc uint8) fabric.End {
	n := &b.Nodes[id]
	n.Ports = append(n.Ports, make([]fabric.Port, min(skipped+1, mostPorts-n.NumPorts()))...)
	last := n.NumPorts()
	if n.Type != smp.Switch {
		n.Ports[last] = fabric.Port{GUID: n.GUID + mad.GUID(last), LMC: lmc}
	}
	return fabric.End{Node: id, Port: mad.PortNum(last)}
}

func anyNode(t *rapid.T, topology *fabric.Topology) fabric.NodeID {
	return fabric.NodeID(upTo(t, len(topology.Nodes)-1))
}

var topologyFlaws = []flaw[fabric.Topology]{
	func(t *rapid.T, topology *fabric.Topology) {
		lid := oneOf(t, 1, 3, mad.MaxUnicastLID, mad.MinMulticastLID, mad.PermissiveLID)
		for range 2 {
			topology.EndPort(fabric.End{Node: anyNode(t, topology), Port: 1}).LID = lid
		}
	},
	func(t *rapid.T, topology *fabric.Topology) {
		// Node 0 keeps a GUID of its own, by which a test can find it.
		others := topology.Nodes[1:]
		copied, original := &others[upTo(t, len(others)-1)], others[upTo(t, len(others)-1)].GUID
		for i := range copied.Ports {
			if p := &copied.Ports[i]; p.GUID != 0 {
				p.GUID += original - copied.GUID
			}
		}
		copied.GUID, copied.SystemImageGUID = original, original
	},
	func(t *rapid.T, topology *fabric.Topology) { topology.Add(oneOf(t, smp.CA, smp.Switch), "island", 1) },
}

// GoString lists the nodes and then the cables, which is what rapid prints.
func (t Topology) GoString() string {
	if t.Topology == nil {
		return "no topology"
	}
	var b strings.Builder
	for id, n := range t.Nodes {
		fmt.Fprintf(&b, "\nnode %d: %v %q, GUID %v, ports: %d", id, n.Type, n.Description, n.GUID, n.NumPorts())
		if n.EnhancedPort0 {
			b.WriteString(", enhanced port 0")
		}
		for num, p := range n.Ports {
			if p.LID != 0 || p.LMC != 0 {
				fmt.Fprintf(&b, ", port %d has LID %v and LMC %d", num, p.LID, p.LMC)
			}
		}
	}
	for l := range t.Links() {
		fmt.Fprintf(&b, "\ncable: node %d port %d to node %d port %d, %v %v", l.A.Node, l.A.Port, l.B.Node, l.B.Port, l.Width, l.Speed)
	}
	return b.String()
}
