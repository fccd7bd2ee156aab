package topofile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/ibwire/ibwire/internal/textio"
)

// Limits on any file that this package reads.
const (
	maxFileSize = 512 << 20
	maxLineSize = 64 << 10
	maxLines    = 1 << 23
)

// An Error is a fault in a topology file or a node-name map.
type Error struct {
	Line int // from 1; 0 if the fault is the whole file's
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Err.Error()
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Err: fmt.Errorf(format, args...)}
}

// onLine gives an error a line number, unless it has one.
func onLine(line int, err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	return &Error{Line: line, Err: err}
}

// A line is one line of a file, without the blanks around it.
type line struct {
	text   string
	number int
	open   bool // no line end follows, as in a file that was cut short
	more   bool // the line is above maxLineSize, and goes on in the next one
}

var errLongLine = fmt.Errorf("the line is above the limit of %d KiB", maxLineSize>>10)

// lines reads a file line by line, within the limits.
type lines struct {
	r             *bufio.Reader
	last          line
	size, maxSize int64
}

func newLines(r io.Reader) *lines {
	return &lines{r: bufio.NewReaderSize(textio.NewReader(r), maxLineSize), maxSize: maxFileSize}
}

// each calls f for every line that is not blank, and gives f's errors a line number.
func (in *lines) each(f func(line) error) error {
	for {
		l, err := in.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := f(l); err != nil {
			return onLine(l.number, err)
		}
	}
}

// next returns the next line that is not blank, or io.EOF.
func (in *lines) next() (line, error) {
	for {
		b, err := in.r.ReadSlice('\n')
		continued := in.last.more
		l := line{text: string(b), number: in.last.number, open: errors.Is(err, io.EOF), more: errors.Is(err, bufio.ErrBufferFull)}
		if err != nil && !l.more && (!l.open || len(b) == 0) {
			return line{}, err
		}
		if !continued {
			l.number++
		}
		in.size += int64(len(b))
		if err := in.check(l); err != nil {
			return line{}, err
		}
		// Where a long line is split, blanks may be part of a text.
		if l.text = stripEscapes(strings.TrimSuffix(l.text, "\n")); !continued {
			l.text = strings.TrimLeftFunc(l.text, IsBlank)
		}
		if !l.more {
			l.text = strings.TrimRightFunc(l.text, IsBlank)
		}
		if in.last = l; l.text != "" {
			return l, nil
		} else if l.more {
			return line{}, onLine(l.number, errLongLine)
		}
	}
}

func (in *lines) check(l line) error {
	switch {
	case in.size > in.maxSize:
		return errorAt(l.number, "the file is above the limit of %d MiB", in.maxSize>>20)
	case l.number > maxLines:
		return errorAt(l.number, "the file is above the limit of %d lines", maxLines)
	case l.number == 1 && strings.HasPrefix(l.text, "\x1f\x8b"):
		return errorAt(0, "the file is compressed with gzip: unpack it first")
	case l.number == 1 && strings.HasPrefix(l.text, "\x2b\x83\xe7\x8f"):
		return errorAt(0, "this is ibnetdiscover's cache, which is not read: print it with ibnetdiscover --load-cache FILE")
	case l.number <= 2 && strings.Count(l.text, "\x00") > len(l.text)/3:
		return errorAt(l.number, "the file is binary, UTF-32, or UTF-16 without a byte-order mark: save it as UTF-8")
	}
	return nil
}

// pattern compiles on first use, which spares the start of every program.
func pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// terminalEscape matches colours, cursor movement and window titles, and DOS's end-of-file mark.
var terminalEscape = pattern(`\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\x1b\(B|\x1b[=>]|\x1a$`)

// stripEscapes removes a terminal's escape sequences, except between quotes, where they are data.
func stripEscapes(s string) string {
	if !strings.ContainsAny(s, "\x1b\x1a") {
		return s
	}
	first, last := strings.IndexAny(s, `"'`), strings.LastIndexAny(s, `"'`)
	if first == last {
		return terminalEscape().ReplaceAllString(s, "")
	}
	return terminalEscape().ReplaceAllString(s[:first], "") + s[first:last] + terminalEscape().ReplaceAllString(s[last:], "")
}
