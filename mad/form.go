package mad

import (
	"encoding/binary"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/ibwire/ibwire/internal/wire"
)

// A form is the text of a valid Schema, with a blank for each value.
type form struct {
	schema *Schema
	blanks []blank
	end    string
}

type blank struct {
	before string
	// field is nil for the plain numbers that most fields are. Those are read from the
	// 8 bytes that start with at, by two shifts.
	field       *Field
	at          int
	left, right uint8
	hexDigits   int // 0 for decimal
}

// recentForms spares each record of a table the work that depends only on its Schema.
var recentForms [61]atomic.Pointer[form]

func formOf(s *Schema) (*form, error) {
	if s == nil {
		return nil, s.checkLayout()
	}
	recent := &recentForms[(uint(s.ID)+uint(s.Size))%uint(len(recentForms))]
	if f := recent.Load(); f != nil && f.schema == s {
		return f, nil
	}
	if err := s.checkLayout(); err != nil {
		return nil, err
	}
	f := &form{schema: s}
	f.add(s.Fields, "")
	recent.Store(f)
	return f, nil
}

func (f *form) add(fields []Field, indent string) {
	width := 0
	for i := range fields {
		width = max(width, len(fields[i].Name))
	}
	for i := range fields {
		field := &fields[i]
		if field.Kind == KindStruct && field.Count == 0 && !field.Secret {
			f.end += indent + field.Name + ":\n"
			f.add(field.Fields, indent+"  ")
		} else {
			label := indent + field.Name + ":" + strings.Repeat(" ", width-len(field.Name)+1)
			f.blanks = append(f.blanks, f.newBlank(f.end+label, field))
			f.end = "\n"
		}
	}
}

func (f *form) newBlank(before string, field *Field) blank {
	at := min(field.Offset/8, f.schema.Size-8)
	skip := field.Offset - 8*at
	if field.Kind > KindHex || field.Count > 0 || field.Secret || at < 0 || skip+field.Width > 64 {
		return blank{before: before, field: field}
	}
	b := blank{before: before, at: at, left: uint8(skip), right: uint8(64 - field.Width)}
	if field.Kind == KindHex {
		b.before, b.hexDigits = before+"0x", (field.Width+3)/4
	}
	return b
}

// fill appends the form with the values of an encoded attribute.
func (f *form) fill(text, encoded []byte) []byte {
	for i := range f.blanks {
		b := &f.blanks[i]
		if text = append(text, b.before...); b.field != nil {
			text = b.field.appendText(text, encoded, 0)
			continue
		}
		switch v := binary.BigEndian.Uint64(encoded[b.at:b.at+8]) << (b.left & 63) >> (b.right & 63); {
		case b.hexDigits > 0:
			text = wire.AppendHex(text, v, b.hexDigits)
		case v < 10:
			text = append(text, '0'+byte(v))
		default:
			text = strconv.AppendUint(text, v, 10)
		}
	}
	return append(text, f.end...)
}
