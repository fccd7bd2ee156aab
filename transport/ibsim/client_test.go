//go:build linux

package ibsim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/ibsim"
	"github.com/ibwire/ibwire/umad"
)

// fakeSim answers control messages as ibsim does, and leaves data to the test.
type fakeSim struct {
	socket  string
	control *net.UnixConn

	mu       sync.Mutex
	slots    []*net.UnixConn
	log      []string
	portInfo []byte
	hasSM    bool
}

func startFakeSim(t testing.TB) *fakeSim {
	s := &fakeSim{socket: privateSocket(), portInfo: slices.Clone(recorded(t, "smp-lid-portinfo-ca").Response[64:128])}
	nodeInfo := slices.Clone(recorded(t, "smp-lid-nodeinfo-ca").Response[64:128])
	copy(nodeInfo[20:28], nodeInfo[12:20])
	s.control = must(net.ListenUnixgram("unixgram", abstract(s.socket, "ctl")))
	var done sync.WaitGroup
	t.Cleanup(func() { s.stop(); done.Wait() })
	done.Go(func() {
		for b := make([]byte, 80); ; {
			_, from, err := s.control.ReadFromUnix(b)
			if err != nil {
				return
			}
			s.answer(b, nodeInfo)
			from.Name += "\x00"
			_, _ = s.control.WriteToUnix(b, from)
		}
	})
	return s
}

func (s *fakeSim) answer(b, nodeInfo []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot, data := host.Uint32(b[4:]), b[16:]
	switch host.Uint32(b[8:]) {
	case 1:
		issm := host.Uint32(data[8:])
		if bytes.HasPrefix(data[12:], []byte("nowhere")) || issm == 1 && s.hasSM {
			clear(b[8:12])
			return
		}
		out, in := fmt.Sprint("out", len(s.slots)), fmt.Sprint("in", host.Uint32(data))
		host.PutUint32(data, uint32(len(s.slots)))
		copy(data[12:], "H-0002c90300000080\x00")
		s.slots = append(s.slots, must(net.DialUnix("unixgram", abstract(s.socket, out), abstract(s.socket, in))))
		s.log = append(s.log, fmt.Sprint("connect issm=", issm))
	case 2:
		s.log = append(s.log, fmt.Sprint("disconnect ", slot))
	case 7:
		copy(data, nodeInfo)
	case 8:
		copy(data, s.portInfo)
	case 9:
		s.log = append(s.log, fmt.Sprintf("slot %d issm=%d", slot, host.Uint32(data)))
	case 10:
		copy(data, []byte{0xff, 0xff, 0, 0, 0x81, 0x23})
	}
}

func (s *fakeSim) stop() {
	s.control.Close()
	s.with(func() {
		for _, c := range s.slots {
			c.Close()
		}
	})
}

func (s *fakeSim) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *fakeSim) slot(i int) (c *net.UnixConn) {
	s.with(func() { c = s.slots[i] })
	return c
}

func (s *fakeSim) open(t testing.TB) *ibsim.Transport {
	tr := must(ibsim.Open(t.Context(), &ibsim.Config{Socket: s.socket, Node: "host7"}))
	t.Cleanup(func() { tr.Close() })
	return tr
}

var (
	saClient = umad.Binding{Class: mad.ClassSA, Version: 2}
	smAddr   = umad.Addr{LID: 1, QP: 1, QKey: mad.DefaultQKey}
)

func ask(t testing.TB, c umad.Conn, request []byte) {
	t.Helper()
	if err := c.Send(t.Context(), &umad.Packet{Addr: smAddr, Data: request, Timeout: time.Second}); err != nil {
		t.Fatal(err)
	}
}

