package fuzz

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// A Request is a generated message that prints readably. Its Addr and TID are left to the sender.
type Request struct {
	umad.Message
	layout *layout // of the attribute, or nil
}

// Requests generates what a server bound as b may be asked. Each has one of b's Methods, or one that is
// usual in the class if b has none. Its data is one of the attributes given, by default this module's
// for the class, or in a class with RMPP also bytes of a length around the end of a segment.
//
// A NearlyValid one may have flawed data, an unknown attribute, a status, a key or another stray
// bit in its class header, or travel as a transfer where one MAD is usual. It can always be encoded.
func Requests(b umad.Binding, v Validity, attributes ...*mad.Schema) *rapid.Generator[Request] {
	g := newRequestSource(b, attributes)
	return rapid.Custom(func(t *rapid.T) Request {
		r := g.draw(t)
		spoil(t, v, &r, requestFlaws...)
		r.place()
		r.fit()
		return r
	})
}

type requestSource struct {
	umad.Binding
	layouts []*layout
}

func newRequestSource(b umad.Binding, attributes []*mad.Schema) *requestSource {
	g := &requestSource{Binding: b}
	g.Version = cmp.Or(b.Version, rawmad.Version(b.Class))
	if len(b.Methods) == 0 {
		g.Methods = usualMethods(b.Class)
	}
	if len(attributes) == 0 {
		attributes = catalog.Of(b.Class, b.OUI)
	}
	for _, s := range attributes {
		g.layouts = append(g.layouts, layoutOf(s))
	}
	return g
}

func (g *requestSource) draw(t *rapid.T) Request {
	l := oneOf(t, g.layouts...)
	if l.invalid != nil {
		t.Fatal(l.invalid)
	}
	r := Request{layout: l}
	r.Header = mad.Header{
		BaseVersion: mad.BaseVersion, Class: g.Class, ClassVersion: g.Version,
		Method: oneOf(t, g.Methods...), AttributeID: l.ID, Modifier: unsigned[uint32](t, 32),
	}
	r.ClassHeader, r.Data = g.classHeader(t, l), l.draw(t)
	r.RMPP = g.Class == mad.ClassSA && r.Header.Method == mad.MethodGetMulti
	if g.Class.HasRMPP() && g.Class != mad.ClassSA && rarely(t) {
		r.fillSegments(t)
	}
	return r
}

func (g *requestSource) classHeader(t *rapid.T, l *layout) (b []byte) {
	switch {
	case g.Class == mad.ClassSA:
		var h mad.SAHeader
		for _, c := range someOf(t, componentsOf(l)) {
			h.ComponentMask |= uint64(c.mask)
		}
		b, _ = h.AppendBinary(nil)
	case g.Class == mad.ClassSMDirected:
		b, _ = (&mad.DirectedHeader{DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID}).AppendBinary(nil)
	case g.Class.HasOUI():
		b = binary.BigEndian.AppendUint32(nil, uint32(g.OUI))
	}
	return b
}

// fillSegments makes r a transfer that ends near the end of a segment. No two segments are alike, so
// that a misplaced one shows.
func (r *Request) fillSegments(t *rapid.T) {
	perSegment := mad.Size - r.Header.Class.DataOffset()
	size := max(0, upTo(t, 40)*perSegment+oneOf(t, 0, 1, -1, perSegment/2))
	r.layout, r.RMPP, r.Data = nil, true, make([]byte, size)
	for i := range r.Data {
		r.Data[i] = byte(1 + i%251)
	}
}

