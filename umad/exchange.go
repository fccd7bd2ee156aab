package umad

import (
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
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

func ourKey(tid mad.TID) exchangeKey { return exchangeKey{ours: true, tid: mad.TID(uint32(tid))} }

func theirKey(addr Addr, tid mad.TID) exchangeKey {
	return exchangeKey{tid: tid, host: hostOf(addr), qp: addr.QP & mad.MaxQPN}
}

// noCall stands for the TID of a call where an exchange is the server's.
const noCall = 0

// An exchange holds the transfers of one request and its answer. It belongs to
// transfers, under its lock.
type exchange struct {
	key  exchangeKey
	addr Addr
	call uint32 // the TID of the call that waits for it

	sender     *rmpp.Sender  // nil once its end has been passed on
	sendSize   int           // of a call's message
	sendMemory int           // what a server's answer holds
	answerWait time.Duration // the Timeout of a request's closing packets
	resuming   bool          // the outbox has a note to send more segments
	repeats    *repeats      // of a call's message

	receiver  *rmpp.Receiver
	receiving bool // until its end has been passed on
	failed    bool

	// impatient says that the call would rather ask again than sit out the
	// silence of a peer that was heard before.
	impatient bool
	lastHeard time.Time
	silent    bool // it was aborted for that

	share
}

// repeats follows the copies that RMPP makes of a request. A peer that restarts
// between two of them answers both.
type repeats struct {
	forbidden     bool // the first segment goes out only once
	firsts, lasts int  // copies of those segments; transfers' lock guards them
	// whole says that both went out twice. The requester reads it.
	whole atomic.Bool
}

// allow counts the packet m of a request, or reports that it must not be sent.
func (r *repeats) allow(m rawmad.MAD) bool {
	if r == nil || rmpp.Type(m.RMPPType()) != rmpp.TypeData {
		return true
	}
	if m.RMPPFlags()&rawmad.RMPPFirst != 0 {
		if r.forbidden && r.firsts > 0 {
			return false
		}
		r.firsts++
	}
	if m.RMPPFlags()&rawmad.RMPPLast != 0 {
		r.lasts++
	}
	if r.firsts > 1 && r.lasts > 1 {
		r.whole.Store(true)
	}
	return true
}

// An ending is the end of one transfer, on its way to the requester or the server.
type ending struct {
	call    uint32
	err     error
	silent  bool
	message Packet       // what was received
	place   backlogPlace // of a request
}

func (x *exchange) sending() bool { return x.sender != nil }

func (x *exchange) isSending() bool { return x != nil && x.sending() && !x.sender.Done() }

// deadline returns when the transfers that are under way next need attention.
func (x *exchange) deadline() time.Time {
	if !x.receiving || x.sending() && x.sender.Deadline().Before(x.receiver.Deadline()) {
		return x.sender.Deadline()
	}
	return x.receiver.Deadline()
}

// abort ends the transfers that are under way.
func (x *exchange) abort(asSender, asReceiver rmpp.Status) {
	if x.sending() {
		x.sender.Abort(asSender)
	}
	if x.receiving {
		x.receiver.Abort(asReceiver)
	}
}

// giveWay aborts x because we no longer want it, or have no room for it.
func (x *exchange) giveWay() { x.abort(rmpp.StatusUnspecified, rmpp.StatusNoResources) }
