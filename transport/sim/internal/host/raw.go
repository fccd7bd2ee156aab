package host

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/internal/rawport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// A rawPort is a rawport.Port.
type rawPort struct {
	host    *host
	f       *wire.Fabric
	p       *wire.Port
	virtual bool
	receive func(*rawport.Packet)
	isSM    bool
}

// AttachRaw implements [rawport.Attach].
func (t *Transport) AttachRaw(virtual bool, receive func(*rawport.Packet)) (raw rawport.Port, err error) {
	h := t.host
	err = h.fabric.Change(func() error {
		if h.port.Node.Switch != nil || h.raw != nil || len(h.conns) > 0 {
			return errors.New("sim: a raw port needs an adapter's port that has no other raw port and no Conn")
		}
		h.raw = &rawPort{host: h, f: h.fabric, p: h.port, virtual: virtual, receive: receive}
		raw = h.raw
		return nil
	})
	return raw, err
}

// Close detaches the rawPort, and the port answers by itself again.
func (w *rawPort) Close() error {
	w.SetIsSM(false)
	return w.f.Change(func() error {
		if w.host.raw == w {
			w.host.raw = nil
		}
		return nil
	})
}

// SetIsSM sets or clears the port's IsSM bit.
func (w *rawPort) SetIsSM(on bool) {
	_ = w.f.Change(func() error {
		if on && !w.isSM {
			w.host.agents.CountManagers(w.p, +1)
		} else if !on && w.isSM {
			w.host.agents.CountManagers(w.p, -1)
		}
		w.isSM = on
		return nil
	})
}

// Send puts a packet on the wire. An error means that it was dropped at this port.
func (w *rawPort) Send(pkt *rawport.Packet) error {
	return w.f.Change(func() error {
		p := w.p
		fr := &wire.Frame{Data: pkt.Data, Envelope: wire.Envelope{
			From: p, SLID: p.LID | mad.LID(pkt.PathBits&(1<<p.LMC-1)), DLID: pkt.RemoteLID,
			SrcQP: pkt.LocalQP, DstQP: pkt.RemoteQP, QKey: pkt.QKey, SL: pkt.SL, GRH: pkt.GRH,
		}}
		if pkt.LocalQP != 0 {
			if int(pkt.PKeyIndex) >= len(p.PKeys()) || p.PKeys()[pkt.PKeyIndex].Partition() == 0 {
				return errors.New("sim: the P_Key slot is empty")
			}
			fr.PKey = p.PKeys()[pkt.PKeyIndex]
		}
		// The sender has taken the first step of a directed route; walkDirected starts before it.
		if m := &fr.Data; m.Class() == mad.ClassSMDirected {
			if head, _ := m.DirectedEnds(); head == mad.PermissiveLID {
				if fr.DLID != mad.PermissiveLID {
					return errors.New("sim: an SMP that starts out directed needs the permissive DLID")
				}
				if m.IsReturning() {
					m.View().SetHopPointer(m.View().HopPointer() + 1)
				} else {
					m.View().SetHopPointer(m.View().HopPointer() - 1)
				}
			}
		}
		w.f.Launch(fr)
		return nil
	})
}

func (w *rawPort) takes(m *wire.MAD) bool {
	return !w.virtual || !m.Class().IsSM() && (m.Class() != mad.ClassPerf || m.IsResponse())
}

// deliver gives up a frame that has arrived at the port.
func (w *rawPort) deliver(fr *wire.Frame) {
	from := fr.Source(w.p)
	pkt := rawport.Packet{
		LocalQP: fr.DstQP, RemoteQP: from.QP, RemoteLID: from.LID, PathBits: from.PathBits, SL: from.SL,
		PKeyIndex: uint16(max(0, slices.Index(w.p.PKeys(), from.PKey))), QKey: fr.QKey, GRH: from.GRH, Data: fr.Data,
	}
	// The last step of a directed route is the receiver's; walkDirected has taken it already.
	if m := (*wire.MAD)(&pkt.Data); m.Class() == mad.ClassSMDirected {
		switch _, tail := m.DirectedEnds(); {
		case tail != mad.PermissiveLID:
		case !m.IsReturning():
			m.View().SetHopPointer(m.View().HopPointer() - 1)
		case m.View().HopCount() > 0:
			m.View().SetHopPointer(m.View().HopPointer() + 1)
		}
	}
	w.f.Frames.Put(fr)
	w.receive(&pkt)
}

// Process puts a MAD to the port's SMA or PMA, as a driver's process_mad does, and reports whether
// they took it. If they also answered, the answer has replaced data. As with mlx5, SMInfo is the only
// attribute whose Gets and Sets they leave to software.
func (w *rawPort) Process(data *[mad.Size]byte, from mad.LID, ignoreMKey bool) (taken, answered bool) {
	f := w.f
	_ = f.Change(func() error {
		fr := &wire.Frame{Data: *data, In: w.p, Envelope: wire.Envelope{From: w.p, SLID: from, DLID: w.p.LID}}
		fr.Reply = func() { *data, answered = fr.Data, true }
		m := &fr.Data
		if ignoreMKey && m.Class().IsSM() {
			start, _ := rawmad.KeySpan(m.Class())
			binary.BigEndian.PutUint64(m[start:], uint64(w.p.Settings().MKey))
		}
		switch {
		case m.Class().IsSM() && m.View().AttributeID() == new(smp.SMInfo).Schema().ID:
		case w.host.agents.Serve(fr):
			taken = true
		case (m.Class().IsSM() || m.Class() == mad.ClassPerf) && m.IsGetOrSet():
			w.host.agents.Answer(fr, device.UnclaimedStatus(m))
			taken = true
		}
		fr.Reply = nil // the pool may have the frame now
		return nil
	})
	return taken, answered
}
