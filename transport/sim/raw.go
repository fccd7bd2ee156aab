package sim

import (
	"errors"
	"slices"

	"github.com/ibwire/ibwire/internal/rawport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

func init() { rawport.Implementation = attachRaw }

// A rawPort is a rawport.Port.
type rawPort struct {
	f       *Fabric
	p       *port
	virtual bool
	receive func(*rawport.Packet)
	isSM    bool
}

func attachRaw(transport umad.Transport, virtual bool, receive func(*rawport.Packet)) (raw rawport.Port, err error) {
	t, ok := transport.(*Transport)
	if !ok {
		return nil, rawport.ErrNotSimulated
	}
	err = t.fabric.change(func() error {
		at := t.port
		if at.node.sw != nil || at.host.wire != nil || len(at.host.conns) > 0 {
			return errors.New("sim: a raw port needs an adapter's port that has no other raw port and no Conn")
		}
		at.host.wire = &rawPort{f: t.fabric, p: at, virtual: virtual, receive: receive}
		raw = at.host.wire
		return nil
	})
	return raw, err
}

// Close detaches the rawPort, and the port answers by itself again.
func (w *rawPort) Close() error {
	w.SetIsSM(false)
	return w.f.change(func() error {
		w.p.host.wire = nil
		return nil
	})
}

// SetIsSM sets or clears the port's IsSM bit.
func (w *rawPort) SetIsSM(on bool) {
	_ = w.f.change(func() error {
		if on && !w.isSM {
			w.f.countManagers(w.p, +1)
		} else if !on && w.isSM {
			w.f.countManagers(w.p, -1)
		}
		w.isSM = on
		return nil
	})
}

// Send puts a packet on the wire. An error means that it was dropped at this port.
func (w *rawPort) Send(pkt *rawport.Packet) error {
	return w.f.change(func() error {
		p := w.p
		fr := &frame{data: pkt.Data, envelope: envelope{
			from: p, slid: p.lid | mad.LID(pkt.PathBits&(1<<p.lmc-1)), dlid: pkt.RemoteLID,
			srcQP: pkt.LocalQP, dstQP: pkt.RemoteQP, qkey: pkt.QKey, sl: pkt.SL, grh: pkt.GRH,
		}}
		if pkt.LocalQP != 0 {
			if int(pkt.PKeyIndex) >= len(p.pkeys()) || p.pkeys()[pkt.PKeyIndex].Partition() == 0 {
				return errors.New("sim: the P_Key slot is empty")
			}
			fr.pkey = p.pkeys()[pkt.PKeyIndex]
		}
		// The sender has taken the first step of a directed route; walkDirected starts before it.
		if m := &fr.data; m.class() == mad.ClassSMDirected {
			if head, _ := m.directedEnds(); head == mad.PermissiveLID {
				if fr.dlid != mad.PermissiveLID {
					return errors.New("sim: an SMP that starts out directed needs the permissive DLID")
				}
				if m.isReturning() {
					m[offsetHopPointer]++
				} else {
					m[offsetHopPointer]--
				}
			}
		}
		w.f.launch(fr)
		return nil
	})
}

func (w *rawPort) takes(m *wireMAD) bool {
	return !w.virtual || !m.class().IsSM() && (m.class() != mad.ClassPerf || m.isResponse())
}

// deliver gives up a frame that has arrived at the port.
func (w *rawPort) deliver(fr *frame) {
	from := fr.source(w.p)
	pkt := rawport.Packet{
		LocalQP: fr.dstQP, RemoteQP: from.QP, RemoteLID: from.LID, PathBits: from.PathBits, SL: from.SL,
		PKeyIndex: uint16(max(0, slices.Index(w.p.pkeys(), from.PKey))), QKey: fr.qkey, GRH: from.GRH, Data: fr.data,
	}
	// The last step of a directed route is the receiver's; walkDirected has taken it already.
	if m := (*wireMAD)(&pkt.Data); m.class() == mad.ClassSMDirected {
		switch _, tail := m.directedEnds(); {
		case tail != mad.PermissiveLID:
		case !m.isReturning():
			m[offsetHopPointer]--
		case m[offsetHopCount] > 0:
			m[offsetHopPointer]++
		}
	}
	w.f.frames.put(fr)
	w.receive(&pkt)
}

// Process puts a MAD to the port's SMA or PMA, as a driver's process_mad does, and reports whether
// they took it. If they also answered, the answer has replaced data. As with mlx5, SMInfo is the only
// attribute whose Gets and Sets they leave to software.
func (w *rawPort) Process(data *[mad.Size]byte, from mad.LID, ignoreMKey bool) (taken, answered bool) {
	f := w.f
	_ = f.change(func() error {
		fr := &frame{data: *data, in: w.p, envelope: envelope{from: w.p, slid: from, dlid: w.p.lid}}
		fr.reply = func() { *data, answered = fr.data, true }
		m := &fr.data
		if ignoreMKey && m.class().IsSM() {
			be.PutUint64(m[offsetMKey:], uint64(w.p.settings().MKey))
		}
		switch {
		case m.class().IsSM() && m.attribute() == idSMInfo:
		case m.class().IsSM() && f.serveSMP(fr), m.class() == mad.ClassPerf && f.servePerf(fr):
			taken = true
		case (m.class().IsSM() || m.class() == mad.ClassPerf) && m.isGetOrSet():
			f.answer(fr, m.unclaimedStatus())
			taken = true
		}
		fr.reply = nil // the pool may have the frame now
		return nil
	})
	return taken, answered
}
