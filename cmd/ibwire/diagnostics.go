package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/ibwire/ibwire/mad"
)

const progressInterval = 100 * time.Millisecond

// diagnostics is standard error: messages, the log, and on a terminal a line
// of progress that gives way to both. It is safe for concurrent use.
type diagnostics struct {
	w     io.Writer
	width int // of the terminal, or 0 if w is none

	mu      sync.Mutex
	drawn   time.Time
	showing bool
}

func newDiagnostics(w io.Writer) *diagnostics {
	d := &diagnostics{w: w, drawn: time.Now()}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		if d.width, _, _ = term.GetSize(int(f.Fd())); d.width < 2 {
			d.width = 80
		}
	}
	return d
}

// Write takes whole lines that are safe for a terminal, as those of slog are.
func (d *diagnostics) Write(b []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.showing {
		b, d.showing = append([]byte("\r\x1b[K"), b...), false
	}
	_, err := d.w.Write(b)
	return len(b), err
}

// printf prints a message. Its further lines are indented, so that nothing
// quoted in one can pass for a message of its own.
func (d *diagnostics) printf(format string, args ...any) {
	lines := strings.Split(strings.TrimSpace(fmt.Sprintf(format, args...)), "\n")
	for i, line := range lines {
		lines[i] = mad.Printable(strings.TrimLeft(line, "\t"))
	}
	fmt.Fprintf(d, "ibwire: %s\n", strings.Join(lines, "\n  "))
}

// progressf redraws the progress line. Quick commands never show one.
func (d *diagnostics) progressf(format string, args ...any) {
	if d.width == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.drawn) >= progressInterval {
		d.drawn, d.showing = time.Now(), true
		fmt.Fprintf(d.w, "\r%.*s\x1b[K", d.width-1, mad.Printable(fmt.Sprintf(format, args...)))
	}
}

// endProgress erases the progress line before results are printed.
func (d *diagnostics) endProgress() { _, _ = d.Write(nil) }