func TestInfo(t *testing.T) {
	const guid = 0x0002c90300000081 // as smpquery printed
	want := umad.LocalPort{
		Device: "H-0002c90300000080", Port: 1, NodeGUID: guid - 1, GUID: guid, State: mad.PortActive, LID: 14, SM: smAddr,
		PKeys: []mad.PKey{0xffff, 0, 0x8123}, GIDs: []mad.GID{mad.NewGID(mad.DefaultSubnetPrefix, guid)},
	}
	if diff := cmp.Diff(want, must(startFakeSim(t).open(t).Info(t.Context()))); diff != "" {
		t.Error(diff)
	}
}

func TestOpenSaysWhyItFailed(t *testing.T) {
	s := startFakeSim(t)
	for want, cfg := range map[string]ibsim.Config{
		"no simulator is listening": {Socket: privateSocket()},
		"no such node":              {Socket: s.socket, Node: "nowhere"},
		"over 31 bytes":             {Socket: s.socket, Node: strings.Repeat("x", 32)},
		"the limit is 92":           {Socket: strings.Repeat("x", 93)},
	} {
		if _, err := ibsim.Open(t.Context(), &cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\x00") {
			t.Errorf("Open(%+v) = %q, want %q", cfg, err, want)
		}
	}
}

func TestOpenFollowsTheEnvironment(t *testing.T) {
	t.Setenv("IBSIM_SOCKNAME", startFakeSim(t).socket)
	t.Setenv("SIM_HOST", "nowhere")
	if _, err := ibsim.Open(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "no such node") {
		t.Errorf("got %v, want the simulator's refusal of SIM_HOST", err)
	}
}

func TestRecordedSAAnswers(t *testing.T) {
	s := startFakeSim(t)
	c := must(s.open(t).Bind(t.Context(), saClient))
	cut := 0
	for _, e := range vectors.Exchanges(t) {
		if mad.Class(e.Request[1]) != mad.ClassSA || e.ResponseLength == 0 {
			continue
		}
		ask(t, c, e.Request)
		sent := readDatagram(t, s.slot(0))
		if want := (datagram{dlid: 1, dqp: 1, sqp: 1, mad: answering(sent.mad, e.Request)}); !cmp.Equal(sent, want, cmp.AllowUnexported(want)) || !bytes.Equal(sent.mad[12:16], e.Request[12:16]) {
			t.Fatalf("%s: sent %x, want %x", e.Name, sent, want)
		}
		must(s.slot(0).Write(datagram{dlid: 14, slid: 1, dqp: 1, sqp: 1, mad: answering(sent.mad, e.Response[:e.ResponseLength])}.bytes()))

		got, want := recv(t, c), umad.Packet{Addr: smAddr, Data: answering(sent.mad, e.Response)}
		if strings.HasSuffix(e.Name, "-truncated") {
			cut++
			want.Data, want.Err = sent.mad[:24], ibsim.ErrTruncated
		} else if e.Response[26]&1 != 0 { // as Linux delivers a transfer of one segment
			want.Data = want.Data[:e.ResponseLength]
			copy(want.Data[24:], []byte{1, 1, 7, 0, 0, 0, 0, 1, 0, 0, 0, byte(e.ResponseLength - 36)})
		}
		if got.Addr != want.Addr || !bytes.Equal(got.Data, want.Data) || !errors.Is(got.Err, want.Err) {
			t.Errorf("%s:\n got %v %x %v\nwant %v %x %v", e.Name, got.Addr, got.Data, got.Err, want.Addr, want.Data, want.Err)
		}
	}
	if cut != 2 {
		t.Errorf("%d recorded tables were cut, want 2", cut)
	}
}

