package umad

import (
	"context"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// Message is a whole request or response, however many MADs carry it.
type Message struct {
	// Addr is the remote end.
	Addr Addr
	// In a message to send, the [Agent] sets Header's versions, class and TID.
	Header mad.Header
	// ClassHeader is what lies between the common header, or the RMPP header
	// if the class has one, and the class's data offset. A short one is padded
	// with zeros. The Agent fills in a vendor class's OUI.
	ClassHeader []byte
	// Data starts at the class's data offset. Unless RMPP is set, it is padded
	// with zeros to fill the MAD.
	Data []byte
	// RMPP says that the message travels as an RMPP transfer, which keeps the
	// exact length of Data. Data that is too long for one MAD implies it.
	RMPP bool
}

// A Handler answers the requests that an [Agent] receives.
type Handler interface {
	// ServeMAD fills in resp, which starts with req's address, headers and
	// RMPP flag, the response method, status 0 and no data. It must not retain
	// either, and should return soon after ctx ends, which happens when the
	// Agent closes. The Agent only reads what resp is pointed at, and keeps the
	// paths of a directed-route SMP. It does not recover from a panic.
	//
	// A returned [mad.StatusError] becomes the reply's status. [ErrNoReply]
	// sends nothing. Any other error is counted and logged, and answered with
	// [mad.StatusInvalidValue]. A Send is never answered.
	ServeMAD(ctx context.Context, req, resp *Message) error
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, req, resp *Message) error

// ServeMAD calls f.
func (f HandlerFunc) ServeMAD(ctx context.Context, req, resp *Message) error {
	return f(ctx, req, resp)
}

// AppendBinary appends m as a [Packet] holds it: one MAD of [mad.Size] bytes,
// or the headers of a transfer and then all of its data. m.Addr is left out.
func (m *Message) AppendBinary(b []byte) ([]byte, error) {
	return m.appendWithHeader(b, &m.Header)
}

func (m *Message) appendWithHeader(b []byte, h *mad.Header) ([]byte, error) {
	class := h.Class
	classOffset, dataOffset := rawmad.ClassHeaderOffset(class), class.DataOffset()
	if room := dataOffset - classOffset; len(m.ClassHeader) > room {
		return b, fmt.Errorf("ClassHeader has %d bytes, but class %v has room for %d", len(m.ClassHeader), class, room)
	}
	size := mad.Size
	transfer := m.RMPP || dataOffset+len(m.Data) > mad.Size
	if transfer {
		if !class.HasRMPP() {
			return b, fmt.Errorf("class %v has no RMPP to carry %d bytes of Data; one MAD holds %d", class, len(m.Data), mad.Size-dataOffset)
		}
		size = dataOffset + len(m.Data)
	}
	start := len(b)
	b = slices.Grow(b, size)[:start+size]
	out := b[start:]
	clear(out[:min(size, mad.Size)])
	_, _ = h.AppendBinary(out[:0])
	if transfer {
		rawmad.MAD(out).SetRMPP(uint8(rmpp.TypeData), rawmad.RMPPActive, 0, 0, 0)
	}
	copy(out[classOffset:], m.ClassHeader)
	copy(out[dataOffset:], m.Data)
	return b, nil
}

// UnmarshalBinary decodes one MAD or a whole transfer, reusing m's buffers. It
// leaves m.Addr alone and does not retain b.
func (m *Message) UnmarshalBinary(b []byte) error {
	data, err := m.unmarshalHeaders(b)
	if err == nil {
		m.Data = append(m.Data[:0], data...)
	}
	return err
}

func (m *Message) unmarshalHeaders(b []byte) (data []byte, err error) {
	if err := m.Header.UnmarshalBinary(b); err != nil {
		return nil, err
	}
	class := m.Header.Class
	dataOffset := class.DataOffset()
	if len(b) < dataOffset {
		return nil, fmt.Errorf("%w: %d bytes end inside the headers of class %v, which have %d", mad.ErrMalformed, len(b), class, dataOffset)
	}
	m.RMPP = rawmad.MAD(b).IsRMPP()
	m.ClassHeader = append(m.ClassHeader[:0], b[rawmad.ClassHeaderOffset(class):dataOffset]...)
	return b[dataOffset:], nil
}

func (m *Message) clone() *Message {
	out := *m
	out.ClassHeader, out.Data = slices.Clone(m.ClassHeader), slices.Clone(m.Data)
	return &out
}

// keptBuffer is the largest buffer kept for reuse, so that one large message
// does not pin its memory for the life of the Agent.
const keptBuffer = 64 << 10

func trimmed(b []byte) []byte {
	if cap(b) > keptBuffer {
		return nil
	}
	return b[:0]
}

// moveInto decodes p into m. A large message changes hands instead of being copied.
func moveInto(m *Message, p *Packet) {
	data, _ := m.unmarshalHeaders(p.Data) // its length was checked on arrival
	m.Addr = p.Addr
	if len(data) > keptBuffer && cap(m.Data) < len(data) {
		m.Data, p.Data = data, nil
		return
	}
	m.Data = append(m.Data[:0], data...)
}
