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
	pending string // the progress line, until it is drawn
	showing bool
}

func newDiagnostics(w io.Writer) *diagnostics {
	d := &diagnostics{w: w}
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
	d.erase()
	return d.w.Write(b)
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

// progressf sets the progress line. It is drawn a little later, so quick
// commands never show one.
func (d *diagnostics) progressf(format string, args ...any) {
	if d.width == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending == "" {
		time.AfterFunc(progressInterval, d.draw)
	}
	d.pending = mad.Printable(fmt.Sprintf(format, args...))
}

func (d *diagnostics) draw() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pending != "" {
		fmt.Fprintf(d.w, "\r%.*s\x1b[K", d.width-1, d.pending)
		d.pending, d.showing = "", true
	}
}

// endProgress erases the progress line before results are printed.
func (d *diagnostics) endProgress() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = ""
	d.erase()
}

func (d *diagnostics) erase() {
	if d.showing {
		fmt.Fprint(d.w, "\r\x1b[K")
		d.showing = false
	}
}
