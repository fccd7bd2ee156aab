package umad_test

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

// oneSegment is a whole transfer of one byte.
func oneSegment(method mad.Method, tid mad.TID, data byte) umad.Packet {
	const payload = 4 + 1
	return segment(incoming(clientLID, method, tid, []byte{data}), rmpp.TypeData, rmpp.FlagFirst|rmpp.FlagLast, 1, payload)
}

func TestQueuePairsOfOneHostMayShareATID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		newAgent(t, p, serving(mad.MethodGet), &umad.Config{Handler: echo})
		for _, qp := range []mad.QPN{1, 5} {
			request := oneSegment(mad.MethodGet, 7, byte(qp))
			request.Addr.QP = qp
			p.inbox <- request
			synctest.Wait()
		}
		var answered []byte
		for _, sent := range p.log() {
			if rmppHeader(sent.Packet).Type == rmpp.TypeData {
				answered = append(answered, byte(sent.Addr.QP), decode(sent.Packet).Data[0])
			}
		}
		if !bytes.Equal(answered, []byte{1, 1, 5, 5}) {
			t.Errorf("QP and data of the answers: %v", answered)
		}
	})
}

// A repeat of a transfer that is remembered is not served again, which shows what is remembered.
func TestFinishedTransfersAreForgottenInAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const flood = 4200
		p := newPort()
		a := newAgent(t, p, serving(mad.MethodSend), &umad.Config{Handler: echo})
		isServed := func(tid mad.TID) bool {
			before := a.Stats().Served
			p.inbox <- oneSegment(mad.MethodSend, tid, 1)
			synctest.Wait()
			return a.Stats().Served > before
		}
		for tid := range mad.TID(flood) {
			isServed(tid)
		}
		if newest, oldest := isServed(flood-1), isServed(0); newest || !oldest {
			t.Errorf("served again: the newest %v, the oldest %v", newest, oldest)
		}
	})
}
