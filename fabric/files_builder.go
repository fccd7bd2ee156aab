package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A builder makes a topology of what the parser of any format tells it. Files name nodes before they
// declare them, so cables are joined last.
type builder struct {
	in      *textio.Lines
	format  fileFormat // of the file, once a line has shown it
	foreign error      // names a format that is not read, which counts if no other is found

	t        *Topology
	s        *Snapshot // of t; nil unless the file holds what nodes answered
	ids      map[string]NodeID
	nodes    []declaration // by NodeID
	ports    int
	halves   []halfLink
	failures []filedFailure
}

type fileFormat int

const (
	formatUnknown fileFormat = iota
	formatText
	formatReport
	formatList
	formatJSON
	formatDatabase
)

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

var errSecondTopology = errors.New("a second topology, in another format, starts here")

func (b *builder) setFormat(format fileFormat) {
	if b.format != formatUnknown && b.format != format {
		textio.Check(errSecondTopology)
	}
	b.format = format
}

func (b *builder) addNode(line int, id string, n Node, ports uint8) NodeID {
	n.Description, n.Ports = strings.Clone(n.Description), make([]Port, int(ports)+1)
	if first, ok := b.ids[id]; ok {
		failAt(line, "node %.80q was already declared on line %d: does the file hold two topologies?", id, b.nodes[first].line)
	}
	if err := n.validate(); err != nil {
		failAt(line, "node %.80q %w", id, err)
	}
	b.ports += int(ports)
	textio.Check(onLine(line, checkSize(len(b.t.Nodes)+1, b.ports)))
	node, id := NodeID(len(b.t.Nodes)), b.keep(id)
	b.ids[id], b.nodes, b.t.Nodes = node, append(b.nodes, declaration{id, line}), append(b.t.Nodes, n)
	return node
}

// keep returns a copy of an id that does not hold on to the whole line.
func (b *builder) keep(id string) string {
	if node, ok := b.ids[id]; ok {
		return b.nodes[node].id
	}
	if len(id) > maxText {
		textio.Failf("the id %.80q is above the limit of %d bytes", id, maxText)
	}
	return strings.Clone(id)
}

func (b *builder) addHalf(h halfLink) {
	h.to.id = b.keep(h.to.id)
	b.halves = append(b.halves, h)
	textio.Check(checkSize(0, len(b.halves)))
}

// mirror adds the other half of each cable, for a file that lists them from one end.
func (b *builder) mirror() {
	for _, h := range b.halves {
		h.from, h.to = h.to, h.from
		b.addHalf(h)
	}
}

func (b *builder) addFailure(line int, fault Fault, at portRef, route, message string) {
	if len(b.failures) == maxPorts {
		textio.Failf("more than the limit of %d failures", maxPorts)
	}
	if !isWord(string(fault)) {
		textio.Failf("the failure's Fault is %.80q, not one word", fault)
	}
	r, err := smp.ParseRoute(route)
	textio.Check(err)
	b.failures = append(b.failures, filedFailure{line, at, Failure{Fault: fault, Route: r, Err: errors.New(message)}})
}

func (b *builder) find(line int, r portRef) End {
	node, ok := b.ids[r.id]
	if !ok {
		failAt(line, "node %.80q is named here but never declared: the file is cut short or incomplete", r.id)
	}
	if ports := b.t.Nodes[node].NumPorts(); int(r.port) > ports {
		failAt(line, "%v does not exist: line %d gives the node %s", r, b.nodes[node].line, prose.Count(ports, "port"))
	}
	return End{node, r.port}
}

func (b *builder) ref(e End) portRef { return portRef{b.nodes[e.Node].id, e.Port} }

// connect joins the cables, each of which both ends must list.
func (b *builder) connect() {
	starts := make([]End, len(b.halves))
	for i, h := range b.halves {
		from, to := b.find(h.line, h.from), b.find(h.line, h.to)
		p := b.t.Port(from)
		switch {
		case from.Port == 0 || to.Port == 0:
			failAt(h.line, "port 0 takes no cable")
		case from == to:
			failAt(h.line, "%v is cabled to itself", h.from)
		case p.Linked():
			failAt(h.line, "%v is listed twice", h.from)
		}
		starts[i], p.Peer = from, to
		p.Width, p.Speed, p.BestWidth, p.BestSpeed = h.rate.Width, h.rate.Speed, h.best.Width, h.best.Speed
	}
	for i, h := range b.halves {
		p := b.t.Port(starts[i])
		peer := b.t.Port(p.Peer)
		switch {
		case !peer.Linked():
			failAt(h.line, "%v is cabled to %v, which does not list the cable: the file is cut short or incomplete", h.from, h.to)
		case peer.Peer != starts[i]:
			failAt(h.line, "%v is cabled to %v, which is cabled to %v", h.from, h.to, b.ref(peer.Peer))
		}
		// Real files do disagree here, and a link runs at what its weaker end can do.
		r := rateOf(p).lower(rateOf(peer))
		p.Width, p.Speed = r.Width, r.Speed
		if n := &b.t.Nodes[p.Peer.Node]; b.format == formatText && n.Type != smp.Switch {
			peer.GUID = cmp.Or(peer.GUID, h.toGUID, n.GUID+mad.GUID(p.Peer.Port)) // the last is what ibsim would give it
		}
	}
}

// finish places the failures, once all nodes are known.
func (b *builder) finish() {
	if len(b.t.Nodes) == 0 {
		failAt(0, `no nodes found: want the output of ibnetdiscover, with lines such as: Switch 36 "S-0002c90200000001"; `+
			"unpack a file that is compressed, and save it as UTF-8 if it is UTF-32, or UTF-16 without a byte-order mark")
	}
	for _, f := range b.failures {
		f.At = b.find(f.line, f.at)
		b.t.Failures = append(b.t.Failures, f.Failure)
	}
}
