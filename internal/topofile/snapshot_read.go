package topofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/smp"
)

// A snapshotReader reads the records that a snapshot adds to those of a topology. It fills in the
// draft's State.
type snapshotReader struct {
	*draft
	in *lines

	header     int // its line, or 0 in a file that has none so far
	local      portRef
	partial    bool // as the header says
	routes     int
	end        int // likewise
	wantCounts counts
}

// record is shown every object of a file, and reports whether it was one of a snapshot's own.
func (r *snapshotReader) record(line int, kind string, b []byte) (taken bool, err error) {
	var read func(line int, b []byte) error
	switch kind {
	case kindOmission:
		read = decodeFor(r.omission)
	case kindNodeAttributes:
		read = decodeFor(r.nodeAttributes)
	case kindPortAttributes:
		read = decodeFor(r.portAttributes)
	case kindLinearRoutes:
		read = decodeFor(r.linearRoutes)
	case kindEnd:
		read = decodeFor(r.endOfFile)
	}
	switch {
	case r.end != 0:
		return true, fmt.Errorf("the snapshot ended on line %d: does the file hold two?", r.end)
	case kind == kindSnapshot:
		return true, r.start(line, b)
	case read == nil:
		return false, nil
	case r.header == 0:
		return true, errors.New("this is part of a snapshot whose first line is missing")
	}
	return true, read(line, b)
}

func decodeFor[T any](use func(line int, record *T) error) func(int, []byte) error {
	return func(line int, b []byte) error {
		record := new(T)
		if err := json.Unmarshal(b, record); err != nil {
			return fmt.Errorf("the snapshot is damaged: %w", err)
		}
		return use(line, record)
	}
}

func (r *snapshotReader) start(line int, b []byte) error {
	if r.header != 0 || len(r.t.Nodes) > 0 {
		return errors.New("a snapshot starts here, after other records: does the file hold two?")
	}
	// The version comes first, as a later one may give the other keys another form.
	var v struct{ Version int }
	if err := json.Unmarshal(b, &v); err != nil || v.Version < 1 {
		return errors.New(`the snapshot has no valid "Version"`)
	}
	if v.Version > snapshotVersion {
		return fmt.Errorf("the snapshot has version %d, and this release reads up to %d: use a later one", v.Version, snapshotVersion)
	}
	return decodeFor(func(line int, h *jsonHeader) error {
		r.header, r.local, r.partial, r.t.State = line, h.Local.ref(), h.Partial, &State{Time: h.Time}
		r.in.maxSize = MaxSnapshotSize
		return checkTime(h.Time)
	})(line, b)
}

// checkTime refuses a time that could not be written again.
func checkTime(t time.Time) error {
	if year := t.UTC().Year(); year < 0 || year > 9999 {
		return fmt.Errorf("the time %v is out of range", t)
	}
	return nil
}

func (r *snapshotReader) omission(line int, o *jsonOmission) error {
	s := r.t.State
	switch {
	case len(s.Omissions) == maxOmissions:
		return errTooManyOmissions
	case o.Part == "" || o.Fault == "" || max(len(o.Part), len(o.Fault)) > MaxText:
		return errors.New(`the omission has no valid "Part" and "Fault"`)
	}
	at, err := r.find(line, o.At.ref())
	s.Omissions = append(s.Omissions, Omission{o.Part, o.Fault, at, o.Error})
	return err
}

// stateOf returns the state of the node that has the given port. Its Ports is nil until its NodeAttributes has been read.
func (r *snapshotReader) stateOf(line int, port portRef) (*Node, *NodeState, error) {
	at, err := r.find(line, port)
	if err != nil {
		return nil, nil, err
	}
	s := r.t.State
	s.Nodes = append(s.Nodes, make([]NodeState, len(r.t.Nodes)-len(s.Nodes))...)
	return &r.t.Nodes[at.Node], &s.Nodes[at.Node], nil
}

func (r *snapshotReader) nodeAttributes(line int, j *jsonNodeAttributes) error {
	n, state, err := r.stateOf(line, portRef{id: j.ID})
	info, switchInfo := decoded[smp.NodeInfo](j.NodeInfo, &err), decoded[smp.SwitchInfo](j.SwitchInfo, &err)
	firmware := decoded[mellanox.GeneralInfo](j.GeneralInfo, &err)
	switch {
	case err != nil:
		return err
	case state.Ports != nil:
		return fmt.Errorf("node %.80q has a second NodeAttributes", j.ID)
	case info == nil || info.NodeGUID != n.GUID || info.NodeType != n.Type || int(info.NumPorts) != n.numPorts():
		return fmt.Errorf("node %.80q has no NodeInfo, or one with another GUID, type or number of ports", j.ID)
	case j.Route == nil: // which must not pass for the route to the local node
		return fmt.Errorf("node %.80q has no Route", j.ID)
	case switchInfo != nil && n.Type != smp.Switch:
		return fmt.Errorf("node %.80q has a SwitchInfo and is no switch", j.ID)
	}
	*state = NodeState{Route: *j.Route, NodeInfo: *info, SwitchInfo: switchInfo, GeneralInfo: firmware, Ports: make([]PortState, len(n.Ports))}
	return nil
}

