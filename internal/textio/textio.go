// Package textio reads text files as editors and terminals save them.
package textio

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text of r with "\n" for every line end (LF, CR, or any number of CRs and an LF)
// and without a byte-order mark. UTF-16 that has a mark becomes UTF-8; all other bytes pass unchanged.
func NewReader(r io.Reader) io.Reader {
	return &lineEndReader{r: bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))}
}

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
