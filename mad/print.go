package mad

import (
	"fmt"
	"strconv"
	"unicode/utf16"
)

// AppendText appends a line of "Name: value" for each field of a, with nested
// attributes indented. Keys are redacted and text is made [Printable].
func AppendText(b []byte, a Attribute) ([]byte, error) {
	encoded, err := encodeForPrinting(a)
	if err != nil {
		return b, err
	}
	return appendLines(b, a.Schema().Fields, encoded, ""), nil
}

// AppendJSON appends a as a JSON object whose keys are the InfiniBand field
// names. Nested attributes nest, enums are names, GUIDs and other 64-bit
// identifiers are strings of hex, and keys are redacted.
func AppendJSON(b []byte, a Attribute) ([]byte, error) {
	encoded, err := encodeForPrinting(a)
	if err != nil {
		return b, err
	}
	return appendJSONValue(b, Field{Kind: KindStruct, Fields: a.Schema().Fields}, encoded), nil
}

func encodeForPrinting(a Attribute) ([]byte, error) {
	s := a.Schema()
	encoded, err := a.AppendBinary(make([]byte, 0, s.Size))
	if err != nil {
		return nil, err
	}
	if len(encoded) < s.Size {
		return nil, fmt.Errorf("%s encodes as %d bytes, but its Schema says %d", s.Name, len(encoded), s.Size)
	}
	if s == &schemaNotice {
		redactNotice(encoded)
	}
	return encoded, nil
}

func appendLines(b []byte, fields []Field, encoded []byte, indent string) []byte {
	width := 0
	for _, f := range fields {
		width = max(width, len(f.Name)+1)
	}
	for _, f := range fields {
		if f.Kind == KindStruct && f.Count == 0 && !f.Secret {
			b = fmt.Appendf(b, "%s%s:\n", indent, f.Name)
			b = appendLines(b, f.Fields, encoded, indent+"  ")
		} else {
			b = fmt.Appendf(b, "%s%-*s %s\n", indent, width, f.Name+":", f.Format(encoded))
		}
	}
	return b
}

func appendJSONValue(b []byte, f Field, encoded []byte) []byte {
	switch {
	case f.Secret:
	case f.Count > 0:
		b = append(b, '[')
		for i := range f.Count {
			b = appendJSONValue(appendComma(b, i), f.Index(i), encoded)
		}
		return append(b, ']')
	case f.Kind == KindStruct:
		b = append(b, '{')
		for i, sub := range f.Fields {
			b = append(appendJSONString(appendComma(b, i), sub.Name), ':')
			b = appendJSONValue(b, sub, encoded)
		}
		return append(b, '}')
	case f.Kind == KindUint, f.Kind == KindHex && f.Width <= 32:
		return strconv.AppendUint(b, f.Uint(encoded), 10)
	case f.Kind == KindBool:
		return strconv.AppendBool(b, f.Uint(encoded) != 0)
	case f.Kind == KindText:
		return appendJSONString(b, beforeNUL(f.Bytes(encoded)))
	}
	return appendJSONString(b, f.Format(encoded))
}

func appendComma(b []byte, index int) []byte {
	if index == 0 {
		return b
	}
	return append(b, ',')
}

// appendJSONString escapes more than encoding/json, which lets DEL and the C1
// controls through to a terminal. Invalid UTF-8 becomes U+FFFD.
func appendJSONString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case strconv.IsGraphic(r):
			b = append(b, string(r)...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return append(b, '"')
}
