package umad

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// exchangeKey names a request and its answer.
type exchangeKey struct {
	ours bool // we asked, so that only the low 32 TID bits count and the host is left out
	tid  mad.TID
	host host
	qp   mad.QPN
}

func theirKey(addr Addr, tid mad.TID) exchangeKey {
	return exchangeKey{tid: tid, host: hostOf(addr), qp: addr.QP & mad.MaxQPN}
}

// An exchange holds the transfers of one request and its answer, when the Agent
// runs RMPP itself. All of it is under Agent.mu.
type exchange struct {
	key  exchangeKey
	addr Addr
	call *call // the caller that waits for it, if any

	sender    *rmpp.Sender // nil once settle has reported its end
	sendSize  int
	receiver  *rmpp.Receiver
	receiving bool
	failed    bool

	// answerWait is the Timeout of a request's closing packets. The kernel
	// passes a plain answer on only while such a packet waits, and each ACK
	// uses one up.
	answerWait time.Duration
	// spareWait sends a turn-around ACK ahead of the last segment too, since a
	// plain answer can overtake the usual one. Linux ignores the early copy.
	spareWait   bool
	lastSegment []byte // held back behind that ACK

	share
}

func (x *exchange) sending() bool { return x.sender != nil }

// closingSegments is how many of a request's last segments carry answerWait.
const closingSegments = 16

// receiveSegment passes an RMPP packet to its transfer, starting one if it is a first segment.
func (a *Agent) receiveSegment(p *Packet, h *mad.Header) (verdict, *exchange) {
	// An ACK has the opposite R bit to the segment that it acknowledges, so
	// whatever has the bit concerns a request of ours.
	key := theirKey(p.Addr, h.TID)
	if h.Method&mad.MethodResponseBit != 0 {
		key = exchangeKey{ours: true, tid: mad.TID(uint32(h.TID))}
	}
	var segment rmpp.Header
	_ = segment.UnmarshalBinary(p.Data[mad.HeaderSize:])
	now := time.Now()
	x := a.transfers.find(key, now)
	if x != nil && key.ours && !cameFrom(p.Addr, x.addr, h.Class) {
		return misaddressed, nil
	}
	isControl := segment.Version == rmpp.Version && segment.Type > rmpp.TypeData && segment.Type <= rmpp.TypeAbort
	isTurnAround := isControl && !key.ours && segment.Type == rmpp.TypeAck && segment.SegmentNumber == 0
	toSender := x != nil && x.sending() && segment.Type != rmpp.TypeData
	toReceiver := x != nil && x.receiver != nil

	var fresh bool
	switch {
	case toSender:
		fresh = x.sender.Receive(now, p.Data)
	case isTurnAround && (!toReceiver || x.receiving): // sent early; see spareWait
		return accepted, nil
	case toReceiver:
		fresh = x.receiver.Receive(now, p.Data)
	case isControl:
		return late, nil
	default:
		return a.startReceiving(key, x, p, h, now)
	}
	if fresh {
		x.lastActive = now
	}
	a.admit(x, now)
	if !fresh {
		return duplicate, x
	}
	return accepted, x
}

func (a *Agent) startReceiving(key exchangeKey, x *exchange, p *Packet, h *mad.Header, now time.Time) (verdict, *exchange) {
	receiver := rmpp.NewReceiver(nil, &a.cfg.RMPP)
	if !receiver.Receive(now, p.Data) {
		return late, nil
	}
	var c *call
	v := accepted
	if key.ours {
		c, v = a.match(p, h)
	} else if a.cfg.Handler == nil {
		v = misaddressed
	}
	if v == accepted && receiver.Err() != nil && c == nil {
		v = malformed
	}
	if v != accepted {
		// Telling the peer spares it half a minute of repeats. This exchange is
		// in no table, and lives just long enough to say so.
		receiver.Abort(rmpp.StatusNoResources)
		return v, &exchange{addr: a.complete(p.Addr), receiver: receiver}
	}
	if x == nil {
		x = a.transfers.add(key, a.complete(p.Addr))
	}
	if c != nil {
		x.call, c.receiving = c, true
		if x.sending() { // the answer shows that the last ACK was lost
			a.senderEnded(x, nil)
		}
	}
	x.receiver, x.receiving, x.lastActive = receiver, true, now
	a.admit(x, now)
	return accepted, x
}

// admit applies the limits to an exchange that has just grown.
func (a *Agent) admit(x *exchange, now time.Time) {
	if x.receiving && x.receiver.Done() && !x.key.ours && !a.hasBacklogRoom() {
		// Once acknowledged, the request would not be sent again.
		x.receiver.Abort(rmpp.StatusNoResources)
		a.stats.Overflow++
	}
	a.transfers.account(x)
	a.enforceLimits(x, now)
}

// sendSegments sends c's request and waits until the peer has all of it.
func (a *Agent) sendSegments(ctx context.Context, c *call, answerWait time.Duration) error {
	now := time.Now()
	sender, err := rmpp.NewSender(now, c.request.Data, &a.cfg.RMPP)
	if err != nil {
		return a.interrupt(c, err, false)
	}
	if c.expected != 0 {
		sender.ExpectResponse()
	}
	a.mu.Lock()
	if a.transfers.isSending(c.key) {
		a.mu.Unlock()
		return errors.New("a transfer with this TID is under way")
	}
	x := a.transfers.add(c.key, c.request.Addr)
	x.sender, x.lastActive = sender, now
	x.call, x.answerWait, x.spareWait = c, answerWait, a.features.Retry
	c.sending = true
	a.transfers.account(x)
	a.mu.Unlock()

	a.pump(x, &c.scratch)
	for {
		a.mu.Lock()
		p := c.progress
		a.mu.Unlock()
		if p.err != nil || p.answered || !p.sending {
			return p.err
		}
		if err := a.Err(); err != nil {
			return a.interrupt(c, err, false)
		}
		if !c.sleep(ctx) {
			return a.interrupt(c, ctx.Err(), false)
		}
	}
}

