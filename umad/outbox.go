package umad

import (
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

const (
	// maxOutbox bounds the packets that wait for a slow Conn. Further ones are
	// as good as lost on the wire, and RMPP repairs that.
	maxOutbox = 1 << 14
	// burst is how many segments one transfer posts before the others get a turn.
	burst = 128
	// flushTime is how long Close waits for a Conn to take the last ACKs and STOPs.
	flushTime = 100 * time.Millisecond
)

// The outbox is all that transfers wants done outside its lock. One goroutine
// does it, which keeps each transfer's packets in order.
type outbox struct {
	items  []outboxItem
	spare  []outboxItem
	sender errand
	packet Packet // belongs to the sender
}

// An outboxItem is a packet of an exchange, or else a note to run.
type outboxItem struct {
	data     [mad.Size]byte
	addr     Addr
	timeout  time.Duration
	exchange *exchange
	note     func()
}

func (t *transfers) post(item *outboxItem) {
	if o := &t.outbox; !t.closed && (item.note != nil || len(o.items) < maxOutbox) {
		o.items = append(o.items, *item)
		o.sender.start()
	}
}

func (t *transfers) postNote(note func()) { t.post(&outboxItem{note: note}) }

// postPackets posts what x has due.
func (t *transfers) postPackets(x *exchange, now time.Time) {
	var data [mad.Size]byte
	for x.receiver != nil {
		if _, ok := x.receiver.Next(now, data[:0]); !ok {
			break
		}
		t.post(&outboxItem{data: data, addr: x.addr, exchange: x})
	}
	for n := 0; x.sending() && (!x.resuming || x.sender.Done()); n++ {
		if n == burst {
			x.resuming = true
			t.postNote(func() { t.resume(x) })
			continue
		}
		if _, ok := x.sender.Next(now, data[:0]); !ok {
			break
		}
		if !x.repeats.allow(data[:]) {
			continue
		}
		item := outboxItem{data: data, addr: x.addr, exchange: x}
		if x.answerWait > 0 && waitsForAnswer(data[:], x.sendSize) {
			item.timeout = x.answerWait
			if needsSpareAck(data[:], t.features) {
				spare := item
				makeSpareAck(rawmad.MAD(spare.data[:]))
				t.post(&spare)
			}
		}
		t.post(&item)
	}
}

// resume goes on with a transfer whose burst has been sent.
func (t *transfers) resume(x *exchange) {
	t.mu.Lock()
	defer t.mu.Unlock()
	x.resuming = false
	t.advance(x, time.Now())
}

// emptyOutbox is the goroutine that sends for all transfers.
func (t *transfers) emptyOutbox() {
	o := &t.outbox
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(o.items) > 0 {
		batch := o.items
		o.items, o.spare = o.spare, nil
		t.mu.Unlock()
		for i := range batch {
			t.carryOut(&batch[i])
		}
		clear(batch)
		t.mu.Lock()
		if cap(batch) <= 2*burst {
			o.spare = batch[:0]
		}
	}
	o.sender.running = false
}

func (t *transfers) carryOut(item *outboxItem) {
	if item.note != nil {
		item.note()
		return
	}
	p := &t.outbox.packet
	p.Addr, p.Timeout, p.Data = item.addr, item.timeout, append(p.Data[:0], item.data[:]...)
	err := t.send(t.ctx, p)
	if err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// A lost ACK is repeated, but a segment that cannot be sent never will be.
	if x := item.exchange; x.isSending() {
		t.senderEnded(x, err)
		t.advance(x, time.Now())
	}
}

// flush waits until what is in the outbox has been sent, or for flushTime.
func (t *transfers) flush() {
	sent := make(chan struct{})
	t.mu.Lock()
	idle := t.closed || !t.outbox.sender.running
	if !idle {
		t.postNote(func() { close(sent) })
	}
	t.mu.Unlock()
	if idle {
		return
	}
	select {
	case <-sent:
	case <-time.After(flushTime):
	}
}
