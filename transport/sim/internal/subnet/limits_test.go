package subnet

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// These tests call the SA's handlers directly, as that many round trips would take seconds. Their
// numbers are those of docs/simulator.md.

func call[R any](m *Manager, handler func(*wire.Port, *sa.Request[R]) (R, error), from mad.LID, method mad.Method, q sa.Query[R]) error {
	_, err := update(m, handler)(context.Background(), &sa.Request[R]{From: umad.Addr{LID: from, QP: 1}, Method: method, Query: q.Template()})
	return err
}

// fill expects add to succeed as often as the limit allows and then be refused, except for a repeat.
func fill(t *testing.T, limit int, add func(i int) error) {
	t.Helper()
	for i := range limit {
		if err := add(i); err != nil {
			t.Fatalf("number %d: %v", i, err)
		}
	}
	if beyond, repeat := add(limit), add(0); !errors.Is(beyond, sa.ErrNoResources) || repeat != nil {
		t.Fatalf("one more gave %v, and a repeat %v", beyond, repeat)
	}
}

func TestMembershipsRunOut(t *testing.T) {
	const limit, groups = 262_144, 1000
	m := startManager(t, must(fabric.FatTree(24, nil)))
	change := func(handler func(*wire.Port, *sa.Request[sa.MCMemberRecord]) (sa.MCMemberRecord, error), i int) error {
		lid := mad.LID(1 + i/groups)
		return call(m, handler, lid, mad.MethodSet, sa.MCMemberQuery{
			MGID: new(mad.NewGID(0xff12<<48, mad.GUID(i%groups))), PortGID: new(m.byLID(lid).GID()), JoinState: new(sa.JoinFullMember),
			QKey: new(mad.QKey), PKey: new(mad.DefaultPKey), SL: new(mad.SL), FlowLabel: new(uint32), TClass: new(uint8),
		})
	}
	fill(t, limit, func(i int) error { return change(m.join, i) })
	if err := errors.Join(change(m.leave, 7), change(m.join, limit)); err != nil {
		t.Errorf("after one has left: %v", err)
	}
}

func TestServicesRunOut(t *testing.T) {
	const limit = 16_384
	synctest.Test(t, func(t *testing.T) {
		m := startManager(t, must(fabric.FatTree(4, nil)))
		register := func(i int) error {
			return call(m, m.registerService, 1, mad.MethodSet, sa.ServiceQuery{ServiceID: new(uint64(i)), ServiceGID: new(mad.GID), ServiceLease: new(uint32(1 + i))})
		}
		fill(t, limit, register)
		time.Sleep(time.Second)
		if err := register(limit); err != nil {
			t.Errorf("after a lease has run out: %v", err)
		}
	})
}

func subscribeTo(m *Manager, from mad.LID, trap mad.Trap, producer mad.Producer, subscribe uint8) error {
	return call(m, m.setInformInfo, from, mad.MethodSet, sa.Masked[mad.InformInfo]{Record: mad.InformInfo{
		LIDRangeBegin: mad.PermissiveLID, IsGeneric: 1, Subscribe: subscribe, Type: mad.AnyNoticeType, TrapNumber: trap, QPN: 1, ProducerType: producer,
	}})
}

func TestSubscriptionsRunOut(t *testing.T) {
	const limit = 65_536
	m := startManager(t, must(fabric.FatTree(4, nil)))
	fill(t, limit, func(i int) error { return subscribeTo(m, mad.LID(1+i%8), 1, mad.Producer(i), 1) })
	if err := errors.Join(subscribeTo(m, 1, 1, 0, 0), subscribeTo(m, 1, 1, limit, 1)); err != nil {
		t.Errorf("after one has ended: %v", err)
	}
}

func TestReportsBeyondTheBacklogAreDropped(t *testing.T) {
	const limit = 65_536
	synctest.Test(t, func(t *testing.T) {
		m := startManager(t, must(fabric.FatTree(4, nil)))
		if err := subscribeTo(m, 1, mad.AnyTrap, mad.AnyProducer, 1); err != nil {
			t.Fatal(err)
		}
		m.fabric.Lock()
		defer m.fabric.Unlock()
		for range limit + 10 {
			m.announcePort(smp.TrapGIDInService, m.port)
			m.sendReports()
		}
		m.fabric.Flush()
		if s := m.subscriptions.subscribers.get(m.byLID(1)); s.backlog.Size != limit || len(m.requests.waiting) != 1 {
			t.Errorf("%d Reports wait behind %d", s.backlog.Size, len(m.requests.waiting))
		}
	})
}

func TestReportsThatWaitEndWithTheirSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startManager(t, must(fabric.FatTree(4, nil)))
		err := errors.Join(
			subscribeTo(m, 1, smp.TrapGIDInService, mad.AnyProducer, 1),
			subscribeTo(m, 1, smp.TrapGIDOutOfService, mad.AnyProducer, 1),
			m.fabric.Change(func() error {
				for _, trap := range []mad.Trap{smp.TrapGIDInService, smp.TrapGIDInService, smp.TrapGIDOutOfService} {
					m.announcePort(trap, m.port)
				}
				m.sendReports()
				return nil
			}),
			subscribeTo(m, 1, smp.TrapGIDInService, mad.AnyProducer, 0),
		)
		time.Sleep(time.Minute)
		m.fabric.Lock()
		defer m.fabric.Unlock()
		if sent := m.requests.sent[m.byLID(1)]; err != nil || sent != 2 {
			t.Errorf("%d Reports were sent, want the one that had left and the other subscription's: %v", sent, err)
		}
	})
}
