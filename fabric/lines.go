package fabric

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
)

// Limits on any file that this package reads.
const (
	maxFileSize = 512 << 20
	maxLineSize = 64 << 10
	maxLines    = 1 << 23
)

// A ParseError is a fault in a topology file or a node-name map.
type ParseError struct {
	Line int // from 1; 0 if the fault is the whole file's
	Err  error
}

func (e *ParseError) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *ParseError) Unwrap() error { return e.Err }

func errorAt(line int, format string, args ...any) error {
	return &ParseError{Line: line, Err: fmt.Errorf(format, args...)}
}

// onLine gives an error a line number, unless it has one.
func onLine(line int, err error) error {
	if _, placed := errors.AsType[*ParseError](err); placed || err == nil {
		return err
	}
	return &ParseError{Line: line, Err: err}
}

// A line is one line of a file, without the blanks around it.
type line struct {
	text   string
	number int
	open   bool // no line end follows, as in a file that was cut short
}

// eachLine calls f for every line that is not blank, and gives f's errors a line number.
func eachLine(r io.Reader, f func(line) error) error {
	var l line
	size := 0
	s := bufio.NewScanner(textio.NewReader(r))
	s.Buffer(nil, maxLineSize)
	s.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, token, err := bufio.ScanLines(data, atEOF)
		size += advance
		l.open = advance > 0 && data[advance-1] != '\n'
		return advance, token, err
	})
	for s.Scan() {
		l.number++
		switch {
		case l.open && s.Err() != nil:
			return s.Err()
		case size > maxFileSize:
			return errorAt(l.number, "the file is above the limit of %d MiB", maxFileSize>>20)
		case l.number > maxLines:
			return errorAt(l.number, "the file is above the limit of %d lines", maxLines)
		case l.number == 1 && bytes.HasPrefix(s.Bytes(), []byte("\x1f\x8b")):
			return errorAt(0, "the file is compressed with gzip: unpack it first")
		case l.number <= 2 && bytes.Count(s.Bytes(), []byte{0}) > len(s.Bytes())/3:
			return errorAt(l.number, "the file is binary, UTF-32, or UTF-16 without a byte-order mark: save it as UTF-8")
		}
		if l.text = strings.TrimFunc(stripEscapes(s.Text()), isBlank); l.text == "" {
			continue
		}
		if err := f(l); err != nil {
			return onLine(l.number, err)
		}
	}
	if errors.Is(s.Err(), bufio.ErrTooLong) {
		return errorAt(l.number+1, "the line is above the limit of %d KiB", maxLineSize>>10)
	}
	return s.Err()
}

// terminalEscape matches colours, cursor movement and window titles, and DOS's end-of-file mark.
var terminalEscape = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\x1b\(B|\x1b[=>]|\x1a$`)

// stripEscapes removes a terminal's escape sequences, except between quotes, where they are data.
func stripEscapes(s string) string {
	if !strings.ContainsAny(s, "\x1b\x1a") {
		return s
	}
	first, last := strings.IndexAny(s, `"'`), strings.LastIndexAny(s, `"'`)
	if first == last {
		return terminalEscape.ReplaceAllString(s, "")
	}
	return terminalEscape.ReplaceAllString(s[:first], "") + s[first:last] + terminalEscape.ReplaceAllString(s[last:], "")
}
