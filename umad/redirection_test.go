package umad_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

func TestRedirectAppliesToOneQueuePairAndPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort()
		p.answerWith(func(n int, sent umad.Packet) []umad.Packet {
			if n == 0 {
				return []umad.Packet{reply(sent, redirectTo(mad.ClassPortInfo{RedirectLID: 9}))}
			}
			return []umad.Packet{reply(sent)}
		})
		a := newAgent(t, p, vendor, nil)
		for _, c := range []struct {
			asked umad.Addr
			want  mad.LID
		}{
			{umad.Addr{LID: 2}, 9}, {umad.Addr{LID: 2, QP: 7}, 2}, {umad.Addr{LID: 2, PKey: 0x8001}, 2},
			{umad.Addr{LID: 2, QP: 1, PKey: 0x7fff, PathBits: 1}, 9},
		} {
			m := get()
			m.Addr = c.asked
			if err := a.Do(t.Context(), m, m); err != nil || m.Addr.LID != c.want || m.Addr.PathBits != c.asked.PathBits {
				t.Errorf("a request for %+v went to %+v: %v", c.asked, m.Addr, err)
			}
		}
	})
}

func redirectTo(info mad.ClassPortInfo) func(*umad.Message) {
	return func(m *umad.Message) {
		m.Header.Status, m.Header.AttributeID = mad.StatusRedirect, 1
		m.Data, _ = info.AppendBinary(nil)
	}
}

func TestRedirectIsFollowedRememberedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, alive := newPort(), true
		p.answerWith(func(_ int, sent umad.Packet) []umad.Packet {
			if sent.Addr.LID == serverLID {
				return []umad.Packet{reply(sent, redirectTo(mad.ClassPortInfo{RedirectLID: 9, RedirectQP: 5, RedirectQKey: 6, RedirectSL: 3, RedirectPKey: 0x8001}))}
			} else if alive {
				return []umad.Packet{reply(sent)}
			}
			return nil
		})
		a := newAgent(t, p, vendor, &umad.Config{Retries: umad.NoRetries})
		for _, alive = range []bool{true, true, false, true} {
			if err := a.Do(t.Context(), get(), new(umad.Message)); (err == nil) != alive {
				t.Errorf("error %v", err)
			}
		}
		var got []umad.Addr
		for _, s := range p.log() {
			got = append(got, s.Addr)
		}
		first, target := umad.Addr{LID: 2, QP: 1, QKey: mad.DefaultQKey}, umad.Addr{LID: 9, QP: 5, QKey: 6, SL: 3, PKey: 0x8001}
		if diff := cmp.Diff([]umad.Addr{first, target, target, target, first, target}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestRedirectsThatLeadNowhere(t *testing.T) {
	gid := mad.NewGID(mad.DefaultSubnetPrefix, 9)
	loop := mad.StatusError{Status: mad.StatusRedirect}
	for _, c := range []struct {
		info  mad.ClassPortInfo
		want  error
		sends int
	}{
		{mad.ClassPortInfo{RedirectLID: 3}, loop, 5},
		{mad.ClassPortInfo{RedirectGID: gid}, loop, 5},
		{mad.ClassPortInfo{}, mad.ErrMalformed, 1},
		{mad.ClassPortInfo{RedirectLID: 0xc001}, mad.ErrMalformed, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := newPort()
			p.answerWith(func(_ int, sent umad.Packet) []umad.Packet { return []umad.Packet{reply(sent, redirectTo(c.info))} })
			err := newAgent(t, p, vendor, nil).Do(t.Context(), get(), new(umad.Message))
			op, _ := errors.AsType[*umad.OpError](err)
			if !errors.Is(err, c.want) || len(p.log()) != c.sends || op.Response == nil || op.Addr.GRH.RemoteGID != c.info.RedirectGID {
				t.Errorf("%v after %d sends", err, len(p.log()))
			}
		})
	}
}

func TestDeadRedirectTargetIsForgotten(t *testing.T) {
	for name, failures := range map[string]int{"silent past the deadline": 1, "refused by its kernel": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPort()
				p.answerWith(func(n int, sent umad.Packet) []umad.Packet {
					switch {
					case n == 0:
						return []umad.Packet{reply(sent, redirectTo(mad.ClassPortInfo{RedirectLID: 9}))}
					case n == 1 || sent.Addr.LID == serverLID:
						return []umad.Packet{reply(sent)}
					}
					return []umad.Packet{reply(sent, status(mad.StatusUnsupportedAttribute))}[failures:]
				})
				a, failed := newAgent(t, p, vendor, nil), 0
				for range 4 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
					if a.Do(ctx, get(), new(umad.Message)) != nil {
						failed++
					}
					cancel()
				}
				if failed != failures {
					t.Errorf("%d requests failed, want %d", failed, failures)
				}
			})
		})
	}
}
