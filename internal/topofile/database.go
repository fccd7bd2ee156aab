package topofile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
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
	time   time.Time
	nodes  []*dbNode // in the order in which they were first named
	byGUID map[mad.GUID]*dbNode
	ports  int
	pkeys  int
	links  []dbLink

	// Rows by section: as found, and as the index at the end of the file gives them.
	rows, indexed map[string]int
	gaps          []string // what the file itself lacks
}

type dbNode struct {
	NodeState
	guid        mad.GUID
	description string
	portGUIDs   []mad.GUID            // beside Ports
	version     *mellanox.GeneralInfo // from GENERAL_INFO_SMP, which stands in for a row of NODES_INFO
	named       int                   // the first line that names it
	declared    int                   // its line in NODES, or 0
	highest     int                   // the line that names its highest port
}

type dbLink struct {
	line  int
	nodes [2]*dbNode
	ports [2]mad.PortNum
}

// startsDatabase reports whether l is the start of a .db_csv.
func startsDatabase(l line) bool { return sectionMark(l.text, "START_") != "" || announcesIndex(l) }

func announcesIndex(l line) bool {
	return strings.HasPrefix(strings.TrimLeft(l.text, `"`), "# INDEX_TABLE offset")
}

// readDatabase reads a .db_csv from its first line on.
func readDatabase(in *lines, l line) (*Topology, error) {
	in.maxSize = MaxSnapshotSize
	d := &database{byGUID: map[mad.GUID]*dbNode{}, rows: map[string]int{}, indexed: map[string]int{}}
	hasIndex := announcesIndex(l)
	var err error
	for ; err == nil; l, err = in.next() {
		switch name := sectionMark(l.text, "START_"); {
		case l.more:
			return nil, onLine(l.number, errLongLine)
		case name != "":
			if err := d.readSection(in, l, name); err != nil {
				return nil, err
			}
		case sectionMark(l.text, "END_") != "":
			return nil, errorAt(l.number, "a section ends that did not start: the file is damaged")
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if _, found := d.rows["INDEX_TABLE"]; hasIndex && !found {
		d.gaps = append(d.gaps, "the index that the file's first line announces is missing, so it may be cut short")
	}
	return d.result()
}

func (d *database) readSection(in *lines, start line, name string) error {
	use := d.readerOf(name)
	if _, repeated := d.rows[name]; repeated && use != nil {
		return errorAt(start.number, "section %s is repeated: does the file hold two databases?", name)
	}
	if len(d.rows) == maxSections {
		return errorAt(start.number, "more than the limit of %d sections", maxSections)
	}
	r := &row{section: name}
	rows, err := readSection(in, start, r, use)
	d.rows[strings.Clone(name)] = rows
	if r.lacking != nil {
		d.gaps = append(d.gaps, fmt.Sprintf("section %s lacks %s", name, strings.Join(r.lacking, ", ")))
	}
	return err
}

// node returns the node whose GUID is in the given column. After a fault it returns one that is thrown away.
func (d *database) node(r *row, column string) *dbNode {
	guid := mad.GUID(r.required(column, math.MaxUint64))
	n := d.byGUID[guid]
	if n != nil {
		return n
	}
	n = &dbNode{guid: guid, named: r.line}
	if err := CheckSize(len(d.nodes)+1, d.ports); err != nil {
		r.fail("%w", err)
	}
	d.nodes, d.byGUID[guid] = append(d.nodes, n), n
	return n
}

// grow gives n the ports up to num.
func (d *database) grow(r *row, n *dbNode, num mad.PortNum) {
	more := int(num) + 1 - len(n.Ports)
	if more <= 0 {
		return
	}
	d.ports += more
	if len(n.Ports) == 0 {
		d.ports-- // port 0 does not count
	}
	if err := CheckSize(len(d.nodes), d.ports); err != nil {
		r.fail("%w", err)
	}
	n.Ports, n.portGUIDs, n.highest = append(n.Ports, make([]PortState, more)...), append(n.portGUIDs, make([]mad.GUID, more)...), r.line
}

func (d *database) portNum(r *row, n *dbNode, column string) mad.PortNum {
	num := mad.PortNum(r.required(column, MaxNodePorts))
	d.grow(r, n, num)
	return num
}

// port returns the port whose number is in the given column.
func (d *database) port(r *row, column string) (*dbNode, mad.PortNum, *PortState) {
	n := d.node(r, "NodeGUID")
	num := d.portNum(r, n, column)
	return n, num, &n.Ports[num]
}

func (d *database) result() (*Topology, error) {
	if len(d.nodes) == 0 {
		return nil, errorAt(0, "this is ibdiagnet's .db_csv, and it lists no nodes")
	}
	d.noteMissingRows()
	file, state := &draft{ids: map[string]NodeID{}}, &State{Time: d.time, Imported: true}
	_, hasNodes := d.rows["NODES"]
	for _, n := range d.nodes {
		if !hasNodes {
			n.guessNodeInfo()
		}
		if n.GeneralInfo == nil && n.version != nil {
			n.GeneralInfo, n.version.DeviceID = n.version, n.NodeInfo.DeviceID
		}
		if err := n.addTo(file, d.time); err != nil {
			return nil, err
		}
		state.Nodes = append(state.Nodes, n.NodeState)
	}
	for _, l := range d.links {
		h := halfLink{line: l.line, from: portRef{l.nodes[0].guid.String(), l.ports[0]}, to: portRef{l.nodes[1].guid.String(), l.ports[1]}}
		if err := file.addCable(h); err != nil {
			return nil, onLine(l.line, err)
		}
	}
	if err := file.connect(); err != nil {
		return nil, err
	}
	state.Local = localPort(&file.t, state)
	for _, gap := range d.gaps {
		state.Omissions = append(state.Omissions, Omission{PartFile, unreadable, state.Local, gap})
	}
	file.t.State = state
	if _, hasLinks := d.rows["LINKS"]; hasLinks {
		noteSilentPeers(&file.t)
	}
	if d.rows["PM_INFO"] > 0 {
		noteUnreadCounters(&file.t)
	}
	return &file.t, nil
}

// noteMissingRows compares the sections with the index. A section that is left out whole is no gap, as
// ibdiagnet can be told to, unless the topology needs it.
func (d *database) noteMissingRows() {
	for _, name := range []string{"NODES", "LINKS"} {
		if _, found := d.rows[name]; !found {
			d.gaps = append(d.gaps, "the file has no section "+name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.indexed)) {
		if rows, found := d.rows[name]; found && rows < d.indexed[name] {
			d.gaps = append(d.gaps, fmt.Sprintf("section %s has %s, and the index gives it %d", name, Count(rows, "row"), d.indexed[name]))
		}
	}
}

// guessNodeInfo makes do without NODES: a switch is what has a port 0 or a SwitchInfo.
func (n *dbNode) guessNodeInfo() {
	for len(n.Ports) < 2 {
		n.Ports, n.portGUIDs = append(n.Ports, PortState{}), append(n.portGUIDs, 0)
	}
	n.declared = n.named
	n.NodeInfo = smp.NodeInfo{NodeType: smp.CA, NodeGUID: n.guid, NumPorts: uint8(len(n.Ports) - 1)}
	if n.SwitchInfo != nil || !n.Ports[0].isEmpty() {
		n.NodeInfo.NodeType, n.NodeInfo.PortGUID = smp.Switch, n.portGUIDs[0]
	}
}

// addTo checks the node against its own row in NODES, and adds it to the topology.
func (n *dbNode) addTo(file *draft, read time.Time) error {
	info := &n.NodeInfo
	isSwitch := info.NodeType == smp.Switch
	switch {
	case n.declared == 0:
		return errorAt(n.named, "node %v is named here but is not in section NODES: the file is incomplete", n.guid)
	case len(n.Ports) > int(info.NumPorts)+1:
		return errorAt(n.highest, "node %v has no port %d: line %d gives it %s", n.guid, len(n.Ports)-1, n.declared, Count(int(info.NumPorts), "port"))
	case !isSwitch && (n.SwitchInfo != nil || !n.Ports[0].isEmpty()):
		return errorAt(n.declared, "node %v is no switch, and yet has a port 0 or a row in SWITCHES", n.guid)
	}
	id, err := file.addNode(n.declared, n.guid.String(), Node{
		Type: info.NodeType, GUID: n.guid, SystemImageGUID: info.SystemImageGUID, Description: n.description,
		VendorID: info.VendorID, DeviceID: info.DeviceID, EnhancedPort0: n.SwitchInfo != nil && n.SwitchInfo.EnhancedPort0,
	}, int(info.NumPorts))
	if err != nil {
		return err
	}
	ports := file.t.Nodes[id].Ports
	if isSwitch {
		ports[0].GUID = info.PortGUID
	} else if info.LocalPortNum != 0 && info.LocalPortNum <= mad.PortNum(info.NumPorts) {
		ports[info.LocalPortNum].GUID = info.PortGUID
	}
	for num := range n.Ports {
		p := &n.Ports[num]
		if p.PortCounters != nil || p.PortCountersExtended != nil {
			p.CountersTime = read
		}
		if isSwitch && num != 0 && p.PerfClassPortInfo != nil {
			n.Ports[0].PerfClassPortInfo, p.PerfClassPortInfo = commonCapabilities(n.Ports[0].PerfClassPortInfo, p.PerfClassPortInfo), nil
		}
		if p.PortInfo == nil {
			continue
		}
		if ports[num].State = p.PortInfo.PortState; isSwitch == (num == 0) {
			ports[num].GUID, ports[num].LID, ports[num].LMC = n.portGUIDs[num], p.PortInfo.LID, p.PortInfo.LMC
		}
	}
	return nil
}

// commonCapabilities returns what holds for all ports of a switch, so that no counter reads as 0 for want of a value.
func commonCapabilities(a, b *mad.ClassPortInfo) *mad.ClassPortInfo {
	if a == nil {
		return b
	}
	const extended = pma.CapExtendedWidth | pma.CapExtendedWidthNoIETF // of which an agent sets one
	bothExtended := a.CapabilityMask&extended != 0 && b.CapabilityMask&extended != 0
	b.CapabilityMask, b.CapabilityMask2 = b.CapabilityMask&a.CapabilityMask, b.CapabilityMask2&a.CapabilityMask2
	if bothExtended && b.CapabilityMask&extended == 0 {
		b.CapabilityMask |= pma.CapExtendedWidthNoIETF
	}
	return b
}

// localPort returns where ibdiagnet ran, which the file says only of a switch: NodeInfo came in by its port 0.
// Otherwise the first cabled port of an adapter stands in.
func localPort(t *Topology, s *State) End {
	for i := range s.Nodes {
		if info := &s.Nodes[i].NodeInfo; info.NodeType == smp.Switch && info.LocalPortNum == 0 && info.BaseVersion != 0 {
			return End{Node: NodeID(i)}
		}
	}
	for i, n := range t.Nodes {
		if num := slices.IndexFunc(n.Ports, func(p Port) bool { return p.linked() }); num > 0 && n.Type == smp.CA {
			return End{NodeID(i), mad.PortNum(num)}
		}
	}
	if t.Nodes[0].Type == smp.Switch {
		return End{}
	}
	return End{Port: 1}
}

// noteSilentPeers adds a failure for each port that is up and has no cable in the file.
func noteSilentPeers(t *Topology) {
	for i, n := range t.Nodes {
		for num, p := range n.Ports {
			if num != 0 && p.State > mad.PortDown && !p.linked() {
				at := End{NodeID(i), mad.PortNum(num)}
				t.Failures = append(t.Failures, Failure{Fault: silent, At: at, Message: "ibdiagnet lists no link on this port, which is up"})
			}
		}
	}
}

// noteUnreadCounters adds an omission for each cabled port without counters, which must not pass for free of errors.
func noteUnreadCounters(t *Topology) {
	s := t.State
	for i, n := range t.Nodes {
		for num, p := range n.Ports {
			if state := &s.Nodes[i].Ports[num]; p.linked() && state.PortCounters == nil && state.PortCountersExtended == nil {
				at := End{NodeID(i), mad.PortNum(num)}
				s.Omissions = append(s.Omissions, Omission{PartCounters, unreadable, at, "ibdiagnet lists no counters of this port"})
			}
		}
	}
}
