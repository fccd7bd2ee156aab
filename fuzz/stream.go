package fuzz

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// A Stream is what the sender of one RMPP transfer puts on the wire, without waiting for ACKs.
type Stream struct {
	// Message is what the transfer was made from.
	Message umad.Message
	// Packets are MADs of mad.Size bytes.
	Packets [][]byte
}

// Streams generates transfers of requests to a server bound as b, whose class must have RMPP. A
// receiver must make Message from a Valid one, in which segments come in order, some twice, and the
// first may leave the length unknown. In a NearlyValid one packets are missing or out of place, or
// have a wrong field in their RMPP header.
func Streams(b umad.Binding, v Validity) *rapid.Generator[Stream] {
	if !b.Class.HasRMPP() {
		panic(fmt.Sprintf("fuzz: Streams of class %v, which has no RMPP", b.Class))
	}
	g := newRequestSource(b, nil)
	return rapid.Custom(func(t *rapid.T) Stream {
		r := g.draw(t)
		r.Header.TID = unsigned[mad.TID](t, 32)
		r.fillSegments(t)
		s := Stream{Message: r.Message, Packets: segmentsOf(&r.Message)}
		if len(s.Packets) > 1 && maybe(t) {
			editRMPP(s.Packets[0], func(h *rmpp.Header) { h.Length = 0 })
		}
		for range upTo(t, 2) {
			i := s.pick(t)
			s.Packets = slices.Insert(s.Packets, i+1+upTo(t, len(s.Packets)-1-i), slices.Clone(s.Packets[i]))
		}
		spoil(t, v, &s, streamFlaws...)
		return s
	})
}

// segmentPayload is what PayloadLength counts for a full segment.
const segmentPayload = mad.Size - mad.HeaderSize - rmpp.HeaderSize

// segmentsOf does not use an rmpp.Sender, so that a fault there cannot hide its twin in a receiver.
func segmentsOf(m *umad.Message) (packets [][]byte) {
	offset := m.Header.Class.DataOffset()
	classHeader := offset - mad.HeaderSize - rmpp.HeaderSize
	chunks := slices.Collect(slices.Chunk(m.Data, mad.Size-offset))
	if len(chunks) == 0 {
		chunks = [][]byte{nil}
	}
	for i, chunk := range chunks {
		h := rmpp.Header{Version: rmpp.Version, Type: rmpp.TypeData, Flags: rmpp.FlagActive, SegmentNumber: uint32(i + 1)}
		if i == len(chunks)-1 {
			h.Flags, h.Length = h.Flags|rmpp.FlagLast, uint32(classHeader+len(chunk))
		}
		if i == 0 {
			h.Flags, h.Length = h.Flags|rmpp.FlagFirst, uint32(len(chunks)*classHeader+len(m.Data))
		}
		packet := make([]byte, 0, mad.Size)
		packet, _ = m.Header.AppendBinary(packet)
		packet, _ = h.AppendBinary(packet)
		packet = append(packet, m.ClassHeader...)[:mad.Size]
		copy(packet[offset:], chunk)
		packets = append(packets, packet)
	}
	return packets
}

func rmppOf(packet []byte) (h rmpp.Header) {
	_ = h.UnmarshalBinary(packet[mad.HeaderSize:])
	return h
}

func editRMPP(packet []byte, edit func(*rmpp.Header)) {
	h := rmppOf(packet)
	edit(&h)
	_, _ = h.AppendBinary(packet[:mad.HeaderSize])
}

// pick favours both ends, where the lengths are.
func (s *Stream) pick(t *rapid.T) int {
	i := upTo(t, len(s.Packets)-1)
	return oneOf(t, i, len(s.Packets)-1-i)
}

func inHeader(edit flaw[rmpp.Header]) flaw[Stream] {
	return func(t *rapid.T, s *Stream) {
		editRMPP(s.Packets[s.pick(t)], func(h *rmpp.Header) { edit(t, h) })
	}
}

func near(t *rapid.T, v uint32) uint32 {
	return oneOf(t, v+1, v-1, 0, v+segmentPayload, v-segmentPayload, v+16, math.MaxInt32, math.MaxUint32)
}

var streamFlaws = []flaw[Stream]{
	func(t *rapid.T, s *Stream) {
		if i := s.pick(t); len(s.Packets) > 1 {
			s.Packets = slices.Delete(s.Packets, i, i+1)
		}
	},
	func(t *rapid.T, s *Stream) {
		i, j := s.pick(t), s.pick(t)
		s.Packets[i], s.Packets[j] = s.Packets[j], s.Packets[i]
	},
	inHeader(func(t *rapid.T, h *rmpp.Header) { h.Length = near(t, h.Length) }),
	inHeader(func(t *rapid.T, h *rmpp.Header) { h.SegmentNumber = near(t, h.SegmentNumber) }),
	inHeader(func(t *rapid.T, h *rmpp.Header) { h.Flags ^= oneOf(t, rmpp.FlagLast, rmpp.FlagFirst, rmpp.FlagActive) }),
	inHeader(func(t *rapid.T, h *rmpp.Header) {
		h.Type = oneOf(t, rmpp.TypeAck, rmpp.TypeStop, rmpp.TypeAbort, 0, 5)
		h.Status = oneOf(t, rmpp.StatusOK, rmpp.StatusNoResources, rmpp.StatusUnspecified)
	}),
	inHeader(func(t *rapid.T, h *rmpp.Header) { h.Status = unsigned[rmpp.Status](t, 8) }),
	inHeader(func(t *rapid.T, h *rmpp.Header) { h.Version = oneOf[uint8](t, 0, 2) }),
	inHeader(func(t *rapid.T, h *rmpp.Header) { h.RespTime = unsigned[rmpp.RespTime](t, 5) }),
}

// GoString returns the RMPP header of each packet, which is what rapid prints.
func (s Stream) GoString() string {
	var packets []string
	var runStart, runEnd uint32 // of ordinary segments in order
	for _, packet := range s.Packets {
		var h rmpp.Header
		_ = h.UnmarshalBinary(packet[min(len(packet), mad.HeaderSize):])
		n := h.SegmentNumber
		switch {
		case h != rmpp.Header{Version: rmpp.Version, Type: rmpp.TypeData, Flags: rmpp.FlagActive, SegmentNumber: n}:
			runStart = 0
		case runStart != 0 && n == runEnd+1:
			runEnd, packets[len(packets)-1] = n, fmt.Sprintf("DATA %d to %d", runStart, n)
			continue
		default:
			runStart, runEnd = n, n
		}
		packets = append(packets, describeRMPP(h))
	}
	return fmt.Sprintf("%#v: %s", Request{Message: s.Message}, strings.Join(packets, ", "))
}

func describeRMPP(h rmpp.Header) string {
	text := fmt.Sprint(h.Type, " ", h.SegmentNumber)
	note := func(present bool, words ...any) {
		if present {
			text += " " + fmt.Sprint(words...)
		}
	}
	note(h.Flags&rmpp.FlagActive == 0, "inactive")
	note(h.Flags&rmpp.FlagFirst != 0, "first")
	note(h.Flags&rmpp.FlagLast != 0, "last")
	note(h.Length != 0, "length=", h.Length)
	note(h.Status != 0, "status=", uint8(h.Status))
	note(h.Version != rmpp.Version, "version=", h.Version)
	note(h.RespTime != 0, "resptime=", h.RespTime)
	return text
}
