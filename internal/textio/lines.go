package textio

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
)

// Limits on a file that is read as [Lines].
const (
	MaxLine  = 64 << 10 // bytes
	maxLines = 1 << 23
	maxSize  = 512 << 20 // bytes, unless the reader raises Lines.MaxSize
)

// ErrLongLine is the error of a line above MaxLine.
var ErrLongLine = fmt.Errorf("the line is above the limit of %d KiB", MaxLine>>10)

// Lines reads a file line by line, and skips blank lines. A limit or a failed read stops the parser: see [Try].
type Lines struct {
	Text   string // the current line, without the blanks around it and without a terminal's colour codes
	Number int
	Open   bool // no line end follows, as in a file that was cut short
	More   bool // this is a piece of a line above MaxLine, and not the last

	Size, MaxSize int64 // in bytes: of what has been read, and the limit on that
	ReadErr       error // set if the reader failed, which is no fault of the text

	r *bufio.Reader
}

// NewLines reads the text that [NewReader] makes of r.
func NewLines(r io.Reader) *Lines {
	return &Lines{MaxSize: maxSize, r: bufio.NewReaderSize(NewReader(r), MaxLine)}
}

// Next moves to the next line. It returns false at the end of the file.
func (in *Lines) Next() bool {
	ok := in.NextPiece()
	if ok && in.More {
		Check(ErrLongLine)
	}
	return ok
}

// NextPiece is Next for a format that allows longer lines, which then come in pieces.
func (in *Lines) NextPiece() bool {
	for {
		b, err := in.r.ReadSlice('\n')
		open, more, continued := errors.Is(err, io.EOF), errors.Is(err, bufio.ErrBufferFull), in.More
		if open && len(b) == 0 {
			return false
		}
		// Where a long line is split, blanks may be part of a text.
		text := stripEscapes(string(bytes.TrimSuffix(b, []byte{'\n'})))
		if !continued {
			text = strings.TrimLeftFunc(text, IsBlank)
			in.Number++
		}
		if !more {
			text = strings.TrimRightFunc(text, IsBlank)
		}
		in.Text, in.Open, in.More = text, open, more
		switch in.Size += int64(len(b)); {
		case err != nil && !open && !more:
			in.ReadErr = err
			Check(err)
		case in.Size > in.MaxSize:
			Failf("the file is above the limit of %d MiB", in.MaxSize>>20)
		case in.Number > maxLines:
			Failf("the file is above the limit of %d lines", maxLines)
		case text != "":
			return true
		case more:
			Check(ErrLongLine)
		}
	}
}

// Pattern compiles a regular expression on first use, which spares the start of every program.
// A space in it matches any run of blanks, as pasted text may have no-break spaces.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(strings.ReplaceAll(expression, " ", `[\s\p{Zs}]+`))
	})
}

// terminalEscape matches colours, cursor movement and window titles, and DOS's end-of-file mark.
var terminalEscape = Pattern(`\x1b\[[0-?]*[\x20-/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\x1b\(B|\x1b[=>]|\x1a$`)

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
