package fabric

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/smp"
)

// A ParseError is a fault in a topology file or a node-name map.
type ParseError struct {
	Line int // from 1; 0 if the fault is the whole file's
	Err  error
}

func (e *ParseError) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *ParseError) Unwrap() error { return e.Err }

// Read reads a topology: the output of ibnetdiscover or ibdiagnet, an input file of ibsim, the ports
// report of "ibnetdiscover -p", the .lst of ibdiagnet or OpenSM, or what [Topology.WriteText] and
// [Topology.WriteJSON] write, or the topology in what [ReadSnapshot] reads. It tells them apart by their
// content. Nodes keep the file's order.
//
// A file that is cut short or contradicts itself gives a [*ParseError] and no topology. A file written
// from a partial topology gives that topology and an error that wraps [ErrPartial]. So does output of
// ibnetdiscover that holds its messages about failed requests, each of which becomes a [Failure].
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
//
// In "switchguid=A(B)", A is the node's GUID and B that of port 0. For the chips of a director, ibdiagnet writes
// the chassis's GUID as A. So if the node's id holds B, that is its GUID.
//
// # Other formats
//
// The ports report has only port GUIDs, so an adapter takes that of its lowest port. Older .lst
// files give no speeds. An .lst that is cut between rows is noticed only if some cable is already
// listed from both ends, as OpenSM lists them. iblinkinfo's text, a .net_dump and ibnetdiscover's
// cache are recognized, and refused by name.
func Read(r io.Reader) (*Topology, error) {
	b, err := parseFile(r)
	switch {
	case err != nil:
		return nil, err
	case b.s != nil:
		return b.t, b.s.partialTopology()
	}
	return b.t, b.t.partial()
}

// ReadFile is [Read] for a named file.
func ReadFile(path string) (*Topology, error) { return readNamed(path, Read) }

func readNamed[T Topology | Snapshot](path string, read func(io.Reader) (*T, error)) (result *T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, statErr := f.Stat(); statErr == nil && info.Size() > maxSnapshotSize {
		err = &ParseError{Err: fmt.Errorf("the file is above the limit of %d MiB", maxSnapshotSize>>20)}
	} else {
		result, err = read(f)
	}
	if _, named := errors.AsType[*os.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return result, err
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
func (t *Topology) WriteText(w io.Writer) error { return t.write(w, writeText) }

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
func (t *Topology) WriteJSON(w io.Writer) error { return t.write(w, writeJSON) }

// WriteDOT writes t for Graphviz's dot, with hosts at the bottom and a row for each of the
// [Topology.Tiers] above them. Parallel cables share a thicker line, whose tooltip lists the ports. A link
// that runs below its best is red, and so is a node at which discovery failed.
func (t *Topology) WriteDOT(w io.Writer) error { return t.write(w, writeDOT) }

// write hands format a valid topology in the stable order, and the ids of its nodes.
func (t *Topology) write(w io.Writer, format func(*fileWriter, *Topology, []string)) error {
	if err := t.Validate(); err != nil {
		return err
	}
	sorted, _ := t.sorted()
	return writeFile(w, func(out *fileWriter) { format(out, sorted, sorted.fileIDs()) })
}

// A fileWriter keeps its first error, so that a format need not check its writes.
type fileWriter struct {
	*bufio.Writer
	record bytes.Buffer // the one being encoded
	size   int64        // of all records
	err    error        // of a record
}

func writeFile(w io.Writer, format func(*fileWriter)) error {
	out := &fileWriter{Writer: bufio.NewWriterSize(w, textio.MaxLine)}
	if format(out); out.err != nil {
		return out.err
	}
	return out.Flush()
}

// nodeWords holds, for each type of node, how ibnetdiscover starts its id, its GUID's line and its own line.
var nodeWords = [...]struct{ idPrefix, guidKey, keyword string }{
	smp.Switch: {"S-", "switchguid", "Switch"},
	smp.CA:     {"H-", "caguid", "Ca"},
	smp.Router: {"R-", "rtguid", "Rt"},
}

// fileID returns the id that ibnetdiscover gives a node.
func (n *Node) fileID() string {
	return nodeWords[n.Type].idPrefix + string(wire.AppendHex(make([]byte, 0, 16), uint64(n.GUID), 16))
}

// fileIDs returns an id for each node of a sorted topology. A repeated GUID gets a suffix, so that they are unique.
func (t *Topology) fileIDs() []string {
	ids, copies := make([]string, len(t.Nodes)), 1
	for i := range t.Nodes {
		n := &t.Nodes[i]
		if ids[i] = n.fileID(); i > 0 && t.Nodes[i-1].GUID == n.GUID && t.Nodes[i-1].Type == n.Type {
			copies++
			ids[i] += "-" + strconv.Itoa(copies)
		} else {
			copies = 1
		}
	}
	return ids
}
