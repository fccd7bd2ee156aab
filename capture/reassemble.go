package capture

import (
	"bytes"
	"container/list"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// An onlooker cannot use rmpp.Receiver: it has no say in the window, may come
// in late, and wants the pieces of a transfer that failed.

const (
	// segmentCost and transferCost estimate memory, bookkeeping included.
	segmentCost  = mad.Size + 32
	transferCost = 1024
	// remembered is how many ended transfers are known, to tell their
	// retransmitted segments from a transfer whose start was missed.
	remembered = 8192
)

type transferKey struct {
	from, to Endpoint
	class    mad.Class
	method   mad.Method
	tid      mad.TID
}

type transfer struct {
	key      transferKey
	message  *Message
	head     packet // the headers of the lowest segment seen
	segments map[uint32][]byte
	highest  uint32
	last     uint32 // 0 until the segment marked Last is seen
	repeat   bool   // it began as a retransmission of one already delivered
	place    *list.Element
}

// An ending is what is remembered of a transfer that was delivered.
type ending struct {
	through  uint32 // segments up to here are retransmissions
	firstSum uint32
}

type reassembler struct {
	cfg     *ReaderConfig
	deliver func(*Message, *packet, []run)

	open   map[transferKey]*transfer
	byUse  list.List // of *transfer, longest idle first
	memory int
	// Two generations bound the memory of endings without tracking their age.
	ended, endedBefore map[transferKey]ending
}

func newReassembler(cfg *ReaderConfig, deliver func(*Message, *packet, []run)) *reassembler {
	return &reassembler{cfg: cfg, deliver: deliver, open: map[transferKey]*transfer{}, ended: map[transferKey]ending{}}
}

// add takes a DATA segment, which m locates.
func (r *reassembler) add(m *Message, p *packet) {
	if err := p.checkSegment(); err != nil {
		m.fail(err)
		r.deliver(m, p, nil)
		return
	}
	key := transferKey{m.Source, m.Destination, p.Class, p.Method, p.TID}
	n, data := p.rmpp.SegmentNumber, p.segmentData()
	t := r.open[key]
	if t != nil && n == 1 && t.segments[1] != nil && !bytes.Equal(t.segments[1], data) {
		r.end(t, incomplete("another transfer took its TID"))
		t = nil
	}
	if t == nil {
		before, seen := r.ended[key]
		if !seen {
			before, seen = r.endedBefore[key]
		}
		if seen && n > 1 && n <= before.through {
			return
		}
		t = &transfer{key: key, message: m, segments: map[uint32][]byte{}}
		t.repeat = seen && n == 1 && before.firstSum == crc32.ChecksumIEEE(data)
		t.place = r.byUse.PushBack(t)
		r.open[key] = t
		r.memory += transferCost
	}
	r.byUse.MoveToBack(t.place)
	r.store(t, p, data)
	for len(r.open) > r.cfg.MaxTransfers {
		r.abandonOldest(fmt.Sprintf("more than %d transfers are open at once", r.cfg.MaxTransfers))
	}
	for r.memory > r.cfg.MaxMemory {
		r.abandonOldest(fmt.Sprintf("the open transfers hold more than %d bytes", r.cfg.MaxMemory))
	}
}

func (r *reassembler) store(t *transfer, p *packet, data []byte) {
	n := p.rmpp.SegmentNumber
	if t.head.head == nil || n < t.head.rmpp.SegmentNumber {
		t.head = p.headersOnly()
	}
	switch {
	case t.segments[n] != nil:
		return
	case t.last != 0 && (n > t.last || p.isLast()), p.isLast() && n < t.highest:
		r.end(t, fmt.Errorf("%w: segment %d contradicts the others about which is last", mad.ErrMalformed, n))
		return
	case len(t.segments)*p.room()+len(data) > r.cfg.MaxMessage:
		r.end(t, incomplete(fmt.Sprintf("it is longer than the limit of %d bytes", r.cfg.MaxMessage)))
		return
	}
	t.segments[n] = append([]byte{}, data...)
	t.highest = max(t.highest, n)
	r.memory += segmentCost
	if p.isLast() {
		t.last = n
	}
	if int64(len(t.segments)) == int64(t.last) {
		r.end(t, nil)
	}
}

// control takes an ACK, STOP or ABORT. The first is of no interest. The others
// end the transfers of their transaction, or stand alone if none is open.
func (r *reassembler) control(m *Message, p *packet) {
	err := p.controlError()
	if err == nil {
		return
	}
	for e := r.byUse.Back(); e != nil; e = e.Prev() {
		t := e.Value.(*transfer)
		k := t.key
		// The kernel rewrites the upper half of the TID in one direction.
		if k.class == p.Class && uint32(k.tid) == uint32(p.TID) && !t.repeat &&
			(k.from == m.Source && k.to == m.Destination || k.from == m.Destination && k.to == m.Source) {
			r.end(t, err)
			return
		}
	}
	m.fail(err)
	r.deliver(m, p, nil)
}

// abandonOldest ends the transfer that was idle for longest, if any is open.
func (r *reassembler) abandonOldest(why string) bool {
	e := r.byUse.Front()
	if e == nil {
		return false
	}
	t := e.Value.(*transfer)
	if t.last != 0 {
		r.end(t, ErrIncomplete) // it did end, and its gaps say the rest
	} else {
		r.end(t, incomplete(why))
	}
	return true
}

func incomplete(why string) error { return fmt.Errorf("%w: %s", ErrIncomplete, why) }

// end delivers t, which is whole if err is nil.
func (r *reassembler) end(t *transfer, err error) {
	delete(r.open, t.key)
	r.byUse.Remove(t.place)
	r.memory -= transferCost + segmentCost*len(t.segments)
	if t.repeat && err != nil {
		return
	}
	if len(r.ended) == remembered {
		r.endedBefore, r.ended = r.ended, map[transferKey]ending{}
	}
	// What remains of a transfer that was given up is passed over too.
	e := ending{math.MaxUint32, crc32.ChecksumIEEE(t.segments[1])}
	if err == nil {
		e.through = t.last
	}
	r.ended[t.key] = e

	numbers := slices.Sorted(maps.Keys(t.segments))
	t.message.Segments = len(numbers)
	if err != nil {
		t.message.Err = fmt.Errorf("%w%s", err, describeGaps(numbers, t.last != 0))
	}
	runs := t.runs(numbers)
	if err == nil {
		t.head.data = runs[0].data
		t.message.Err = t.head.checkLength()
	}
	r.deliver(t.message, &t.head, runs)
}

// runs joins the segments with the given numbers, which ascend.
func (t *transfer) runs(numbers []uint32) []run {
	var runs []run
	for len(numbers) > 0 {
		count := 1
		for count < len(numbers) && numbers[count] == numbers[count-1]+1 {
			count++
		}
		data := make([]byte, 0, count*t.head.room())
		for _, n := range numbers[:count] {
			data = append(data, t.segments[n]...)
		}
		runs = append(runs, run{int64(numbers[0]-1) * int64(t.head.room()), data})
		numbers = numbers[count:]
	}
	return runs
}

func describeGaps(numbers []uint32, hasLast bool) string {
	if len(numbers) == 0 {
		return ""
	}
	first, highest := numbers[0], numbers[len(numbers)-1]
	var s string
	if first > 1 {
		s += fmt.Sprintf("; the capture starts mid-transfer, at segment %d", first)
	}
	for i, n := range numbers[1:] {
		if n != numbers[i]+1 {
			s += fmt.Sprintf("; segment %d is missing", numbers[i]+1)
			if more := int64(highest-first) - int64(len(numbers)); more > 0 {
				s += fmt.Sprintf(", and %d more", more)
			}
			break
		}
	}
	if !hasLast {
		s += fmt.Sprintf("; nothing follows segment %d", highest)
	}
	return s
}

// controlError returns why a packet that is not DATA ends a transfer, or nil
// for an ACK.
func (p *packet) controlError() error {
	switch p.rmpp.Type {
	case rmpp.TypeAck:
		return nil
	case rmpp.TypeStop, rmpp.TypeAbort:
		return &rmpp.AbortError{Status: p.rmpp.Status, Remote: true}
	}
	return fmt.Errorf("%w: unknown RMPP type %d", mad.ErrMalformed, p.rmpp.Type)
}
