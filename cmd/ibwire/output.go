package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
)

// An output buffers standard output. Its first failure cancels the command and
// is reported by flush, so the commands print without checking.
type output struct {
	w      *bufio.Writer
	cancel func()
	err    error
}

const outputBuffer = 32 << 10

func newOutput(ctx context.Context, w io.Writer, diag *diagnostics, cancel func()) *output {
	return &output{w: bufio.NewWriterSize(screen{ctx, w, diag}, outputBuffer), cancel: cancel}
}

// A screen is standard output under its buffer. It takes the progress line away. It also lets Ctrl-C cut
// a long result short, while a command's last words, such as the summary of ping, still get out.
type screen struct {
	ctx  context.Context
	w    io.Writer
	diag *diagnostics
}

func (s screen) Write(b []byte) (int, error) {
	if len(b) >= outputBuffer && s.ctx.Err() != nil {
		return 0, errInterrupted
	}
	s.diag.endProgress()
	return s.w.Write(b)
}

func (o *output) check(err error) {
	if err != nil && o.err == nil {
		o.err = err
		o.cancel()
	}
}

// Write takes text that the library has already made safe for a terminal.
func (o *output) Write(b []byte) (int, error) {
	_, err := o.w.Write(b)
	o.check(err)
	return len(b), nil
}

func (o *output) flush() error {
	o.check(o.w.Flush())
	return o.err
}

// linef prints one line, whatever its arguments hold.
func (o *output) linef(format string, args ...any) {
	fmt.Fprintln(o, mad.Printable(fmt.Sprintf(format, args...)))
}

// json prints v as one line.
func (o *output) json(v any) {
	b, err := wire.MarshalJSON(v)
	if o.check(err); err == nil {
		_, _ = o.Write(append(b, '\n'))
	}
}

// joined is one JSON object with the members of several values, in their order. Embedding cannot give that
// where a value has a MarshalJSON of its own.
type joined []any

func (j joined) MarshalJSON() ([]byte, error) {
	var members [][]byte
	for _, part := range j {
		object, err := wire.MarshalJSON(part)
		if err != nil {
			return nil, err
		}
		members = append(members, object[1:len(object)-1])
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// errorText is err's message, or "" for nil.
func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
