package fuzz_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/transporttest"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

// A job is one use of one of our clients. Its result does not vary from run to run.
type job struct {
	name string
	run  func(ctx context.Context, t tester, s subnet, port umad.Transport) (any, error)
}

// limited ends an endless transfer sooner than the default does.
var limited = umad.Config{RMPP: rmpp.Config{MaxMessage: 32 << 10}}

func withSA[T any](ask func(context.Context, *sa.Client) (T, error)) func(context.Context, tester, subnet, umad.Transport) (any, error) {
	return func(ctx context.Context, t tester, _ subnet, port umad.Transport) (any, error) {
		return ask(ctx, owned(sa.NewClient(ctx, port, &sa.Config{Agent: limited}))(t))
	}
}

func nodeTable(ctx context.Context, c *sa.Client) ([]sa.NodeRecord, error) {
	return sa.GetTable[sa.NodeRecord](ctx, c, nil)
}

var jobs = []job{
	{"sa.GetTable", withSA(nodeTable)},
	{"sa.Get", withSA(func(ctx context.Context, c *sa.Client) (sa.NodeRecord, error) {
		return sa.Get(ctx, c, sa.NodeQuery{LID: new(mad.LID(3))})
	})},
	{"sa.GetMulti", func(ctx context.Context, t tester, s subnet, port umad.Transport) (any, error) {
		var gids []mad.GID
		for i := range 8 {
			gids = append(gids, mad.NewGID(mad.DefaultSubnetPrefix, s.host(t, i).GUID()))
		}
		c := owned(sa.NewClient(ctx, port, &sa.Config{Agent: limited, MaxMultiPathGIDs: 32}))(t)
		return c.GetMulti(ctx, sa.MultiPathQuery{SGIDs: gids, DGIDs: gids})
	}},
	{"smp by LID", func(ctx context.Context, t tester, _ subnet, port umad.Transport) (any, error) {
		return smp.Get[smp.NodeInfo](ctx, owned(smp.NewClient(ctx, port, nil))(t), smp.ByLID(5), 0)
	}},
	{"smp directed", func(ctx context.Context, t tester, _ subnet, port umad.Transport) (any, error) {
		return owned(smp.NewClient(ctx, port, nil))(t).LinearRoutes(ctx, smp.Direct(1, 3))
	}},
	{"pma", func(ctx context.Context, t tester, s subnet, port umad.Transport) (any, error) {
		must(0, s.host(t, 5).SetCounter(pma.SymbolErrorCounter, 7))(t)
		counters, err := owned(pma.NewClient(ctx, port, nil))(t).Counters(ctx, s.addr(t, 5), 1)
		value, ok := counters.Value(pma.SymbolErrorCounter)
		return fmt.Sprint(value, ok), err
	}},
	{"fabric.Discover", func(ctx context.Context, t tester, _ subnet, port umad.Transport) (any, error) {
		return owned(fabric.NewClient(ctx, port, nil))(t).Discover(ctx)
	}},
	{"fabric.Check", func(ctx context.Context, t tester, s subnet, port umad.Transport) (any, error) {
		must(0, s.host(t, 5).SetCounter(pma.SymbolErrorCounter, 7))(t)
		findings, err := owned(fabric.NewClient(ctx, port, nil))(t).Check(ctx, nil)
		for _, f := range findings {
			if f.Fault == fabric.Silent || f.Fault == fabric.Unreadable { // its way of reporting a failed request
				return nil, errors.New(f.String())
			}
		}
		return fmt.Sprint(findings), err // without the traffic counters, which retries move
	}},
}

func (j job) truth(t *testing.T) (result any) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubnet(t, nil)
		result = must(j.run(t.Context(), t, s, s.open(t, 0, umad.Features{})))(t)
	})
	return result
}

// against fails t unless the job ends in good time, with the truth or an error.
func (j job) against(t tester, truth any, cfg fuzz.PeerConfig) (acted int, err error) {
	s := newSubnet(t, nil)
	peer := must(fuzz.NewPeer(s.open(t, 0, umad.Features{}), &cfg))(t)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	got, err := j.run(ctx, t, s, peer)
	if ctx.Err() != nil {
		t.Errorf("%s with %+v hangs: %v", j.name, cfg, err)
	} else if err == nil && !reflect.DeepEqual(got, truth) {
		t.Errorf("%s with %+v: got %v, want %v", j.name, cfg, got, truth)
	}
	return peer.Acted(), err
}

