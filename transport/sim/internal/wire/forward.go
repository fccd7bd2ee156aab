package wire

import (
	"github.com/ibwire/ibwire/mad"
)

const (
	MaxDirectedHops = 63
	// MaxRoutedHops ends a packet that forwarding tables send in a circle. A fabric with more
	// switches allows a hop for each.
	MaxRoutedHops = 255
	// A rule can make packets provoke each other for ever. These are far beyond what the largest
	// transfer needs with every packet duplicated.
	maxArrivals = 1 << 16 // queued at one time
	maxFlush    = 1 << 22 // caused by one packet, with no time passing
)

// Launch takes ownership of fr and sends it across the fabric. The whole route is walked now; only
// the arrival waits for any delay, or else for the next flush.
func (f *Fabric) Launch(fr *Frame) {
	f.crossed = f.crossed[:0]
	switch {
	case fr.Data.Class() == mad.ClassSMDirected:
		fr.In = f.walkDirected(fr)
	case fr.SrcQP == 0 || fr.From.BestPlane().State == mad.PortActive:
		fr.In = f.walkRouted(fr, fr.From, fr.DLID)
	default:
		fr.In = nil
	}
	switch {
	case fr.In == nil:
		f.Discard(fr, "no route")
	case f.faults.active() || len(f.rules) > 0:
		f.disturb(fr)
	default:
		f.arrivals.Push(fr)
	}
}

// Emit sends a MAD in the given envelope.
func (f *Fabric) Emit(m *MAD, e *Envelope) {
	fr := f.Frames.Get()
	fr.Data, fr.Envelope = *m, *e
	f.Launch(fr)
}

// Flush delivers every frame that has arrived, and whatever those cause. A queue instead of recursion
// keeps the stack flat through a transfer of any length.
func (f *Fabric) Flush() {
	for count := 0; f.arrivals.Size > 0; count++ {
		if fr := f.arrivals.Pop(); count < maxFlush && f.arrivals.Size < maxArrivals {
			f.Observer.Arrive(fr)
		} else {
			f.Discard(fr, "a packet storm")
		}
	}
}

// Discard drops a frame, and logs why.
func (f *Fabric) Discard(fr *Frame, why string) {
	if f.Log != nil {
		f.Log.Debug("packet dropped", "why", why, "from", fr.From.String(), "dlid", fr.DLID,
			"class", fr.Data.Class(), "method", fr.Data.Method(), "attribute", fr.Data.View().AttributeID(), "tid", fr.Data.TID())
	}
	f.Frames.Put(fr)
}

// cross sends fr out of a port and returns the port at the other end, or nil if it is lost there.
func (f *Fabric) cross(fr *Frame, out *Port) *Port {
	in := out.Peer
	if fr.SrcQP == 0 {
		if out.State == mad.PortDown {
			return nil
		}
	} else {
		switch {
		case out.State != mad.PortActive:
			out.count(XmitInactiveDiscards)
			out.count(xmitDiscards)
			return nil
		case out.EnforcesOutbound && !out.InPartition(fr.PKey):
			out.count(xmitConstraintErrors)
			f.Observer.SwitchRefused(out, fr)
			return nil
		case in.State < mad.PortArmed:
			return nil
		case in.EnforcesInbound && !in.InPartition(fr.PKey):
			in.count(rcvConstraintErrors)
			f.Observer.SwitchRefused(in, fr)
			return nil
		}
	}
	if !f.TrafficUncounted {
		out.sent++
		in.received++
	}
	if len(f.rules) > 0 {
		f.crossed = append(f.crossed, out)
	}
	return in
}

// walkRouted follows the forwarding tables from the port at, and returns the port of arrival or nil.
func (f *Fabric) walkRouted(fr *Frame, at *Port, dlid mad.LID) *Port {
	if at.EndPort().Owns(dlid) {
		return at
	}
	if at.Node.Switch == nil {
		at = f.cross(fr, at.BestPlane())
	}
	for hops := 0; at != nil && hops <= max(MaxRoutedHops, len(f.Switches)); hops++ {
		if at.EndPort().Owns(dlid) {
			return at
		}
		if at.Node.Switch == nil {
			return nil
		}
		out := at.Node.Port(at.Node.Switch.Table.NextHop(f.Router, at.Node.Switch.Index, dlid))
		switch {
		case out == nil || out.Num == 0:
			at.count(RcvDLIDMappingErrors)
			at.count(rcvSwitchRelayErrors)
			return nil
		case out == at:
			at.count(RcvLoopingErrors)
			at.count(rcvSwitchRelayErrors)
			return nil
		}
		at = f.cross(fr, out)
	}
	return nil
}

// walkDirected carries a directed-route SMP through its three parts: by LID to where the directed
// part starts, along the path, and by LID from where it ends.
func (f *Fabric) walkDirected(fr *Frame) *Port {
	m, at := &fr.Data, fr.From
	head, tail := m.DirectedEnds()
	hops := int(m.View().HopCount())
	if !m.AtStartOfPath() {
		return nil
	}
	if head != mad.PermissiveLID {
		if at = f.walkRouted(fr, at, fr.DLID); at == nil || hops > 0 && at.Node.Switch == nil {
			return nil
		}
	}
	for i := range hops {
		out := m.Exit(at, i)
		if out == nil {
			return nil
		}
		if at = f.cross(fr, out); at == nil {
			return nil
		}
		if !m.IsReturning() {
			m.View().ReturnPath()[i+1] = byte(at.Num)
		}
	}
	if m.IsReturning() {
		m.View().SetHopPointer(0)
	} else {
		m.View().SetHopPointer(byte(hops + 1))
	}
	if tail == mad.PermissiveLID {
		fr.SLID, fr.DLID = mad.PermissiveLID, mad.PermissiveLID
		return at
	}
	if hops > 0 && at.Node.Switch == nil {
		return nil
	}
	fr.SLID, fr.DLID = at.EndPort().LID, tail
	if at.Node.Switch != nil && !at.EndPort().Owns(tail) {
		at = at.EndPort() // from the management port it may leave the way it came
	}
	return f.walkRouted(fr, at, tail)
}
