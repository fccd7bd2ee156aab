package mad

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strconv"
	"sync"

	"github.com/ibwire/ibwire/internal/wire"
)

// AppendText appends a line of "Name: value" for each field of a, with nested
// attributes indented. Keys are redacted and text is made [Printable].
func AppendText(b []byte, a Attribute) ([]byte, error) {
	f, err := formOf(a.Schema())
	if err != nil {
		return b, err
	}
	scratch := scratches.Get().(*[Size]byte)
	defer scratches.Put(scratch)
	encoded, err := encodeInto(scratch[:0], a, f.schema)
	if err != nil {
		return b, err
	}
	if f.schema == &schemaNotice {
		redactNotice(encoded)
	}
	return f.fill(b, encoded), nil
}

var scratches = sync.Pool{New: func() any { return new([Size]byte) }}

// encodeWhole returns a wire form of a inside which all its Schema's fields lie.
func encodeWhole(a Attribute) (*Schema, []byte, error) {
	s := a.Schema()
	if err := s.checkLayout(); err != nil {
		return nil, nil, err
	}
	encoded, err := encodeInto(make([]byte, 0, s.Size), a, s)
	return s, encoded, err
}

func encodeInto(empty []byte, a Attribute, s *Schema) ([]byte, error) {
	encoded, err := a.AppendBinary(empty)
	if err == nil && len(encoded) < s.Size {
		err = fmt.Errorf("%s encodes as %d bytes, but its Schema says %d", s.Name, len(encoded), s.Size)
	}
	return encoded, err
}

// The printers take a shift in place of calling Field.Index, which allocates: it
// is how many bits the elements being printed lie past the first of their arrays.

// appendText appends the field with all its elements.
func (f *Field) appendText(dst, b []byte, shift int) []byte {
	if f.Secret {
		return append(dst, f.secretText(b, shift)...)
	}
	dst = f.appendElement(dst, b, shift)
	for i := 1; i < f.Count; i++ {
		dst = f.appendElement(append(dst, ','), b, shift+i*f.Width)
	}
	return dst
}

func (f *Field) appendElement(dst, b []byte, shift int) []byte {
	switch f.Kind {
	case KindHex:
		return wire.AppendHex(append(dst, "0x"...), f.uintAt(b, shift), (f.Width+3)/4)
	case KindBool:
		return strconv.AppendBool(dst, f.uintAt(b, shift) != 0)
	case KindEnum:
		return wire.AppendEnum(dst, f.Names, f.uintAt(b, shift))
	case KindFlags:
		return wire.AppendFlags(dst, f.Names, f.uintAt(b, shift))
	case KindGID:
		return netip.AddrFrom16([16]byte(f.bytesAt(b, shift))).AppendTo(dst)
	case KindText:
		return appendPrintable(dst, beforeNUL(f.bytesAt(b, shift)))
	case KindBytes:
		return hex.AppendEncode(dst, f.bytesAt(b, shift))
	case KindStruct:
		dst = append(dst, '{')
		for i := range f.Fields {
			if i > 0 {
				dst = append(dst, ' ')
			}
			sub := &f.Fields[i]
			dst = sub.appendText(append(append(dst, sub.Name...), '='), b, shift)
		}
		return append(dst, '}')
	}
	return strconv.AppendUint(dst, f.uintAt(b, shift), 10)
}

func (f *Field) uintAt(b []byte, shift int) uint64 { return wire.Get(b, f.Offset+shift, f.Width) }

func (f *Field) bytesAt(b []byte, shift int) []byte {
	return b[(f.Offset+shift)/8 : (f.Offset+shift+f.Width+7)/8]
}

// secretText says only whether any bit of the field is set.
func (f *Field) secretText(b []byte, shift int) string {
	start := f.Offset + shift
	for end := start + f.Width*max(f.Count, 1); start < end; start += 64 {
		if wire.Get(b, start, min(64, end-start)) != 0 {
			return Key(1).String()
		}
	}
	return Key(0).String()
}
