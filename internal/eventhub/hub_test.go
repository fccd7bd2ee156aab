package eventhub

import (
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

func drain(seq iter.Seq2[umad.Event, error]) (events []umad.Event, last error) {
	for ev, err := range seq {
		if last = err; err == nil {
			events = append(events, ev)
		}
	}
	return events, last
}

// attach returns the causes with which the hub ends a Conn on qp.
func attach(t *testing.T, h *Hub, qp mad.QPN) (causes *[]error, detach func()) {
	t.Helper()
	causes = new([]error)
	detach, err := h.Attach(qp, func(cause error) { *causes = append(*causes, cause) })
	if err != nil {
		t.Fatal(err)
	}
	return causes, detach
}

func TestRouting(t *testing.T) {
	var log bytes.Buffer
	h := New(Config{Port: 2, Ports: 3, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	h.Publish(umad.EventPortError, 2) // before the listener
	seq := h.Events(t.Context())
	attach(t, h, 5)
	h.Publish(umad.EventPortActive, 0xff02)
	h.Publish(umad.EventPortActive, 3) // a sibling
	h.Publish(umad.EventPortActive, 4)
	h.Publish(umad.EventPortActive, 0)
	h.Publish(umad.EventSQDrained, 0xab000005)
	h.Publish(umad.EventSQDrained, 6)
	h.Publish(77, 9)
	h.Close()

	got, err := drain(seq)
	want := []umad.Event{{Kind: umad.EventPortActive, Port: 2}, {Kind: umad.EventSQDrained, Port: 2, QP: 5}, {Kind: 77, Port: 2}}
	if !slices.Equal(got, want) || !errors.Is(err, umad.ErrClosed) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
	if h.Unknown() != 3 || strings.Count(log.String(), "\n") != 3 || !strings.Contains(log.String(), "QP 6") {
		t.Errorf("%d unknown, and the log is:\n%s", h.Unknown(), &log)
	}
}

func TestFatalEventsEndConnsOnce(t *testing.T) {
	h := New(Config{Port: 1})
	qp0, _ := attach(t, h, 0)
	qp1, _ := attach(t, h, 1)
	closed, detach := attach(t, h, 1)
	detach()

	h.Publish(umad.EventQPAccessError, 1)
	h.Publish(umad.EventCQError, 1)
	if len(*qp0) != 0 || h.Err() != nil {
		t.Fatalf("an error on QP1 ended QP0 with %v and the hub with %v", *qp0, h.Err())
	}
	h.Fail(io.EOF)
	h.Close()
	<-h.Done()

	if len(*qp1) != 1 || (*qp1)[0].Error() != "fatal event CQError on QP 1" {
		t.Errorf("QP1 ended with %v", *qp1)
	}
	if len(*qp0) != 1 || !errors.Is((*qp0)[0], io.EOF) || len(*closed) != 0 {
		t.Errorf("QP0 ended with %v, and the closed Conn with %v", *qp0, *closed)
	}
	if _, err := h.Attach(1, nil); !errors.Is(err, io.EOF) {
		t.Errorf("Attach after the failure: %v", err)
	}
}

func TestSlowListenerKeepsTheNewest(t *testing.T) {
	const extra = 10
	h := New(Config{Port: 1})
	seq := h.Events(t.Context())
	for i := range umad.EventKind(Backlog + extra - 1) {
		h.Publish(100+i, 0)
	}
	h.Fail(nil)
	got, _ := drain(seq)
	if len(got) != Backlog || got[0] != (umad.Event{Kind: 100 + extra, Port: 1, Missed: extra}) ||
		got[1].Missed != 0 || got[Backlog-1].Kind != umad.EventDeviceFatal {
		t.Errorf("%#v", got)
	}
}

func TestListenerIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := New(Config{Port: 1})
		ctx, cancel := context.WithCancel(t.Context())
		h.Events(ctx)
		seq := h.Events(t.Context())
		h.Publish(umad.EventPortActive, 1)
		seq(func(umad.Event, error) bool { return false })
		if _, err := drain(seq); !errors.Is(err, errReused) {
			t.Errorf("a second use: %v", err)
		}
		had := h.HasListeners()
		cancel()
		synctest.Wait()
		if !had || h.HasListeners() {
			t.Errorf("HasListeners was %v and is %v", had, h.HasListeners())
		}
	})
}

func TestEveryEventIsSeenOrCounted(t *testing.T) {
	const publishers, each = 4, 2000
	h := New(Config{Port: 1})
	seq := h.Events(t.Context())
	go func() {
		var publishing sync.WaitGroup
		for range publishers {
			publishing.Go(func() {
				for range each {
					h.Publish(umad.EventLIDChange, 1)
				}
			})
		}
		publishing.Wait()
		h.Close()
	}()
	got, _ := drain(seq)
	total := len(got)
	for _, ev := range got {
		total += ev.Missed
	}
	if total != publishers*each {
		t.Errorf("%d events were seen or counted, want %d", total, publishers*each)
	}
}
