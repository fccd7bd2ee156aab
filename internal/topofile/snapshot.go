package topofile

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// snapshotVersion changes only if a reader of this version would misread a file. New kinds, keys and
// counts need no new version, as readers skip them, if they come before End and a record stays within
// maxLineSize. docs/snapshots.md describes the format.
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

// routesPerRecord keeps a line well below maxLineSize.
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
	PortNum mad.PortNum
}

func (r jsonRef) ref() portRef { return portRef{r.ID, r.PortNum} }

type jsonOmission struct {
	Kind        string
	Part, Fault string
	At          jsonRef
	Error       string
}

type jsonNodeAttributes struct {
	Kind        string
	ID          string
	Route       *smp.Route
	NodeInfo    hexBytes
	SwitchInfo  hexBytes `json:",omitzero"`
	GeneralInfo hexBytes `json:",omitzero"`
}

type jsonPortAttributes struct {
	Kind string
	jsonRef
	PortInfo             hexBytes   `json:",omitzero"`
	MlnxExtPortInfo      hexBytes   `json:",omitzero"`
	PKeys                []mad.PKey `json:",omitzero"`
	SMInfo               hexBytes   `json:",omitzero"`
	PerfClassPortInfo    hexBytes   `json:",omitzero"`
	PortCounters         hexBytes   `json:",omitzero"`
	PortCountersExtended hexBytes   `json:",omitzero"`
	CountersTime         time.Time  `json:",omitzero"`
}

type jsonLinearRoutes struct {
	Kind      string
	ID        string
	FirstLID  int
	ExitPorts hexBytes
}

type jsonEndOfFile struct {
	Kind   string
	Counts counts
}

// counts shows that a file has lost no line and no attribute. A Node counts its own links.
type counts struct {
	Failure, Omission, Node, NodeAttributes  int
	SwitchInfo, GeneralInfo                  int
	LinearRoutes                             int // in entries
	PortInfo, MlnxExtPortInfo, PKeys, SMInfo int
	PerfClassPortInfo, PortCounters          int
	PortCountersExtended, CountersTime       int
}

func countState(t *Topology) counts {
	one := func(present bool) int {
		if present {
			return 1
		}
		return 0
	}
	c := counts{Failure: len(t.Failures), Omission: len(t.State.Omissions), Node: len(t.Nodes)}
	for i := range t.State.Nodes {
		n := &t.State.Nodes[i]
		c.NodeAttributes += one(n.Ports != nil)
		c.SwitchInfo += one(n.SwitchInfo != nil)
		c.GeneralInfo += one(n.GeneralInfo != nil)
		c.LinearRoutes += len(n.LinearRoutes)
		for j := range n.Ports {
			p := &n.Ports[j]
			c.PortInfo += one(p.PortInfo != nil)
			c.MlnxExtPortInfo += one(p.MlnxExtPortInfo != nil)
			c.PKeys += one(p.PKeys != nil)
			c.SMInfo += one(p.SMInfo != nil)
			c.PerfClassPortInfo += one(p.PerfClassPortInfo != nil)
			c.PortCounters += one(p.PortCounters != nil)
			c.PortCountersExtended += one(p.PortCountersExtended != nil)
			c.CountersTime += one(!p.CountersTime.IsZero())
		}
	}
	return c
}

// hexBytes is an attribute as it was on the wire, which stays right whatever fields a later release names in it.
// Its length is part of the format, and fabric/testdata/version1.snapshot pins each: an attribute that grows
// needs a new key for the further bytes.
type hexBytes []byte

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(hexBytes{}, text)
	return err
}

// encoded returns an attribute without its keys, or nil for nil. It leaves the first failure in err.
func encoded[T any, P mad.Ptr[T]](room []byte, a P, err *error) hexBytes {
	if a == nil || *err != nil {
		return nil
	}
	b, failure := a.AppendBinary(room[:0])
	if failure != nil {
		*err = failure
		return nil
	}
	a.Schema().Redact(b)
	return b
}

// decoded undoes encoded.
func decoded[T any, P mad.Ptr[T]](b hexBytes, err *error) P {
	if b == nil || *err != nil {
		return nil
	}
	a := P(new(T))
	schema := a.Schema()
	if len(b) != schema.Size {
		*err = fmt.Errorf("%s has %s, not %d: the file is damaged", schema.Name, Count(len(b), "byte"), schema.Size)
		return nil
	}
	schema.Redact(b)
	*err = a.UnmarshalBinary(b)
	return a
}

// WriteSnapshot writes a topology and its State, one JSON object a line.
func WriteSnapshot(w io.Writer, t *Topology) error {
	s, ids, total := t.State, t.ids(), countState(t)
	switch {
	case total.LinearRoutes > MaxRoutes:
		return errTooManyRoutes
	case total.Omission > maxOmissions:
		return errTooManyOmissions
	}
	if e, err := disagreement(t); err != nil {
		return fmt.Errorf("%v %w", portRef{ids[e.Node], e.Port}, err)
	}
	ref := func(e End) jsonRef { return jsonRef{ids[e.Node], e.Port} }
	b := bufio.NewWriterSize(&limitedWriter{w, MaxSnapshotSize}, maxLineSize)
	header := jsonHeader{kindSnapshot, snapshotVersion, s.Time.UTC(), ref(s.Local), total.Failure+total.Omission > 0}
	if err := writeJSONLine(b, header); err != nil {
		return err
	}
	if err := WriteJSON(b, t); err != nil {
		return err
	}
	for _, o := range s.Omissions {
		if err := writeJSONLine(b, jsonOmission{kindOmission, o.Part, o.Fault, ref(o.At), o.Message}); err != nil {
			return err
		}
	}
	for i := range s.Nodes {
		if err := writeAttributes(b, ids[i], &s.Nodes[i]); err != nil {
			return err
		}
	}
	if err := writeJSONLine(b, jsonEndOfFile{kindEnd, total}); err != nil {
		return err
	}
	return b.Flush()
}

