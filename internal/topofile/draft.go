package topofile

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A draft is a topology being read. Files name nodes before they declare them, so cables are joined last.
type draft struct {
	t        Topology
	ids      map[string]NodeID
	nodes    []declaration // by NodeID
	ports    int
	halves   []halfLink
	failures []filedFailure
}

type declaration struct {
	id   string
	line int
}

// A portRef is a port as a file names it.
type portRef struct {
	id   string
	port mad.PortNum
}

func (r portRef) String() string { return fmt.Sprintf("%.80q port %d", r.id, r.port) }

// A halfLink is what one end says about a cable.
type halfLink struct {
	line       int
	from, to   portRef
	rate, best Rate
	toGUID     mad.GUID
}

type filedFailure struct {
	line int
	at   portRef
	Failure
}

func (d *draft) addNode(line int, id string, n Node, ports int) (NodeID, error) {
	if first, ok := d.ids[id]; ok {
		return 0, errorAt(line, "node %.80q was already declared on line %d: does the file hold two topologies?", id, d.nodes[first].line)
	}
	if ports < 1 || ports > MaxNodePorts {
		return 0, errorAt(line, "node %.80q has %d ports, not 1 to %d", id, ports, MaxNodePorts)
	}
	if max(len(id), len(n.Description), len(n.Name)) > MaxText {
		return 0, errorAt(line, "the id, name or description of node %.80q is above the limit of %d bytes", id, MaxText)
	}
	d.ports += ports
	if err := CheckSize(len(d.t.Nodes)+1, d.ports); err != nil {
		return 0, &Error{line, err}
	}
	n.Description, n.Ports = strings.Clone(n.Description), make([]Port, ports+1)
	node := NodeID(len(d.t.Nodes))
	id = strings.Clone(id)
	d.ids[id], d.nodes, d.t.Nodes = node, append(d.nodes, declaration{id, line}), append(d.t.Nodes, n)
	return node, nil
}

func (d *draft) addHalf(h halfLink) error {
	if len(d.halves) == maxPorts {
		return CheckSize(0, maxPorts+1)
	}
	if len(h.to.id) > MaxText {
		return fmt.Errorf("the id %.80q is above the limit of %d bytes", h.to.id, MaxText)
	}
	if node, ok := d.ids[h.to.id]; ok {
		h.to.id = d.nodes[node].id
	} else {
		h.to.id = strings.Clone(h.to.id) // so as not to keep the whole line
	}
	d.halves = append(d.halves, h)
	return nil
}

// addCable is addHalf for a format that need not list a cable from both ends.
func (d *draft) addCable(h halfLink) error {
	back := h
	back.from, back.to = h.to, h.from
	return cmp.Or(d.addHalf(h), d.addHalf(back))
}

func (d *draft) addFailure(line int, fault string, at portRef, route, message string) error {
	if len(d.failures) == maxPorts {
		return fmt.Errorf("more than the limit of %d failures", maxPorts)
	}
	if !IsWord(fault) {
		return fmt.Errorf("the failure's Fault is %.80q, not one word", fault)
	}
	r, err := smp.ParseRoute(route)
	d.failures = append(d.failures, filedFailure{line, at, Failure{Fault: fault, Route: r, Message: message}})
	return err
}

func (d *draft) find(line int, r portRef) (End, error) {
	node, ok := d.ids[r.id]
	if !ok {
		return End{}, errorAt(line, "node %.80q is named here but never declared: the file is cut short or incomplete", r.id)
	}
	if int(r.port) < len(d.t.Nodes[node].Ports) {
		return End{node, r.port}, nil
	}
	return End{}, errorAt(line, "%v does not exist: line %d gives the node %s", r, d.nodes[node].line, Count(d.t.Nodes[node].numPorts(), "port"))
}

func (d *draft) ref(e End) portRef { return portRef{d.nodes[e.Node].id, e.Port} }

// connect joins the cables, each of which both ends must list.
func (d *draft) connect() error {
	starts := make([]End, len(d.halves))
	for i, h := range d.halves {
		from, err := d.find(h.line, h.from)
		if err != nil {
			return err
		}
		to, err := d.find(h.line, h.to)
		if err != nil {
			return err
		}
		p := d.t.port(from)
		switch {
		case from.Port == 0 || to.Port == 0:
			return errorAt(h.line, "port 0 takes no cable")
		case from == to:
			return errorAt(h.line, "%v is cabled to itself", h.from)
		case p.linked():
			return errorAt(h.line, "%v is listed twice", h.from)
		}
		starts[i], p.Peer = from, to
		p.Width, p.Speed, p.BestWidth, p.BestSpeed = h.rate.Width, h.rate.Speed, h.best.Width, h.best.Speed
	}
	for i, h := range d.halves {
		p := d.t.port(starts[i])
		peer := d.t.port(p.Peer)
		switch {
		case !peer.linked():
			return errorAt(h.line, "%v is cabled to %v, which does not list the cable: the file is cut short or incomplete", h.from, h.to)
		case peer.Peer != starts[i]:
			return errorAt(h.line, "%v is cabled to %v, which is cabled to %v", h.from, h.to, d.ref(peer.Peer))
		}
		// Real files do disagree here, and a link runs at what its weaker end can do.
		r := p.rate().Lower(peer.rate())
		p.Width, p.Speed = r.Width, r.Speed
		if n := &d.t.Nodes[p.Peer.Node]; n.Type != smp.Switch && peer.GUID == 0 {
			peer.GUID = h.toGUID
			if peer.GUID == 0 {
				peer.GUID = n.GUID + mad.GUID(p.Peer.Port)
			}
		}
	}
	return nil
}

func (d *draft) placeFailures() (err error) {
	for _, f := range d.failures {
		if f.At, err = d.find(f.line, f.at); err != nil {
			return err
		}
		d.t.Failures = append(d.t.Failures, f.Failure)
	}
	return nil
}
