package umad

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// receiveLoop runs no user code and waits for no caller, so that one slow
// request cannot hold up another.
func (a *Agent) receiveLoop() {
	var p, scratch Packet
	var h mad.Header
	for {
		// Close ends Recv, which is cheaper than a context to watch.
		if err := a.conn.Recv(context.Background(), &p); err != nil {
			a.end(err)
			return
		}
		a.mu.Lock()
		v, x := a.dispatch(&p, &h)
		a.stats.count(v)
		a.mu.Unlock()
		if x != nil {
			a.pump(x, &scratch)
		}
		if v != accepted && a.cfg.Logger.Enabled(a.ctx, slog.LevelDebug) {
			a.log(slog.LevelDebug, "dropped a packet", p.Addr, &h, v.String())
		}
		p.Data = trimmed(p.Data)
	}
}

// dispatch routes p, and may swap p.Data for another buffer. It returns the
// exchange that p advanced, which may now have packets to send.
func (a *Agent) dispatch(p *Packet, h *mad.Header) (verdict, *exchange) {
	if h.UnmarshalBinary(p.Data) != nil {
		*h = mad.Header{}
		return malformed, nil
	}
	if h.Class != a.binding.Class {
		return misaddressed, nil
	}
	if p.Err != nil {
		return a.sendFailed(h, p.Err), nil
	}
	active := isRMPP(h.Class, p.Data)
	whole := active && a.features.RMPP
	switch {
	case h.BaseVersion != mad.BaseVersion, len(p.Data) < h.Class.DataOffset(), !whole && len(p.Data) != mad.Size:
		return malformed, nil
	case h.Class.HasOUI() && ouiOf(p.Data) != a.binding.OUI:
		return misaddressed, nil
	case active && !whole && !isRefusalOfFirstSegment(h, p.Data):
		return a.receiveSegment(p, h)
	}
	var flaw error
	if whole {
		flaw = a.checkWhole(p.Data)
	}
	if !h.IsResponse() {
		if flaw != nil {
			return malformed, nil
		}
		return a.enqueue(p, h), nil
	}
	c, v := a.match(p, h)
	if v == accepted {
		a.answer(c, p, flaw)
	}
	return v, nil
}

func ouiOf(b []byte) mad.OUI {
	return mad.OUI(b[ouiOffset])<<16 | mad.OUI(b[ouiOffset+1])<<8 | mad.OUI(b[ouiOffset+2])
}

// isRefusalOfFirstSegment recognises how Linux answers a transfer that nobody
// serves: with a copy of its first segment, which starts no transfer.
func isRefusalOfFirstSegment(h *mad.Header, b []byte) bool {
	var segment rmpp.Header
	_ = segment.UnmarshalBinary(b[mad.HeaderSize:])
	return h.Method == mad.MethodGetResp && h.Status == mad.StatusUnsupportedAttribute &&
		segment.Type == rmpp.TypeData && segment.Flags == rmpp.FlagActive|rmpp.FlagFirst
}

// checkWhole applies to a transfer that the Conn reassembled what a Receiver would have.
func (a *Agent) checkWhole(message []byte) error {
	if len(message) > a.cfg.RMPP.MaxMessage {
		return fmt.Errorf("%w: message of %d bytes is over the limit of %d",
			&rmpp.AbortError{Status: rmpp.StatusNoResources}, len(message), a.cfg.RMPP.MaxMessage)
	}
	return rmpp.CheckLength(message)
}

func (a *Agent) sendFailed(h *mad.Header, err error) verdict {
	c := a.pending[uint32(h.TID)]
	if c == nil || c.settled() || h.IsResponse() && h.Method != c.expected {
		// Segments carry a Timeout too, and most of those are meant to run out.
		if a.runsRMPP() && errors.Is(err, ErrTimeout) {
			return accepted
		}
		return late
	}
	switch {
	case !errors.Is(err, ErrTimeout):
		c.fail(err)
	case !c.segmented:
		c.lost = true
		c.signal()
	}
	return accepted
}

// match finds the request that p answers. The kernel checks only the TID and the class.
func (a *Agent) match(p *Packet, h *mad.Header) (*call, verdict) {
	c := a.pending[uint32(h.TID)]
	if c == nil || c.settled() || c.expected == 0 {
		return nil, late
	}
	var mismatch string
	switch {
	case !cameFrom(p.Addr, c.request.Addr, h.Class):
		mismatch = "source " + p.Addr.String()
	case !c.acceptsMethod(h):
		mismatch = "method " + h.Method.String()
	case !c.acceptsAttribute(h):
		mismatch = "attribute " + h.AttributeID.String()
	case c.abandoned:
		c.fail(context.Canceled)
		return nil, late
	default:
		return c, accepted
	}
	c.mismatch, c.response.Addr = mismatch, p.Addr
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

func (c *call) acceptsMethod(h *mad.Header) bool {
	return h.Method == c.expected || h.Method == c.header.Method|mad.MethodResponseBit ||
		h.Method == mad.MethodGetResp && h.Err() != nil
}

// The attributes that answer a request for another.
const (
	attrClassPortInfo mad.AttributeID = 0x0001
	attrPathRecord    mad.AttributeID = 0x0035
	attrTraceRecord   mad.AttributeID = 0x0039
)

func (c *call) acceptsAttribute(h *mad.Header) bool {
	switch h.AttributeID {
	case c.header.AttributeID:
		return true
	case attrClassPortInfo:
		return h.Status.Redirect()
	case attrPathRecord:
		return h.Class == mad.ClassSA && c.header.Method == mad.MethodGetMulti
	case attrTraceRecord:
		return h.Class == mad.ClassSA && c.header.Method == mad.MethodGetTraceTable
	}
	return false
}

// answer gives c the whole response in p, in exchange for a spare buffer.
func (a *Agent) answer(c *call, p *Packet, flaw error) {
	a.stats.Responses++
	c.response.Addr = p.Addr
	c.response.Data, p.Data = p.Data, c.response.Data[:0]
	c.answered, c.err = true, flaw
	c.signal()
}
