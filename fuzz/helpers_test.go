package fuzz_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/seeded"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func TestMain(m *testing.M) { seeded.Main(m) }

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// must(f())(t) returns the value of f, and fails t if there is an error.
func must[T any](value T, err error) func(tester) T {
	return func(t tester) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
		return value
	}
}

// owned is must for what has to be closed when the test ends.
func owned[T interface{ Close() error }](value T, err error) func(tester) T {
	return func(t tester) T {
		t.Helper()
		must(value, err)(t)
		t.Cleanup(func() { _ = value.Close() })
		return value
	}
}

var everyFeatures = []umad.Features{{}, {Retry: true}, {RMPP: true}, {Retry: true, RMPP: true}}

// A subnet is a small fat tree, whose hosts are numbered from 0.
type subnet struct {
	*sim.Fabric
	topology *fabric.Topology
}

func smallTree(t tester) *fabric.Topology { return must(fabric.FatTree(4, nil))(t) }

func newSubnet(t tester, cfg *sim.Config) subnet {
	topology := smallTree(t)
	return subnet{owned(sim.New(topology, cfg))(t), topology}
}

func (s subnet) host(t tester, i int) sim.Port { return must(s.Port(fmt.Sprint("host", i), 1))(t) }

func (s subnet) addr(t tester, i int) umad.Addr { return umad.Addr{LID: s.host(t, i).LID(), QP: 1} }

func (s subnet) open(t tester, i int, features umad.Features) umad.Transport {
	return must(s.Open(s.host(t, i).GUID(), &sim.PortConfig{Features: features}))(t)
}

// The tally protocol gives every request an answer of its own, so that a mix-up of any two shows.
// The modifier names the request, whose data is two sizes and then bytes that follow from the name.
var (
	tallyClient = umad.Binding{Class: 0x31, Version: 1, OUI: 0x024942}
	tallyServer = umad.Binding{Class: 0x31, Version: 1, OUI: 0x024942, Methods: []mad.Method{mad.MethodGet, mad.MethodSet}}
)

const (
	tallyAttribute = 0x20
	tallySegment   = mad.Size - 40
)

type tally struct {
	Name        uint32
	Method      mad.Method
	Sent, Asked int
}

func noise(seed uint32, size int) []byte {
	b := make([]byte, size)
	for i := range b {
		seed = seed*1664525 + 1013904223
		b[i] = byte(seed>>24) | 1 // never zero, which padding is
	}
	return b
}

func (q tally) data() []byte {
	sizes := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(q.Sent)), uint32(q.Asked))
	return append(sizes, noise(q.Name, q.Sent)...)
}

func (q tally) request(to umad.Addr) *umad.Message {
	return &umad.Message{Addr: to, Header: mad.Header{Method: max(q.Method, mad.MethodGet), AttributeID: tallyAttribute, Modifier: q.Name}, Data: q.data()}
}

func holds(m *umad.Message, want []byte) bool {
	if !m.RMPP {
		return len(want) <= len(m.Data) && bytes.Equal(m.Data, append(want, make([]byte, len(m.Data)-len(want))...))
	}
	return bytes.Equal(m.Data, want)
}

func (q tally) isAnsweredBy(resp *umad.Message) bool {
	return resp.Header.Modifier == q.Name && holds(resp, noise(^q.Name, q.Asked))
}

// do returns the request's error, and fails t if the answer is not its own.
func (q tally) do(ctx context.Context, t tester, a *umad.Agent, to umad.Addr) error {
	var resp umad.Message
	err := a.Do(ctx, q.request(to), &resp)
	if err == nil && !q.isAnsweredBy(&resp) {
		t.Errorf("%+v got a wrong answer: modifier %d, %d bytes", q, resp.Header.Modifier, len(resp.Data))
	}
	return err
}

// serveTally fails t if a request reaches it damaged.
func serveTally(t tester, port umad.Transport, cfg umad.Config) *umad.Agent {
	cfg.Handler = umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
		q := tally{Name: req.Header.Modifier}
		if len(req.Data) >= 8 {
			q.Sent, q.Asked = int(binary.BigEndian.Uint32(req.Data)), int(binary.BigEndian.Uint32(req.Data[4:]))
		}
		if q.Sent < 0 || q.Sent > len(req.Data) || !holds(req, q.data()) {
			t.Errorf("the server got a damaged request: modifier %d, %d bytes", q.Name, len(req.Data))
			return umad.ErrNoReply
		}
		resp.Data, resp.RMPP = noise(^q.Name, q.Asked), false
		return nil
	})
	return owned(umad.NewAgent(t.Context(), port, tallyServer, &cfg))(t)
}
