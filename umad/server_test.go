package umad_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/umad"
)

func TestHandlerResults(t *testing.T) {
	const silent = 0xffff
	for name, c := range map[string]struct {
		err     error
		size    int
		method  mad.Method
		version byte
		want    mad.Status
	}{
		"success":        {nil, 0, mad.MethodSet, 1, 0},
		"wrapped status": {fmt.Errorf("x: %w", mad.StatusError{Status: 0x0300}), 0, mad.MethodSet, 1, 0x0300},
		"other error":    {errors.New("x"), 0, mad.MethodSet, 1, mad.StatusInvalidValue},
		"too large":      {nil, 1000, mad.MethodSet, 1, mad.StatusInvalidValue},
		"no reply":       {umad.ErrNoReply, 0, mad.MethodSet, 1, silent},
		"Send":           {nil, 0, mad.MethodSend, 1, silent},
		"bound for ACKs": {nil, 0, mad.MethodGet, 1, mad.StatusUnsupportedMethod},
		"class version":  {nil, 0, mad.MethodSet, 2, mad.StatusBadVersion},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPort()
				newAgent(t, p, serving(mad.MethodSet, mad.MethodSend), &umad.Config{
					RMPP: rmpp.Config{MaxMessage: 1000},
					Handler: umad.HandlerFunc(func(_ context.Context, _, resp *umad.Message) error {
						resp.Data = pattern(c.size)
						return c.err
					}),
				})
				if !slices.Contains(p.bound.Methods, mad.MethodGet) {
					t.Errorf("bound %v, so the ACKs of a GetResp would not arrive", p.bound.Methods)
				}
				request := incoming(clientLID, c.method, 0x1122334455667788, nil)
				request.Data[2] = c.version
				request.Addr = umad.Addr{LID: 5, QP: 9, QKey: 4, SL: 3, PathBits: 2, PKey: 0x8001, GRH: umad.GRH{RemoteGID: mad.GID{1}, LocalGID: mad.GID{2}, FlowLabel: 7}}
				p.inbox <- request
				synctest.Wait()
				if log := p.log(); (len(log) == 0) != (c.want == silent) {
					t.Fatalf("%d answers", len(log))
				}
				for _, s := range p.log() {
					if h := decode(s.Packet).Header; h.Status != c.want || h.TID != 0x1122334455667788 || h.Method != mad.MethodGetResp || s.Addr != request.Addr || s.Timeout != 0 {
						t.Errorf("answered %+v to %+v", h, s.Addr)
					}
				}
			})
		})
	}
}

func TestHandlerMemoryIsOnlyRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, own := newPort(), []byte("the handler's own")
		newAgent(t, p, serving(mad.MethodGet), &umad.Config{Workers: 1, Handler: umad.HandlerFunc(func(ctx context.Context, req, resp *umad.Message) error {
			if req.Header.TID == 1 {
				resp.Data, resp.ClassHeader = own, own[:4]
				return nil
			}
			return echo(ctx, req, resp)
		})})
		p.inbox <- incoming(clientLID, mad.MethodGet, 1, nil)
		p.inbox <- incoming(clientLID, mad.MethodGet, 2, nil)
		if synctest.Wait(); string(own) != "the handler's own" || len(p.log()) != 2 {
			t.Errorf("memory is now %q", own)
		}
	})
}

func TestDirectedAnswerKeepsItsPaths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		newAgent(t, p, umad.Binding{Class: mad.ClassSMDirected, Methods: []mad.Method{mad.MethodGet}}, &umad.Config{
			Handler: umad.HandlerFunc(func(context.Context, *umad.Message, *umad.Message) error { return nil }),
		})
		request := encode(umad.Message{Header: mad.Header{BaseVersion: 1, Class: mad.ClassSMDirected, ClassVersion: 1, Method: mad.MethodGet, ClassSpecific: 0x0302}, Data: pattern(192)})
		p.inbox <- request
		synctest.Wait()
		answer := p.log()[0].Packet
		if h := decode(answer).Header; h.Status != mad.StatusDirection || h.ClassSpecific != 0x0302 || !bytes.Equal(answer.Data[128:], request.Data[128:]) {
			t.Errorf("answered %x", answer.Data)
		}
	})
}

func TestSlowHandlerStallsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		a := newAgent(t, p, serving(mad.MethodGet, mad.MethodSend), &umad.Config{Workers: 2, Backlog: 3, Handler: umad.HandlerFunc(func(ctx context.Context, _, _ *umad.Message) error {
			<-ctx.Done()
			return ctx.Err()
		})})
		for _, tid := range []mad.TID{1, 1, 1<<32 | 1, 2, 3, 4, 5, 6} {
			p.inbox <- incoming(clientLID, mad.MethodGet, tid, nil)
			synctest.Wait()
		}
		if s := a.Stats(); s.Served != 2 || s.Duplicates != 1 || s.Overflow != 2 {
			t.Errorf("%+v", s)
		}

		// A transfer is not sent again once acknowledged, so it must be refused.
		p.inbox <- segment(incoming(clientLID, mad.MethodSend, 9, nil), rmpp.TypeData, rmpp.FlagFirst|rmpp.FlagLast, 1, 10)
		synctest.Wait()
		if log := p.log(); len(log) != 1 || rmppHeader(log[0].Packet).Type != rmpp.TypeStop {
			t.Errorf("%d packets, want one STOP", len(log))
		}

		p.answerWith(func(_ int, sent umad.Packet) []umad.Packet { return []umad.Packet{reply(sent)} })
		if err := a.Do(t.Context(), get(), new(umad.Message)); err != nil {
			t.Error(err)
		}
	})
}

func TestLongBacklog(t *testing.T) {
	const hosts = 5000
	for name, c := range map[string]struct {
		memory      int
		stall       time.Duration
		least, most uint64 // served
	}{
		"takes every host":            {0, time.Second, hosts, hosts},
		"keeps to half of the memory": {1 << 20, time.Second, 1000, 1500},
		"is never under 256":          {1, time.Second, 257, 257},
		"drops what has grown stale":  {0, 11 * time.Second, 257, 257},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, gate := newPort(), make(chan struct{})
				a := newAgent(t, p, serving(mad.MethodGet), &umad.Config{Workers: 1, MaxMemory: c.memory, Handler: umad.HandlerFunc(func(context.Context, *umad.Message, *umad.Message) error {
					<-gate
					return nil
				})})
				for lid := range mad.LID(hosts) {
					if p.inbox <- incoming(lid+1, mad.MethodGet, 1, nil); lid == 0 {
						synctest.Wait()
					}
				}
				time.Sleep(c.stall)
				if held := umad.HeldByBacklog(a); c.memory > 0 && held > c.memory/2 {
					t.Errorf("%d bytes wait", held)
				}
				close(gate)
				synctest.Wait()
				if s := a.Stats(); s.Served < c.least || s.Served > c.most || s.Served+s.Overflow != hosts || umad.HeldByBacklog(a) != 0 {
					t.Errorf("%+v, with %d bytes still held", s, umad.HeldByBacklog(a))
				}
				for i, sent := range p.log() {
					if sent.Addr.LID != mad.LID(i+1) {
						t.Fatalf("answer %d went to %v", i, sent.Addr)
					}
				}
			})
		})
	}
}
