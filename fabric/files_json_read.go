package fabric

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
)

// jsonReader reads the records of a topology or a snapshot, also after a tool has indented it or made it an array.
type jsonReader struct {
	*builder
	numLinks []int // by NodeID

	// Of a snapshot.
	header              jsonHeader
	headerLine, endLine int // 0 until they have come
	routes              int
	wantCounts          recordCounts

	rest  string // of the current line: what the decoder has not been given
	given []byte // to the decoder, for the object being read
	start int    // that object's first line
}

func startsJSON(c textio.Cursor) bool {
	c.Accept("[")
	return c.Accept("{") && (c.AtEnd() || c.At(`"`))
}

// read takes the objects that start on the current line, and the further lines that they span. Brackets and
// commas between them are skipped: checkLinks shows better than they could whether the file is whole.
func (r *jsonReader) read() {
	r.setFormat(formatJSON)
	for r.rest = r.in.Text; ; {
		r.rest = strings.TrimLeftFunc(r.rest, func(c rune) bool { return textio.IsBlank(c) || strings.ContainsRune("[],", c) })
		switch {
		case r.rest != "":
			r.start, r.given = r.in.Number, r.given[:0]
			textio.Check(onLine(r.start, textio.Try(r.readObject)))
		case r.in.More && r.in.NextPiece():
			r.rest = r.in.Text
		default:
			return
		}
	}
}

func (r *jsonReader) readObject() {
	// Most of a file is lines that are one such record each, which need not be decoded twice.
	kind, _, _ := strings.Cut(strings.TrimPrefix(r.rest, `{"Kind":"`), `",`)
	if !r.in.More && (kind == kindNode || kind == kindLink || kind == kindPortAttributes) && r.rest[0] == '{' {
		if err := textio.Try(func() { r.record(kind, append(r.given, r.rest...)) }); !errors.As(err, new(*json.SyntaxError)) {
			textio.Check(err)
			r.rest = ""
			return
		}
	}
	var head struct{ Kind string }
	decoder := json.NewDecoder(r)
	switch err := decoder.Decode(&head); {
	case errors.As(err, new(*json.UnmarshalTypeError)):
		textio.Failf("the JSON is no part of a topology: %w", err)
	case err != nil:
		textio.Failf("the JSON is damaged or cut short: %w", err)
	}
	object := r.given[:decoder.InputOffset()]
	r.rest = r.in.Text[len(r.in.Text)-len(r.rest)-(len(r.given)-len(object)):]
	r.record(head.Kind, object)
}

// Read feeds the decoder. It gives no more than a line at a time, so that what follows the object is on the current one.
func (r *jsonReader) Read(p []byte) (int, error) {
	if len(r.given) == textio.MaxLine {
		textio.Failf("an object is above the limit of %d KiB", textio.MaxLine>>10)
	}
	if r.rest == "" {
		if !r.in.NextPiece() {
			return 0, io.EOF
		}
		r.rest = r.in.Text
	}
	n := copy(p[:min(len(p), textio.MaxLine-len(r.given))], r.rest)
	r.rest, r.given = r.rest[n:], append(r.given, p[:n]...)
	return n, nil
}

// record skips a kind from a later release.
func (r *jsonReader) record(kind string, object []byte) {
	if r.endLine != 0 {
		textio.Failf("the snapshot ended on line %d: does the file hold two?", r.endLine)
	}
	switch kind {
	case "":
		textio.Failf(`the JSON object has no "Kind", so it is no part of a topology`)
	case kindNode:
		r.node(decode(object, new(jsonNode)))
	case kindLink:
		j := decode(object, new(jsonLink))
		r.addHalf(halfLink{line: r.start, from: j.A.ref(), to: j.B.ref(), rate: j.rate, best: rate{j.BestWidth, j.BestSpeed}})
	case kindFailure:
		j := decode(object, new(jsonFailure))
		r.addFailure(r.start, j.Fault, j.At.ref(), j.Route, j.Error)
	case kindSnapshot:
		r.startSnapshot(object)
	case kindOmission, kindNodeAttributes, kindPortAttributes, kindLinearRoutes, kindEnd:
		r.snapshotRecord(kind, object)
	}
}

func decode[T any](object []byte, record *T) *T {
	if err := json.Unmarshal(object, record); err != nil {
		textio.Failf("the record is damaged: %w", err)
	}
	return record
}

func (e jsonEnd) ref() portRef { return portRef{e.ID, mad.PortNum(e.PortNum)} }

func (r *jsonReader) node(j *jsonNode) {
	if j.VendorID >= 1<<24 {
		textio.Failf("node %.80q has a bad VendorID", j.ID)
	}
	r.addNode(r.start, j.ID, Node{
		Type: j.NodeType, GUID: j.NodeGUID, SystemImageGUID: j.SystemImageGUID,
		Description: cmp.Or(string(j.NodeDescriptionHex), j.NodeDescription), Name: cmp.Or(string(j.NameHex), j.Name),
		VendorID: j.VendorID, DeviceID: j.DeviceID, EnhancedPort0: j.EnhancedPort0,
	}, j.NumPorts)
	r.numLinks = append(r.numLinks, j.NumLinks)
	for _, jp := range j.Ports {
		e := r.find(r.start, portRef{j.ID, mad.PortNum(jp.PortNum)})
		state, ok := parsePortState(jp.PortState)
		if !ok || jp.LMC > maxLMC {
			textio.Failf("%v has a bad PortState or LMC", r.ref(e))
		}
		*r.t.Port(e) = Port{GUID: jp.PortGUID, LID: jp.LID, LMC: jp.LMC, State: state, Width: jp.Width, Speed: jp.Speed}
	}
}

func parsePortState(name string) (mad.PortState, bool) {
	for s := range mad.PortState(16) {
		if name == "" || s.String() == name {
			return s, true
		}
	}
	return 0, false
}

func (r *jsonReader) checkLinks() {
	for i, want := range r.numLinks {
		if got, n := r.t.Nodes[i].numLinks(), r.nodes[i]; got != want {
			failAt(n.line, "node %.80q has %s, and the file holds %d: it is cut short or incomplete", n.id, prose.Count(want, "link"), got)
		}
	}
}
