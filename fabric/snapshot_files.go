package fabric

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"github.com/ibwire/ibwire/internal/topofile"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// ReadSnapshot reads what [Snapshot.WriteJSON] writes, or ibdiagnet's .db_csv. It also reads any topology that
// [Read] does, as a snapshot in which every field of every port is nil.
//
// A file that is cut short, damaged or from a later version of the format gives a [*ParseError] and no
// snapshot. A partial one gives the snapshot and an error that wraps [ErrPartial].
//
// The limits are those of Read, but 4 GiB a file, and 4,096 P_Keys a port and 1,073,741,824 forwarding
// entries in all.
func ReadSnapshot(r io.Reader) (*Snapshot, error) {
	file, err := topofile.Read(r)
	if err != nil {
		return nil, asParseError(err)
	}
	s := snapshotFromFile(file)
	return s, s.partial()
}

// ReadSnapshotFile is [ReadSnapshot] for a named file.
func ReadSnapshotFile(path string) (*Snapshot, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Size() > topofile.MaxSnapshotSize {
		return nil, fmt.Errorf("%s: %w", path, &ParseError{Err: fmt.Errorf("the file is above the limit of %d MiB", topofile.MaxSnapshotSize>>20)})
	}
	s, err := ReadSnapshot(f)
	if _, named := errors.AsType[*os.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return s, err
}

// WriteJSON writes s as one JSON object a line, with every M_Key and SM_Key zero. [ReadSnapshot] restores all
// else, with the nodes in the order of [Client.Discover]. It fails beyond the limits of ReadSnapshot, and if
// the topology and a PortInfo differ on a port's state or LID.
func (s *Snapshot) WriteJSON(w io.Writer) error {
	if err := s.Validate(); err != nil {
		return err
	}
	order, renamed := s.Topology.stableOrder()
	end := func(e End) topofile.End { return topofile.End{Node: topofile.NodeID(renamed[e.Node]), Port: e.Port} }
	state := &topofile.State{Time: s.Time, Local: end(s.Local), Nodes: make([]topofile.NodeState, len(order))}
	for now, was := range order {
		n := &s.Nodes[was]
		// The compiler checks that the two types are alike. A copy would add a fifth to the peak memory.
		ports := unsafe.Slice((*topofile.PortState)(unsafe.SliceData(n.Ports)), len(n.Ports))
		state.Nodes[now] = topofile.NodeState{
			Route: n.Route, NodeInfo: n.NodeInfo, SwitchInfo: n.SwitchInfo, GeneralInfo: n.GeneralInfo, LinearRoutes: n.LinearRoutes, Ports: ports,
		}
	}
	for _, o := range s.Omissions {
		state.Omissions = append(state.Omissions, topofile.Omission{Part: string(o.Part), Fault: string(o.Fault), At: end(o.At), Message: o.message()})
	}
	file := s.Topology.toFile()
	file.State = state
	return topofile.WriteSnapshot(w, file)
}

func snapshotFromFile(file *topofile.Topology) *Snapshot {
	t, state := fromFile(file), file.State
	if state == nil {
		return snapshotOfTopology(t)
	}
	end := func(e topofile.End) End { return End{NodeID(e.Node), e.Port} }
	s := &Snapshot{Time: state.Time, Topology: t, Local: end(state.Local), Nodes: make([]NodeSnapshot, len(t.Nodes))}
	for i, n := range state.Nodes {
		ports := make([]PortSnapshot, len(n.Ports))
		for num := range ports {
			ports[num] = PortSnapshot(n.Ports[num])
		}
		s.Nodes[i] = NodeSnapshot{
			Route: n.Route, NodeInfo: n.NodeInfo, SwitchInfo: n.SwitchInfo, GeneralInfo: n.GeneralInfo, LinearRoutes: n.LinearRoutes, Ports: ports,
		}
		state.Nodes[i].Ports = nil // so that a large fabric's ports are not held twice
	}
	for _, o := range state.Omissions {
		s.Omissions = append(s.Omissions, Omission{Part(o.Part), Fault(o.Fault), end(o.At), errors.New(o.Message)})
	}
	if state.Imported {
		s.fillPorts()
		s.findRoutes()
		for i, f := range t.Failures {
			if route := s.Nodes[f.At.Node].Route.Append(f.At.Port); route.Validate() == nil {
				t.Failures[i].Route = route
			}
		}
	}
	return s
}

// snapshotOfTopology returns a snapshot that holds no answers, as read from the first cabled adapter.
func snapshotOfTopology(t *Topology) *Snapshot {
	s := newSnapshot(t)
	if t.Nodes[0].Type != smp.Switch {
		s.Local.Port = 1
	}
	for e, p := range t.ports() {
		if t.Nodes[e.Node].Type == smp.CA && p.Linked() {
			s.Local = e
			break
		}
	}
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

// findRoutes gives each node a shortest route from the local port, for a file that has none.
func (s *Snapshot) findRoutes() {
	t := s.Topology
	reached := make([]bool, len(t.Nodes))
	reached[s.Local.Node] = true
	for queue := []NodeID{s.Local.Node}; len(queue) > 0; queue = queue[1:] {
		n, route := &t.Nodes[queue[0]], s.Nodes[queue[0]].Route
		for num, p := range n.Ports {
			forwards := n.Type == smp.Switch || End{queue[0], mad.PortNum(num)} == s.Local
			if forwards && p.Linked() && !reached[p.Peer.Node] && route.Hops() < smp.MaxHops {
				reached[p.Peer.Node], s.Nodes[p.Peer.Node].Route = true, route.Append(mad.PortNum(num))
				queue = append(queue, p.Peer.Node)
			}
		}
	}
}
