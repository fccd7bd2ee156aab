package umad_test

import (
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

// Each unwanted transfer draws a STOP, which must not pile up behind a blocked Send.
func TestOutboxIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bound = 1 << 14
		p, unblock := newPort(), make(chan struct{})
		p.play(func(umad.Packet) error { <-unblock; return nil })
		newAgent(t, p, vendor, nil)
		unwanted := segment(incoming(clientLID, mad.MethodGet, 1, nil), rmpp.TypeData, rmpp.FlagFirst, 1, 0)
		p.inbox <- unwanted
		synctest.Wait()
		for range bound + 10 {
			p.inbox <- unwanted
		}
		synctest.Wait()
		close(unblock)
		if synctest.Wait(); len(p.log()) != 1+bound {
			t.Errorf("%d packets were sent, want %d", len(p.log()), 1+bound)
		}
	})
}
