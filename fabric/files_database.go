package fabric

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/smp"
)

const (
	maxSections = 4096 // ibdiagnet writes a few hundred
	// A short row can name a late slot of a P_Key table, so the file's size does not bound them.
	maxImportedPKeys = 1 << 27
)

// A database is ibdiagnet's .db_csv being read. Its sections may come in any order, so what they say
// is gathered by node GUID and checked at the end.
type database struct {
	*builder
	counters []dbCounter
	time     time.Time
	gathered []*dbNode // in the order in which they were first named
	byGUID   map[mad.GUID]*dbNode

	namedPorts, pkeys int // for the limits

	// Rows by section: as found, and as the index at the end of the file gives them.
	rows, indexed map[string]int
	gaps          []error // what the file itself lacks
}

type dbNode struct {
	NodeSnapshot
	guid        mad.GUID
	id          string // the GUID as text
	description string
	portGUIDs   map[mad.PortNum]mad.GUID
	version     *mellanox.GeneralInfo // from GENERAL_INFO_SMP, which stands in for a row of NODES_INFO
	perfMask    uint16                // the capabilities that its counters show
	perfMask2   uint32
	named       int // the first line that names it
	declared    int // its line in NODES, or 0
	highest     int // the line that names its highest port
}

func startsDatabase(text string) bool {
	return sectionMark(text, "START_") != "" || announcesIndex(text)
}

func announcesIndex(text string) bool {
	return strings.HasPrefix(strings.TrimLeft(text, `"`), "# INDEX_TABLE offset")
}

// readDatabase reads a .db_csv from the current line on.
func readDatabase(b *builder) {
	in := b.in
	b.setFormat(formatDatabase)
	in.MaxSize = maxSnapshotSize
	d := &database{builder: b, counters: dbCounters(), byGUID: map[mad.GUID]*dbNode{}}
	d.rows, d.indexed = map[string]int{}, map[string]int{}
	hasIndex := announcesIndex(in.Text)
	for more := true; more; more = in.Next() {
		if sectionMark(in.Text, "END_") != "" {
			textio.Failf("a section ends that did not start: the file is damaged")
		}
		if name := sectionMark(in.Text, "START_"); name != "" {
			d.readSection(strings.Clone(name))
		} else if c := (textio.Cursor{Rest: in.Text}); startsJSON(c) || isReportRow(c) || isListRow(c) || c.At("vendid=") {
			textio.Check(errSecondTopology)
		}
	}
	if _, found := d.rows["INDEX_TABLE"]; hasIndex && !found {
		d.gap("the index that the file's first line announces is missing, so it may be cut short")
	}
	d.build()
}

func (d *database) readSection(name string) {
	r, use := &dbRow{section: name}, d.readerOf(name)
	if _, repeated := d.rows[name]; repeated && use != nil {
		textio.Failf("section %s is repeated: does the file hold two databases?", name)
	}
	if len(d.rows) == maxSections {
		textio.Failf("more than the limit of %d sections", maxSections)
	}
	if d.rows[name] = r.readAll(d.in, use); r.lacking != nil {
		d.gap("section %s lacks %s", name, strings.Join(r.lacking, ", "))
	}
}

func (d *database) gap(format string, args ...any) {
	d.gaps = append(d.gaps, fmt.Errorf(format, args...))
}

// node returns the node whose GUID is in the given column.
func (d *database) node(r *dbRow, column string) *dbNode {
	guid := mad.GUID(r.required(column, math.MaxUint64))
	if d.byGUID[guid] == nil {
		n := &dbNode{guid: guid, id: guid.String(), portGUIDs: map[mad.PortNum]mad.GUID{}, named: d.in.Number}
		n.grow(0)
		d.gathered, d.byGUID[guid] = append(d.gathered, n), n
		textio.Check(checkSize(len(d.gathered), 0))
	}
	return d.byGUID[guid]
}

// grow gives n the ports up to num.
func (n *dbNode) grow(num int) {
	n.Ports = append(n.Ports, make([]PortSnapshot, max(num+1-len(n.Ports), 0))...)
}

// portNum returns the number in the given column, and gives n that port.
func (d *database) portNum(r *dbRow, n *dbNode, column string) mad.PortNum {
	num := int(r.required(column, maxNodePorts))
	if num >= len(n.Ports) {
		d.namedPorts, n.highest = d.namedPorts+num+1-len(n.Ports), d.in.Number
		n.grow(num)
		textio.Check(checkSize(0, d.namedPorts))
	}
	return mad.PortNum(num)
}

// port returns the port whose number is in the given column.
func (d *database) port(r *dbRow, column string) (*dbNode, mad.PortNum, *PortSnapshot) {
	n := d.node(r, "NodeGUID")
	num := d.portNum(r, n, column)
	return n, num, &n.Ports[num]
}

