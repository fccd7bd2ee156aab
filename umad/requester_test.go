package umad_test

import (
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/umad"
)

func TestTIDsWrapAroundPastZeroAndThoseInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		a, requests := newAgent(t, p, vendor, nil), umad.NewPipeline[byte](t.Context())
		for i := range byte(4) {
			if i%2 == 0 { // the second time, it meets the two that are still pending
				umad.SetLastTID(a, math.MaxUint32-1)
			}
			requests.Start(a, get(i), i)
		}
		var tids []uint32
		for _, sent := range p.log() {
			tids = append(tids, uint32(decode(sent.Packet).Header.TID))
			p.inbox <- reply(sent.Packet)
		}
		if want := []uint32{math.MaxUint32, 1, 2, 3}; !slices.Equal(tids, want) {
			t.Fatalf("TIDs %x, want %x", tids, want)
		}
		for resp := new(umad.Message); requests.Len() > 0; {
			if i, err := requests.Next(resp); err != nil || resp.Data[0] != i {
				t.Errorf("request %d: %v, %v", i, resp.Data, err)
			}
		}
	})
}

func TestBurstOfTablesLeavesLittleMemoryBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, size = 500, 40_000
		p, table := newPort(), pattern(size)
		p.features = likeLinux
		p.play(func(sent umad.Packet) error {
			time.AfterFunc(time.Millisecond, func() { p.inbox <- reply(sent, func(m *umad.Message) { m.Data = table }) })
			return nil
		})
		a := newAgent(t, p, vendor, nil)
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				if err := a.Do(t.Context(), get(), new(umad.Message)); err != nil {
					t.Error(err)
				}
			})
		}
		if all.Wait(); umad.HeldBySpareCalls(a) > callers*size/4 {
			t.Errorf("an idle Agent holds %d bytes", umad.HeldBySpareCalls(a))
		}
	})
}
