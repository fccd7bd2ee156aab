package capture

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
)

// ReaderConfig configures a [Reader]. The zero value is the default.
//
// A transfer that passes a limit is delivered as far as it was read, with
// [ErrIncomplete], and reading goes on. A stored frame of more than 256 KiB,
// or any other pcapng block of more than 128 MiB, ends the reading.
type ReaderConfig struct {
	// KeepKeys leaves keys in the messages. By default they read as zero, and
	// Message.KeysZeroed tells.
	KeepKeys bool
	// MaxMessage bounds the data of one message. Default: 64 MiB.
	MaxMessage int
	// MaxTransfers bounds the transfers open at once; the one idle for longest
	// makes room. Default: 1,024.
	MaxTransfers int
	// MaxMemory bounds the bytes that all open transfers hold, in the same
	// way. Default: 256 MiB.
	MaxMemory int
	// Catalog adds your own attributes to ibwire's. They are decoded, in place
	// of ibwire's where both have one, and their Secret fields are zeroed.
	Catalog *mad.Catalog
}

// A Reader reads the messages of a capture as a stream, in the order in which
// they were completed.
type Reader struct {
	in   *bufio.Reader
	cfg  ReaderConfig
	keys *keyFinder

	frames frameSource
	lines  *hexSource

	position  int
	skipped   int
	transfers *reassembler
	ready     []*Message
	err       error
}

// NewReader reads from r, which may hold pcap, pcapng or hex text. A nil cfg
// means the defaults.
//
// A capture may have either byte order, any time resolution, several sections, and 4,096 interfaces
// in each. A MAD is a datagram to or from QP 0 or 1, or with Q_Key 0x80010000. Other frames are
// skipped. CRCs are not checked, since many captures have no valid ones. A line of hex text may end
// after the attribute.
//
// The FEC counters stay undecoded, since no MAD tells their layout. So do the bytes of a register.
func NewReader(r io.Reader, cfg *ReaderConfig) *Reader {
	reader := &Reader{in: bufio.NewReaderSize(r, 64<<10)}
	if cfg != nil {
		reader.cfg = *cfg
	}
	c := &reader.cfg
	if c.MaxMessage < 0 || c.MaxTransfers < 0 || c.MaxMemory < 0 {
		reader.err = errors.New("capture: a ReaderConfig limit is negative")
	}
	c.MaxMessage = cmp.Or(c.MaxMessage, 64<<20)
	c.MaxTransfers = cmp.Or(c.MaxTransfers, 1024)
	c.MaxMemory = cmp.Or(c.MaxMemory, 256<<20)
	reader.keys = newKeyFinder(c.Catalog)
	reader.transfers = newReassembler(c, reader.deliver)
	return reader
}

// Next returns the next message, which the caller owns, or io.EOF after the
// last. A fault in one message is reported in its Err. A fault in the file is
// returned, with the frame or line, once all that preceded it has been
// delivered, unfinished transfers included.
func (r *Reader) Next() (*Message, error) {
	for len(r.ready) == 0 {
		switch {
		case r.err == nil:
			r.err = r.advance()
		case !r.transfers.abandonOldest("the capture ends before the transfer does"):
			return nil, r.err
		}
	}
	m := r.ready[0]
	r.ready[0], r.ready = nil, r.ready[1:]
	return m, nil
}

// Skipped returns how many of the frames read so far held no MAD.
func (r *Reader) Skipped() int { return r.skipped }

// detect chooses the format by the file's first bytes.
func (r *Reader) detect() error {
	magic, err := r.in.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch order := orderOf(magic, pcapMicros, pcapNanos); {
	case order != nil:
		r.frames = &pcapSource{input: input{r: r.in, order: order}}
	case orderOf(magic, ngSection) != nil && !r.startsAsText():
		r.frames = &ngSource{input: input{r: r.in}}
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return errors.New("the capture is compressed with gzip; decompress it first")
	default:
		r.lines = &hexSource{r: bufio.NewReader(textio.NewReader(r.in)), limit: r.cfg.MaxMessage}
	}
	return nil
}

// startsAsText tells blank lines from the pcapng magic, which is made of line
// ends: a section's length, which comes next, has a zero byte.
func (r *Reader) startsAsText() bool {
	head, _ := r.in.Peek(8)
	return len(head) == 8 && bytes.IndexByte(head, 0) < 0 && head[4] < 0x7f
}

// advance consumes one frame or line.
func (r *Reader) advance() error {
	switch {
	case r.frames != nil:
		r.position++
		f, err := r.frames.next()
		if err != nil {
			return locate("frame", r.position, err)
		}
		m, b, ok := findMAD(f)
		if !ok {
			r.skipped++
			return nil
		}
		m.Frame = r.position
		r.accept(&m, b)
		return nil
	case r.lines != nil:
		b, err := r.lines.next()
		if err == nil {
			err = checkLine(b)
		}
		if err != nil {
			return locate("line", r.lines.line, err)
		}
		r.accept(&Message{Frame: r.lines.line}, b)
		return nil
	}
	return r.detect()
}

func locate(unit string, n int, err error) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	}
	return fmt.Errorf("%s %d: %w", unit, n, err)
}

// checkLine refuses a dump that is wrapped or has offsets in front, whose
// lines would otherwise each pass for a message of some unknown class.
func checkLine(b []byte) error {
	const hint = "each line must hold one whole message, from its common header on"
	if len(b) < mad.HeaderSize {
		return fmt.Errorf("%w: %d bytes are fewer than the header's %d; %s", mad.ErrMalformed, len(b), mad.HeaderSize, hint)
	}
	if b[0] != mad.BaseVersion {
		return fmt.Errorf("%w: BaseVersion is %d, not %d; %s", mad.ErrMalformed, b[0], mad.BaseVersion, hint)
	}
	return nil
}

// accept takes one MAD, or a whole transfer from hex text.
func (r *Reader) accept(m *Message, b []byte) {
	p, err := parsePacket(b)
	isOversize := errors.Is(m.Err, mad.ErrMalformed) // it is shown by itself, and is no part of a transfer
	switch {
	case err != nil:
		m.fail(err)
		m.Header = p.Header
		r.ready = append(r.ready, m)
	case p.isControl() && !isOversize:
		r.transfers.control(m, &p)
	case p.isSegment() && len(b) == mad.Size && !isOversize:
		r.transfers.add(m, &p)
	default:
		m.fail(p.checkWhole())
		r.deliver(m, &p, []run{{p.offset(), bytes.Clone(p.data)}})
	}
}

// deliver completes m from the headers in p and from runs, which it keeps.
func (r *Reader) deliver(m *Message, p *packet, runs []run) {
	own := p.headersOnly()
	if len(runs) > 0 && runs[0].offset == 0 {
		m.Data, own.data = runs[0].data, runs[0].data
	}
	if !r.cfg.KeepKeys {
		m.KeysZeroed = r.keys.zero(&own, runs)
	}
	m.Header, m.ClassHeader = p.Header, own.head[rawmad.ClassHeaderOffset(p.Class):]
	m.decode(findSchema(r.cfg.Catalog, &m.Header, p.oui()), p, runs)
	r.ready = append(r.ready, m)
}
