package sim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

const (
	defaultWidth = mad.Width4x
	defaultSpeed = mad.SpeedEDR
)

// checkTopology refuses what cannot be simulated, before any memory is spent on it.
func checkTopology(t *fabric.Topology, cfg *Config) error {
	if t == nil {
		return errors.New("sim: the topology is nil")
	}
	if err := t.Validate(); err != nil {
		return fmt.Errorf("sim: %w", err)
	}
	ports, lids := 0, 0
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if n.VendorID >= 1<<24 {
			return fmt.Errorf("sim: %q has vendor ID %#x, which does not fit in 24 bits", n.Description, uint32(n.VendorID))
		}
		for num := range n.Ports {
			p := &n.Ports[num]
			if err := cmp.Or(checkRate(p.Width, p.Speed), checkRate(p.BestWidth, p.BestSpeed)); err != nil {
				return fmt.Errorf("sim: %q port %d: %w", n.Description, num, err)
			}
			lmc := p.LMC
			switch {
			case n.Type == smp.Switch && num != 0, n.Type != smp.Switch && !p.Linked():
				continue
			case cfg.NoSM:
				lmc = 0
			case n.Type != smp.Switch:
				lmc = cmp.Or(cfg.LMC, lmc)
			}
			ports, lids = ports+1, lids+1<<lmc
		}
	}
	if lids > unicastLIDs {
		return fmt.Errorf("sim: the topology's %d end ports need %d LIDs, but a subnet has %d unicast LIDs", ports, lids, unicastLIDs)
	}
	return nil
}

// checkRate accepts one known width and one known speed, or 0 for either.
func checkRate(w mad.Width, s mad.Speed) error {
	if w != w.Widest() {
		return fmt.Errorf("%v is not one known width", w)
	}
	if s != s.Fastest() {
		return fmt.Errorf("%v is not one known speed", s)
	}
	return nil
}

// build makes the nodes in three allocations, however many there are, and brings their links up.
func (f *Fabric) build(t *fabric.Topology, keepLIDs bool) {
	total := 0
	for i := range t.Nodes {
		total += len(t.Nodes[i].Ports)
		if t.Nodes[i].Type != smp.Switch {
			total--
		}
	}
	nodes, ports := make([]node, len(t.Nodes)), make([]port, total)
	f.nodes = make([]*node, 0, len(nodes))
	for i := range nodes {
		ports = f.addNode(&nodes[i], &t.Nodes[i], ports)
	}
	for i, n := range f.nodes {
		for j := range n.ports {
			p := &n.ports[j]
			spec := &t.Nodes[i].Ports[p.num]
			if spec.Linked() {
				p.peer = f.nodes[spec.Peer.Node].port(spec.Peer.Port)
			}
			if keepLIDs && p.isEndPort() {
				p.lid, p.lmc = spec.LID, spec.LMC
			}
		}
	}
	for _, n := range f.nodes {
		for j := range n.ports {
			if p := &n.ports[j]; p.peer != nil && p.state == mad.PortDown && p.negotiate() {
				p.state, p.peer.state = mad.PortInit, mad.PortInit
			}
		}
	}
}

// addNode makes n the node that spec describes, without cables. It takes the node's ports from the
// start of spare, and returns the rest.
func (f *Fabric) addNode(n *node, spec *fabric.Node, spare []port) []port {
	*n = node{
		guid: spec.GUID, systemGUID: cmp.Or(spec.SystemImageGUID, spec.GUID), description: spec.Description, name: spec.Name,
		vendor: spec.VendorID, device: spec.DeviceID, kind: spec.Type,
	}
	f.nodes = append(f.nodes, n)
	first := 1
	if spec.Type == smp.Switch {
		first, n.sw = 0, newSwitch(uint16(len(f.switches)), spec.EnhancedPort0)
		f.switches = append(f.switches, n)
	}
	count := len(spec.Ports) - first
	n.ports = spare[:count:count]

	for i := range n.ports {
		p, s := &n.ports[i], &spec.Ports[first+i]
		*p = port{node: n, num: mad.PortNum(first + i), state: mad.PortDown}
		if p.isEndPort() {
			p.guid = cmp.Or(s.GUID, n.guid+mad.GUID(p.num))
		}
		if s.Linked() {
			p.equip(s)
			n.widths, n.speeds = n.widths|p.widths, n.speeds|p.speeds
		}
	}
	if n.widths == 0 {
		n.widths, n.speeds = widthsUpTo(defaultWidth), speedsUpTo(defaultSpeed)
	}
	// A port without a cable is as good as the node's best.
	for i := range n.ports {
		if p := &n.ports[i]; p.widths == 0 {
			p.widths, p.speeds = n.widths, n.speeds
			p.width, p.speed = p.widths.Widest(), p.speeds.Fastest()
		}
	}
	if n.sw != nil {
		n.ports[0].state = mad.PortActive // a base port 0 has no state of its own
		if spec.EnhancedPort0 {
			n.ports[0].state = mad.PortInit
		}
	}
	return spare[count:]
}

// equip makes p support what the topology says, and nothing better. If its link runs below that, the
// cable is to blame.
func (p *port) equip(s *fabric.Port) {
	p.width, p.speed = cmp.Or(s.Width, defaultWidth), cmp.Or(s.Speed, defaultSpeed)
	bestWidth := s.BestWidth
	if p.width == mad.Width1x { // in practice a 4x port that lost lanes, which topology text cannot say
		bestWidth = cmp.Or(bestWidth, mad.Width4x)
	}
	p.widths, p.speeds = widthsUpTo(p.width)|widthsUpTo(bestWidth), speedsUpTo(p.speed)|speedsUpTo(s.BestSpeed)
	if p.speeds >= mad.SpeedHDR && p.widths&mad.Width4x != 0 {
		p.widths |= mad.Width2x
	}
	if bestWidth != 0 {
		p.cableWidth = p.width
	}
	if s.BestSpeed != 0 {
		p.cableSpeed = p.speed
	}
}

// widthsUpTo returns best and the narrower widths that come with it. 2x is a later addition.
func widthsUpTo(best mad.Width) mad.Width {
	switch best {
	case 0:
		return 0
	case mad.Width2x:
		return mad.Width1x | mad.Width2x
	}
	return best | (best - 1)
}

// speedsUpTo returns best and the standard speeds below it, of which FDR10 is not one.
func speedsUpTo(best mad.Speed) mad.Speed {
	if best == 0 {
		return 0
	}
	return best | (best-1)&^mad.SpeedFDR10
}
