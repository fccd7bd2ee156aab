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
	// Sender is for the Conn that receives the frame, to keep its Source in until it is read.
	Sender umad.Addr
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
	IsDuplicate  bool // made by a fault or a rule, and arriving right behind its original
	Rank         Rank // a node's answer keeps that of the request
}

// Reverse makes e the envelope of a reply from the end port at.
func (e *Envelope) Reverse(at *Port) {
	e.From, e.IsDuplicate = at, false
	e.SLID, e.DLID = e.DLID, e.SLID
	e.SrcQP, e.DstQP = e.DstQP, e.SrcQP
	if e.SrcQP != 0 {
		e.GRH.LocalGID, e.GRH.RemoteGID = e.GRH.RemoteGID, e.GRH.LocalGID
		e.PKey, _ = at.PKeys().Accepting(e.PKey)
	}
}

// Source returns the sender's address as the end port at sees it. Like Linux it reports no Q_Key.
func (e *Envelope) Source(at *Port) (addr umad.Addr) {
	e.ReadSource(&addr, at)
	return addr
}

// ReadSource is Source without the copy.
func (e *Envelope) ReadSource(addr *umad.Addr, at *Port) {
	*addr = umad.Addr{}
	addr.LID, addr.QP, addr.SL = e.SLID, e.SrcQP, e.SL
	if e.DstQP != 0 {
		addr.PKey, _ = at.PKeys().Accepting(e.PKey)
		addr.GRH = e.GRH
		addr.GRH.LocalGID, addr.GRH.RemoteGID = e.GRH.RemoteGID, e.GRH.LocalGID
	}
	if at.Owns(e.DLID) {
		addr.PathBits = uint8(e.DLID) & (1<<at.LMC - 1)
	}
}

func (fr *Frame) Expire() {
	fr.fabric.delayed--
	fr.fabric.arrivals.Push(fr)
}