func (d *database) build() {
	if len(d.gathered) == 0 {
		failAt(0, "this is ibdiagnet's .db_csv, and it lists no nodes")
	}
	s := &Snapshot{Time: d.time, Topology: d.t}
	_, hasNodes := d.rows["NODES"]
	for _, n := range d.gathered {
		if !hasNodes {
			n.guessNodeInfo()
		}
		if n.GeneralInfo == nil && n.version != nil {
			n.GeneralInfo, n.version.DeviceID = n.version, n.NodeInfo.DeviceID
		}
		n.addTo(d.builder)
		n.finishCounters(d.time)
		s.Nodes = append(s.Nodes, n.NodeSnapshot)
	}
	d.mirror()
	d.connect()
	// The file says where ibdiagnet ran only of a switch: NodeInfo came in by its port 0.
	s.Local, d.s = d.t.firstHost(), s
	if i := slices.IndexFunc(s.Nodes, func(n NodeSnapshot) bool {
		return n.NodeInfo.NodeType == smp.Switch && n.NodeInfo.LocalPortNum == 0 && n.NodeInfo.BaseVersion != 0
	}); i >= 0 {
		s.Local = End{Node: NodeID(i)}
	}
	s.fillPorts()
	s.findRoutes()
	d.noteGaps(s)
}

// noteGaps makes s partial for what the file should have and lacks.
func (d *database) noteGaps(s *Snapshot) {
	d.noteMissingRows()
	for _, gap := range d.gaps {
		s.Omissions = append(s.Omissions, Omission{PartFile, Unreadable, s.Local, gap})
	}
	t := s.Topology
	_, hasLinks := d.rows["LINKS"]
	for at, p := range t.ports() {
		switch {
		case hasLinks && at.Port != 0 && p.State > mad.PortDown && !p.Linked():
			failure := Failure{Fault: Silent, At: at, Err: errors.New("ibdiagnet lists no link on this port, which is up")}
			if route := s.Nodes[at.Node].Route; route.Hops() < smp.MaxHops {
				failure.Route = route.Append(at.Port)
			}
			t.Failures = append(t.Failures, failure)
		case d.rows["PM_INFO"] > 0 && p.Linked() && s.Port(at).PortCounters == nil:
			s.Omissions = append(s.Omissions, Omission{PartCounters, Unreadable, at, errors.New("ibdiagnet lists no counters of this port")})
		}
	}
}

// noteMissingRows compares the sections with the index. A section that is left out whole is no gap, as
// ibdiagnet can be told to, unless the topology needs it.
func (d *database) noteMissingRows() {
	for _, name := range []string{"NODES", "LINKS"} {
		if _, found := d.rows[name]; !found {
			d.gap("the file has no section %s", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.indexed)) {
		if rows, found := d.rows[name]; found && rows < d.indexed[name] {
			d.gap("section %s has %s, and the index gives it %d", name, prose.Count(rows, "row"), d.indexed[name])
		}
	}
}

// guessNodeInfo makes do without NODES: a switch is what has a port 0 or a SwitchInfo.
func (n *dbNode) guessNodeInfo() {
	n.grow(1)
	n.declared = n.named
	n.NodeInfo = smp.NodeInfo{NodeType: smp.CA, NodeGUID: n.guid, NumPorts: uint8(len(n.Ports) - 1)}
	if n.SwitchInfo != nil || !n.Ports[0].isEmpty() {
		n.NodeInfo.NodeType, n.NodeInfo.PortGUID = smp.Switch, n.portGUIDs[0]
	}
}

// addTo checks the node against its own row in NODES, and adds it to the topology.
func (n *dbNode) addTo(b *builder) {
	info := &n.NodeInfo
	isSwitch := info.NodeType == smp.Switch
	switch {
	case n.declared == 0:
		failAt(n.named, "node %v is named here but is not in section NODES: the file is incomplete", n.guid)
	case len(n.Ports) > int(info.NumPorts)+1:
		failAt(n.highest, "node %v has no port %d: line %d gives it %s", n.guid, len(n.Ports)-1, n.declared, prose.Count(int(info.NumPorts), "port"))
	case !isSwitch && (n.SwitchInfo != nil || !n.Ports[0].isEmpty()):
		failAt(n.declared, "node %v is no switch, and yet has a port 0 or a row in SWITCHES", n.guid)
	}
	id := b.addNode(n.declared, n.id, Node{
		Type: info.NodeType, GUID: n.guid, SystemImageGUID: info.SystemImageGUID, Description: n.description,
		VendorID: info.VendorID, DeviceID: info.DeviceID, EnhancedPort0: n.SwitchInfo != nil && n.SwitchInfo.EnhancedPort0,
	}, info.NumPorts)
	for num := range n.Ports {
		at := End{id, mad.PortNum(num)}
		switch {
		case isSwitch != (num == 0): // the port has no address of its own
		case n.Ports[num].PortInfo != nil:
			b.t.Port(at).GUID = n.portGUIDs[at.Port]
		case isSwitch || at.Port == info.LocalPortNum:
			b.t.Port(at).GUID = info.PortGUID
		}
	}
}