func is(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }

func abortedWith(status rmpp.Status) func(error) bool {
	return func(err error) bool {
		abort, ok := errors.AsType[*rmpp.AbortError](err)
		return ok && abort.Status == status
	}
}

// gaveUp allows for either end of a transfer being the first to lose patience.
func gaveUp(err error) bool {
	return errors.Is(err, umad.ErrTimeout) || abortedWith(rmpp.StatusTooSlow)(err) || abortedWith(rmpp.StatusTooManyRetries)(err)
}

func status(s mad.Status) error { return mad.StatusError{Status: s} }

// outcomes says how an exchange ends when the misbehavior never stops. is(nil) is success.
var outcomes = map[fuzz.Misbehavior]func(error) bool{
	fuzz.Silence: is(umad.ErrTimeout), fuzz.Busy: is(status(mad.StatusBusy)), fuzz.Refusal: is(status(mad.StatusInvalidValue)),
	fuzz.RedirectLoop: is(status(mad.StatusRedirect)), fuzz.RedirectNowhere: is(mad.ErrMalformed),
	fuzz.StaleTID: is(nil), fuzz.Replay: is(nil),
	fuzz.WrongAttribute: is(umad.ErrTimeout), fuzz.WrongMethod: is(umad.ErrTimeout), fuzz.WrongBaseVersion: is(umad.ErrTimeout),

	fuzz.WrongRMPPVersion: abortedWith(rmpp.StatusBadVersion), fuzz.WrongFirstFlag: abortedWith(rmpp.StatusBadSegment),
	fuzz.WrongLength: abortedWith(rmpp.StatusBadLength), fuzz.HugeLength: abortedWith(rmpp.StatusNoResources),
	fuzz.ShortLastSegment: abortedWith(rmpp.StatusBadLength), fuzz.EarlyLastSegment: abortedWith(rmpp.StatusBadLength),
	fuzz.BeyondWindow: is(nil), fuzz.StalledTransfer: gaveUp,
	fuzz.AbortedTransfer: abortedWith(rmpp.StatusUnspecified), fuzz.EndlessTransfer: abortedWith(rmpp.StatusNoResources),

	fuzz.ClosedWindow: gaveUp, fuzz.BackwardWindow: abortedWith(rmpp.StatusWindowTooSmall), fuzz.HugeWindow: is(nil),
	fuzz.AckOfUnsent: abortedWith(rmpp.StatusSegmentTooBig), fuzz.StoppedRequest: abortedWith(rmpp.StatusNoResources),

	fuzz.ZeroAttributeOffset: is(mad.ErrMalformed), fuzz.WrongAttributeOffset: is(mad.ErrMalformed), fuzz.TableWithoutRMPP: is(mad.ErrMalformed),
}

func TestOurClientsAgainstEveryMisbehavior(t *testing.T) {
	acted := map[fuzz.Misbehavior]int{}
	for _, j := range jobs {
		truth := j.truth(t)
		for _, m := range fuzz.AllMisbehaviors() {
			synctest.Test(t, func(t *testing.T) {
				n, err := j.against(t, truth, fuzz.PeerConfig{Misbehavior: m})
				acted[m] += n
				expected := outcomes[m]
				switch {
				case n == 0:
					expected = is(nil)
				case m == fuzz.RedirectNowhere && j.name != "pma" && !strings.HasPrefix(j.name, "sa."):
					expected = is(status(mad.StatusRedirect)) // an SMP is never redirected
				}
				if !expected(err) {
					t.Errorf("%s with %v, which acted %d times: %v", j.name, m, n, err)
				}
			})
		}
	}
	for _, m := range fuzz.AllMisbehaviors() {
		if acted[m] == 0 {
			t.Errorf("%v never acted", m)
		}
	}
}

