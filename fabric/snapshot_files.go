package fabric

import (
	"fmt"
	"io"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// ReadSnapshot reads what [Snapshot.WriteJSON] writes, or ibdiagnet's .db_csv. It also reads any topology that
// [Read] does, as a snapshot in which every field of every port is nil.
//
// A file that is cut short, damaged or from a later version of the format gives a [*ParseError] and no
// snapshot. A partial one gives the snapshot and an error that wraps [ErrPartial].
//
// A file that names no local port is seen from its first host. It is partial if some of its nodes cannot be reached
// from there.
//
// The limits are those of Read, but 4 GiB a file, and 4,096 P_Keys a port and 1,073,741,824 forwarding
// entries in all.
//
// A .db_csv is partial if it lacks a needed value, a cabled port's counters, its index, or rows
// that the index lists. A cut inside a section is refused. Its local port is the first host's,
// unless ibdiagnet ran on a switch. A counter that is N/A or -1 takes the value of its other width,
// or else is listed in [PortSnapshot.Unknown].
func ReadSnapshot(r io.Reader) (*Snapshot, error) {
	b, err := parseFile(r)
	if err != nil {
		return nil, err
	}
	if b.s == nil {
		b.s = snapshotOfTopology(b.t)
	}
	return b.s, b.s.partial()
}

// ReadSnapshotFile is [ReadSnapshot] for a named file.
func ReadSnapshotFile(path string) (*Snapshot, error) { return readNamed(path, ReadSnapshot) }

// WriteJSON writes s as one JSON object a line, with every M_Key and SM_Key zero. [ReadSnapshot] restores all
// else, with the nodes in the order of [Client.Discover]. It fails beyond the limits of ReadSnapshot, and if
// the topology and a PortInfo differ on a port's state or LID.
func (s *Snapshot) WriteJSON(w io.Writer) error {
	if err := s.Validate(); err != nil {
		return err
	}
	if _, err := s.disagreement(); err != nil {
		return err
	}
	return writeFile(w, func(out *fileWriter) { writeSnapshot(out, s) })
}

// disagreement finds a port of which the topology and the PortInfo say different things. Some programs go
// by the one, and some by the other.
func (s *Snapshot) disagreement() (End, error) {
	t := s.Topology
	for at, state := range s.ports() {
		switch p, info := t.Port(at), state.PortInfo; {
		case info == nil:
		case info.PortState != p.State:
			return at, fmt.Errorf("%s is in state %v by the topology, and %v by its PortInfo", t.endText(at), p.State, info.PortState)
		case t.addressed(at) == at && (info.LID != p.LID || info.LMC != p.LMC):
			return at, fmt.Errorf("%s has LID %v and LMC %d by the topology, and %v and %d by its PortInfo", t.endText(at), p.LID, p.LMC, info.LID, info.LMC)
		}
	}
	return End{}, nil
}

// firstHost returns the port from which a file is taken to be seen if it names none: the first cabled port of a host.
func (t *Topology) firstHost() End {
	for e, p := range t.ports() {
		if p.Linked() && t.Nodes[e.Node].IsHost() {
			return e
		}
	}
	return t.addressed(End{Port: 1})
}

// snapshotOfTopology returns a snapshot that holds no answers.
func snapshotOfTopology(t *Topology) *Snapshot {
	s := newSnapshot(t)
	s.Local = t.firstHost()
	for i := range t.Nodes {
		n := &t.Nodes[i]
		first := End{NodeID(i), mad.PortNum(max(1, slices.IndexFunc(n.Ports, func(p Port) bool { return p.Linked() })))}
		s.Nodes[i].NodeInfo = smp.NodeInfo{
			NodeType: n.Type, NumPorts: uint8(n.NumPorts()), SystemImageGUID: n.SystemImageGUID, NodeGUID: n.GUID,
			PortGUID: t.EndPort(first).GUID, LocalPortNum: first.Port, DeviceID: n.DeviceID, VendorID: n.VendorID,
		}
	}
	s.findRoutes()
	return s
}

// findRoutes gives each node a route from the local port, for a file that has none. Nodes without one make
// the snapshot partial, as no replay can show them.
func (s *Snapshot) findRoutes() {
	t := s.Topology
	tree := t.reach(s.Local)
	for i := range s.Nodes {
		if tree.Reaches(i) && tree[i].Depth <= smp.MaxHops {
			for _, port := range tree.Path(i) {
				s.Nodes[i].Route = s.Nodes[i].Route.Append(mad.PortNum(port))
			}
		}
	}
	if err := t.CheckReach(s.Local); err != nil {
		s.Omissions = append(s.Omissions, Omission{PartFile, Unreadable, s.Local, err})
	}
}

// CheckReach returns an error that says how many nodes discovery would not find from a port, as no cables and
// switches lead to them. It panics if t lacks the port.
func (t *Topology) CheckReach(from End) error {
	tree, lost := t.reach(from), 0
	for i := range t.Nodes {
		if !tree.Reaches(i) {
			lost++
		}
	}
	if lost == 0 {
		return nil
	}
	return fmt.Errorf("%d of the %d nodes cannot be reached from %v", lost, len(t.Nodes), t.Endpoint(from))
}
