package smp_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/internal/lab/stubport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, port *stubport.Port, cfg *smp.Config) *smp.Client {
	t.Helper()
	c, err := smp.NewClient(t.Context(), port, cfg)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

type slot struct {
	id       mad.AttributeID
	modifier uint32
}

// A node answers with what was put or Set, and refuses the rest.
type node struct {
	data       map[slot][]byte
	silent     map[slot]bool
	gets, sets []slot
}

func newNode() *node { return &node{data: map[slot][]byte{}, silent: map[slot]bool{}} }

func (n *node) put(modifier uint32, a mad.Attribute) *node {
	n.data[slot{a.Schema().ID, modifier}], _ = a.AppendBinary(nil)
	return n
}

func (n *node) answer(m *umad.Message) bool {
	at := slot{m.Header.AttributeID, m.Header.Modifier}
	if m.Header.Method == mad.MethodSet {
		n.sets, n.data[at] = append(n.sets, at), slices.Clone(m.Data[:mad.SMDataSize])
	} else if n.gets = append(n.gets, at); n.data[at] == nil {
		m.Header.Status = mad.StatusUnsupportedAttribute
	}
	copy(m.Data, n.data[at])
	return !n.silent[at]
}

func (n *node) client(t testing.TB) *smp.Client {
	return open(t, &stubport.Port{Answer: n.answer}, nil)
}

var here = smp.Direct()

func TestRequestAddressing(t *testing.T) {
	long := slices.Repeat([]mad.PortNum{254}, 63)
	for _, tc := range []struct {
		route  smp.Route
		to     mad.LID
		class  mad.Class
		header string // after the M_Key
		path   []byte
	}{
		{smp.ByLID(7), 7, 0x01, "\x00\x00\x00\x00", nil},
		{smp.Direct(), 0xffff, 0x81, "\xff\xff\xff\xff", nil},
		{smp.Direct(1, 129), 0xffff, 0x81, "\xff\xff\xff\xff", []byte{1, 129}},
		{smp.Direct(long...), 0xffff, 0x81, "\xff\xff\xff\xff", bytes.Repeat([]byte{254}, 63)},
		{smp.ByLID(7).Append(3), 7, 0x81, "\x01\x02\xff\xff", []byte{3}},
	} {
		var got []byte
		var to umad.Addr
		port := &stubport.Port{Local: umad.LocalPort{LID: 0x102}, Answer: func(m *umad.Message) bool {
			got, _ = m.AppendBinary(nil)
			to = m.Addr
			return true
		}}
		_, err := smp.Get[smp.NodeInfo](t.Context(), open(t, port, &smp.Config{MKey: 9}).WithMKey(0x0102030405060708), tc.route, 0)
		must(t, err)
		paths := make([]byte, 128)
		copy(paths[1:], tc.path)
		if to != (umad.Addr{LID: tc.to}) || mad.Class(got[1]) != tc.class || got[6] != 0 || int(got[7]) != len(tc.path) ||
			string(got[24:36]) != "\x01\x02\x03\x04\x05\x06\x07\x08"+tc.header || !bytes.Equal(got[128:], paths) {
			t.Errorf("%v: sent to %v\n%x", tc.route, to, got)
		}
	}
}

type otherClass struct{ smp.NodeInfo }

func (*otherClass) Schema() *mad.Schema {
	return &mad.Schema{Name: "Other", Class: mad.ClassPerf, ID: 0x12}
}

func TestRefusedBeforeSending(t *testing.T) {
	n := newNode()
	c := n.client(t)
	for _, tc := range []struct {
		route smp.Route
		a     mad.Attribute
		want  string
	}{
		{smp.Direct(make([]mad.PortNum, 64)...), &smp.NodeInfo{}, "at most 63 hops"},
		{smp.Direct(make([]mad.PortNum, 256)...).Append(1), &smp.NodeInfo{}, "at most 63 hops"},
		{smp.ByLID(0), &smp.NodeInfo{}, "LID 0 is not"},
		{smp.ByLID(0xffff), &smp.NodeInfo{}, "LID 65535 is not"},
		{smp.ByLID(0xc000).Append(1), &smp.NodeInfo{}, "LID 49152 is not"},
		{smp.ByLID(3).Append(1), &smp.NodeInfo{}, "local port has no LID"},
		{here, &otherClass{}, "not an attribute of subnet management"},
		{here, &smp.GIDDetails{}, "not an attribute of subnet management"},
		{here, &smp.PortInfo{LMC: 8}, "PortInfo.LMC: 8 does not fit"},
		{here, &mad.Notice{IssuerGID: mad.NewGID(1, 1)}, "an SMP holds 64"},
	} {
		err := c.Do(t.Context(), mad.MethodSet, tc.route, 0, tc.a)
		if _, ok := errors.AsType[*umad.OpError](err); !ok || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%T via %v: got %v, want %q", tc.a, tc.route, err, tc.want)
		}
	}
	if len(n.sets) > 0 {
		t.Errorf("sent %v", n.sets)
	}
}

func TestTimeoutNamesRouteAndHidesKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := open(t, &stubport.Port{Answer: func(*umad.Message) bool { return false }}, &smp.Config{MKey: 0x77777})
		_, err := smp.Get[smp.PortInfo](t.Context(), c, smp.Direct(1, 3), 2)
		if !errors.Is(err, umad.ErrTimeout) || !strings.Contains(err.Error(), "PortInfo via 0,1,3") ||
			!strings.Contains(err.Error(), "M_Key") || strings.Contains(err.Error(), "77777") || strings.Contains(err.Error(), "489335") {
			t.Error(err)
		}
	})
}

// Not every transport refuses a route that leaves by another port than its own.
func TestTimeoutNamesAWrongFirstHop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		port := &stubport.Port{Local: umad.LocalPort{Port: 1, State: mad.PortActive}, Answer: func(*umad.Message) bool { return false }}
		c := open(t, port, nil)
		_, err := smp.Get[smp.NodeInfo](t.Context(), c, smp.Direct(2), 0)
		if !errors.Is(err, umad.ErrTimeout) || !strings.Contains(err.Error(), "leaves by port 2, but the local port is port 1") ||
			strings.Contains(err.Error(), "M_Key") || c.Stats().Timeouts != 1 {
			t.Errorf("%v, after %+v", err, c.Stats())
		}
	})
}

func TestFailedRegistrationLeaksNothing(t *testing.T) {
	noQP0 := errors.New("no QP0")
	for _, class := range []mad.Class{mad.ClassSM, mad.ClassSMDirected} {
		port := &stubport.Port{Refuse: func(b umad.Binding) error {
			if b.Class == class {
				return noQP0
			}
			return nil
		}}
		if _, err := smp.NewClient(t.Context(), port, nil); !errors.Is(err, noQP0) || port.Bound() != 0 {
			t.Errorf("%v: %v, with %d still bound", class, err, port.Bound())
		}
	}
}

func TestUpdateIsNeutral(t *testing.T) {
	for _, tc := range []struct {
		port     smp.PortInfo
		modifier uint32
	}{
		{smp.PortInfo{}, 7},
		{smp.PortInfo{CapabilityMask: smp.CapExtendedSpeeds}, 0x80000007},
		{smp.PortInfo{LinkSpeedExtSupported: smp.LinkSpeedExtEDR}, 0x80000007},
	} {
		tc.port.LID, tc.port.PortState, tc.port.PhysState, tc.port.ClientReregister = 5, mad.PortActive, smp.PhysLinkUp, true
		n := newNode().put(7, &tc.port)
		read := n.data[slot{0x15, 7}]
		read[52] |= 0x80 // a reserved bit
		want := slices.Clone(read)
		want[32], want[33], want[34], want[51] = 0, 0, 2, 0
		got, err := smp.Update(t.Context(), n.client(t), here, 7, func(p *smp.PortInfo) { p.LMC = 2 })
		if sent := n.data[slot{0x15, tc.modifier}]; err != nil || got.LMC != 2 || !bytes.Equal(sent, want) {
			t.Errorf("set %v to\n%x, want\n%x: %v", n.sets, sent, want, err)
		}
	}
	n := newNode().put(0, &smp.SwitchInfo{PortStateChange: true, LinearFDBTop: 9})
	c := n.client(t)
	if got, err := smp.Update(t.Context(), c, here, 0, func(*smp.SwitchInfo) {}); err != nil || got != (smp.SwitchInfo{LinearFDBTop: 9}) {
		t.Errorf("set %+v: %v", got, err)
	}
	if _, err := smp.Update(t.Context(), c, here, 0, func(*smp.LedInfo) {}); err == nil || len(n.sets) != 1 {
		t.Errorf("a failed Get led to Sets %v: %v", n.sets, err)
	}
}

