package umad_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

func set(data []byte) *umad.Message {
	m := get(data...)
	m.Header.Method, m.RMPP = mad.MethodSet, true
	return m
}

func TestEachRequestEndsWithItsOwnAnswerOrAnError(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		loss := rapid.SampledFrom([]float64{0, 0.05, 0.5}).Draw(rt, "loss")
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "seed"), 0))
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 216, 217, 432, 5000}), 1, 12).Draw(rt, "sizes")
		patience := rapid.SampledFrom([]time.Duration{1, 50 * time.Millisecond, time.Hour}).Draw(rt, "patience")
		rapid.SyncTest(rt, func(rt *rapid.T) {
			client, server := newPort(), newPort()
			var mu sync.Mutex
			join(client, server, func(umad.Packet) int {
				mu.Lock()
				defer mu.Unlock()
				if random.Float64() < loss {
					return 0
				}
				return 1 + random.IntN(10)/9
			})
			s, _ := umad.NewAgent(rt.Context(), server, serving(mad.MethodSet), &umad.Config{Handler: echo})
			defer s.Close()
			c, _ := umad.NewAgent(rt.Context(), client, vendor, &umad.Config{Window: 4})
			defer c.Close()
			var wg sync.WaitGroup
			for i, size := range sizes {
				wg.Go(func() {
					ctx, cancel := context.WithTimeout(context.Background(), patience)
					defer cancel()
					data := pattern(size + i)[i:]
					var resp umad.Message
					if err := c.Do(ctx, set(data), &resp); err == nil && !bytes.Equal(resp.Data, data) || err != nil && loss < 0.5 && patience == time.Hour {
						rt.Errorf("request %d: %d bytes, %v", i, len(resp.Data), err)
					}
				})
			}
			wg.Wait()
			time.Sleep(3 * time.Minute)
			if n := c.Stats().InFlight + umad.HeldByTransfers(c) + umad.HeldByTransfers(s); n != 0 {
				rt.Errorf("%d still held", n)
			}
		})
	})
}

func TestOneWayTransferIsDeliveredOnceThoughItsLastAckIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server, lost := newPort(), newPort(), false
		join(client, server, func(p umad.Packet) int {
			if h := rmppHeader(p); h.Type == rmpp.TypeAck && h.SegmentNumber == 5 && !lost {
				lost = true
				return 0
			}
			return 1
		})
		received := make(chan []byte, 2)
		newAgent(t, server, serving(mad.MethodSend), &umad.Config{Handler: umad.HandlerFunc(func(_ context.Context, req, _ *umad.Message) error {
			received <- bytes.Clone(req.Data)
			return nil
		})})
		m := get(pattern(1000)...)
		m.Header.Method = mad.MethodSend
		err := newAgent(t, client, vendor, nil).Send(t.Context(), m)
		if synctest.Wait(); err != nil || !lost || len(received) != 1 || !bytes.Equal(<-received, m.Data) {
			t.Errorf("error %v", err)
		}
	})
}

