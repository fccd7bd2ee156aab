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
func (t *Topology) WriteText(w io.Writer) error { return t.write(w, topofile.WriteText) }

// WriteJSON writes one JSON object a line: each failure, then each node, then each link. The key "Kind"
// tells them apart. The bytes depend on the fabric alone, and [Read] restores every field.
func (t *Topology) WriteJSON(w io.Writer) error { return t.write(w, topofile.WriteJSON) }

// WriteDOT writes t for Graphviz's dot, in tiers: hosts at the bottom, and each switch above them by its
// distance from the leaves. Parallel cables share one line. A link that runs below its best is red, and
// so is a node at which discovery failed.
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