func TestLostTryComesBackToItsConn(t *testing.T) {
	s := startFakeSim(t)
	tr, request := s.open(t), recorded(t, "sa-get-noderecord").Request
	first, second := must(tr.Bind(t.Context(), saClient)), must(tr.Bind(t.Context(), saClient))
	bounce := func() {
		d := readDatagram(t, s.slot(0))
		d.status = 110
		must(s.slot(0).Write(d.bytes()))
	}
	if err := first.Send(t.Context(), &umad.Packet{Addr: smAddr, Data: request}); err != nil { // expects no answer
		t.Fatal(err)
	}
	bounce()
	must(s.slot(0).Write([]byte("junk")))
	ask(t, second, request)
	bounce()
	if p := recv(t, second); !errors.Is(p.Err, umad.ErrTimeout) || p.Addr != smAddr || !bytes.Equal(p.Data[12:], request[12:24]) {
		t.Errorf("got %+v, want the request's header and ErrTimeout", p)
	}
	ask(t, first, request)
	must(s.slot(0).Write(datagram{mad: answering(readDatagram(t, s.slot(0)).mad, recorded(t, "sa-get-noderecord").Response)}.bytes()))
	if p := recv(t, first); p.Err != nil {
		t.Errorf("the first Conn got %v before its answer", p.Err)
	}
}

func TestLostAnswerIsALostTry(t *testing.T) {
	s := startFakeSim(t)
	c, e := must(s.open(t).Bind(t.Context(), saClient)), recorded(t, "sa-get-noderecord")
	ask(t, c, e.Request)
	ours := answering(readDatagram(t, s.slot(0)).mad, e.Response)
	ours[8], ours[9] = 0, 0 // the slot
	theirs := slices.Clone(ours)
	theirs[9], theirs[15] = 5, ^ours[15] // what we answered to another client
	for _, answer := range [][]byte{theirs, ours} {
		must(s.slot(0).Write(datagram{dlid: 14, slid: 1, dqp: 1, sqp: 1, status: 110, mad: answer}.bytes()))
	}
	if p := recv(t, c); !errors.Is(p.Err, umad.ErrTimeout) || p.Addr != smAddr || !bytes.Equal(p.Data, answering(ours, e.Request)[:24]) {
		t.Errorf("got %+v, want the request's header and ErrTimeout", p)
	}
}

