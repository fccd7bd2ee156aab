package umad

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// This file is what the requester does with the things that come back.

// The backoff after BUSY doubles between these.
const (
	firstBusyWait = 10 * time.Millisecond
	lastBusyWait  = time.Second
)

// receiveAnswer takes a whole answer in exchange for a spare buffer. flaw is
// what is wrong with a transfer that the Conn reassembled.
func (r *requester) receiveAnswer(p *Packet, h *mad.Header, flaw error) verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, v := r.match(p, h)
	switch {
	case c == nil:
	case c.kind == probe && h.Class == mad.ClassSA && isUnserved(h.Status):
		return late // every SA has a ClassPortInfo, so this is the kernel of one that has gone
	case (len(p.Data) > mad.Size || flaw != nil) && c.mayBeJoined():
		r.askUnderOneTID(c)
	default:
		r.answer(c, p, h, flaw)
	}
	return v
}

// receiveFirstSegment starts to receive an answer, or says why not.
func (r *requester) receiveFirstSegment(p *Packet, h *mad.Header, receiver *rmpp.Receiver, now time.Time) verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, v := r.match(p, h)
	if c == nil {
		return v
	}
	if !receiver.Done() && c.mayBeJoined() {
		r.askUnderOneTID(c)
		return late
	}
	r.settleOn(c, uint32(h.TID))
	if c.state != transferring { // else the exchange goes on
		r.leaveState(c)
	}
	c.state, c.key = receiving, ourKey(h.TID)
	r.transfers.startReceiving(c.key, p.Addr, receiver, c.tid, c.mayRestart(), now)
	r.dropProbe(c)
	return accepted
}

// settleOn makes the try whose answer has begun the only one of c that counts.
func (r *requester) settleOn(c *call, tid uint32) {
	c.earlier = slices.DeleteFunc(c.earlier, func(earlier uint32) bool { return earlier == tid })
	r.forgetEarlierTries(c)
	if tid == c.tid {
		return
	}
	if c.isPosted() && r.mostPosted < maxWindow {
		now := r.now()
		r.lapse(r.standIn(c, now), now)
	} else {
		r.pending.remove(c.tid)
	}
	c.tid, c.copies = tid, 1
}

// mayBeJoined reports whether an answer of several segments must be refused.
// Each copy of a request can start an answer of its own, say before and after
// the peer restarts, and nothing in a segment tells which answer it is from.
func (c *call) mayBeJoined() bool {
	return c.readOnly && (c.copies > 1 || c.repeats != nil && c.repeats.whole.Load())
}

// askUnderOneTID asks again for an answer that may be joined, never twice under
// one TID, and with time enough for a peer as slow as this one was.
func (r *requester) askUnderOneTID(c *call) {
	r.stats.Retries++
	took := c.waited + c.wait()
	c.freshTIDs, c.sentOnce, c.least = true, true, min(took, c.patience())*3/2
	if c.state == awaiting {
		took -= max(c.deadline-r.now(), 0)
	}
	// The peer may work off the other copies first.
	c.leastFirst = time.Duration(min(float64(took)*(float64(c.copies)+0.5), float64(time.Minute)))
	if r.features.RMPP {
		c.least = max(c.least, 2*leastTransferTimeout)
	}
	r.askAgain(c, 0)
}

// match finds the request that p answers. The kernel checks only the TID and the class.
func (r *requester) match(p *Packet, h *mad.Header) (*call, verdict) {
	c := r.pending.find(uint32(h.TID))
	if c != nil && c.kind == placeholder {
		r.finish(c, nil)
		return nil, late
	}
	if c == nil || !c.wantsAnswer() || c.copies == 0 && c.tid == uint32(h.TID) {
		return nil, late
	}
	switch {
	case !cameFrom(p.Addr, c.addr, h.Class):
		c.mismatch = "source " + p.Addr.String()
	case !rawmad.AnswersMethod(&c.header, h):
		c.mismatch = "method " + h.Method.String()
	case !rawmad.AnswersAttribute(&c.header, h):
		c.mismatch = "attribute " + h.AttributeID.String()
	case !rawmad.AnswersModifier(&c.header, h):
		c.mismatch = fmt.Sprintf("modifier %#x", h.Modifier)
	default:
		return c, accepted
	}
	c.evidence, c.response.Addr = true, p.Addr
	c.response.Data = append(c.response.Data[:0], p.Data[:min(len(p.Data), mad.Size)]...)
	return nil, misaddressed
}

// cameFrom compares as much of the two addresses as both of them know.
func cameFrom(source, asked Addr, class mad.Class) bool {
	switch {
	case class == mad.ClassSMDirected:
		return true
	case source.LID.IsUnicast() && asked.LID.IsUnicast():
		return source.LID == asked.LID
	case source.HasGRH() && asked.HasGRH():
		return source.GRH.RemoteGID == asked.GRH.RemoteGID
	}
	return true
}

