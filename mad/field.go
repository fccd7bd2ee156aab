package mad

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/wire"
)

// Kind says how a [Field] is written as text and in JSON.
type Kind uint8

// The kinds of field. Later releases may add more. An integer has at most 64 bits,
// and any other field starts on a byte: see [Kind.IsInteger].
const (
	KindUint   Kind = iota // decimal
	KindHex                // hex; in JSON a number up to 32 bits, and a string beyond
	KindBool               // true or false
	KindEnum               // one of Names, or else hex
	KindFlags              // any of Names, joined by "|"
	KindGID                // IPv6 notation
	KindText               // text that ends at a NUL or with the field
	KindBytes              // hex digits
	KindStruct             // Fields
)

// IsInteger reports whether a field of kind k is read with [Field.Uint].
func (k Kind) IsInteger() bool { return k < KindGID }

// A Field is one part of an attribute. Its methods work on the attribute's wire
// form, b. Those that return no error panic if the field does not lie inside b,
// which cannot happen with a valid Schema and its Size in bytes.
type Field struct {
	Name string // the InfiniBand name
	// Offset counts bits from the most significant bit of the outermost
	// attribute's first byte, also for a nested field.
	Offset int
	Width  int // bits; of one element, for an array
	Count  int // elements of an array, or 0
	Kind   Kind
	// Secret marks a key, which is printed as "0" or "redacted".
	Secret bool
	// Names are the named values of an enum or of flags. A KindHex field may
	// have them too, as flags that Parse accepts.
	Names map[uint64]string
	// Mask holds the component-mask bits that select the field in an SA query,
	// with those of its elements and subfields. It is 0 if there are none.
	Mask uint64
	// Fields are the parts of a struct, or of the first in an array of structs.
	Fields []Field
}

// Index returns element i of an array. It panics if there is none.
func (f Field) Index(i int) Field {
	if i < 0 || i >= f.Count {
		panic(fmt.Sprintf("mad: index %d of field %s, which has %d elements", i, f.Name, f.Count))
	}
	if bits.OnesCount64(f.Mask) == f.Count {
		f.Mask = f.Mask & -f.Mask << i
	}
	f.Name += "[" + strconv.Itoa(i) + "]"
	f.Count = 0
	return f.moved(i * f.Width)
}

func (f Field) moved(by int) Field {
	f.Offset += by
	subfields := f.Fields
	f.Fields = nil
	for _, sub := range subfields {
		f.Fields = append(f.Fields, sub.moved(by))
	}
	return f
}

// Uint returns the value of an integer field.
func (f Field) Uint(b []byte) uint64 { return wire.Get(b, f.Offset, f.Width) }

// SetUint sets an integer field. A value too wide for it is an error.
func (f Field) SetUint(b []byte, v uint64) error {
	if err := f.checkLayout(0, 8*len(b), 0); err != nil {
		return err
	}
	if bits.Len64(v) > f.Width {
		return wire.TooWide(f.Name, v, f.Width)
	}
	wire.Put(b, f.Offset, f.Width, v)
	return nil
}

// Bytes returns the part of b that the field touches, with all its elements.
func (f Field) Bytes(b []byte) []byte {
	return b[f.Offset/8 : (f.Offset+f.Width*max(f.Count, 1)+7)/8]
}

// Format returns the field's value as text that is safe for a terminal. The
// elements of an array are joined by commas.
func (f Field) Format(b []byte) string { return string(f.appendText(make([]byte, 0, 64), b, 0)) }

// Parse sets the field from text such as Format returns, except that a KindText
// field takes the text as it is. Numbers are decimal, or hex after "0x", and
// names ignore case. Missing bytes and elements at the end become zero. An error
// leaves b alone, and lists the valid names.
func (f Field) Parse(b []byte, text string) error {
	if err := f.checkLayout(0, 8*len(b), 0); err != nil {
		return err
	}
	scratch := append([]byte(nil), b...)
	if err := f.parse(scratch, text); err != nil {
		if f.Secret {
			err = fmt.Errorf("not a key of %d bits", f.Width) // the cause would quote it
		}
		return fmt.Errorf("%s: %w", f.Name, err)
	}
	copy(b, scratch)
	return nil
}

func (f Field) parse(b []byte, text string) error {
	switch {
	case f.Kind == KindStruct:
		return errors.New("set the fields of a struct one at a time")
	case f.Count > 0:
		return f.parseArray(b, strings.Split(text, ","))
	case f.Kind.IsInteger():
		v, err := f.parseInteger(text)
		if err != nil {
			return err
		}
		if bits.Len64(v) > f.Width {
			return fmt.Errorf("%q does not fit in %d bits", text, f.Width)
		}
		return f.SetUint(b, v)
	}
	value, err := f.parseBytes(text)
	if err != nil {
		return err
	}
	if len(value) > f.Width/8 {
		return fmt.Errorf("%d bytes do not fit in %d", len(value), f.Width/8)
	}
	clear(f.Bytes(b))
	copy(f.Bytes(b), value)
	return nil
}

func (f Field) parseArray(b []byte, elements []string) error {
	if len(elements) > f.Count {
		return fmt.Errorf("%d elements do not fit in %d", len(elements), f.Count)
	}
	f.clear(b)
	for i, text := range elements {
		if err := f.Index(i).parse(b, text); err != nil {
			return err
		}
	}
	return nil
}

// clear zeroes as much of the field as b holds.
func (f Field) clear(b []byte) {
	for bit := f.Offset; bit < min(f.Offset+f.Width*max(f.Count, 1), 8*len(b)); bit++ {
		b[bit/8] &^= 0x80 >> (bit % 8)
	}
}

func (f Field) parseInteger(text string) (uint64, error) {
	switch f.Kind {
	case KindBool:
		return wire.ParseEnum(map[uint64]string{0: "false", 1: "true"}, text, 1)
	case KindEnum:
		return wire.ParseEnum(f.Names, text, f.Width)
	case KindFlags, KindHex:
		return wire.ParseFlags(f.Names, text, f.Width)
	}
	return wire.ParseUint(text, f.Width)
}

func (f Field) parseBytes(text string) ([]byte, error) {
	switch f.Kind {
	case KindGID:
		gid, err := ParseGID(text)
		return gid[:], err
	case KindText:
		return []byte(text), nil
	}
	digits, _ := cutHexPrefix(text)
	value, err := hex.DecodeString(digits)
	if err != nil {
		return nil, fmt.Errorf("%q is not pairs of hex digits", text)
	}
	return value, nil
}
