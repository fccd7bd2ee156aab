package subnet

import (
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

const (
	requestTries   = 4
	requestTimeout = time.Second
)

// requests are the MADs that the SM itself has sent, and that wait for an answer. They go straight onto
// the wire and are repeated by the fabric's clock. With no goroutine, nothing races to decide their
// order, and with no window, a port that stays silent holds up no other.
type requests struct {
	waiting map[requestKey]*request
	sent    map[*wire.Port]uint32 // counted for each port, so that a TID depends on no other port
}

type requestKey struct {
	to  *wire.Port
	tid uint32
}

type request struct {
	m        *Manager
	key      requestKey
	data     wire.MAD
	envelope wire.Envelope
	tries    int
	timer    wire.Timer
	done     func(answer rawmad.MAD) // gets nil if every try went unanswered
}

// encodeRequest leaves the TID to send. The attributes that the SM sends all fit their fields.
func encodeRequest(class mad.Class, method mad.Method, classHeader []byte, attr mad.Attribute) *wire.MAD {
	message := umad.Message{ClassHeader: classHeader, Header: mad.Header{
		BaseVersion: mad.BaseVersion, Class: class, ClassVersion: rawmad.Version(class), Method: method, AttributeID: attr.Schema().ID,
	}}
	message.Data, _ = attr.AppendBinary(nil)
	data := new(wire.MAD)
	_, _ = message.AppendBinary(data[:0])
	return data
}

// rankFor orders what the SM sends to different ports at one instant by the ports alone.
func rankFor(p *wire.Port) wire.Rank { return wire.RankOf(p, device.ManagerTID) }

// send starts a request to an end port. It never calls done before it returns.
func (m *Manager) send(to *wire.Port, data *wire.MAD, e wire.Envelope, done func(answer rawmad.MAD)) *request {
	m.requests.sent[to]++
	r := &request{m: m, key: requestKey{to, m.requests.sent[to]}, data: *data, envelope: e, done: done}
	r.data.View().SetTID(device.ManagerTID<<32 | mad.TID(r.key.tid))
	r.timer.Owner, r.timer.Rank, r.envelope.Rank = r, rankFor(to), rankFor(to)
	m.requests.waiting[r.key] = r
	r.try()
	return r
}

func (r *request) try() {
	m := r.m
	r.tries++
	m.fabric.Clock.After(&r.timer, requestTimeout)
	if r.envelope.SrcQP == 0 || m.saIsUp() {
		m.fabric.Emit(&r.data, &r.envelope)
	}
}

func (r *request) Expire() {
	if r.tries < requestTries {
		r.try()
		return
	}
	r.cancel()
	r.done(nil)
}

// cancel ends a request without a call of done. It accepts nil, and a request that has ended.
func (r *request) cancel() {
	if r != nil {
		r.m.fabric.Clock.Stop(&r.timer)
		delete(r.m.requests.waiting, r.key)
	}
}

// TakeAnswer implements [device.Manager].
func (m *Manager) TakeAnswer(fr *wire.Frame) bool {
	answer := fr.Data.View()
	if fr.In.EndPort() != m.port || !answer.IsResponse() {
		return false
	}
	r := m.requests.waiting[requestKey{fr.From, uint32(answer.TID())}]
	if r == nil || answer.Status()&mad.StatusBusy != 0 {
		m.fabric.Discard(fr, "the SM does not wait for it, or it says busy")
		return true
	}
	r.cancel()
	r.done(answer)
	m.fabric.Frames.Put(fr)
	return true
}
