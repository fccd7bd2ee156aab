package sim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

const (
	vendorClass mad.Class = 0x33
	vendorOUI   mad.OUI   = 0x020304
	segmentSize           = 216
)

func vendorBinding(methods ...mad.Method) umad.Binding {
	return umad.Binding{Class: vendorClass, Version: 1, OUI: vendorOUI, Methods: methods}
}

func vendorPacket(to umad.Addr, method mad.Method, tid mad.TID, data []byte) *umad.Packet {
	h := mad.Header{Class: vendorClass, Method: method, TID: tid}
	return &umad.Packet{Addr: to, Data: encode(h, []byte{0, 2, 3, 4}, data), Timeout: time.Second}
}

func pattern(size int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(i + i/251)
	}
	return b
}

// serveBytes answers a Get with as many bytes as its modifier says.
func (s subnet) serveBytes(t umad.Transport) *umad.Agent {
	handler := umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
		resp.Data, resp.RMPP = pattern(int(req.Header.Modifier)), true
		return nil
	})
	return must(umad.NewAgent(s.ctx, t, vendorBinding(mad.MethodGet), &umad.Config{Handler: handler}))
}

func (s subnet) fetch(client *umad.Agent, from string, size int) error {
	var resp umad.Message
	err := client.Do(s.ctx, &umad.Message{Addr: s.addr(from), Header: mad.Header{Method: mad.MethodGet, Modifier: uint32(size)}}, &resp)
	if err == nil && !bytes.Equal(resp.Data, pattern(size)) {
		err = fmt.Errorf("got %d wrong bytes for %d", len(resp.Data), size)
	}
	return err
}

// directed returns a Get of NodeInfo along a path.
func directed(tid mad.TID, path ...byte) umad.Packet {
	data := encode(mad.Header{Class: mad.ClassSMDirected, Method: mad.MethodGet, TID: tid, AttributeID: 0x11, ClassSpecific: uint16(len(path))}, nil, nil)
	copy(data[32:], []byte{0xff, 0xff, 0xff, 0xff})
	copy(data[129:], path)
	return umad.Packet{Addr: umad.Addr{LID: mad.PermissiveLID}, Data: data, Timeout: time.Second}
}

func TestResponsesAreDroppedUnlessAwaited(t *testing.T) {
	for _, features := range allFeatures {
		onSmallTree(t, nil, func(t *testing.T, s subnet) {
			client := s.bind(s.openWith("host0", features), vendorBinding())
			server := s.bind(s.open("host7"), vendorBinding(mad.MethodGet))
			// exchange returns how many of two answers get through.
			exchange := func(tid mad.TID, timeout, answerAfter time.Duration) (answers int) {
				request := vendorPacket(s.addr("host7"), mad.MethodGet, tid, nil)
				request.Timeout = timeout
				check(client.Send(s.ctx, request))
				p, _ := s.recv(server)
				if got := headerOf(p).TID; uint32(got) != uint32(tid) || got>>32 == tid>>32 {
					t.Errorf("TID %v arrived as %v, want its upper half replaced", tid, got)
				}
				time.Sleep(answerAfter)
				p.Data[3] = byte(mad.MethodGetResp)
				check(server.Send(s.ctx, &p))
				check(server.Send(s.ctx, &p))
				for p, ok := s.recv(client); ok; p, ok = s.recv(client) {
					if p.Err == nil {
						answers++
					}
				}
				return answers
			}
			equal(t, "answers in time", exchange(0xabcd_0000_0001, time.Second, 0), 1)
			equal(t, "answers that are late", exchange(0xabcd_0000_0002, time.Second, 2*time.Second), 0)
			equal(t, "answers with no timeout", exchange(0xabcd_0000_0003, 0, 0), 0)
		})
	}
}

func TestRetryRepeatsThenReportsTheHeader(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client := s.bind(s.openWith("host0", umad.Features{Retry: true}), vendorBinding())
		server := s.bind(s.open("host7"), vendorBinding(mad.MethodGet))
		request := vendorPacket(s.addr("host7"), mad.MethodGet, 7, nil)
		request.Retries = 2
		began := time.Now()
		check(client.Send(s.ctx, request))
		if err := client.Send(s.ctx, request); err == nil || !strings.Contains(err.Error(), "in flight") {
			t.Errorf("a TID in flight was sent again: %v", err)
		}
		p, _ := s.recv(client)
		fails(t, "Packet.Err", p.Err, umad.ErrTimeout)
		equal(t, "time and bytes", [2]int{int(time.Since(began) / time.Second), len(p.Data)}, [2]int{3, mad.HeaderSize})
		tries := 0
		for _, ok := s.recv(server); ok; _, ok = s.recv(server) {
			tries++
		}
		equal(t, "tries", tries, 3)
		check(client.Send(s.ctx, request))
	})
}