func errNoNodeAttributes(id string) error {
	return fmt.Errorf("node %.80q has no NodeAttributes before this line: the file is damaged", id)
}

func (r *snapshotReader) portAttributes(line int, j *jsonPortAttributes) error {
	_, state, err := r.stateOf(line, j.ref())
	switch {
	case err != nil:
		return err
	case state.Ports == nil:
		return errNoNodeAttributes(j.ID)
	case !state.Ports[j.PortNum].isEmpty():
		return fmt.Errorf("%v has a second PortAttributes", j.ref())
	case len(j.PKeys) > MaxPKeys:
		return fmt.Errorf("%v has more than the limit of %d P_Keys", j.ref(), MaxPKeys)
	}
	p := &state.Ports[j.PortNum]
	p.PKeys, p.CountersTime, err = j.PKeys, j.CountersTime, checkTime(j.CountersTime)
	decodeInto(&p.PortInfo, j.PortInfo, &err)
	decodeInto(&p.MlnxExtPortInfo, j.MlnxExtPortInfo, &err)
	decodeInto(&p.SMInfo, j.SMInfo, &err)
	decodeInto(&p.PerfClassPortInfo, j.PerfClassPortInfo, &err)
	decodeInto(&p.PortCounters, j.PortCounters, &err)
	decodeInto(&p.PortCountersExtended, j.PortCountersExtended, &err)
	return err
}

func decodeInto[T any, P mad.Ptr[T]](a *P, b hexBytes, err *error) { *a = decoded[T, P](b, err) }

func (r *snapshotReader) linearRoutes(line int, j *jsonLinearRoutes) error {
	n, state, err := r.stateOf(line, portRef{id: j.ID})
	switch r.routes += len(j.ExitPorts); {
	case err != nil:
		return err
	case state.Ports == nil:
		return errNoNodeAttributes(j.ID)
	case n.Type != smp.Switch:
		return fmt.Errorf("node %.80q has routes and is no switch", j.ID)
	case j.FirstLID != len(state.LinearRoutes):
		return fmt.Errorf("the routes of %.80q go on at LID %d, not %d: the file is damaged", j.ID, j.FirstLID, len(state.LinearRoutes))
	case j.FirstLID+len(j.ExitPorts) > int(mad.MaxUnicastLID)+1:
		return fmt.Errorf("the routes of %.80q go beyond the unicast LIDs", j.ID)
	case r.routes > MaxRoutes:
		return errTooManyRoutes
	}
	// A table of several records gets its room at once, so that none is left over.
	if info := state.SwitchInfo; j.FirstLID == 0 && len(j.ExitPorts) == routesPerRecord && info != nil {
		state.LinearRoutes = slices.Grow(state.LinearRoutes, int(min(info.LinearFDBTop, mad.MaxUnicastLID))+1)
	}
	for _, port := range j.ExitPorts {
		state.LinearRoutes = append(state.LinearRoutes, mad.PortNum(port))
	}
	return nil
}

func (r *snapshotReader) endOfFile(line int, j *jsonEndOfFile) error {
	r.end, r.wantCounts = line, j.Counts
	return nil
}

// checkEnd comes before the checks of the topology, which would blame a cut on some cable.
func (r *snapshotReader) checkEnd() error {
	if r.header != 0 && r.end == 0 {
		return errorAt(r.in.last.number, "the snapshot has no End record: the file is cut short")
	}
	return nil
}

// checkWhole comes once the topology is complete.
func (r *snapshotReader) checkWhole() (err error) {
	if r.header == 0 {
		return nil
	}
	got := countState(&r.t)
	for field, n := range reflect.ValueOf(got).Fields() {
		if want := reflect.ValueOf(r.wantCounts).FieldByIndex(field.Index); want.Int() != n.Int() {
			return errorAt(r.end, "the snapshot was written with %d of %s, and the file holds %d: it is damaged", want.Int(), field.Name, n.Int())
		}
	}
	if got.NodeAttributes != got.Node {
		return errorAt(r.end, "only %d of %s have NodeAttributes: the file is damaged", got.NodeAttributes, Count(got.Node, "node"))
	}
	if e, err := disagreement(&r.t); err != nil {
		return errorAt(r.nodes[e.Node].line, "%v %w: the file contradicts itself", r.ref(e), err)
	}
	local, err := r.find(r.header, r.local)
	if err == nil && local.Port == 0 && r.t.Nodes[local.Node].Type != smp.Switch {
		return errorAt(r.header, "the local port is %v, which only a switch has", r.local)
	}
	s := r.t.State
	if s.Local = local; r.partial && got.Failure+got.Omission == 0 { // a later release may have other ways to say what is missing
		s.Omissions = []Omission{{PartFile, unreadable, local, "the snapshot says that it is partial, and not why"}}
	}
	return err
}