// answer gives c the whole answer in p, and acts on its status.
func (r *requester) answer(c *call, p *Packet, h *mad.Header, flaw error) {
	r.stats.Responses++
	c.response.Addr = p.Addr
	c.response.Data, p.Data = p.Data, c.response.Data[:0]
	c.mismatch, c.evidence = "", flaw != nil
	if flaw != nil {
		r.finish(c, flaw)
		return
	}
	err := h.Err()
	switch {
	case err == nil || c.kind == probe:
	case h.Status.Busy():
		if r.waitOutBusy(c, err) {
			return
		}
	case h.Status.Redirect() && !h.Class.IsSM():
		if err = r.followRedirect(c, err); err == nil {
			return
		}
	case c.redirected && c.redirects == 0 && isUnserved(h.Status):
		// The remembered target has gone, and its kernel answers for it.
		r.redirects.forget(c.asked)
		c.addr, c.redirected = c.asked, false
		r.askAgain(c, 0)
		return
	}
	c.answered = true
	r.finish(c, err)
}

func isUnserved(s mad.Status) bool {
	return s.InvalidField() != 0 && s.InvalidField() != mad.StatusInvalidValue
}

// waitOutBusy reports whether there is time to ask again.
func (r *requester) waitOutBusy(c *call, busy error) bool {
	r.stats.Busy++
	now := r.now()
	if c.busy == nil {
		c.busySince = now
	}
	c.busy, c.busyWait = busy, min(max(2*c.busyWait, firstBusyWait), lastBusyWait)
	left := r.cfg.BusyTimeout - (now - c.busySince)
	if c.busyWait > left {
		return false
	}
	c.evidence = true
	r.askAgain(c, min(c.busyWait+c.shareOf(c.busyWait), left))
	return true
}

// followRedirect sends c, and later requests like it, where its answer says.
func (r *requester) followRedirect(c *call, status error) error {
	if c.redirects >= r.cfg.MaxRedirects {
		r.redirects.forget(c.asked)
		return fmt.Errorf("after %d redirects: %w", c.redirects, status)
	}
	target, err := redirectTarget(c.addr, rawmad.MAD(c.response.Data).Data())
	if err != nil {
		return err
	}
	r.stats.Redirects++
	c.redirects++
	c.addr, c.redirected = r.complete(target), true
	r.redirects.remember(c.asked, c.addr)
	r.askAgain(c, 0)
	return nil
}

// sendFailed takes the Conn's word that a send of ours has ended.
func (r *requester) sendFailed(h *mad.Header, err error) verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, timedOut := r.pending.find(uint32(h.TID)), errors.Is(err, ErrTimeout)
	switch {
	case c != nil && c.kind == placeholder && !h.IsResponse():
		r.finish(c, nil)
	case c == nil || c.copies == 0 || c.tid != uint32(h.TID) || h.IsResponse() && !rawmad.AnswersMethod(&c.header, h):
		// Segments carry a Timeout too, and most of those are meant to run out.
		if !timedOut || !h.Class.HasRMPP() || r.features.RMPP {
			return late
		}
	case !timedOut:
		r.failOrRestart(c, err, false)
	case (c.state == posting || c.state == awaiting) && c.wantsAnswer() && !r.segments(c):
		r.leaveState(c)
		r.tryEnded(c, true)
	}
	return accepted
}

// transferEnded takes the end of a transfer to or from the call with that TID.
func (r *requester) transferEnded(e *ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.pending.find(e.call)
	switch {
	case c == nil || c.state != transferring && c.state != receiving:
	case e.err != nil:
		r.failOrRestart(c, e.err, e.silent)
	case len(e.message.Data) > mad.Size && c.mayBeJoined(): // a repeat crossed the first segment
		r.askUnderOneTID(c)
	case e.message.Data != nil:
		var h mad.Header
		_ = h.UnmarshalBinary(e.message.Data)
		r.answer(c, &e.message, &h, nil)
	case c.state == receiving: // the answer began before the request's end was passed on
	case c.wantsAnswer():
		r.await(c)
	default:
		r.finish(c, nil)
	}
}

// failOrRestart ends c with err, unless that is a transfer which broke off or
// fell silent, and c may be asked again.
func (r *requester) failOrRestart(c *call, err error, silent bool) {
	abort, _ := errors.AsType[*rmpp.AbortError](err)
	switch {
	case c.wantsAnswer() && c.mayRestart() && (silent || brokeOff(abort)):
		r.stats.Retries++
		c.restarts++
		r.askAgain(c, 0)
	case abort != nil && abort.Timeout():
		r.timedOut(c, fmt.Errorf("%w: %w", ErrTimeout, err))
	default:
		r.finish(c, err)
	}
}

// brokeOff reports whether a transfer ended as it does when the peer restarts or
// loses touch. After a refusal or a breach of the protocol, asking again would
// only bring the same.
func brokeOff(abort *rmpp.AbortError) bool {
	if abort == nil {
		return false
	}
	switch abort.Status {
	case rmpp.StatusTooSlow, rmpp.StatusTooManyRetries, rmpp.StatusSegmentTooBig:
		return abort.Remote
	}
	return abort.Status == rmpp.StatusUnspecified
}
