package topofile

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"io"
	"unicode/utf8"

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
	NodeDescriptionHex string `json:",omitempty"` // the exact bytes, if they are not UTF-8
	Name               string `json:",omitempty"`
	NameHex            string `json:",omitempty"`
	SystemImageGUID    mad.GUID
	VendorID           uint32
	DeviceID           uint16
	EnhancedPort0      bool `json:",omitempty"`
	NumPorts           int
	NumLinks           int // shows whether the file is whole
	Ports              []jsonPort
}

type jsonPort struct {
	PortNum   mad.PortNum
	PortGUID  mad.GUID `json:",omitzero"`
	LID       mad.LID  `json:",omitzero"`
	LMC       uint8    `json:",omitzero"`
	PortState string   `json:",omitempty"`
	jsonRate           // of a port that is up while its peer is unknown
}

type jsonRate struct {
	Width mad.Width `json:",omitzero"`
	Speed mad.Speed `json:",omitzero"`
}

type jsonEnd struct {
	ID              string
	NodeGUID        mad.GUID
	NodeDescription string
	Name            string `json:",omitempty"`
	PortNum         mad.PortNum
}

type jsonLink struct {
	Kind string
	A, B jsonEnd
	jsonRate
	BestWidth mad.Width `json:",omitzero"`
	BestSpeed mad.Speed `json:",omitzero"`
}

type jsonFailure struct {
	Kind  string
	Fault string
	At    jsonEnd
	Route string
	Error string
}

// MarshalJSON escapes every unprintable character, so that none reaches a terminal. It escapes "<", ">" and
// "&" too, as the files of format 1 always have.
func MarshalJSON[T any](v T) ([]byte, error) {
	b, err := wire.MarshalJSON(v)
	if err != nil || !bytes.ContainsAny(b, "<>&") {
		return b, err
	}
	var escaped bytes.Buffer
	json.HTMLEscape(&escaped, b)
	return escaped.Bytes(), nil
}

func writeJSONLine[T any](w *bufio.Writer, v T) error {
	b, err := MarshalJSON(v)
	if err == nil {
		_, err = w.Write(append(b, '\n'))
	}
	return err
}

func hexIfBinary(s string) string {
	if utf8.ValidString(s) {
		return ""
	}
	return hex.EncodeToString([]byte(s))
}

// WriteJSON writes one JSON object a line.
func WriteJSON(w io.Writer, t *Topology) error {
	ids := t.ids()
	b := bufio.NewWriter(w)
	end := func(e End) jsonEnd {
		n := &t.Nodes[e.Node]
		return jsonEnd{ids[e.Node], n.GUID, n.Description, n.Name, e.Port}
	}
	// Failures come first, so that no cut can make a partial topology look whole.
	for _, f := range t.Failures {
		if err := writeJSONLine(b, jsonFailure{kindFailure, f.Fault, end(f.At), f.Route.String(), f.Message}); err != nil {
			return err
		}
	}
	for i := range t.Nodes {
		if err := writeJSONLine(b, newJSONNode(&t.Nodes[i], ids[i])); err != nil {
			return err
		}
	}
	for e, p := range t.links() {
		if err := writeJSONLine(b, jsonLink{kindLink, end(e), end(p.Peer), jsonRate{p.Width, p.Speed}, p.BestWidth, p.BestSpeed}); err != nil {
			return err
		}
	}
	return b.Flush()
}

func newJSONNode(n *Node, id string) jsonNode {
	j := jsonNode{
		Kind: kindNode, ID: id, NodeType: n.Type, NodeGUID: n.GUID, SystemImageGUID: n.SystemImageGUID,
		NodeDescription: n.Description, NodeDescriptionHex: hexIfBinary(n.Description),
		Name: n.Name, NameHex: hexIfBinary(n.Name),
		VendorID: uint32(n.VendorID), DeviceID: n.DeviceID, EnhancedPort0: n.EnhancedPort0,
		NumPorts: n.numPorts(), NumLinks: n.numLinks(), Ports: []jsonPort{},
	}
	for num, p := range n.Ports {
		jp := jsonPort{PortGUID: p.GUID, LID: p.LID, LMC: p.LMC}
		if p.State != 0 {
			jp.PortState = p.State.String()
		}
		if !p.linked() {
			jp.jsonRate = jsonRate{p.Width, p.Speed}
		}
		if jp != (jsonPort{}) {
			jp.PortNum = mad.PortNum(num)
			j.Ports = append(j.Ports, jp)
		}
	}
	return j
}

func (n *Node) numLinks() (links int) {
	for i := range n.Ports {
		if n.Ports[i].linked() {
			links++
		}
	}
	return links
}