var requestFlaws = []flaw[Request]{
	func(t *rapid.T, r *Request) {
		if r.layout != nil {
			r.layout.spoilField(t, &r.Data)
		}
	},
	func(t *rapid.T, r *Request) { r.RMPP = r.Header.Class.HasRMPP(); cutShort(t, &r.Data) },
	func(t *rapid.T, r *Request) { flipBit(t, &r.Data) },
	func(t *rapid.T, r *Request) { lengthen(t, &r.Data) },
	func(t *rapid.T, r *Request) { r.Header.AttributeID, r.layout = unsigned[mad.AttributeID](t, 16), nil },
	func(t *rapid.T, r *Request) { r.Header.Status = unsigned[mad.Status](t, 15) },
	func(t *rapid.T, r *Request) {
		// The vendor header and that of a directed route decide who gets the request.
		if c := r.Header.Class; c == mad.ClassSA {
			flipBit(t, &r.ClassHeader)
		} else if c.DataOffset() > mad.HeaderSize && !c.HasOUI() && c != mad.ClassSMDirected {
			r.ClassHeader = binary.BigEndian.AppendUint64(nil, unsigned[uint64](t, 64))
		}
	},
	func(t *rapid.T, r *Request) {
		if r.Header.Class.HasRMPP() {
			r.fillSegments(t)
		}
	},
}

// isPlaced reports whether the attribute's Schema says where in the MAD it starts.
// Any other starts Data, as a program that uses only an Agent expects.
func (r *Request) isPlaced() bool { return r.layout != nil && r.layout.Offset != 0 }

// place moves the attribute, which is all of Data while it is drawn and spoiled.
func (r *Request) place() {
	if r.isPlaced() {
		r.ClassHeader, r.Data = rawmad.Place(r.layout.Schema, r.Header.Class, r.ClassHeader, r.Data)
	}
}

// fit cuts data that the class cannot carry.
func (r *Request) fit() {
	room := mad.Size - r.Header.Class.DataOffset()
	switch {
	case r.Header.Method == mad.MethodTrap && !r.Header.Class.IsSM(): // its answer has no R bit for RMPP to go by
		r.RMPP, r.Data = false, r.Data[:min(len(r.Data), room)]
	case r.Header.Class.HasRMPP():
		r.RMPP = r.RMPP || len(r.Data) > room
	case r.Header.Class.IsSM():
		r.Data = r.Data[:min(len(r.Data), mad.SMDataSize)]
	default:
		r.Data = r.Data[:min(len(r.Data), room)]
	}
}

// GoString returns the method and the fields that are not zero, which is what rapid prints.
func (r Request) GoString() string {
	h := &r.Header
	attribute := r.Data
	if r.isPlaced() {
		attribute = rawmad.Attribute(r.layout.Schema, h.Class, r.ClassHeader, r.Data)
	}
	text := fmt.Sprintf("%v %v attribute %v", h.Class, h.Method, h.AttributeID)
	if r.layout != nil {
		text = fmt.Sprintf("%v %v %s", h.Class, h.Method, r.layout.describe(attribute))
	}
	if r.layout == nil || len(attribute) != r.layout.Size {
		text += fmt.Sprintf(", %d bytes", len(r.Data))
	}
	if h.Modifier != 0 {
		text += fmt.Sprintf(", modifier %#x", h.Modifier)
	}
	if h.Status != 0 {
		text += ", status " + h.Status.String()
	}
	if len(trimZeros(r.ClassHeader)) > 0 && !h.Class.HasOUI() && h.Class != mad.ClassSMDirected {
		if h.Class == mad.ClassSA {
			text += ", " + layoutOf(new(mad.SAHeader).Schema()).describe(r.ClassHeader)
		} else {
			text += ", a class header that is not zero" // it may be a key
		}
	}
	if r.RMPP {
		text += ", by RMPP"
	}
	return text
}

// someOf picks up to four of the choices, each at most once.
func someOf[T any](t *rapid.T, choices []T) (picked []T) {
	if len(choices) == 0 {
		return nil
	}
	indices := rapid.SliceOfN(rapid.IntRange(0, len(choices)-1), 0, 4).Draw(t, "")
	slices.Sort(indices)
	for _, i := range slices.Compact(indices) {
		picked = append(picked, choices[i])
	}
	return picked
}
