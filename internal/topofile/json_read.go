package topofile

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// jsonReader reads what WriteJSON writes, also after a tool has indented it or made it an array.
type jsonReader struct {
	*draft
	in       *lines
	numLinks []int // by NodeID
	snapshot snapshotReader

	// The object being read.
	start  int    // its first line
	at     line   // the line that the decoder is in
	offset int    // how much of at the decoder has been given
	given  []byte // all that it has been given
	inErr  error
}

func startsJSON(s string) bool {
	c := cursor{rest: s}
	c.accept("[")
	return c.accept("{") && (c.atEnd() || c.at(`"`))
}

// read takes the objects that start on l, and the further lines that they span. Brackets and commas between
// them are skipped: checkLinks shows better than they could whether the file is whole.
func (r *jsonReader) read(l line) error {
	r.at, r.offset = l, 0
	for {
		rest := strings.TrimLeftFunc(r.at.text[r.offset:], func(r rune) bool { return IsBlank(r) || strings.ContainsRune("[],", r) })
		r.offset = len(r.at.text) - len(rest)
		if rest == "" && (!r.at.more || !r.nextLine()) {
			return r.inErr
		}
		if rest == "" {
			continue
		}
		r.start, r.given = r.at.number, r.given[:0]
		var head struct{ Kind string }
		decoder := json.NewDecoder(r)
		switch err := decoder.Decode(&head); {
		case r.inErr != nil:
			return r.inErr
		case errors.As(err, new(*json.UnmarshalTypeError)):
			return errorAt(r.start, "the JSON is no part of a topology: %w", err)
		case err != nil:
			return errorAt(r.start, "the JSON is damaged or cut short: %w", err)
		}
		object := r.given[:decoder.InputOffset()]
		r.offset -= len(r.given) - len(object)
		if err := r.record(head.Kind, object); err != nil {
			return onLine(r.start, err)
		}
	}
}

func (r *jsonReader) nextLine() bool {
	l, err := r.in.next()
	if r.at, r.offset = l, 0; err != nil && !errors.Is(err, io.EOF) {
		r.inErr = err
	}
	return err == nil
}

// Read feeds the decoder. It gives no more than a line at a time, so that what follows the object stays in r.at.
func (r *jsonReader) Read(p []byte) (int, error) {
	if len(r.given) == maxLineSize {
		r.inErr = errorAt(r.start, "the JSON object is above the limit of %d KiB", maxLineSize>>10)
	}
	if r.inErr != nil || r.offset == len(r.at.text) && !r.nextLine() {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), maxLineSize-len(r.given))], r.at.text[r.offset:])
	r.offset, r.given = r.offset+n, append(r.given, p[:n]...)
	return n, nil
}

func (r *jsonReader) record(kind string, b []byte) error {
	if taken, err := r.snapshot.record(r.start, kind, b); taken {
		return err
	}
	switch kind {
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
		return r.addCable(halfLink{line: r.start, from: j.A.ref(), to: j.B.ref(), rate: Rate{j.Width, j.Speed}, best: Rate{j.BestWidth, j.BestSpeed}})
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
	if IDPrefix(j.NodeType) == 0 || j.VendorID >= 1<<24 {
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
		if !ok || jp.LMC > MaxLMC {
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

func (r *jsonReader) checkLinks() error {
	for i, want := range r.numLinks {
		if got := r.t.Nodes[i].numLinks(); got != want {
			return errorAt(r.nodes[i].line, "node %.80q has %s, and the file holds %d: it is cut short or incomplete", r.nodes[i].id, Count(want, "link"), got)
		}
	}
	return nil
}
