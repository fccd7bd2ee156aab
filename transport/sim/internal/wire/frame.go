package wire

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A Frame is one MAD on its way, with the fields of the packet around it.
type Frame struct {
	Data MAD
	Envelope
	// In is the physical port of arrival, or port 0 if the frame never left its switch.
	In *Port
	// Reply, set by a raw port, takes the answer in place of the fabric.
	Reply func()

	fabric *Fabric // set while the frame is delayed
	timer  Timer
}

// An Envelope holds what the LRH, GRH, BTH and DETH of a packet say.
type Envelope struct {
	From         *Port // the end port that sent it
	GRH          umad.GRH
	SrcQP, DstQP mad.QPN
	QKey         mad.QKey
	SLID, DLID   mad.LID
	PKey         mad.PKey
	SL           mad.SL
	IsAnswer     bool // from a node itself, not from a Conn
	Rank         Rank // a node's answer keeps that of the request
}

// Reversed returns the envelope of a reply from the end port at.
func (e *Envelope) Reversed(at *Port) Envelope {
	r := *e
	r.From = at
	r.SLID, r.DLID = e.DLID, e.SLID
	r.SrcQP, r.DstQP = e.DstQP, e.SrcQP
	r.GRH.LocalGID, r.GRH.RemoteGID = e.GRH.RemoteGID, e.GRH.LocalGID
	if e.DstQP != 0 {
		r.PKey, _ = at.PKeys().Accepting(e.PKey)
	}
	return r
}

// Source returns the sender's address as the end port at sees it. Like Linux it reports no Q_Key.
func (e *Envelope) Source(at *Port) umad.Addr {
	addr := umad.Addr{LID: e.SLID, QP: e.SrcQP, SL: e.SL}
	if e.DstQP != 0 {
		r := e.Reversed(at)
		addr.PKey, addr.GRH = r.PKey, r.GRH
	}
	if at.Owns(e.DLID) {
		addr.PathBits = uint8(e.DLID) & (1<<at.LMC - 1)
	}
	return addr
}

func (fr *Frame) Expire() {
	fr.fabric.delayed--
	fr.fabric.arrivals.Push(fr)
}
