package fabric

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ibwire/ibwire/internal/topofile"
)

// A ParseError is a fault in a topology file or a node-name map.
type ParseError struct {
	Line int // from 1; 0 if the fault is the whole file's
	Err  error
}

func (e *ParseError) Error() string { return (*topofile.Error)(e).Error() }

func (e *ParseError) Unwrap() error { return e.Err }

func asParseError(err error) error {
	if e, ok := errors.AsType[*topofile.Error](err); ok {
		return (*ParseError)(e)
	}
	return err
}

// Read reads a topology: the output of ibnetdiscover or ibdiagnet, an input file of ibsim, the ports
// report of "ibnetdiscover -p", the .lst of ibdiagnet or OpenSM, or what [Topology.WriteText] and
// [Topology.WriteJSON] write, or the topology in what [ReadSnapshot] reads. It tells them apart by their
// content. Nodes keep the file's order.
//
// A file that is cut short or contradicts itself gives a [*ParseError] and no topology. A file written
// from a partial topology gives that topology and an error that wraps [ErrPartial].
//
// The limits are 512 MiB and 8,388,608 lines a file, 64 KiB a line or JSON object, 1,024 bytes a
// description, 131,072 nodes and 2,097,152 ports. Read never opens another file or runs a command.
//
// # The text format
//
//	record  = { setting } node { port }
//	setting = ("vendid" | "devid" | "sysimgguid" | "switchguid" | "caguid" | "hcaguids" | "rtguid") "=" number ["(" guid ")"]
//	        | ("width" | "speed" | "extspeed") "=" mask | "module=" quoted
//	node    = ("Switch" | "Ca" | "Hca" | "Rt") ports quoted-id ["#" description [("base" | "enhanced") "port 0"] [own-lid]]
//	port    = end quoted-id [end] { option } ["#" [own-lid] [description ["lid" n]] [width speed] { option }]
//	        | "@" end quoted-alias
//	end     = "[" n "]" { "[ext" n "]" | "(" label ")" | "(" guid ")" }
//	own-lid = "lid" n "lmc" n
//	option  = ("w" | "s" | "e" | "v") "=" mask | "slot" n | "(scp)"
//	width   = "1x" | "2x" | "4x" | "8x" | "12x" | "??"
//	speed   = "SDR" | "DDR" | "QDR" | "FDR10" | "FDR" | "EDR" | "HDR" | "NDR" | "XDR" | "???"
//
// Blanks between tokens are optional, and as in ibsim, text after what a line needs is ignored. So are
// other lines: headings, prompts, colour codes and ibsim's "do". Its "include" is refused. A description
// runs from the first quote after the "#" to the last on the line, and a node without one takes its id.
// A node without a GUID gets the one that ibsim would give it. The peer's port defaults to 1. Both ends
// must list each cable; if they disagree about width or speed, the lower counts.
func Read(r io.Reader) (*Topology, error) {
	file, err := topofile.Read(r)
	if err != nil {
		return nil, asParseError(err)
	}
	if file.State != nil {
		s := snapshotFromFile(file)
		return s.Topology, s.partialTopology()
	}
	t := fromFile(file)
	return t, t.partial()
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

// WriteText writes t in ibnetdiscover's format, which ibsim loads. The bytes depend on the fabric alone,
// not on the order of t.Nodes. Comments that other readers skip hold the failures of a partial topology
// and any description that the format cannot carry; [Read] restores both. The format has no place for
// port states, best rates or ports without a cable: [Topology.WriteJSON] keeps those.
//
// The order is switches, adapters, routers, each by GUID. On node and port lines, "?" stands for a quote,
// "=" or anything unprintable. A repeated GUID gets an id such as H-0002c90300000010-2, and ibsim refuses
// such a file. The comments are these, with values quoted as in Go:
//
//	# ibwire format "1"                             the version; the file must then have an end
//	# ibwire failure "FAULT ID PORT ROUTE message"  one failure
//	# ibwire description "…"                        the next node's exact description
//	# ibwire name "…"                               its mapped name
//	# ibwire + "…"                                  more of the value above
//	# ibwire end ""                                 shows that the file is whole
func (t *Topology) WriteText(w io.Writer) error { return t.write(w, topofile.WriteText) }

// WriteJSON writes one JSON object a line: each failure, then each node, then each link. The key "Kind"
// tells them apart. The bytes depend on the fabric alone, and [Read] restores every field, also from an
// indented or compact array of the same objects.
//
//	Failure  Fault, At (an end), Route, Error
//	Node     ID, NodeType, NodeGUID, NodeDescription, Name, SystemImageGUID, VendorID, DeviceID,
//	         EnhancedPort0, NumPorts, NumLinks (cabled ports), Ports
//	Link     A, B (ends), Width, Speed, BestWidth, BestSpeed
//
// An end has ID, NodeGUID, NodeDescription, Name and PortNum. Each of Ports has PortNum, PortGUID, LID, LMC
// and PortState, and Width and Speed if it is up while its peer is unknown. A key that is unknown or does
// not apply is left out. Text that is not UTF-8 also has its exact bytes in NodeDescriptionHex or NameHex.
func (t *Topology) WriteJSON(w io.Writer) error { return t.write(w, topofile.WriteJSON) }

// WriteDOT writes t for Graphviz's dot, in tiers: hosts at the bottom, and each switch above them by its
// distance from the leaves. Parallel cables share a thicker line, whose tooltip lists the ports. A link
// that runs below its best is red, and so is a node at which discovery failed.
func (t *Topology) WriteDOT(w io.Writer) error { return t.write(w, topofile.WriteDOT) }

func (t *Topology) write(w io.Writer, format func(io.Writer, *topofile.Topology) error) error {
	if err := t.Validate(); err != nil {
		return err
	}
	return format(w, t.toFile())
}

// toFile returns t in the stable order.
func (t *Topology) toFile() *topofile.Topology {
	order, renamed := t.stableOrder()
	end := func(e End) topofile.End { return topofile.End{Node: topofile.NodeID(renamed[e.Node]), Port: e.Port} }
	file := &topofile.Topology{Nodes: make([]topofile.Node, len(order))}
	for now, was := range order {
		n := &t.Nodes[was]
		ports := make([]topofile.Port, len(n.Ports))
		for i, p := range n.Ports {
			ports[i] = topofile.Port{
				GUID: p.GUID, LID: p.LID, LMC: p.LMC, State: p.State, Width: p.Width, Speed: p.Speed, BestWidth: p.BestWidth, BestSpeed: p.BestSpeed,
			}
			if p.Linked() {
				ports[i].Peer = end(p.Peer)
			}
		}
		file.Nodes[now] = topofile.Node{
			Type: n.Type, GUID: n.GUID, SystemImageGUID: n.SystemImageGUID, Description: n.Description, Name: n.Name,
			VendorID: n.VendorID, DeviceID: n.DeviceID, EnhancedPort0: n.EnhancedPort0, Ports: ports,
		}
	}
	for _, f := range renameFailures(t.Failures, renamed) {
		at := topofile.End{Node: topofile.NodeID(f.At.Node), Port: f.At.Port}
		file.Failures = append(file.Failures, topofile.Failure{Fault: string(f.Fault), At: at, Route: f.Route, Message: f.message()})
	}
	return file
}

func fromFile(file *topofile.Topology) *Topology {
	end := func(e topofile.End) End { return End{NodeID(e.Node), e.Port} }
	t := &Topology{Nodes: make([]Node, len(file.Nodes))}
	for id, n := range file.Nodes {
		t.Nodes[id] = Node{
			GUID: n.GUID, SystemImageGUID: n.SystemImageGUID, Description: n.Description, Name: n.Name, Ports: make([]Port, len(n.Ports)),
			VendorID: n.VendorID, DeviceID: n.DeviceID, Type: n.Type, EnhancedPort0: n.EnhancedPort0,
		}
		for i, p := range n.Ports {
			t.Nodes[id].Ports[i] = Port{p.GUID, end(p.Peer), p.LID, p.LMC, p.State, p.Width, p.Speed, p.BestWidth, p.BestSpeed}
		}
	}
	for _, f := range file.Failures {
		t.Failures = append(t.Failures, Failure{Fault(f.Fault), end(f.At), f.Route, errors.New(f.Message)})
	}
	return t
}