func TestBindRefusesWhatLinuxDoes(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		s.bind(s.open("host0"), vendorBinding(mad.MethodGet))
		other := s.open("host0")
		for want, b := range map[string]umad.Binding{
			"no such management class": {Class: 0x50},
			"class version":            {Class: mad.ClassSA, Version: 0x83},
			"needs an OUI":             {Class: vendorClass},
			"24 bits":                  {Class: vendorClass, OUI: 1 << 24},
			"is a response":            {Class: mad.ClassSA, Methods: []mad.Method{mad.MethodGetResp}},
			"already served":           vendorBinding(mad.MethodSet, mad.MethodGet),
		} {
			if _, err := other.Bind(s.ctx, b); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Bind(%+v): %v, want %q", b, err, want)
			}
		}
		s.bind(other, umad.Binding{Class: vendorClass, Version: 1, OUI: vendorOUI + 1, Methods: []mad.Method{mad.MethodGet}})
	})
}

func TestSendRefusesWhatLinuxDoes(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		gmp := s.bind(s.open("host0"), vendorBinding())
		smps := s.bind(s.open("host0"), umad.Binding{Class: mad.ClassSMDirected, Version: 1})
		to := func(change func(*umad.Addr)) *umad.Packet {
			p := vendorPacket(s.addr("host7"), mad.MethodGet, 1, nil)
			change(&p.Addr)
			return p
		}
		for _, c := range []struct {
			want string
			conn umad.Conn
			p    *umad.Packet
		}{
			{"common header", gmp, &umad.Packet{Data: make([]byte, 23)}},
			{"do not fit in one MAD", gmp, vendorPacket(s.addr("host7"), mad.MethodGet, 1, pattern(300))},
			{"cannot carry", gmp, new(directed(1))},
			{"P_Key 0x8005", gmp, to(func(a *umad.Addr) { a.PKey = 0x8005 })},
			{"GID fe80::2:c903:0:21", gmp, to(func(a *umad.Addr) { a.GRH = umad.GRH{RemoteGID: s.gid("host7"), LocalGID: s.gid("host1")} })},
			{"SL 16", gmp, to(func(a *umad.Addr) { a.SL = 16 })},
			{"must leave by port 1", smps, new(directed(1, 2))},
			{"hop count 64", smps, new(directed(1, bytes.Repeat([]byte{1}, 64)...))},
		} {
			if err := c.conn.Send(s.ctx, c.p); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		}
	})
}

func TestUnclaimedRequests(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		const none = 0
		for _, c := range []struct {
			h    mad.Header
			want mad.Status
		}{
			{mad.Header{Class: mad.ClassCM, Method: mad.MethodGet}, mad.StatusUnsupportedAttribute},
			{mad.Header{Class: mad.ClassCongestion, Method: mad.MethodSet, AttributeID: 0x11}, mad.StatusUnsupportedAttribute},
			{mad.Header{Class: mad.ClassCM, Method: mad.MethodGetTable}, none},
			{mad.Header{Class: mad.ClassSM, Method: mad.MethodGet, AttributeID: 0x77}, mad.StatusUnsupportedAttribute},
			{mad.Header{Class: mad.ClassSM, Method: mad.MethodSet, AttributeID: 0x11}, mad.StatusUnsupportedAttribute},
			{mad.Header{Class: mad.ClassSM, Method: mad.MethodGet, AttributeID: 0x20}, mad.StatusUnsupportedAttribute},
			{mad.Header{Class: mad.ClassSM, Method: mad.MethodGetTable, AttributeID: 0x11}, mad.StatusUnsupportedMethod},
			{mad.Header{Class: mad.ClassSM, Method: mad.MethodSend, AttributeID: 0x11}, none},
			{mad.Header{Class: mad.ClassSM, ClassVersion: 2, Method: mad.MethodGet, AttributeID: 0x11}, mad.StatusBadVersion},
			{mad.Header{Class: mad.ClassPerf, Method: mad.MethodGet, AttributeID: 0x77}, mad.StatusUnsupportedAttribute},
			{mad.Header{Class: mad.ClassPerf, Method: mad.MethodDelete, AttributeID: 0x12}, mad.StatusUnsupportedMethod},
		} {
			conn := s.bind(s.open("host0"), umad.Binding{Class: c.h.Class, Version: 1})
			to := s.addr("host7")
			if c.h.Class.IsSM() {
				to.QP = 0
			}
			check(conn.Send(s.ctx, &umad.Packet{Addr: to, Data: encode(c.h, nil, nil), Timeout: time.Second}))
			if p, ok := s.recv(conn); ok != (c.want != none) || ok && headerOf(p).Status != c.want {
				t.Errorf("%+v: answered %v with %x, want status %v", c.h, ok, p.Data, c.want)
			}
		}
	})
}