func TestAnswerThatNeverCompletes(t *testing.T) {
	const askedThrice = 2*6500*time.Millisecond + 30*time.Second // only the last time with all of RMPP's patience
	first := func(sent umad.Packet) umad.Packet { return segment(reply(sent), rmpp.TypeData, rmpp.FlagFirst, 1, 660) }
	for name, c := range map[string]struct {
		answer   func(umad.Packet) []umad.Packet
		patience time.Duration
		check    func(error) bool
		took     time.Duration
		lastSent rmpp.Type
	}{
		"segment 2 of 3 is lost": {
			func(p umad.Packet) []umad.Packet {
				return []umad.Packet{first(p), segment(reply(p), rmpp.TypeData, rmpp.FlagLast, 3, 220)}
			}, time.Hour, func(err error) bool { return errors.Is(err, umad.ErrTimeout) }, askedThrice, rmpp.TypeAbort,
		},
		"another host sends the rest": {
			func(p umad.Packet) []umad.Packet {
				other := reply(p, func(m *umad.Message) { m.Addr.LID++ })
				return []umad.Packet{first(p), segment(other, rmpp.TypeData, 0, 2, 0), segment(other, rmpp.TypeData, rmpp.FlagLast, 3, 220)}
			}, time.Hour, func(err error) bool { return errors.Is(err, umad.ErrTimeout) }, askedThrice, rmpp.TypeAbort,
		},
		"ABORT": {
			func(p umad.Packet) []umad.Packet {
				abort := segment(reply(p), rmpp.TypeAbort, 0, 0, 0)
				abort.Data[27] = byte(rmpp.StatusUnspecified)
				return []umad.Packet{first(p), abort}
			}, time.Hour, func(err error) bool { e, _ := errors.AsType[*rmpp.AbortError](err); return e != nil && e.Remote }, 0, rmpp.TypeAck,
		},
		"a claim of 4 GiB": {
			func(p umad.Packet) []umad.Packet {
				return []umad.Packet{segment(reply(p), rmpp.TypeData, rmpp.FlagFirst, 1, 1<<32-1)}
			}, time.Hour, func(err error) bool { e, _ := errors.AsType[*rmpp.AbortError](err); return e != nil && !e.Remote }, 0, rmpp.TypeStop,
		},
		"the caller leaves": {
			func(p umad.Packet) []umad.Packet { return []umad.Packet{first(p)} },
			2 * time.Second, func(err error) bool { return errors.Is(err, context.DeadlineExceeded) }, 2 * time.Second, rmpp.TypeStop,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPort()
				p.play(func(sent umad.Packet) error {
					if rmppHeader(sent).Flags == 0 {
						for _, packet := range c.answer(sent) {
							p.inbox <- packet
						}
					}
					return nil
				})
				a := newAgent(t, p, vendor, nil)
				ctx, cancel := context.WithTimeout(t.Context(), c.patience)
				defer cancel()
				start := time.Now()
				var resp umad.Message
				err := a.Do(ctx, get(), &resp)
				synctest.Wait()
				log := p.log()
				if !c.check(err) || resp.Data != nil || time.Since(start) != c.took || rmppHeader(log[len(log)-1].Packet).Type != c.lastSent {
					t.Errorf("%v after %v; last sent %+v", err, time.Since(start), rmppHeader(log[len(log)-1].Packet))
				}
				if n := a.Stats().InFlight + umad.HeldByTransfers(a); n != 0 {
					t.Errorf("%d still held", n)
				}
			})
		})
	}
}

func TestKernelRefusalOfATransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		p.answerWith(func(n int, sent umad.Packet) []umad.Packet {
			sent.Data = bytes.Clone(sent.Data)
			sent.Data[3], sent.Data[5] = byte(mad.MethodGetResp), byte(mad.StatusUnsupportedAttribute)
			return []umad.Packet{sent}[:max(0, 1-n)]
		})
		err := newAgent(t, p, vendor, nil).Do(t.Context(), set(pattern(1000)), new(umad.Message))
		if !errors.Is(err, mad.StatusError{Status: mad.StatusUnsupportedAttribute}) {
			t.Error(err)
		}
	})
}

func TestTransfersThatTheConnReassembled(t *testing.T) {
	for name, c := range map[string]struct {
		size int
		ok   func(error) bool
	}{
		"whole":     {500, func(err error) bool { return err == nil }},
		"cut":       {499, func(err error) bool { return errors.Is(err, mad.ErrMalformed) }},
		"too large": {961, func(err error) bool { _, ok := errors.AsType[*rmpp.AbortError](err); return ok }},
		"STOP":      {0, func(err error) bool { return errors.Is(err, umad.ErrTimeout) }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPort()
				p.features = umad.Features{Retry: true, RMPP: true}
				p.answerWith(func(_ int, sent umad.Packet) []umad.Packet {
					answer := segment(reply(sent), rmpp.TypeData, rmpp.FlagFirst, 1, 512)
					answer.Data = append(answer.Data[:40], pattern(c.size)...)
					return []umad.Packet{answer}[:min(1, c.size)]
				})
				err := newAgent(t, p, vendor, &umad.Config{RMPP: rmpp.Config{MaxMessage: 1000}}).Do(t.Context(), set(pattern(900)), new(umad.Message))
				if log := p.log(); !c.ok(err) || len(log) != 1 || len(log[0].Data) != 940 || log[0].Retries == 0 {
					t.Errorf("%v after %d sends", err, len(log))
				}
			})
		})
	}
}

