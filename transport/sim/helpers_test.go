package sim_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

var allFeatures = []umad.Features{{}, {Retry: true}, {RMPP: true}, {Retry: true, RMPP: true}}

// must returns v. A panic shows the line that failed, and lets calls nest.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(mad.Unknown{}, sim.Port{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func fails(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", what, got, want)
	}
}

var errInvalidValue = mad.StatusError{Status: mad.StatusInvalidValue}

// A subnet is a fabric that closes with its test, and with it the clients made from it.
type subnet struct {
	*sim.Fabric
	t   testing.TB
	ctx context.Context
}

func start(t testing.TB, topology *fabric.Topology, cfg *sim.Config) subnet {
	s := subnet{must(sim.New(topology, cfg)), t, t.Context()}
	closing(s, s.Fabric)
	return s
}

// smallTree has host0 to host7, two on each of leaf0 to leaf3, whose ports 3 and 4 go to spine0 and spine1.
func smallTree() *fabric.Topology { return must(fabric.FatTree(4, nil)) }

// onSmallTree runs test in fake time.
func onSmallTree(t *testing.T, cfg *sim.Config, test func(t *testing.T, s subnet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, start(t, smallTree(), cfg)) })
}

func hostGUID(i int) mad.GUID { return smallTree().Nodes[i].Ports[1].GUID }

func closing[C io.Closer](s subnet, c C) C {
	s.t.Cleanup(func() { c.Close() })
	return c
}

func (s subnet) port(name string, num mad.PortNum) sim.Port { return must(s.Port(name, num)) }
func (s subnet) lid(name string) mad.LID                    { return s.port(name, 0).LID() }
func (s subnet) addr(name string) umad.Addr                 { return umad.Addr{LID: s.lid(name), QP: 1} }
func (s subnet) route(name string) smp.Route                { return smp.ByLID(s.lid(name)) }
func (s subnet) open(name string) *sim.Transport            { return s.openWith(name, umad.Features{}) }

func (s subnet) gid(name string) mad.GID {
	return mad.NewGID(mad.DefaultSubnetPrefix, s.port(name, 0).GUID())
}

func (s subnet) openWith(name string, features umad.Features) *sim.Transport {
	return must(s.Open(s.port(name, 0).GUID(), &sim.PortConfig{Features: features}))
}

func (s subnet) smp(name string) *smp.Client {
	return closing(s, must(smp.NewClient(s.ctx, s.open(name), nil)))
}

func (s subnet) pma(name string) *pma.Client {
	return closing(s, must(pma.NewClient(s.ctx, s.open(name), nil)))
}

func (s subnet) sa(name string) *sa.Client {
	return closing(s, must(sa.NewClient(s.ctx, s.open(name), nil)))
}

func (s subnet) trustedSA(name string) *sa.Client {
	return closing(s, must(sa.NewClient(s.ctx, s.open(name), &sa.Config{SMKey: 1})))
}

func (s subnet) bind(t umad.Transport, b umad.Binding) umad.Conn { return must(t.Bind(s.ctx, b)) }

// recv returns the next packet, or false if a minute passes without one.
func (s subnet) recv(c umad.Conn) (umad.Packet, bool) {
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	var p umad.Packet
	err := c.Recv(ctx, &p)
	if !errors.Is(err, context.DeadlineExceeded) {
		check(err)
	}
	return p, err == nil
}

// collect gathers what a sequence yields. The result returns what has come since its last call, once
// the fabric has had ten seconds of fake time to settle.
func collect[T any](seq func(func(T, error) bool)) func() []T {
	items := make(chan T, 1024)
	go func() {
		for item, err := range seq {
			if err == nil {
				items <- item
			}
		}
	}()
	return func() (all []T) {
		time.Sleep(10 * time.Second)
		synctest.Wait()
		for len(items) > 0 {
			all = append(all, <-items)
		}
		return all
	}
}

// events returns the kinds of a transport's events, as collect does.
func (s subnet) events(t umad.Transport) func() []umad.EventKind {
	next := collect(t.Events(s.ctx))
	return func() []umad.EventKind { return each(next(), func(e umad.Event) umad.EventKind { return e.Kind }) }
}

func each[T, U any](in []T, fn func(T) U) (out []U) {
	for _, v := range in {
		out = append(out, fn(v))
	}
	return out
}

func encode(h mad.Header, classHeader, data []byte) []byte {
	h.BaseVersion = mad.BaseVersion
	if h.ClassVersion == 0 {
		h.ClassVersion = 1
	}
	return must((&umad.Message{Header: h, ClassHeader: classHeader, Data: data}).AppendBinary(nil))
}

func headerOf(p umad.Packet) (h mad.Header) {
	check(h.UnmarshalBinary(p.Data))
	return h
}
