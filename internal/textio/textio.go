// Package textio reads text files as editors and terminals save them.
package textio

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// NewReader returns the text of r with "\n" for every line end (LF, CR, or any number of CRs and an LF)
// and without a byte-order mark. UTF-16 that has a mark becomes UTF-8; all other bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	br := bufio.NewReader(r)
	head, err := br.Peek(3)
	r = br
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return failedReader{err}
	case bytes.HasPrefix(head, []byte("\xef\xbb\xbf")):
		br.Discard(3) //nolint:errcheck // already buffered
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		r = newUTF16Reader(br, binary.LittleEndian)
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		r = newUTF16Reader(br, binary.BigEndian)
	}
	return &lineEndReader{r: bufio.NewReader(r)}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

type lineEndReader struct{ r *bufio.Reader }

func (l *lineEndReader) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if _, err := l.r.Peek(1); err != nil {
		return 0, err
	}
	b, _ := l.r.Peek(min(len(p), l.r.Buffered()))
	switch i := bytes.IndexByte(b, '\r'); {
	case i > 0:
		return l.r.Read(p[:i])
	case i < 0:
		return l.r.Read(p)
	}
	// A terminal log of CRLF text holds CR CR LF.
	const longestLineEnd = 8
	b, err := l.r.Peek(longestLineEnd)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	skip := 1
	if rest := bytes.TrimLeft(b, "\r"); len(rest) > 0 && rest[0] == '\n' {
		skip = len(b) - len(rest) + 1
	}
	p[0] = '\n'
	_, err = l.r.Discard(skip)
	return 1, err
}

type utf16Reader struct {
	r       *bufio.Reader
	order   binary.ByteOrder
	decoded bytes.Buffer
	err     error
}

func newUTF16Reader(r *bufio.Reader, order binary.ByteOrder) *utf16Reader {
	u := &utf16Reader{r: r, order: order}
	_, u.err = r.Discard(2)
	return u
}

func (u *utf16Reader) Read(p []byte) (int, error) {
	for u.err == nil && u.decoded.Len() < len(p) {
		u.err = u.decodeRune()
	}
	if u.decoded.Len() == 0 {
		return 0, u.err
	}
	return u.decoded.Read(p)
}

func (u *utf16Reader) decodeRune() error {
	b, err := u.r.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF), len(b) == 0:
		return err
	case len(b) == 1:
		return errors.New("UTF-16 text ends in the middle of a character")
	}
	c, size := rune(u.order.Uint16(b)), 2
	if len(b) == 4 {
		if pair := utf16.DecodeRune(c, rune(u.order.Uint16(b[2:]))); pair != utf8.RuneError {
			c, size = pair, 4
		}
	}
	u.decoded.WriteRune(c)
	_, err = u.r.Discard(size)
	return err
}
