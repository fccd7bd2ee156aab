package capture

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// ErrIncomplete is wrapped by [Message.Err] when the capture holds only part
// of the message, or the rest lay beyond one of the [ReaderConfig] limits.
var ErrIncomplete = errors.New("incomplete message")

// Endpoint is one end of a message's way. Hex text leaves it zero.
type Endpoint struct {
	LID mad.LID // 0 on RoCE
	GID mad.GID // zero unless the packet has a GRH or is RoCE
	QP  mad.QPN
}

// Message is one MAD, or one RMPP transfer put back together.
type Message struct {
	// Frame counts from 1, as Wireshark does, or is the line of hex text. For
	// a transfer, Frame and Time are those of the first segment seen.
	Frame               int
	Time                time.Time // zero if the file has none
	Source, Destination Endpoint

	Header mad.Header
	// ClassHeader and Data are laid out as in a umad.Message. The Data of an
	// incomplete transfer ends before the first gap.
	ClassHeader []byte
	Data        []byte
	// Segments is the number of different RMPP segments that were seen.
	Segments int
	// KeysZeroed says that the file holds a key here that the Reader left out.
	KeysZeroed bool

	// Attribute is Data decoded, such as a *smp.PortInfo or the template of an
	// SA query. It is nil for a table and for an unknown class or attribute.
	Attribute mad.Attribute
	// Records is not nil, though it may be empty, for an SA table of a known
	// record. With Err set it holds every record that was captured whole.
	Records []mad.Attribute

	// Err says why the message is not whole: [ErrIncomplete], a
	// *rmpp.AbortError or [mad.ErrMalformed]. A status that the responder sent
	// is no such fault; Header.Err returns that.
	Err error
}

// Schema describes the attribute that m's header names. For one of ibwire's own it
// does so even if m carries none of it, as in an empty table. It returns nil for an
// unknown attribute, and for one whose layout the MAD does not settle.
func (m *Message) Schema() *mad.Schema {
	switch {
	case m.Attribute != nil:
		return m.Attribute.Schema()
	case len(m.Records) > 0:
		return m.Records[0].Schema()
	}
	var vendor mad.VendorHeader
	_ = vendor.UnmarshalBinary(m.ClassHeader) // Find ignores the OUI in other classes
	return findSchema(nil, &m.Header, vendor.OUI)
}

// findSchema passes over the Schemas for other versions of h's class.
func findSchema(own *mad.Catalog, h *mad.Header, oui mad.OUI) *mad.Schema {
	otherVersion := func(s *mad.Schema) bool { return s.ClassVersion != 0 && s.ClassVersion != h.ClassVersion }
	if found := own.Find(h.Class, oui, h.AttributeID); slices.ContainsFunc(found, otherVersion) {
		own, _ = mad.NewCatalog(slices.DeleteFunc(slices.Clone(found), otherVersion)...) // they were valid before
	}
	if s := catalog.Find(own, h.Class, oui, h.AttributeID); s != nil && !otherVersion(s) {
		return s
	}
	return nil
}

// fail keeps the first cause, of which later faults tend to be the effect.
func (m *Message) fail(err error) {
	if m.Err == nil {
		m.Err = err
	}
}

// A run is a stretch of a message's data with no gap in it.
type run struct {
	offset int64
	data   []byte
}

// decode fills in Attribute or Records from what is known of the data.
func (m *Message) decode(schema *mad.Schema, p *packet, runs []run) {
	switch {
	case schema == nil:
	case !p.isTable():
		if len(runs) > 0 && runs[0].offset == 0 && (len(runs[0].data) > 0 || m.Header.Err() == nil) {
			m.Attribute = m.unmarshal(schema, rawmad.Attribute(schema, p.Class, m.ClassHeader, m.Data))
		}
	case m.Header.Err() == nil:
		m.Records = []mad.Attribute{}
		if !p.isActive() {
			if p.stride() == 0 && isZero(p.data) {
				return
			}
			m.fail(incomplete("the table came in a plain MAD, not over RMPP, so its end is unknown"))
		}
		for _, r := range runs {
			m.decodeRecords(schema, p.stride(), r)
		}
	}
}

func (m *Message) decodeRecords(schema *mad.Schema, stride int, r run) {
	if len(r.data) == 0 {
		return
	}
	if stride == 0 {
		m.fail(fmt.Errorf("%w: a table with %d bytes of records has AttributeOffset 0", mad.ErrMalformed, len(r.data)))
		return
	}
	partial := (int64(stride) - r.offset%int64(stride)) % int64(stride)
	data := r.data[min(int(partial), len(r.data)):]
	for ; len(data) >= stride; data = data[stride:] {
		record := m.unmarshal(schema, data[:stride])
		if record == nil {
			return
		}
		m.Records = append(m.Records, record)
	}
	if len(data) > 0 {
		m.fail(fmt.Errorf("%w: the table ends %d bytes into a record of %d", ErrIncomplete, len(data), stride))
	}
}

func (m *Message) unmarshal(schema *mad.Schema, data []byte) mad.Attribute {
	attribute := catalog.New(schema)
	if err := attribute.UnmarshalBinary(data); err != nil {
		m.fail(err)
		return nil
	}
	return attribute
}