func TestFloodLeavesRoomForOthers(t *testing.T) {
	for name, c := range map[string]struct {
		hosts, transfers int
		segments         uint32
		pause            time.Duration
	}{
		"first segments from one host":   {1, 2000, 1, 0},
		"first segments from many hosts": {2000, 2000, 1, time.Second},
		"transfers that never end":       {1, 8, 1000, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, server := newPort(), newPort()
				join(client, server, nil)
				const limit = 300_000
				s := newAgent(t, server, serving(mad.MethodSet), &umad.Config{Handler: echo, MaxMemory: limit})
				for i := range c.transfers {
					flood := incoming(mad.LID(10+i%c.hosts), mad.MethodSet, mad.TID(i), nil)
					server.inbox <- segment(flood, rmpp.TypeData, rmpp.FlagFirst, 1, 0)
					for n := uint32(2); n <= c.segments; n++ {
						server.inbox <- segment(flood, rmpp.TypeData, 0, n, 0)
					}
				}
				synctest.Wait()
				stops := 0
				for _, sent := range server.log() {
					if rmppHeader(sent.Packet).Type == rmpp.TypeStop {
						stops++
					}
				}
				if held := umad.HeldByTransfers(s); held > limit || c.transfers-stops > 256 || stops == 0 {
					t.Errorf("%d bytes held, %d transfers stopped", held, stops)
				}
				time.Sleep(c.pause)
				var resp umad.Message
				if err := newAgent(t, client, vendor, nil).Do(t.Context(), set(pattern(100_000)), &resp); err != nil || !bytes.Equal(resp.Data, pattern(100_000)) {
					t.Errorf("a well-behaved peer got %d bytes and %v", len(resp.Data), err)
				}
			})
		})
	}
}

func TestAnswerWithNoRoomIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		newAgent(t, p, serving(mad.MethodGet), &umad.Config{MaxTransfers: 1, Handler: umad.HandlerFunc(func(_ context.Context, _, resp *umad.Message) error {
			resp.Data = pattern(1000)
			return nil
		})})
		for _, tid := range []mad.TID{1, 1, 2} {
			p.inbox <- incoming(clientLID, mad.MethodGet, tid, nil)
			synctest.Wait()
		}
		if log := p.log(); len(log) != 2 || rmppHeader(log[0].Packet).SegmentNumber != 1 || decode(log[1].Packet).Header.Status != mad.StatusBusy {
			t.Errorf("%d packets, want a first segment, nothing for the repeat, and BUSY", len(log))
		}
	})
}

// Linux passes a plain answer on only while a send waits, and each ACK ends one wait.
func TestPlainAnswerToATransferFindsAWaitingSend(t *testing.T) {
	for _, size := range []int{1, 217, 20000} {
		synctest.Test(t, func(t *testing.T) {
			p, receiver, waiting := newPort(), rmpp.NewReceiver(nil, nil), 0
			p.features.Retry = true
			p.play(func(sent umad.Packet) error {
				if sent.Timeout != 0 {
					waiting++
				}
				receiver.Receive(time.Now(), sent.Data)
				ack, acked := receiver.Next(time.Now(), nil)
				if acked {
					waiting = max(0, waiting-1)
				}
				if receiver.Take() != nil && waiting > 0 { // the answer overtakes the turn-around ACK
					defer func() { p.inbox <- reply(sent, func(m *umad.Message) { m.RMPP = false }) }()
				}
				if acked {
					p.inbox <- umad.Packet{Addr: sent.Addr, Data: ack}
				}
				return nil
			})
			if err := newAgent(t, p, vendor, &umad.Config{Retries: umad.NoRetries}).Do(t.Context(), set(pattern(size)), new(umad.Message)); err != nil {
				t.Errorf("%d bytes: %v", size, err)
			}
		})
	}
}