func TestServingTrapsAndSMInfo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent [][]byte
		var bindings []umad.Binding
		port := &stubport.Port{
			Refuse: func(b umad.Binding) error { bindings = append(bindings, b); return nil },
			Answer: func(m *umad.Message) bool { b, _ := m.AppendBinary(nil); sent = append(sent, b); return false },
		}
		open(t, port, &smp.Config{
			MKey: 0x0a0b, IsSM: true,
			OnTrap: func(_ context.Context, from umad.Addr, n mad.Notice) error {
				if details, ok := smp.Details(&n).(*smp.LinkStateDetails); !ok || details.LID != from.LID {
					return errors.New("not now")
				}
				return nil
			},
			OnSMInfo: func(_ context.Context, req smp.SMInfoRequest) (smp.SMInfo, error) {
				return smp.SMInfo{GUID: req.SMInfo.GUID + 1, Priority: uint8(req.Modifier)}, nil
			},
		})
		if !bindings[0].IsSM || bindings[1].IsSM {
			t.Errorf("bound %+v", bindings)
		}
		exchange := func(from mad.LID, class mad.Class, method mad.Method, a mad.Attribute) (request, answer []byte) {
			m := umad.Message{Header: mad.Header{BaseVersion: 1, Class: class, ClassVersion: 1, Method: method,
				TID: 1<<40 | mad.TID(from), AttributeID: a.Schema().ID, Modifier: 3}}
			m.Data, _ = a.AppendBinary(nil)
			request, _ = m.AppendBinary(nil)
			sent = nil
			port.Deliver(umad.Addr{LID: from}, request)
			synctest.Wait()
			return request, slices.Concat(sent...)
		}
		notice, err := smp.NewNotice(smp.TrapLinkStateChange, mad.ProducerSwitch, 4, &smp.LinkStateDetails{LID: 4})
		must(t, err)
		want, got := exchange(4, mad.ClassSM, mad.MethodTrap, &notice)
		if want[3], want[30], want[31] = 0x07, 0x0a, 0x0b; !bytes.Equal(got, want) {
			t.Errorf("repressed with\n%x, want\n%x", got, want)
		}
		if _, got := exchange(5, mad.ClassSM, mad.MethodTrap, &notice); len(got) != 0 {
			t.Errorf("a trap that failed was answered with %x", got)
		}
		want, got = exchange(0xffff, mad.ClassSMDirected, mad.MethodSet, &smp.SMInfo{GUID: 6})
		if want[3], want[4], want[71], want[84] = 0x81, 0x80, 7, 0x30; !bytes.Equal(got, want) {
			t.Errorf("SMInfo answered with\n%x, want\n%x", got, want)
		}
		if _, got := exchange(6, mad.ClassSM, mad.MethodGet, &smp.NodeInfo{}); len(got) == 0 || got[5] != 0x0c {
			t.Errorf("NodeInfo answered with %x", got)
		}
	})
}

func TestNoticeRoundTrip(t *testing.T) {
	known := 0
	for trap := range mad.Trap(300) {
		details := smp.Details(&mad.Notice{IsGeneric: true, TrapNumber: trap, DataDetails: [54]byte{1: 1, 3: 2, 21: 3}})
		n, err := smp.NewNotice(trap, mad.ProducerCA, 1, details)
		if (details == nil) != (err != nil) || (details == nil) != (smp.TrapName(trap) == "") ||
			details != nil && n.DataDetails != [54]byte{1: 1, 3: 2, 21: 3} {
			t.Errorf("trap %d: %v, %v", trap, n, err)
		}
		if details != nil {
			known++
		}
	}
	if known != 14 || smp.Details(&mad.Notice{TrapNumber: 128}) != nil {
		t.Errorf("%d known traps, or a vendor's device ID was taken for one", known)
	}
	if _, err := smp.NewNotice(smp.TrapBadMKey, mad.ProducerCA, 1, &smp.GIDDetails{}); err == nil {
		t.Error("details of the wrong trap were accepted")
	}
}

func BenchmarkPortInfoDecode(b *testing.B) {
	data, _ := (&smp.PortInfo{GIDPrefix: mad.DefaultSubnetPrefix, LID: 14, PortState: mad.PortActive, LinkSpeedExtEnabled: 3}).AppendBinary(nil)
	var p smp.PortInfo
	b.ReportAllocs()
	for b.Loop() {
		_ = p.UnmarshalBinary(data)
	}
}

func BenchmarkPortInfoEncode(b *testing.B) {
	p, data := smp.PortInfo{GIDPrefix: mad.DefaultSubnetPrefix, LID: 14}, make([]byte, 0, 64)
	b.ReportAllocs()
	for b.Loop() {
		data, _ = p.AppendBinary(data[:0])
	}
}

func BenchmarkDo(b *testing.B) {
	c := open(b, &stubport.Port{Answer: func(*umad.Message) bool { return true }}, nil)
	var p smp.PortInfo
	b.ReportAllocs()
	for b.Loop() {
		if err := c.Do(b.Context(), mad.MethodGet, smp.Direct(1, 3, 4), 1, &p); err != nil {
			b.Fatal(err)
		}
	}
}