func TestTransfersCrossAsSegmentsInEveryPairing(t *testing.T) {
	for _, near := range allFeatures {
		for _, far := range allFeatures {
			faults := sim.Faults{Seed: 3, Loss: 0.05, Duplicate: 0.05, Reorder: 0.1, Delay: time.Millisecond}
			onSmallTree(t, &sim.Config{Faults: faults}, func(t *testing.T, s subnet) {
				closing(s, s.serveBytes(s.openWith("host7", far)))
				client := closing(s, must(umad.NewAgent(s.ctx, s.openWith("host0", near), vendorBinding(), &umad.Config{Timeout: 20 * time.Second})))
				segments := map[uint32]bool{}
				must(s.AddRule(sim.Rule{Link: s.port("host7", 1), Method: mad.MethodGetResp, Match: func(b []byte) bool {
					var h rmpp.Header
					check(h.UnmarshalBinary(b[mad.HeaderSize:]))
					segments[h.SegmentNumber] = true
					return false
				}}))
				for _, size := range []int{0, segmentSize, segmentSize + 1, 100 * segmentSize} {
					if err := s.fetch(client, "host7", size); err != nil {
						t.Errorf("%+v from %+v: %v", near, far, err)
					}
				}
				equal(t, "segments on the cable", len(segments), 100)
			})
		}
	}
}

func TestTransferThatIsRefusedOrUnheardEndsInAnError(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		client := s.bind(s.openWith("host0", umad.Features{Retry: true, RMPP: true}), vendorBinding())
		small := &umad.Config{RMPP: rmpp.Config{MaxMessage: 1000}, Handler: umad.HandlerFunc(func(context.Context, *umad.Message, *umad.Message) error { return nil })}
		closing(s, must(umad.NewAgent(s.ctx, s.open("host7"), vendorBinding(mad.MethodGet), small)))

		check(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 1, pattern(5000))))
		p, _ := s.recv(client)
		if abort, ok := errors.AsType[*rmpp.AbortError](p.Err); !ok || abort.Status != rmpp.StatusNoResources {
			t.Errorf("over the peer's limit: %v", p.Err)
		}
		check(s.port("host7", 0).SetSilent(true))
		check(client.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 2, pattern(5000))))
		p, _ = s.recv(client)
		fails(t, "to a silent peer", p.Err, umad.ErrTimeout)
	})
}

func TestRepeatedTransferIsDeliveredOnceInTenSeconds(t *testing.T) {
	onSmallTree(t, nil, func(t *testing.T, s subnet) {
		features := umad.Features{RMPP: true}
		client := s.bind(s.openWith("host0", features), vendorBinding())
		server := s.bind(s.openWith("host7", features), vendorBinding(mad.MethodSend))
		p := vendorPacket(s.addr("host7"), mad.MethodSend, 1, pattern(1000))
		p.Timeout = 0
		for _, pause := range []time.Duration{9 * time.Second, 2 * time.Second, 0} {
			check(client.Send(s.ctx, p))
			time.Sleep(pause)
		}
		count := 0
		for _, ok := s.recv(server); ok; _, ok = s.recv(server) {
			count++
		}
		equal(t, "deliveries", count, 2)
	})
}

func TestCloseEndsEverything(t *testing.T) {
	onSmallTree(t, &sim.Config{Faults: sim.Faults{Delay: time.Hour}}, func(t *testing.T, s subnet) {
		transport, port := s.open("host0"), s.port("host0", 0)
		c := s.bind(transport, vendorBinding())
		check(c.Send(s.ctx, vendorPacket(s.addr("host7"), mad.MethodGet, 1, nil)))
		time.AfterFunc(time.Second, func() { s.Close() })
		fails(t, "Recv", c.Recv(s.ctx, new(umad.Packet)), umad.ErrClosed)
		fails(t, "Info", errOf(transport.Info(s.ctx)), umad.ErrClosed)
		fails(t, "Open", errOf(s.Open(0, nil)), umad.ErrClosed)
		fails(t, "Unplug", port.Unplug(), umad.ErrClosed)
		fails(t, "MoveSM", s.MoveSM(port), umad.ErrClosed)
	})
}
