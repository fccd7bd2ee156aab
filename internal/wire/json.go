package wire

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Our JSON escapes more than encoding/json does, which lets DEL, the C1 controls
// and the marks that reverse the direction of text through to a terminal.

// AppendJSONString appends s in quotes. Invalid UTF-8 becomes U+FFFD.
func AppendJSONString[T string | []byte](b []byte, s T) []byte {
	b = append(b, '"')
	plain := 0
	for plain < len(s) && s[plain] >= ' ' && s[plain] <= '~' && s[plain] != '"' && s[plain] != '\\' {
		plain++
	}
	b = append(b, s[:plain]...)
	for _, r := range string(s[plain:]) {
		if r == '"' || r == '\\' {
			b = append(b, '\\')
		}
		b = appendVisible(b, r)
	}
	return append(b, '"')
}

// MarshalJSON is json.Marshal, but it escapes invisible characters and leaves
// those of HTML alone.
func MarshalJSON(v any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return nil, err
	}
	return EscapeInvisible(bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))), nil
}

// EscapeInvisible escapes the invisible characters in what encoding/json wrote.
func EscapeInvisible(encoded []byte) []byte {
	plain := 0
	for plain < len(encoded) && encoded[plain] <= '~' {
		plain++
	}
	b := encoded[:plain:plain]
	for _, r := range string(encoded[plain:]) {
		if r <= '~' {
			b = append(b, byte(r))
		} else {
			b = appendVisible(b, r)
		}
	}
	return b
}

func appendVisible(b []byte, r rune) []byte {
	if strconv.IsGraphic(r) {
		return utf8.AppendRune(b, r)
	}
	for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
		b = AppendHex(append(b, `\u`...), uint64(unit), 4)
	}
	return b
}