func TestOurClientsAgainstPassingMisbehavior(t *testing.T) {
	truths := make([]any, len(jobs))
	for i, j := range jobs {
		truths[i] = j.truth(t)
	}
	rapid.Check(t, func(t *rapid.T) {
		i := rapid.IntRange(0, len(jobs)-1).Draw(t, "job")
		cfg := fuzz.PeerConfig{
			Misbehavior: rapid.SampledFrom(fuzz.AllMisbehaviors()).Draw(t, "misbehavior"),
			Skip:        rapid.IntRange(0, 150).Draw(t, "skip"), Count: rapid.IntRange(0, 5).Draw(t, "count"),
		}
		if strings.HasPrefix(jobs[i].name, "sa.") {
			cfg.Skip %= 4
		}
		rapid.SyncTest(t, func(t *rapid.T) { _, _ = jobs[i].against(t, truths[i], cfg) })
	})
}

// Under a server, the Peer reaches clients whose transport retries and reassembles.
func TestMisbehavingServerAndEveryFeatures(t *testing.T) {
	var records []sa.NodeRecord
	for lid := range mad.LID(40) {
		records = append(records, sa.NodeRecord{LID: lid + 1})
	}
	for _, features := range everyFeatures {
		for _, m := range fuzz.AllMisbehaviors() {
			synctest.Test(t, func(t *testing.T) {
				s := newSubnet(t, nil)
				peer := must(fuzz.NewPeer(s.open(t, 7, umad.Features{}), &fuzz.PeerConfig{Misbehavior: m}))(t)
				owned(sa.NewServer(t.Context(), peer, &sa.ServerConfig{Handlers: []sa.Handler{sa.HandleGet(sa.SliceSource(records))}}))(t)
				serveTally(t, peer, umad.Config{})
				port := s.open(t, 0, features)
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
				defer cancel()

				got, tableErr := nodeTable(ctx, owned(sa.NewClient(ctx, port, &sa.Config{Agent: limited, Addr: s.addr(t, 7)}))(t))
				if tableErr == nil && !slices.Equal(got, records) {
					t.Errorf("%v, %+v: a wrong table of %d records", m, features, len(got))
				}
				tallyErr := tally{Name: 1, Sent: 5000, Asked: 5000}.do(ctx, t, owned(umad.NewAgent(ctx, port, tallyClient, &limited))(t), s.addr(t, 7))
				harmless := outcomes[m](nil)
				if err := errors.Join(tableErr, tallyErr); ctx.Err() != nil || peer.Acted() == 0 || err == nil && !harmless {
					t.Errorf("%v, %+v: acted %d times: %v", m, features, peer.Acted(), err)
				}
			})
		}
	}
}

func TestPeerSkipsAndCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSubnet(t, nil)
		peer := must(fuzz.NewPeer(s.open(t, 0, umad.Features{}), &fuzz.PeerConfig{Misbehavior: fuzz.Refusal, Skip: 1, Count: 2}))(t)
		c := owned(smp.NewClient(t.Context(), peer, nil))(t)
		for i, refused := range []bool{false, true, true, false} {
			if _, err := smp.Get[smp.NodeInfo](t.Context(), c, smp.Direct(1), 0); (err != nil) != refused {
				t.Errorf("request %d: %v", i, err)
			}
		}
	})
}

func TestPeerRefusesBadSettings(t *testing.T) {
	s := newSubnet(t, nil)
	for _, cfg := range []fuzz.PeerConfig{{Misbehavior: 200}, {Skip: -1}, {Count: -1}} {
		if _, err := fuzz.NewPeer(s.open(t, 0, umad.Features{}), &cfg); err == nil {
			t.Errorf("%+v was accepted", cfg)
		}
	}
	peer := must(fuzz.NewPeer(s.open(t, 0, umad.Features{RMPP: true}), nil))(t)
	if _, err := peer.Bind(t.Context(), tallyClient); err == nil || !strings.Contains(err.Error(), "Features") {
		t.Errorf("Bind over a transport with RMPP: %v", err)
	}
}

func TestIdlePeerIsAConformingTransport(t *testing.T) {
	transporttest.Run(t, &transporttest.Config{Synctest: true, Races: 100, Open: func(t *testing.T) transporttest.Pair {
		s := newSubnet(t, nil)
		idle := func(host int) umad.Transport {
			return must(fuzz.NewPeer(s.open(t, host, umad.Features{}), &fuzz.PeerConfig{Skip: 1 << 30}))(t)
		}
		return transporttest.Pair{
			Client: idle(0), Server: idle(7), ServerAddr: s.addr(t, 7),
			Raise: func(ev umad.Event) { must(0, s.host(t, 0).Raise(ev))(t) },
		}
	}})
}
