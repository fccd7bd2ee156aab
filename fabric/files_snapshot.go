package fabric

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// snapshotVersion changes only if a reader of this version would misread a file. New kinds, keys and
// counts need no new version, as readers skip them, if they come before End and a record stays within
// textio.MaxLine. docs/snapshots.md describes the format.
const snapshotVersion = 1

// The values of "Kind" that a snapshot adds. Users store these records: keys may be added, and none may change.
const (
	kindSnapshot       = "Snapshot"
	kindOmission       = "Omission"
	kindNodeAttributes = "NodeAttributes"
	kindPortAttributes = "PortAttributes"
	kindLinearRoutes   = "LinearRoutes"
	kindEnd            = "End"
)

// routesPerRecord keeps a line well below textio.MaxLine.
const routesPerRecord = 4096

type jsonHeader struct {
	Kind    string
	Version int
	Time    time.Time `json:",omitzero"`
	Local   jsonRef
	Partial bool
}

type jsonRef struct {
	ID      string
	PortNum jsonPortNum
}

func (r jsonRef) ref() portRef { return portRef{r.ID, mad.PortNum(r.PortNum)} }

type jsonOmission struct {
	Kind  string
	Part  Part
	Fault Fault
	At    jsonRef
	Error string
}

type jsonNodeAttributes struct {
	Kind         string
	ID           string
	Route        *smp.Route
	NodeInfo     hexAttribute[smp.NodeInfo, *smp.NodeInfo]
	SwitchInfo   hexAttribute[smp.SwitchInfo, *smp.SwitchInfo]             `json:",omitzero"`
	GeneralInfo  hexAttribute[mellanox.GeneralInfo, *mellanox.GeneralInfo] `json:",omitzero"`
	Temperatures []Temperature                                             `json:",omitempty"`
}

type jsonPortAttributes struct {
	Kind string
	jsonRef
	PortInfo               hexAttribute[smp.PortInfo, *smp.PortInfo]                             `json:",omitzero"`
	MlnxExtPortInfo        hexAttribute[smp.MlnxExtPortInfo, *smp.MlnxExtPortInfo]               `json:",omitzero"`
	PortInfoExtended       hexAttribute[smp.PortInfoExtended, *smp.PortInfoExtended]             `json:",omitzero"`
	PKeys                  []mad.PKey                                                            `json:",omitzero"`
	SMInfo                 hexAttribute[smp.SMInfo, *smp.SMInfo]                                 `json:",omitzero"`
	PerfClassPortInfo      hexAttribute[mad.ClassPortInfo, *mad.ClassPortInfo]                   `json:",omitzero"`
	PortCounters           hexAttribute[pma.PortCounters, *pma.PortCounters]                     `json:",omitzero"`
	PortCountersExtended   hexAttribute[pma.PortCountersExtended, *pma.PortCountersExtended]     `json:",omitzero"`
	CountersTime           time.Time                                                             `json:",omitzero"`
	PortRcvErrorDetails    hexAttribute[pma.PortRcvErrorDetails, *pma.PortRcvErrorDetails]       `json:",omitzero"`
	PortXmitDiscardDetails hexAttribute[pma.PortXmitDiscardDetails, *pma.PortXmitDiscardDetails] `json:",omitzero"`
	PortSamplesControl     hexAttribute[pma.PortSamplesControl, *pma.PortSamplesControl]         `json:",omitzero"`
	Unknown                []string                                                              `json:",omitempty"`
}

func newJSONPortAttributes(at jsonRef, p *PortSnapshot) jsonPortAttributes {
	return jsonPortAttributes{
		kindPortAttributes, at, inHex(&p.PortInfo), inHex(&p.MlnxExtPortInfo), inHex(&p.PortInfoExtended), p.PKeys, inHex(&p.SMInfo),
		inHex(&p.PerfClassPortInfo), inHex(&p.PortCounters), inHex(&p.PortCountersExtended), p.CountersTime.UTC(),
		inHex(&p.PortRcvErrorDetails), inHex(&p.PortXmitDiscardDetails), inHex(&p.PortSamplesControl), p.Unknown,
	}
}

type jsonLinearRoutes struct {
	Kind      string
	ID        string
	FirstLID  int
	ExitPorts hexBytes // one a LID
}

type jsonEndOfFile struct {
	Kind   string
	Counts recordCounts
}

// recordCounts shows that a file has lost no line and no attribute. A Node counts its own links.
type recordCounts struct {
	Failure, Omission, Node, NodeAttributes  int
	SwitchInfo, GeneralInfo                  int
	LinearRoutes                             int // in entries
	PortInfo, MlnxExtPortInfo, PKeys, SMInfo int
	PerfClassPortInfo, PortCounters          int
	PortCountersExtended, CountersTime       int

	Temperatures, PortInfoExtended, Unknown                         int `json:",omitzero"`
	PortRcvErrorDetails, PortXmitDiscardDetails, PortSamplesControl int `json:",omitzero"`
}