var (
	errTooManyRoutes    = fmt.Errorf("more than the limit of %d forwarding entries", MaxRoutes)
	errTooManyOmissions = fmt.Errorf("more than the limit of %d omissions", maxOmissions)
)

// disagreement finds a port of which the topology and the PortInfo say different things. Some programs go
// by the one, and some by the other.
func disagreement(t *Topology) (End, error) {
	for i, n := range t.Nodes {
		for num, p := range n.Ports {
			at, info := End{NodeID(i), mad.PortNum(num)}, t.State.Nodes[i].Ports[num].PortInfo
			switch hasLID := (n.Type == smp.Switch) == (num == 0); {
			case info == nil:
			case info.PortState != p.State:
				return at, fmt.Errorf("is in state %v by the topology, and %v by its PortInfo", p.State, info.PortState)
			case hasLID && (info.LID != p.LID || info.LMC != p.LMC):
				return at, fmt.Errorf("has LID %v and LMC %d by the topology, and %v and %d by its PortInfo", p.LID, p.LMC, info.LID, info.LMC)
			}
		}
	}
	return End{}, nil
}

// A limitedWriter fails where the reader would, so that nobody keeps a snapshot that will not open.
type limitedWriter struct {
	w    io.Writer
	left int64
}

func (l *limitedWriter) Write(b []byte) (int, error) {
	if l.left -= int64(len(b)); l.left < 0 {
		return 0, fmt.Errorf("the snapshot is above the limit of %d MiB", MaxSnapshotSize>>20)
	}
	return l.w.Write(b)
}

func writeAttributes(w *bufio.Writer, id string, n *NodeState) (err error) {
	node := jsonNodeAttributes{
		kindNodeAttributes, id, &n.Route, encoded(nil, &n.NodeInfo, &err), encoded(nil, n.SwitchInfo, &err), encoded(nil, n.GeneralInfo, &err),
	}
	if err == nil {
		err = writeJSONLine(w, node)
	}
	for num := 0; num < len(n.Ports) && err == nil; num++ {
		if p := &n.Ports[num]; !p.isEmpty() {
			err = writePort(w, id, num, p)
		}
	}
	for first := 0; first < len(n.LinearRoutes) && err == nil; first += routesPerRecord {
		ports := make(hexBytes, min(routesPerRecord, len(n.LinearRoutes)-first))
		for i := range ports {
			ports[i] = byte(n.LinearRoutes[first+i])
		}
		err = writeJSONLine(w, jsonLinearRoutes{kindLinearRoutes, id, first, ports})
	}
	return err
}

// writePort writes a jsonPortAttributes by hand, as these are most of a file, and the garbage of
// encoding/json would double a large fabric's heap. An ID needs no escapes.
func writePort(w *bufio.Writer, id string, num int, p *PortState) (err error) {
	const longestUsual = 2048
	if w.Available() < longestUsual {
		err = w.Flush()
	}
	b := append(append(w.AvailableBuffer(), `{"Kind":"`+kindPortAttributes+`","ID":"`...), id...)
	b = strconv.AppendInt(append(b, `","PortNum":`...), int64(num), 10)
	b = appendAttribute(b, "PortInfo", p.PortInfo, &err)
	b = appendAttribute(b, "MlnxExtPortInfo", p.MlnxExtPortInfo, &err)
	if p.PKeys != nil {
		b = append(b, `,"PKeys":[`...)
		for _, pkey := range p.PKeys {
			b = append(strconv.AppendUint(b, uint64(pkey), 10), ',')
		}
		b = append(bytes.TrimSuffix(b, []byte{','}), ']')
	}
	b = appendAttribute(b, "SMInfo", p.SMInfo, &err)
	b = appendAttribute(b, "PerfClassPortInfo", p.PerfClassPortInfo, &err)
	b = appendAttribute(b, "PortCounters", p.PortCounters, &err)
	b = appendAttribute(b, "PortCountersExtended", p.PortCountersExtended, &err)
	if !p.CountersTime.IsZero() && err == nil {
		b, err = p.CountersTime.UTC().AppendText(append(b, `,"CountersTime":"`...))
		b = append(b, '"')
	}
	if err == nil {
		_, err = w.Write(append(b, "}\n"...))
	}
	return err
}

func appendAttribute[T any, P mad.Ptr[T]](b []byte, key string, a P, err *error) []byte {
	if a == nil {
		return b
	}
	b = append(append(append(b, `,"`...), key...), `":"`...)
	// The bytes wait beyond the room that their digits will take.
	b = slices.Grow(b, 3*mad.Size)
	return append(hex.AppendEncode(b, encoded(b[len(b)+2*mad.Size:cap(b)], a, err)), '"')
}

func (p *PortState) isEmpty() bool {
	return p.PortInfo == nil && p.MlnxExtPortInfo == nil && p.PKeys == nil && p.SMInfo == nil && p.PerfClassPortInfo == nil &&
		p.PortCounters == nil && p.PortCountersExtended == nil && p.CountersTime.IsZero()
}