func TestSendRefusesWhatCannotCross(t *testing.T) {
	c := must(startFakeSim(t).open(t).Bind(t.Context(), saClient))
	request := recorded(t, "sa-get-noderecord").Request
	for want, p := range map[string]umad.Packet{
		"less than a header": {Data: request[:23]},
		"has no RMPP":        {Data: append(slices.Clone(request), 0)},
		"on a Conn of class": {Data: recorded(t, "smp-lid-nodeinfo-ca").Request},
		"P_Key 0x8124":       {Data: request, Addr: umad.Addr{PKey: 0x8124}},
		"GID ::1":            {Data: request, Addr: umad.Addr{GRH: umad.GRH{LocalGID: mad.GID{15: 1}}}},
		"24 bits":            {Data: request, Addr: umad.Addr{QP: 1 << 24}},
	} {
		if err := c.Send(t.Context(), &p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// ibsim spins, serving nobody, while a write to a client would block.
func TestSocketIsDrainedWithoutRecv(t *testing.T) {
	s := startFakeSim(t)
	c, e := must(s.open(t).Bind(t.Context(), saClient)), recorded(t, "sa-get-noderecord")
	ask(t, c, e.Request)
	answer := datagram{mad: answering(readDatagram(t, s.slot(0)).mad, e.Response)}.bytes()
	_ = s.slot(0).SetWriteDeadline(time.Now().Add(patience))
	for i := range 5000 {
		if _, err := s.slot(0).Write(answer); err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
	}
}

func TestBlockedSendEnds(t *testing.T) {
	c := must(startFakeSim(t).open(t).Bind(t.Context(), saClient))
	p := &umad.Packet{Addr: smAddr, Data: recorded(t, "sa-get-noderecord").Request}
	fill := func(ctx context.Context) (err error) {
		for err == nil {
			err = c.Send(ctx, p) // nobody reads
		}
		return err
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := fill(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("at its deadline: %v", err)
	}
	time.AfterFunc(20*time.Millisecond, func() { c.Close() })
	if err := fill(limited(t)); !errors.Is(err, umad.ErrClosed) {
		t.Errorf("at Close: %v", err)
	}
}

func TestServingTakesASecondSlot(t *testing.T) {
	s := startFakeSim(t)
	tr, report := s.open(t), recorded(t, "sa-report-trap-128").Request
	reports := umad.Binding{Class: mad.ClassSA, Version: 2, Methods: []mad.Method{mad.MethodReport}}
	subscriber := must(tr.Bind(t.Context(), reports))
	if _, err := tr.Bind(t.Context(), reports); !errors.Is(err, umad.ErrInUse) {
		t.Errorf("a second server of Report: %v", err)
	}

	must(s.slot(1).Write(datagram{slid: 1, dqp: 1, sqp: 1, mad: report}.bytes()))
	if p := recv(t, subscriber); p.Addr != smAddr || !bytes.Equal(p.Data, report) {
		t.Errorf("got %+v, want the Report", p)
	}
	must(s.slot(1).Write(datagram{slid: 1, mad: recorded(t, "smp-lid-sminfo").Request}.bytes()))
	if d := readDatagram(t, s.slot(0)); d.dlid != 1 || d.mad[3] != 0x81 || be.Uint16(d.mad[4:]) != 0x000c {
		t.Errorf("an unclaimed Get was answered with %x", d)
	}

	must(tr.Bind(t.Context(), umad.Binding{Class: mad.ClassSM, Version: 1, IsSM: true})).Close()
	subscriber.Close()
	s.with(func() { s.hasSM = true })
	if _, err := tr.Bind(t.Context(), reports); !errors.Is(err, umad.ErrInUse) {
		t.Errorf("serving beside another client: %v", err)
	}
	tr.Close()
	want := []string{
		"connect issm=0", "connect issm=1", "slot 1 issm=1", "slot 1 issm=0", "disconnect 1",
		"connect issm=1", "disconnect 2", "disconnect 0",
	}
	s.with(func() {
		if diff := cmp.Diff(want, s.log); diff != "" {
			t.Error(diff)
		}
	})
}

func TestEventsFollowThePortAndTheSimulator(t *testing.T) {
	t.Parallel()
	s := startFakeSim(t)
	tr := s.open(t)
	c, events := must(tr.Bind(t.Context(), saClient)), tr.Events(limited(t))
	s.with(func() { s.portInfo[17], s.portInfo[19], s.portInfo[32] = 9, 7, 1 }) // LID, MasterSMLID, Down
	must(tr.Info(t.Context()))
	s.with(func() { s.portInfo[32] = 4 })
	var got []umad.EventKind
	var last error
	for ev, err := range events {
		if last = err; err == nil {
			got = append(got, ev.Kind)
		}
		if ev.Kind == umad.EventPortActive {
			s.stop()
		}
	}
	want := []umad.EventKind{umad.EventPortError, umad.EventLIDChange, umad.EventSMChange, umad.EventPortActive, umad.EventDeviceFatal}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	for _, err := range []error{last, c.Recv(limited(t), new(umad.Packet))} {
		if _, ok := errors.AsType[*umad.FatalError](err); !ok {
			t.Errorf("got %v, want a FatalError", err)
		}
	}
}

func TestRoundTripDoesNotAllocate(t *testing.T) {
	s := startFakeSim(t)
	ctx := limited(t)
	c := must(s.open(t).Bind(ctx, saClient))
	sim := s.slot(0)
	out := umad.Packet{Addr: smAddr, Data: recorded(t, "sa-get-noderecord").Request, Timeout: time.Second}
	in, b := umad.Packet{}, make([]byte, 288)
	if allocs := testing.AllocsPerRun(1000, func() {
		err := c.Send(ctx, &out)
		must(sim.Read(b))
		b[32+3] |= 0x80
		must(sim.Write(b))
		if err != nil || c.Recv(ctx, &in) != nil {
			t.Fatal("the round trip failed")
		}
	}); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
