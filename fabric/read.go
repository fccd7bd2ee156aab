package fabric

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// Read reads a topology: the output of ibnetdiscover or ibdiagnet, an input file of ibsim, the ports
// report of "ibnetdiscover -p", or what [Topology.WriteText] and [Topology.WriteJSON] write. It tells
// them apart by their content. Nodes keep the file's order.
//
// A file that is cut short or contradicts itself gives a [*ParseError] and no topology. A file written
// from a partial topology gives that topology and an error that wraps [ErrPartial].
//
// The limits are 512 MiB and 8,388,608 lines a file, 64 KiB a line, 1,024 bytes a description,
// 131,072 nodes and 2,097,152 ports. Read never opens another file or runs a command.
func Read(r io.Reader) (*Topology, error) {
	d := &draft{ids: map[string]NodeID{}}
	text, report, records := newTextReader(d), &reportReader{}, &jsonReader{draft: d}
	formats := map[string]bool{}
	err := eachLine(r, func(l line) (err error) {
		switch {
		case records.claims(l.text):
			formats["JSON"], err = true, records.read(l)
		case isReportRow(l.text):
			formats["report"], err = true, report.read(l)
		default:
			nodes := len(d.t.Nodes)
			if err = text.read(l); len(d.t.Nodes) > nodes {
				formats["text"] = true
			}
		}
		if len(formats) > 1 {
			return errors.New("a second topology, in another format, starts here")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// Each step runs only if those before it passed; the order puts the most telling error first.
	for _, step := range []func() error{
		func() error { return report.addTo(d) }, records.checkClosed, text.resolveAliases,
		d.connect, text.checkEnd, records.checkLinks, d.placeFailures,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if len(d.t.Nodes) == 0 {
		return nil, errorAt(0, `no nodes found: want the output of ibnetdiscover, with lines such as: Switch 36 "S-0002c90200000001"`)
	}
	t := d.t
	return &t, t.partial()
}

// ReadFile is [Read] for a named file.
func ReadFile(path string) (*Topology, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	t, err := Read(f)
	if _, named := errors.AsType[*os.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return t, err
}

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
	rate, best rate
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
	if ports < 1 || ports > maxNodePorts {
		return 0, errorAt(line, "node %.80q has %d ports, not 1 to %d", id, ports, maxNodePorts)
	}
	if max(len(id), len(n.Description), len(n.Name)) > maxText {
		return 0, errorAt(line, "the id, name or description of node %.80q is above the limit of %d bytes", id, maxText)
	}
	d.ports += ports
	if err := checkSize(len(d.t.Nodes)+1, d.ports); err != nil {
		return 0, &ParseError{line, err}
	}
	n.Description, n.Ports = strings.Clone(n.Description), make([]Port, ports+1)
	node := NodeID(len(d.t.Nodes))
	id = strings.Clone(id)
	d.ids[id], d.nodes, d.t.Nodes = node, append(d.nodes, declaration{id, line}), append(d.t.Nodes, n)
	return node, nil
}

func (d *draft) addHalf(h halfLink) error {
	if len(d.halves) == maxPorts {
		return checkSize(0, maxPorts+1)
	}
	if len(h.to.id) > maxText {
		return fmt.Errorf("the id %.80q is above the limit of %d bytes", h.to.id, maxText)
	}
	if node, ok := d.ids[h.to.id]; ok {
		h.to.id = d.nodes[node].id
	} else {
		h.to.id = strings.Clone(h.to.id) // so as not to keep the whole line
	}
	d.halves = append(d.halves, h)
	return nil
}

func (d *draft) addFailure(line int, fault Fault, at portRef, route, message string) error {
	if len(d.failures) == maxPorts {
		return fmt.Errorf("more than the limit of %d failures", maxPorts)
	}
	r, err := smp.ParseRoute(route)
	d.failures = append(d.failures, filedFailure{line, at, Failure{Fault: fault, Route: r, Err: errors.New(message)}})
	return err
}

func (d *draft) find(line int, r portRef) (End, error) {
	node, ok := d.ids[r.id]
	if !ok {
		return End{}, errorAt(line, "node %.80q is named here but never declared: the file is cut short or incomplete", r.id)
	}
	if e := (End{node, r.port}); d.t.has(e) {
		return e, nil
	}
	return End{}, errorAt(line, "%v does not exist: line %d gives the node %s", r, d.nodes[node].line, count(d.t.Nodes[node].NumPorts(), "port"))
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
		p := d.t.Port(from)
		switch {
		case from.Port == 0 || to.Port == 0:
			return errorAt(h.line, "port 0 takes no cable")
		case from == to:
			return errorAt(h.line, "%v is cabled to itself", h.from)
		case p.Linked():
			return errorAt(h.line, "%v is listed twice", h.from)
		}
		starts[i], p.Peer = from, to
		p.Width, p.Speed, p.BestWidth, p.BestSpeed = h.rate.width, h.rate.speed, h.best.width, h.best.speed
	}
	for i, h := range d.halves {
		p := d.t.Port(starts[i])
		peer := d.t.Port(p.Peer)
		switch {
		case !peer.Linked():
			return errorAt(h.line, "%v is cabled to %v, which does not list the cable: the file is cut short or incomplete", h.from, h.to)
		case peer.Peer != starts[i]:
			return errorAt(h.line, "%v is cabled to %v, which is cabled to %v", h.from, h.to, d.ref(peer.Peer))
		}
		// Real files do disagree here, and a link runs at what its weaker end can do.
		r := rate{p.Width, p.Speed}.lower(rate{peer.Width, peer.Speed})
		p.Width, p.Speed = r.width, r.speed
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
