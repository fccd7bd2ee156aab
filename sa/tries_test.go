package sa_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

func TestDefaultsUnderLoss(t *testing.T) {
	nodes := makeNodes(622)
	var slowest time.Duration
	for seed := range uint64(20) {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T, n *subnet) {
			n.serve(smLID, serving(nodes))
			random := rand.New(rand.NewPCG(seed, 0))
			n.setDrop(func(mad.LID, mad.LID, []byte) bool { return random.Float64() < 0.05 })
			start := time.Now()
			wantNodes(t, n.client(nil), nodes)
			slowest = max(slowest, time.Since(start))
		})
	}
	if t.Log("slowest, in fake time:", slowest); slowest > 4*time.Second {
		t.Error("that is too slow")
	}
}

func TestSilentSAFailsInTenSeconds(t *testing.T) {
	for _, features := range []umad.Features{{}, {RMPP: true}} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := sa.GetTable[sa.NodeRecord](t.Context(), newSubnet(t, features).client(nil), nil)
			wantError(t, err, umad.ErrTimeout, "GetTable NodeRecord at LID 1")
			if took := time.Since(start); took < 9*time.Second || took > 10*time.Second {
				t.Errorf("%+v: gave up after %v", features, took)
			}
		})
	}
}

func TestAllPathsMayTakeLonger(t *testing.T) {
	for features, takes := range map[umad.Features]time.Duration{{}: 3 * time.Second, {RMPP: true}: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			n := newSubnet(t, features)
			n.serve(smLID, sa.HandleGet(func(_ context.Context, _ *sa.Request[sa.PathRecord], yield func(*sa.PathRecord) bool) error {
				time.Sleep(takes)
				yield(new(sa.PathRecord))
				return nil
			}))
			c := n.client(nil)
			if paths, err := sa.GetTable[sa.PathRecord](t.Context(), c, nil); len(paths) != 1 || c.Stats().Retries != 0 {
				t.Errorf("%+v: %d paths after %d retries: %v", features, len(paths), c.Stats().Retries, err)
			}
		})
	}
}

func TestSlowTableIsAskedForOnce(t *testing.T) {
	for features, takes := range map[umad.Features]time.Duration{{}: 900 * time.Millisecond, {RMPP: true}: 7 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			n := newSubnet(t, features)
			var asked atomic.Int32
			n.setDrop(func(_, _ mad.LID, b []byte) bool {
				if isRequest := b[26]&1 == 0; isRequest && mad.Method(b[3]) == mad.MethodGetTable {
					asked.Add(1)
				}
				return false
			})
			n.serve(smLID, sa.HandleGet(func(ctx context.Context, req *sa.Request[sa.NodeRecord], yield func(*sa.NodeRecord) bool) error {
				time.Sleep(takes)
				return sa.SliceSource(makeNodes(9))(ctx, req, yield)
			}))
			if wantNodes(t, n.client(nil), makeNodes(9)); asked.Load() != 1 {
				t.Errorf("%+v: asked %d times", features, asked.Load())
			}
		})
	}
}

func TestTriesOfOneCall(t *testing.T) {
	for _, features := range []umad.Features{{}, {RMPP: true}} {
		synctest.Test(t, func(t *testing.T) {
			c, start := newSubnet(t, features).client(nil), time.Now()
			ctx := umad.WithTries(t.Context(), umad.Tries{Timeout: 30 * time.Millisecond, Retries: umad.NoRetries})
			wantError(t, errorOf(sa.GetTable[sa.NodeRecord](ctx, c, nil)), umad.ErrTimeout)
			if took, stats := time.Since(start), c.Stats(); took != 30*time.Millisecond || stats.PacketsSent != 1 || stats.Timeouts != 1 {
				t.Errorf("%+v: took %v, with %+v", features, took, stats)
			}
		})
	}
}
