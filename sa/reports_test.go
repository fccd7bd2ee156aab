package sa_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// sendReports sends the client one Report under each TID from first to last, and repeats none.
func (n *subnet) sendReports(first, last mad.TID) {
	sm := must(n.port(smLID).Bind(context.Background(), umad.Binding{}))
	defer sm.Close()
	for tid := first; tid <= last; tid++ {
		m := umad.Message{Header: mad.Header{BaseVersion: 1, Class: mad.ClassSA, ClassVersion: 2, Method: mad.MethodReport, TID: tid, AttributeID: 2}, Data: []byte{0x80}}
		check(n.tb, sm.Send(context.Background(), &umad.Packet{Addr: umad.Addr{LID: clientLID}, Data: must(m.AppendBinary(nil))}))
		if tid%128 == 0 || tid == first || tid == last { // the port's own queue is short
			synctest.Wait()
		}
	}
}

// wantCounts reads what comes within wait.
func wantCounts(t *testing.T, sub *sa.Subscription, wait time.Duration, wantNotices, wantGaps int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	notices, gaps := 0, 0
	for ev, err := range sub.Events(ctx) {
		if ev.Gap {
			gaps++
		} else if err == nil {
			notices++
		}
	}
	if notices != wantNotices || gaps != wantGaps {
		t.Errorf("%d notices and %d Gaps, want %d and %d", notices, gaps, wantNotices, wantGaps)
	}
}

func roomySubscription(t *testing.T, n *subnet) *sa.Subscription {
	n.serveTraps(smLID, true)
	return must(n.client(nil).Subscribe(t.Context(), sa.Interest{Backlog: 10_000}))
}

func TestReportsAreRememberedWithinBounds(t *testing.T) {
	inBubble(t, "4,096 of them", func(t *testing.T, n *subnet) {
		sub := roomySubscription(t, n)
		n.sendReports(1, 4097)
		wantCounts(t, sub, time.Second, 4097, 0)
		n.sendReports(2, 2)
		wantCounts(t, sub, time.Second, 0, 0)
		n.sendReports(1, 1)
		wantCounts(t, sub, time.Second, 1, 0)
	})
	inBubble(t, "for a minute", func(t *testing.T, n *subnet) {
		sub := roomySubscription(t, n)
		n.sendReports(1, 1)
		wantCounts(t, sub, 59*time.Second, 1, 0)
		n.sendReports(1, 1)
		wantCounts(t, sub, 2*time.Second, 0, 0)
		n.sendReports(1, 1)
		wantCounts(t, sub, time.Second, 1, 0)
	})
}

func TestReportBacklog(t *testing.T) {
	inBubble(t, "1,024 notices wait to be read", func(t *testing.T, n *subnet) {
		n.serveTraps(smLID, true)
		sub := subscribe(t, n.client(nil))
		n.sendReports(1, 1030)
		wantCounts(t, sub, time.Second, 1024, 1)
	})
	// The worker has the first Report, and cannot acknowledge it.
	for name, c := range map[string]struct {
		sent          mad.TID
		stalled       time.Duration
		notices, gaps int
	}{
		"4,096 Reports wait for the worker": {1 + 4096, time.Second, 1 + 4096, 0},
		"one more is a Gap":                 {2 + 4096, time.Second, 1 + 4096, 1},
		"so are the last, if they expire":   {300, 11 * time.Second, 1 + 256, 1},
	} {
		inBubble(t, name, func(t *testing.T, n *subnet) {
			stall := make(chan struct{})
			n.port(clientLID).stall = stall
			sub := roomySubscription(t, n)
			n.sendReports(1, c.sent)
			time.AfterFunc(c.stalled, func() { close(stall) })
			wantCounts(t, sub, 20*time.Second, c.notices, c.gaps)
		})
	}
}
