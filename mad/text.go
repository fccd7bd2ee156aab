package mad

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// Text is a node description or service name as it travels: up to 64 bytes of
// any content, which end at a NUL if there is one.
type Text [64]byte

// NewText returns s as a Text, cut to the whole characters that fit.
// UnmarshalText refuses to cut.
func NewText(s string) Text {
	var t Text
	n := min(len(s), len(t))
	for n < len(s) && n > len(t)-utf8.UTFMax+1 && !utf8.RuneStart(s[n]) {
		n--
	}
	copy(t[:], s[:n])
	return t
}

// String returns the bytes before the first NUL, as the fabric sent them. Pass
// them through [Printable] on the way to a terminal.
func (t Text) String() string { return string(beforeNUL(t[:])) }

// MarshalText returns the text of String.
func (t Text) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText sets t. More than 64 bytes is an error.
func (t *Text) UnmarshalText(text []byte) error {
	if len(text) > len(t) {
		return fmt.Errorf("text of %d bytes does not fit in %d", len(text), len(t))
	}
	clear(t[copy(t[:], text):])
	return nil
}

func beforeNUL(b []byte) []byte {
	if end := bytes.IndexByte(b, 0); end >= 0 {
		return b[:end]
	}
	return b
}

// Printable returns s with Go escapes, such as \n and \x1b, in place of control
// characters, other invisible ones and invalid UTF-8. The result is one line
// that cannot command a terminal.
func Printable(s string) string {
	if plainPrefix(s) == len(s) {
		return s
	}
	return string(appendPrintable(nil, []byte(s)))
}

// plainPrefix counts the printable ASCII characters that s starts with.
func plainPrefix[T string | []byte](s T) int {
	n := 0
	for n < len(s) && s[n] >= ' ' && s[n] <= '~' {
		n++
	}
	return n
}

func appendPrintable(dst, s []byte) []byte {
	n := plainPrefix(s)
	dst, s = append(dst, s[:n]...), s[n:]
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			dst = append(dst, s[:size]...)
		} else {
			quoted := strconv.Quote(string(s[:size]))
			dst = append(dst, quoted[1:len(quoted)-1]...)
		}
		s = s[size:]
	}
	return dst
}
