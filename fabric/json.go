package fabric

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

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
	Fault Fault
	At    jsonEnd
	Route string
	Error string
}

// marshalJSON is json.Marshal with every unprintable character escaped, so that none reaches a terminal.
func marshalJSON[T any](v T) ([]byte, error) {
	b, err := json.Marshal(v)
	if err != nil || !bytes.ContainsFunc(b, func(r rune) bool { return r > '~' }) {
		return b, err
	}
	var out []byte
	for _, r := range string(b) {
		if unicode.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out, nil
}

func writeJSONLine[T any](w *bufio.Writer, v T) error {
	b, err := marshalJSON(v)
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

// WriteJSON writes one JSON object a line: each failure, then each node, then each link. The key "Kind"
// tells them apart. The bytes depend on the fabric alone, and [Read] restores every field.
func (t *Topology) WriteJSON(w io.Writer) error {
	t, ids, err := t.forWriting()
	if err != nil {
		return err
	}
	b := bufio.NewWriter(w)
	end := func(e End) jsonEnd {
		n := &t.Nodes[e.Node]
		return jsonEnd{ids[e.Node], n.GUID, n.Description, n.Name, e.Port}
	}
	// Failures come first, so that no cut can make a partial topology look whole.
	for _, f := range t.Failures {
		if err := writeJSONLine(b, jsonFailure{kindFailure, f.Fault, end(f.At), f.Route.String(), f.message()}); err != nil {
			return err
		}
	}
	for i := range t.Nodes {
		if err := writeJSONLine(b, newJSONNode(&t.Nodes[i], ids[i])); err != nil {
			return err
		}
	}
	for l := range t.Links() {
		p := t.Port(l.A)
		if err := writeJSONLine(b, jsonLink{kindLink, end(l.A), end(l.B), jsonRate{l.Width, l.Speed}, p.BestWidth, p.BestSpeed}); err != nil {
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
		NumPorts: n.NumPorts(), NumLinks: n.numLinks(), Ports: []jsonPort{},
	}
	for num, p := range n.Ports {
		jp := jsonPort{PortGUID: p.GUID, LID: p.LID, LMC: p.LMC}
		if p.State != 0 {
			jp.PortState = p.State.String()
		}
		if !p.Linked() {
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
		if n.Ports[i].Linked() {
			links++
		}
	}
	return links
}

// jsonReader reads what WriteJSON writes, also after a tool has indented it or made it an indented array.
type jsonReader struct {
	*draft
	pending  []byte // an object that spans lines
	start    int    // its first line
	depth    int
	numLinks []int // by NodeID
}

func (r *jsonReader) claims(s string) bool {
	return r.depth > 0 || s == "{" || strings.HasPrefix(s, `{"`) || strings.HasPrefix(s, `{ "`)
}

func (r *jsonReader) read(l line) error {
	if r.depth == 0 {
		r.pending, r.start = r.pending[:0], l.number
	}
	if r.pending = append(r.pending, l.text...); len(r.pending) > maxLineSize {
		return errorAt(r.start, "the JSON object is above the limit of %d KiB", maxLineSize>>10)
	}
	if r.depth > 0 || l.text == "{" {
		// An indenting tool ends a line after an opening brace and starts one at a closing brace.
		if strings.HasSuffix(l.text, "{") {
			r.depth++
		} else if strings.HasPrefix(l.text, "}") {
			r.depth--
		}
	}
	if r.depth > 0 {
		return nil
	}
	return onLine(r.start, r.record(bytes.TrimSuffix(r.pending, []byte(","))))
}

func (r *jsonReader) record(b []byte) error {
	var head struct{ Kind string }
	if err := json.Unmarshal(b, &head); err != nil {
		return fmt.Errorf("the JSON is damaged or cut short: %w", err)
	}
	switch head.Kind {
	case "":
		return errors.New(`the JSON object has no "Kind", so it is no part of a topology`)
	case kindNode:
		var j jsonNode
		if err := json.Unmarshal(b, &j); err != nil {
			return err
		}
		return r.node(&j)
	case kindLink:
		var j jsonLink
		if err := json.Unmarshal(b, &j); err != nil {
			return err
		}
		h := halfLink{line: r.start, from: j.A.ref(), to: j.B.ref(), rate: rate{j.Width, j.Speed}, best: rate{j.BestWidth, j.BestSpeed}}
		back := h
		back.from, back.to = h.to, h.from
		return cmp.Or(r.addHalf(h), r.addHalf(back))
	case kindFailure:
		var j jsonFailure
		if err := json.Unmarshal(b, &j); err != nil {
			return err
		}
		return r.addFailure(r.start, j.Fault, j.At.ref(), j.Route, j.Error)
	}
	return nil // a kind from a later release
}

func (e jsonEnd) ref() portRef { return portRef{e.ID, e.PortNum} }

func exactText(text, hexText string) (string, error) {
	if hexText == "" {
		return text, nil
	}
	b, err := hex.DecodeString(hexText)
	return string(b), err
}

func (r *jsonReader) node(j *jsonNode) error {
	description, err := exactText(j.NodeDescription, j.NodeDescriptionHex)
	name, nameErr := exactText(j.Name, j.NameHex)
	if err = cmp.Or(err, nameErr); err != nil {
		return err
	}
	if idPrefix(j.NodeType) == 0 || j.VendorID >= 1<<24 {
		return fmt.Errorf("node %.80q has a bad NodeType or VendorID", j.ID)
	}
	node, err := r.addNode(r.start, j.ID, Node{
		Type: j.NodeType, GUID: j.NodeGUID, SystemImageGUID: j.SystemImageGUID, Description: description, Name: name,
		VendorID: mad.OUI(j.VendorID), DeviceID: j.DeviceID, EnhancedPort0: j.EnhancedPort0,
	}, j.NumPorts)
	if err != nil {
		return err
	}
	r.numLinks = append(r.numLinks, j.NumLinks)
	for _, jp := range j.Ports {
		e, err := r.find(r.start, portRef{j.ID, jp.PortNum})
		if err != nil {
			return err
		}
		state, ok := parsePortState(jp.PortState)
		if !ok || jp.LMC > maxLMC {
			return fmt.Errorf("%v has a bad PortState or LMC", r.ref(e))
		}
		r.t.Nodes[node].Ports[e.Port] = Port{GUID: jp.PortGUID, LID: jp.LID, LMC: jp.LMC, State: state, Width: jp.Width, Speed: jp.Speed}
	}
	return nil
}

func parsePortState(name string) (mad.PortState, bool) {
	for s := range mad.PortState(16) {
		if name == "" || s.String() == name {
			return s, true
		}
	}
	return 0, false
}

func (r *jsonReader) checkClosed() error {
	if r.depth > 0 {
		return errorAt(r.start, "the JSON object that starts here never ends: the file is cut short")
	}
	return nil
}

func (r *jsonReader) checkLinks() error {
	for i, want := range r.numLinks {
		if got := r.t.Nodes[i].numLinks(); got != want {
			return errorAt(r.nodes[i].line, "node %.80q has %s, and the file holds %d: it is cut short or incomplete", r.nodes[i].id, count(want, "link"), got)
		}
	}
	return nil
}
