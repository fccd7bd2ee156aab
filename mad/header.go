package mad

import (
	"encoding/binary"
	"fmt"
)

const (
	// Size is the length of every MAD on the wire.
	Size = 256
	// HeaderSize is the length of the common header.
	HeaderSize = 24
	// BaseVersion is the only MAD format that InfiniBand defines.
	BaseVersion = 1
)

// Header is the common header that starts every MAD.
type Header struct {
	BaseVersion  uint8
	Class        Class `json:"MgmtClass"`
	ClassVersion uint8
	Method       Method
	// Status includes the direction bit of a directed-route SMP.
	Status Status
	// ClassSpecific holds the hop pointer (high byte) and the hop count (low
	// byte) of a directed-route SMP.
	ClassSpecific uint16
	TID           TID `json:"TransactionID"`
	AttributeID   AttributeID
	Modifier      uint32  `json:"AttributeModifier"`
	Unknown       Unknown `json:"-"`
}

// AppendBinary appends the HeaderSize bytes of h to b. It never fails.
func (h *Header) AppendBinary(b []byte) ([]byte, error) {
	var reserved [2]byte
	copy(reserved[:], h.Unknown.bits)
	b = append(b, h.BaseVersion, byte(h.Class), h.ClassVersion, byte(h.Method))
	b = binary.BigEndian.AppendUint16(b, uint16(h.Status))
	b = binary.BigEndian.AppendUint16(b, h.ClassSpecific)
	b = binary.BigEndian.AppendUint64(b, uint64(h.TID))
	b = binary.BigEndian.AppendUint16(b, uint16(h.AttributeID))
	b = append(b, reserved[0], reserved[1])
	return binary.BigEndian.AppendUint32(b, h.Modifier), nil
}

// UnmarshalBinary decodes the header at the start of b and ignores the rest.
func (h *Header) UnmarshalBinary(b []byte) error {
	if len(b) < HeaderSize {
		return shortHeaderError(len(b))
	}
	h.BaseVersion = b[0]
	h.Class = Class(b[1])
	h.ClassVersion = b[2]
	h.Method = Method(b[3])
	h.Status = Status(binary.BigEndian.Uint16(b[4:]))
	h.ClassSpecific = binary.BigEndian.Uint16(b[6:])
	h.TID = TID(binary.BigEndian.Uint64(b[8:]))
	h.AttributeID = AttributeID(binary.BigEndian.Uint16(b[16:]))
	h.Modifier = binary.BigEndian.Uint32(b[20:])
	if b[18]|b[19] == 0 {
		h.Unknown = Unknown{}
	} else if h.Unknown.bits != string(b[18:20]) {
		h.Unknown = Unknown{bits: string(b[18:20])}
	}
	return nil
}

func shortHeaderError(n int) error {
	fields := [...]struct {
		end  int
		name string
	}{
		{1, "BaseVersion"}, {2, "MgmtClass"}, {3, "ClassVersion"}, {4, "Method"}, {6, "Status"},
		{8, "ClassSpecific"}, {16, "TransactionID"}, {18, "AttributeID"}, {HeaderSize, "AttributeModifier"},
	}
	i := 0
	for fields[i].end <= n {
		i++
	}
	return fmt.Errorf("%w: %d bytes end before header field %s; the header has %d", ErrMalformed, n, fields[i].name, HeaderSize)
}

// IsResponse reports whether the MAD answers another, and so is routed by its
// TID: it has the R bit, is a TrapRepress, or is a baseboard-management response.
func (h *Header) IsResponse() bool {
	return h.Method&MethodResponseBit != 0 || h.Method == MethodTrapRepress ||
		h.Class == ClassBaseboard && h.Modifier&1 != 0
}

// Err returns the header's status as a [StatusError], or nil for success.
func (h *Header) Err() error {
	status := h.Status
	if h.Class == ClassSMDirected {
		status &^= StatusDirection
	}
	if status == 0 {
		return nil
	}
	return StatusError{Class: h.Class, Status: status}
}
