package subnet

import (
	"math"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A view is a copy of all that decides a path, taken at one moment. It never changes, so a query
// works through it without the fabric's lock.
type view struct {
	revision uint64       // of the fabric
	links    []link       // by the ports' Index
	switches []switchView // by switch index
	routes   *routes
	// asRouted says that every switch forwards as routes does, with no entry from elsewhere.
	asRouted bool
}

type switchView struct {
	table wire.ForwardingTable
	links []link // by port number
}

// A link is one port's end of its cable. It repeats what a walk needs of the far end, which spares a
// long route several cache misses at each hop.
type link struct {
	far       *wire.Port // if the link was up at the last sweep
	farSwitch uint16     // its index, or notASwitch
	capacity
	farMTU mad.MTU
	num    mad.PortNum
}

const notASwitch = math.MaxUint16

// A capacity is what a port, or a whole route, can carry.
type capacity struct {
	speed mad.Speed
	width mad.Width
	mtu   mad.MTU
}

func (c capacity) gbps() float64 { return float64(c.width.Lanes()) * c.speed.Gbps() }

func (c *capacity) lowerTo(other capacity) {
	if (other.speed != c.speed || other.width != c.width) && other.gbps() < c.gbps() {
		c.speed, c.width = other.speed, other.width
	}
	c.mtu = min(c.mtu, other.mtu)
}

func switchIndex(p *wire.Port) uint16 {
	if sw := p.Node.Switch; sw != nil {
		return sw.Index
	}
	return notASwitch
}

// view returns a view of the fabric as it is now, which is the last one if nothing has changed.
func (m *Manager) view() *view {
	f := m.fabric
	if v := m.lastView; v != nil && v.revision == f.Revision() {
		return v
	}
	v := &view{revision: f.Revision(), links: make([]link, f.NumPorts), switches: make([]switchView, len(f.Switches)), routes: m.routes, asRouted: true}
	for _, n := range f.Nodes {
		links := v.links[n.Ports[0].Index:][:len(n.Ports)]
		for i := range links {
			p, l := &n.Ports[i], &links[i]
			*l = link{far: m.of(p).swept, capacity: capacity{p.Speed, p.Width, p.MTU()}, num: p.Num}
			if l.far != nil {
				l.farSwitch, l.farMTU = switchIndex(l.far), l.far.MTU()
			}
		}
		if n.Switch != nil {
			v.switches[n.Switch.Index] = switchView{n.Switch.Table.Clone(), links}
			v.asRouted = v.asRouted && n.Switch.Table.IsRoutedUpTo(mad.LID(len(m.routes.lastSteps)-1))
		}
	}
	m.lastView = v
	return v
}

func (v *view) link(p *wire.Port) *link { return &v.links[p.Index] }

// exit returns the link of the first of an adapter port's planes that is up, or nil.
func (v *view) exit(p *wire.Port) *link {
	planes := p.PhysicalPorts()
	for i := range planes {
		if l := v.link(&planes[i]); l.far != nil {
			return l
		}
	}
	return nil
}

// A walker follows routes through a view, for one query. Unlike a packet it moves no counter.
type walker struct {
	*view
	router router
	route  []*link
}

func (v *view) walker() *walker { return &walker{view: v, router: router{routes: v.routes}} }

// follow returns the links by which the route to dlid leaves each node, and reports whether it ends at
// dst. They are valid until the next call.
func (w *walker) follow(src, dst *wire.Port, dlid mad.LID) ([]*link, bool) {
	if src == dst {
		return nil, true
	}
	w.route = w.route[:0]
	at, goal := switchIndex(src), switchIndex(dst)
	// A route that passes more switches than there are goes in a circle.
	for range len(w.switches) + 1 {
		var out *link
		if at == notASwitch {
			out = w.exit(src)
		} else {
			sw := &w.switches[at]
			if num := int(sw.table.NextHop(&w.router, at, dlid)); num < len(sw.links) {
				out = &sw.links[num]
			}
		}
		if out == nil || out.far == nil {
			break
		}
		w.route = append(w.route, out)
		if at = out.farSwitch; at == notASwitch {
			return w.route, out.far.Lead() == dst
		} else if at == goal {
			return w.route, true
		}
	}
	return nil, false
}

// leadsBack reports whether slid is routed from dst to src, given that follow found the way there.
// The SM's own routes use cables both ways, which spares most queries the walk.
func (w *walker) leadsBack(src, dst *wire.Port, slid mad.LID) bool {
	if w.asRouted && !src.HasPlanes() && !dst.HasPlanes() && int(slid) < len(w.routes.lastSteps) {
		last := src
		if src.Node.Switch == nil {
			last = w.link(src).far
		}
		if last != nil && w.routes.lastSteps[slid] == (step{switchIndex(last), last.Num}) {
			return true
		}
	}
	_, ok := w.follow(dst, src, slid)
	return ok
}
