package subnet

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A view is a copy of all that decides a path, taken at one moment. It never changes, so a query
// works through it without the fabric's lock.
type view struct {
	revision uint64                 // of the fabric
	links    []link                 // by the ports' Index
	tables   []wire.ForwardingTable // by switch index
	routes   *routes
}

// A link is one port's end of its cable.
type link struct {
	far   *wire.Port // if the link was up at the last sweep
	speed mad.Speed
	width mad.Width
	mtu   mad.MTU
}

func (l *link) gbps() float64 { return float64(l.width.Lanes()) * l.speed.Gbps() }

// view returns a view of the fabric as it is now, which is the last one if nothing has changed.
func (m *Manager) view() *view {
	f := m.fabric
	if v := m.lastView; v != nil && v.revision == f.Revision() {
		return v
	}
	v := &view{revision: f.Revision(), links: make([]link, f.NumPorts), tables: make([]wire.ForwardingTable, len(f.Switches)), routes: m.routes}
	for _, n := range f.Nodes {
		for i := range n.Ports {
			p := &n.Ports[i]
			v.links[p.Index] = link{m.of(p).swept, p.Speed, p.Width, p.MTU()}
		}
		if n.Switch != nil {
			v.tables[n.Switch.Index] = n.Switch.Table.Clone()
		}
	}
	m.lastView = v
	return v
}

func (v *view) link(p *wire.Port) *link { return &v.links[p.Index] }

// follow calls visit with the ports by which each hop of a route leaves and arrives, and reports whether
// the route reaches dst. Unlike a packet it moves no counter.
func (v *view) follow(src, dst *wire.Port, dlid mad.LID, visit func(out, in *wire.Port)) bool {
	at := src
	for hops := 0; at.EndPort() != dst; hops++ {
		var out *wire.Port
		if sw := at.Node.Switch; sw != nil {
			out = at.Node.Port(v.tables[sw.Index].NextHop(v.routes, sw.Index, dlid))
		} else if hops == 0 {
			out = v.exit(at)
		}
		if out == nil || v.link(out).far == nil || hops == wire.MaxRoutedHops {
			return false
		}
		at = v.link(out).far
		visit(out, at)
	}
	return true
}

// exit returns the first of an adapter port's planes that is up, or nil.
func (v *view) exit(p *wire.Port) *wire.Port {
	planes := p.PhysicalPorts()
	for i := range planes {
		if v.link(&planes[i]).far != nil {
			return &planes[i]
		}
	}
	return nil
}