// startReply begins the transfer of an answer. It returns nil if there is no room.
func (a *Agent) startReply(key exchangeKey, p *Packet) *exchange {
	now := time.Now()
	sender, err := rmpp.NewSender(now, p.Data, &a.cfg.RMPP)
	if err != nil || a.transfers.isSending(key) {
		return nil
	}
	x := a.transfers.add(key, p.Addr)
	if x.receiver != nil {
		sender.RespondTo(x.receiver)
	}
	x.sender, x.sendSize, x.lastActive = sender, cap(p.Data), now
	a.admit(x, now)
	if sender.Done() { // refused before its first segment, so the peer needs no ABORT
		x.sender = nil
		a.stats.Overflow++
		a.settle(x, now)
		return nil
	}
	return x
}

// detach parts c from its exchange, and returns that if it had to be aborted.
func (a *Agent) detach(c *call) *exchange {
	x := a.transfers.byKey[c.key]
	if x == nil || x.call != c {
		return nil
	}
	x.call = nil
	if !x.sending() && !x.receiving {
		return nil
	}
	x.abort()
	return x
}

func (x *exchange) abort() {
	if x.sending() {
		x.sender.Abort(rmpp.StatusUnspecified)
	}
	if x.receiving {
		x.receiver.Abort(rmpp.StatusNoResources)
	}
}

// pump sends what x has due. Only then does it pass on what has ended, so that
// a caller who closes at once cannot cut off the last ACK.
func (a *Agent) pump(x *exchange, p *Packet) {
	for {
		a.mu.Lock()
		now := time.Now()
		more := x.next(now, p)
		if !more {
			a.settle(x, now)
		}
		a.mu.Unlock()
		if !more {
			return
		}
		if err := a.send(a.ctx, p); err != nil {
			a.mu.Lock()
			// A lost ACK is repeated, but a segment that cannot be sent never will be.
			if x.sending() && !x.sender.Done() {
				a.senderEnded(x, err)
			}
			a.mu.Unlock()
		}
	}
}

func (x *exchange) next(now time.Time, p *Packet) (ok bool) {
	p.Addr, p.Timeout = x.addr, 0
	if x.receiver != nil {
		if p.Data, ok = x.receiver.Next(now, p.Data[:0]); ok {
			return true
		}
	}
	if !x.sending() {
		return false
	}
	if x.lastSegment != nil {
		p.Data, p.Timeout, x.lastSegment = x.lastSegment, x.answerWait, nil
		return true
	}
	if p.Data, ok = x.sender.Next(now, p.Data[:0]); !ok || x.answerWait == 0 || x.call == nil {
		return ok
	}
	var h rmpp.Header
	_ = h.UnmarshalBinary(p.Data[mad.HeaderSize:])
	perSegment := mad.Size - x.call.header.Class.DataOffset()
	if h.Type == rmpp.TypeAck || h.Type == rmpp.TypeData && int(h.SegmentNumber)+closingSegments > len(x.call.request.Data)/perSegment {
		p.Timeout = x.answerWait
	}
	if x.spareWait && h.Flags&rmpp.FlagLast != 0 {
		x.lastSegment, p.Data = p.Data, turnAround(p.Data)
	}
	return true
}

func turnAround(segment []byte) []byte {
	ack := make([]byte, mad.Size)
	copy(ack, segment[:mad.Class(segment[1]).DataOffset()])
	h := rmpp.Header{Version: rmpp.Version, Type: rmpp.TypeAck, Flags: rmpp.FlagActive, Length: 1}
	_, _ = h.AppendBinary(ack[:mad.HeaderSize])
	return ack
}

// settle passes on the transfers of x that have ended, and schedules the rest.
func (a *Agent) settle(x *exchange, now time.Time) {
	if x.sending() && x.sender.Done() {
		a.senderEnded(x, x.sender.Err())
	}
	if x.receiving && x.receiver.Done() {
		a.receiverEnded(x)
	}
	a.transfers.account(x)
	a.transfers.schedule(x, now)
}

func (a *Agent) senderEnded(x *exchange, err error) {
	a.stats.SegmentsResent += uint64(x.sender.Resent())
	x.sender = nil
	if err != nil {
		a.transferFailed(x, err)
	} else if x.call != nil {
		x.call.sending = false
		x.call.signal()
	}
}

func (a *Agent) receiverEnded(x *exchange) {
	x.receiving = false
	if err := x.receiver.Err(); err != nil {
		a.transferFailed(x, err)
		return
	}
	p := Packet{Addr: x.addr, Data: x.receiver.Take()}
	if x.key.ours {
		if c := x.call; c != nil && !c.settled() {
			a.answer(c, &p, nil)
		}
		return
	}
	var h mad.Header
	_ = h.UnmarshalBinary(p.Data)
	if a.enqueue(&p, &h) == overflow {
		a.stats.Overflow++
	}
}

func (a *Agent) transferFailed(x *exchange, err error) {
	a.stats.TransfersFailed++
	x.failed = true
	if x.call == nil {
		return
	}
	if abort, ok := errors.AsType[*rmpp.AbortError](err); ok && abort.Timeout() {
		a.stats.Timeouts++
		err = fmt.Errorf("%w: %w", ErrTimeout, err)
	}
	x.call.fail(err)
}
