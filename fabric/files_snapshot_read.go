package fabric

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func (r *jsonReader) startSnapshot(object []byte) {
	// The version comes first, as a later one may give the other keys another form.
	var v struct{ Version int }
	switch err := json.Unmarshal(object, &v); {
	case r.s != nil || len(r.t.Nodes) > 0:
		textio.Failf("a snapshot starts here, after other records: does the file hold two?")
	case err != nil || v.Version < 1:
		textio.Failf(`the snapshot has no valid "Version"`)
	case v.Version > snapshotVersion:
		textio.Failf("the snapshot has version %d, and this release reads up to %d: use a later one", v.Version, snapshotVersion)
	}
	checkTime(decode(object, &r.header).Time)
	r.headerLine, r.s, r.in.MaxSize = r.start, &Snapshot{Time: r.header.Time, Topology: r.t}, maxSnapshotSize
}

// checkTime refuses a time that could not be written again.
func checkTime(t time.Time) {
	if year := t.UTC().Year(); year < 0 || year > 9999 {
		textio.Failf("the time %v is out of range", t)
	}
}

// snapshotRecord reads one of the records that a snapshot adds to a topology.
func (r *jsonReader) snapshotRecord(kind string, object []byte) {
	if r.s == nil {
		textio.Failf("this is part of a snapshot whose first line is missing")
	}
	r.s.Nodes = append(r.s.Nodes, make([]NodeSnapshot, len(r.t.Nodes)-len(r.s.Nodes))...)
	switch kind {
	case kindOmission:
		if len(r.s.Omissions) == maxPorts {
			textio.Check(errTooManyOmissions)
		}
		o := decode(object, new(jsonOmission))
		r.s.Omissions = append(r.s.Omissions, Omission{o.Part, o.Fault, r.find(r.start, o.At.ref()), errors.New(o.Error)})
	case kindNodeAttributes:
		r.nodeAttributes(object)
	case kindPortAttributes:
		r.portAttributes(object)
	case kindLinearRoutes:
		r.linearRoutes(decode(object, new(jsonLinearRoutes)))
	case kindEnd:
		r.endLine, r.wantCounts = r.start, decode(object, new(jsonEndOfFile)).Counts
	}
}

func (r *jsonReader) nodeAttributes(object []byte) {
	var n NodeSnapshot
	var info *smp.NodeInfo
	j := decode(object, &jsonNodeAttributes{NodeInfo: inHex(&info), SwitchInfo: inHex(&n.SwitchInfo), GeneralInfo: inHex(&n.GeneralInfo)})
	node := r.find(r.start, portRef{id: j.ID}).Node
	switch {
	case r.s.Nodes[node].Ports != nil:
		textio.Failf("node %.80q has a second NodeAttributes", j.ID)
	case j.Route == nil || info == nil: // no route must not pass for that to the local node
		textio.Failf("node %.80q has no Route or no NodeInfo", j.ID)
	}
	n.Route, n.NodeInfo, n.Temperatures, n.Ports = *j.Route, *info, j.Temperatures, make([]PortSnapshot, len(r.t.Nodes[node].Ports))
	r.s.Nodes[node] = n
}

// nodeOf returns the node of a port, whose NodeAttributes must have come.
func (r *jsonReader) nodeOf(port portRef) *NodeSnapshot {
	n := &r.s.Nodes[r.find(r.start, port).Node]
	if n.Ports == nil {
		textio.Failf("node %.80q has no NodeAttributes before this line: the file is damaged", port.id)
	}
	return n
}

func (r *jsonReader) portAttributes(object []byte) {
	var p PortSnapshot
	j := decode(object, new(newJSONPortAttributes(jsonRef{}, &p)))
	n := r.nodeOf(j.ref())
	if !n.Ports[j.PortNum].isEmpty() {
		textio.Failf("%v has a second PortAttributes", j.ref())
	}
	checkTime(j.CountersTime)
	p.PKeys, p.CountersTime, p.Unknown = j.PKeys, j.CountersTime, j.Unknown
	n.Ports[j.PortNum] = p
}

func (r *jsonReader) linearRoutes(j *jsonLinearRoutes) {
	n := r.nodeOf(portRef{id: j.ID})
	switch r.routes += len(j.ExitPorts); {
	case j.FirstLID != len(n.LinearRoutes):
		textio.Failf("the routes of %.80q go on at LID %d, not %d: the file is damaged", j.ID, j.FirstLID, len(n.LinearRoutes))
	case j.FirstLID+len(j.ExitPorts) > int(mad.MaxUnicastLID)+1:
		textio.Failf("the routes of %.80q go beyond the unicast LIDs", j.ID)
	case r.routes > maxRoutes:
		textio.Check(errTooManyRoutes)
	}
	// A table of several records gets its room at once, so that none is left over.
	if j.FirstLID == 0 && len(j.ExitPorts) == routesPerRecord && n.SwitchInfo != nil {
		n.LinearRoutes = slices.Grow(n.LinearRoutes, int(min(n.SwitchInfo.LinearFDBTop, mad.MaxUnicastLID))+1)
	}
	for _, port := range j.ExitPorts {
		n.LinearRoutes = append(n.LinearRoutes, mad.PortNum(port))
	}
}

func (r *jsonReader) checkEnd() {
	if r.s != nil && r.endLine == 0 {
		textio.Failf("the snapshot has no End record: the file is cut short")
	}
}

// finishSnapshot comes once the topology is complete.
func (r *jsonReader) finishSnapshot() {
	s := r.s
	if s == nil {
		return
	}
	got := s.recordCounts()
	for field, n := range reflect.ValueOf(got).Fields() {
		if want := reflect.ValueOf(r.wantCounts).FieldByIndex(field.Index).Int(); want != n.Int() {
			failAt(r.endLine, "the snapshot was written with %d of %s, and the file holds %d: it is damaged", want, field.Name, n.Int())
		}
	}
	s.Local = r.find(r.headerLine, r.header.Local.ref())
	if err := s.Validate(); err != nil {
		failAt(0, "%s", strings.TrimPrefix(err.Error(), "fabric: "))
	}
	if at, err := s.disagreement(); err != nil {
		failAt(r.nodes[at.Node].line, "%w: the file contradicts itself", err)
	}
	if r.header.Partial && got.Failure+got.Omission == 0 { // a later release may have other ways to say what is missing
		s.Omissions = []Omission{{PartFile, Unreadable, s.Local, errors.New("the snapshot says that it is partial, and not why")}}
	}
}