func TestTrapSentAsATransferIsRepressed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := newPort(), newPort()
		join(client, server, nil)
		s := newAgent(t, server, serving(mad.MethodTrap), &umad.Config{Handler: echo})
		m := set(nil)
		m.Header.Method = mad.MethodTrap
		if err := newAgent(t, client, vendor, nil).Do(t.Context(), m, m); err != nil || m.Header.Method != mad.MethodTrapRepress {
			t.Errorf("answer %v, error %v", m.Header.Method, err)
		}
		if m.RMPP = true; s.Send(t.Context(), m) == nil {
			t.Error("sent a TrapRepress as a transfer")
		}
	})
}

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

func TestBlockedSendStallsNoReception(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, unblock := newPort(), make(chan struct{})
		defer close(unblock)
		p.play(func(sent umad.Packet) error {
			if sent.Addr.LID != serverLID {
				<-unblock
			} else {
				p.inbox <- reply(sent)
			}
			return nil
		})
		a := newAgent(t, p, serving(mad.MethodGet), &umad.Config{Handler: echo})
		p.inbox <- oneSegment(mad.MethodGet, 1, 1) // which wants an ACK
		p.inbox <- incoming(clientLID, mad.MethodGet, 2, nil)
		synctest.Wait()
		start := time.Now()
		if err := a.Do(t.Context(), get(), new(umad.Message)); err != nil || time.Since(start) != 0 || len(p.log()) != 3 {
			t.Errorf("%v after %v and %d sends", err, time.Since(start), len(p.log()))
		}
	})
}

// Each Send takes its time, so an ACK comes while segments are still being sent.
func TestSegmentsLeaveInOrder(t *testing.T) {
	for _, window := range []int{16, 4096} {
		synctest.Test(t, func(t *testing.T) {
			client, server := newPort(), newPort()
			var mu sync.Mutex
			highest := map[bool]uint32{} // by direction
			join(client, server, func(p umad.Packet) int {
				h, isAnswer := rmppHeader(p), p.Addr.LID == clientLID
				time.Sleep(time.Duration(1+h.SegmentNumber*7%5) * time.Nanosecond)
				mu.Lock()
				defer mu.Unlock()
				if h.Type == rmpp.TypeData {
					if h.SegmentNumber != highest[isAnswer]+1 {
						t.Errorf("window %d: segment %d left after %d", window, h.SegmentNumber, highest[isAnswer])
					}
					highest[isAnswer] = h.SegmentNumber
				}
				return 1
			})
			cfg := umad.Config{RMPP: rmpp.Config{Window: window}}
			c := newAgent(t, client, vendor, &cfg)
			cfg.Handler = echo
			newAgent(t, server, serving(mad.MethodSet), &cfg)
			m := set(pattern(100_000))
			if err := c.Do(t.Context(), m, m); err != nil || !bytes.Equal(m.Data, pattern(100_000)) {
				t.Errorf("window %d: %d bytes, %v", window, len(m.Data), err)
			}
		})
	}
}

func TestCloseAfterCancelStillStopsTheTransfer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		p.play(func(sent umad.Packet) error {
			if rmppHeader(sent).Flags == 0 {
				p.inbox <- segment(reply(sent), rmpp.TypeData, rmpp.FlagFirst, 1, 660)
			} else {
				time.Sleep(2 * time.Millisecond)
			}
			return nil
		})
		a := newAgent(t, p, vendor, nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err := a.Do(ctx, get(), new(umad.Message))
		a.Close()
		if s := a.Stats(); !errors.Is(err, context.DeadlineExceeded) || s.PacketsSent != 3 || rmppHeader(p.log()[2].Packet).Type != rmpp.TypeStop {
			t.Errorf("%v; %+v", err, s)
		}
	})
}
