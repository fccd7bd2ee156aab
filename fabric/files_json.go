package fabric

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// The values of "Kind". Users store these records: keys may be added, and none may change.
const (
	kindNode    = "Node"
	kindLink    = "Link"
	kindFailure = "Failure"
)

type jsonNode struct {
	Kind               string
	ID                 string
	NodeType           smp.NodeType
	NodeGUID           mad.GUID
	NodeDescription    string
	NodeDescriptionHex hexBytes `json:",omitempty"` // the exact bytes, if they are not UTF-8
	Name               string   `json:",omitempty"`
	NameHex            hexBytes `json:",omitempty"`
	SystemImageGUID    mad.GUID
	VendorID           mad.OUI
	DeviceID           uint16
	EnhancedPort0      bool `json:",omitempty"`
	NumPorts           uint8
	NumLinks           int // shows whether the file is whole
	Ports              []jsonPort
}

type hexBytes []byte

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// A jsonPortNum cannot be null, which would read as port 0.
type jsonPortNum mad.PortNum

func (n *jsonPortNum) UnmarshalJSON(text []byte) error {
	num, err := strconv.ParseUint(string(text), 10, 8)
	if *n = jsonPortNum(num); err != nil {
		return fmt.Errorf("PortNum is %.40q, not a number from 0 to %d", text, maxNodePorts)
	}
	return nil
}

type jsonPort struct {
	PortNum   jsonPortNum
	PortGUID  mad.GUID `json:",omitzero"`
	LID       mad.LID  `json:",omitzero"`
	LMC       uint8    `json:",omitzero"`
	PortState string   `json:",omitempty"`
	rate               // of a port that is up while its peer is unknown
}

type jsonEnd struct {
	ID              string
	NodeGUID        mad.GUID
	NodeDescription string
	Name            string `json:",omitempty"`
	PortNum         jsonPortNum
}

type jsonLink struct {
	Kind string
	A, B jsonEnd
	rate
	BestWidth mad.Width `json:",omitzero"`
	BestSpeed mad.Speed `json:",omitzero"`
}

type jsonFailure struct {
	Kind  string
	Fault Fault
	At    jsonEnd
	Route string
	Error string
}

// marshalJSON escapes every unprintable character, so that none reaches a terminal.
func marshalJSON[T any](v T) ([]byte, error) {
	b, err := json.Marshal(v)
	return wire.EscapeInvisible(b), err
}

// writeRecord writes one JSON object a line, escaped as by marshalJSON. It fails where the reader would, so that
// nobody keeps a snapshot that will not open.
func writeRecord[T any](out *fileWriter, record *T) {
	if out.record.Reset(); out.err == nil {
		out.err = json.NewEncoder(&out.record).Encode(record)
	}
	line := wire.EscapeInvisible(bytes.TrimSuffix(out.record.Bytes(), []byte{'\n'}))
	switch out.size += int64(len(line)) + 1; {
	case out.err != nil:
	case len(line) >= textio.MaxLine:
		out.err = fmt.Errorf("a record would not open again: %w", textio.ErrLongLine)
	case out.size > maxSnapshotSize:
		out.err = fmt.Errorf("the snapshot is above the limit of %d MiB", maxSnapshotSize>>20)
	default:
		_, _ = out.Write(line)
		out.err = out.WriteByte('\n')
	}
}

func hexIfBinary(s string) hexBytes {
	if utf8.ValidString(s) {
		return nil
	}
	return hexBytes(s)
}

func writeJSON(out *fileWriter, t *Topology, ids []string) {
	end := func(e End) jsonEnd {
		n := &t.Nodes[e.Node]
		return jsonEnd{ids[e.Node], n.GUID, n.Description, n.Name, jsonPortNum(e.Port)}
	}
	// Failures come first, so that no cut can make a partial topology look whole.
	for _, f := range t.Failures {
		writeRecord(out, &jsonFailure{kindFailure, f.Fault, end(f.At), f.Route.String(), f.message()})
	}
	for i := range t.Nodes {
		writeRecord(out, newJSONNode(&t.Nodes[i], ids[i]))
	}
	for l := range t.Links() {
		p := t.Port(l.A)
		writeRecord(out, &jsonLink{kindLink, end(l.A), end(l.B), rate{l.Width, l.Speed}, p.BestWidth, p.BestSpeed})
	}
}

func newJSONNode(n *Node, id string) *jsonNode {
	j := &jsonNode{
		Kind: kindNode, ID: id, NodeType: n.Type, NodeGUID: n.GUID, SystemImageGUID: n.SystemImageGUID,
		NodeDescription: n.Description, NodeDescriptionHex: hexIfBinary(n.Description),
		Name: n.Name, NameHex: hexIfBinary(n.Name),
		VendorID: n.VendorID, DeviceID: n.DeviceID, EnhancedPort0: n.EnhancedPort0,
		NumPorts: uint8(n.NumPorts()), NumLinks: n.numLinks(), Ports: []jsonPort{},
	}
	for num, p := range n.Ports {
		jp := jsonPort{PortGUID: p.GUID, LID: p.LID, LMC: p.LMC}
		if p.State != 0 {
			jp.PortState = p.State.String()
		}
		if !p.Linked() {
			jp.rate = rateOf(&p)
		}
		if jp != (jsonPort{}) {
			jp.PortNum = jsonPortNum(num)
			j.Ports = append(j.Ports, jp)
		}
	}
	return j
}

func (n *Node) numLinks() (links int) {
	for i := range n.Ports {
		if n.Ports[i].Linked() {
			links++
		}
	}
	return links
}