func (s *Snapshot) recordCounts() recordCounts {
	one := func(present bool) int { return int(wire.Bit(present)) }
	c := recordCounts{Failure: len(s.Topology.Failures), Omission: len(s.Omissions), Node: len(s.Topology.Nodes)}
	for i := range s.Nodes {
		n := &s.Nodes[i]
		c.NodeAttributes += one(n.Ports != nil)
		c.SwitchInfo += one(n.SwitchInfo != nil)
		c.GeneralInfo += one(n.GeneralInfo != nil)
		c.Temperatures += len(n.Temperatures)
		c.LinearRoutes += len(n.LinearRoutes)
	}
	for _, p := range s.ports() {
		c.PortInfo += one(p.PortInfo != nil)
		c.MlnxExtPortInfo += one(p.MlnxExtPortInfo != nil)
		c.PortInfoExtended += one(p.PortInfoExtended != nil)
		c.PKeys += one(p.PKeys != nil)
		c.SMInfo += one(p.SMInfo != nil)
		c.PerfClassPortInfo += one(p.PerfClassPortInfo != nil)
		c.PortCounters += one(p.PortCounters != nil)
		c.PortCountersExtended += one(p.PortCountersExtended != nil)
		c.CountersTime += one(!p.CountersTime.IsZero())
		c.PortRcvErrorDetails += one(p.PortRcvErrorDetails != nil)
		c.PortXmitDiscardDetails += one(p.PortXmitDiscardDetails != nil)
		c.PortSamplesControl += one(p.PortSamplesControl != nil)
		c.Unknown += len(p.Unknown)
	}
	return c
}

// A hexAttribute reads and writes the field that it points to as the attribute's bytes on the wire, without
// keys. Those stay right whatever fields a later release names in them. Their length is part of the format,
// which the snapshots in testdata pin: an attribute that grows needs a new key for the further bytes.
type hexAttribute[T any, P mad.Ptr[T]] struct{ field *P }

func inHex[T any, P mad.Ptr[T]](field *P) hexAttribute[T, P] { return hexAttribute[T, P]{field} }

func (h *hexAttribute[T, P]) IsZero() bool { return *h.field == nil }

func (h *hexAttribute[T, P]) MarshalText() ([]byte, error) {
	schema := (*h.field).Schema()
	b, err := (*h.field).AppendBinary(make([]byte, 0, schema.Size))
	schema.Redact(b)
	return hex.AppendEncode(nil, b), err
}

func (h *hexAttribute[T, P]) UnmarshalText(text []byte) error {
	*h.field = new(T)
	schema := (*h.field).Schema()
	b, err := hex.AppendDecode(nil, text)
	if err != nil || len(b) != schema.Size {
		return cmp.Or(err, fmt.Errorf("%s has %s, not %d", schema.Name, prose.Count(len(b), "byte"), schema.Size))
	}
	schema.Redact(b)
	return (*h.field).UnmarshalBinary(b)
}

// writeSnapshot writes a valid snapshot, with its nodes in the stable order.
func writeSnapshot(out *fileWriter, s *Snapshot) {
	t, renamed := s.Topology.sorted()
	ids, total, nodes := t.fileIDs(), s.recordCounts(), make([]*NodeSnapshot, len(renamed))
	for was, now := range renamed {
		nodes[now] = &s.Nodes[was]
	}
	ref := func(e End) jsonRef { return jsonRef{ids[renamed[e.Node]], jsonPortNum(e.Port)} }
	writeRecord(out, &jsonHeader{kindSnapshot, snapshotVersion, s.Time.UTC(), ref(s.Local), total.Failure+total.Omission > 0})
	writeJSON(out, t, ids)
	for _, o := range s.Omissions {
		writeRecord(out, &jsonOmission{kindOmission, o.Part, o.Fault, ref(o.At), o.message()})
	}
	for i, n := range nodes {
		writeAnswers(out, ids[i], n)
	}
	writeRecord(out, &jsonEndOfFile{kindEnd, total})
}

func writeAnswers(out *fileWriter, id string, n *NodeSnapshot) {
	writeRecord(out, &jsonNodeAttributes{kindNodeAttributes, id, &n.Route, inHex(new(&n.NodeInfo)), inHex(&n.SwitchInfo), inHex(&n.GeneralInfo), n.Temperatures})
	var record jsonPortAttributes
	for num := range n.Ports {
		if p := &n.Ports[num]; !p.isEmpty() {
			record = newJSONPortAttributes(jsonRef{id, jsonPortNum(num)}, p)
			writeRecord(out, &record)
		}
	}
	for first := 0; first < len(n.LinearRoutes); first += routesPerRecord {
		ports := make([]byte, min(routesPerRecord, len(n.LinearRoutes)-first))
		for i := range ports {
			ports[i] = byte(n.LinearRoutes[first+i])
		}
		writeRecord(out, &jsonLinearRoutes{kindLinearRoutes, id, first, ports})
	}
}
