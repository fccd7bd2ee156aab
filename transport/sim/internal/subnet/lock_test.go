package subnet

import (
	"context"
	"errors"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/lab/torus"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

// unplugAmid pulls a host's cable after the first record, which would deadlock if the query held the lock.
func unplugAmid[R any](t *testing.T, m *Manager, source func(context.Context, *sa.Request[R], func(*R) bool) error) (records []R) {
	req := &sa.Request[R]{From: umad.Addr{LID: 1}, Method: mad.MethodGetTable, Limit: 1000}
	err := source(t.Context(), req, func(r *R) bool {
		if records = append(records, *r); len(records) > 1 {
			return true
		}
		return m.fabric.Change(func() error {
			p := m.byLID(8)
			p.Unplugged, p.Peer.Unplugged = true, true
			m.fabric.Retrain(p)
			if m.byLID(8) != nil {
				return errors.New("the port is still in the subnet")
			}
			return nil
		}) == nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestLongQueriesLeaveTheFabricFreeAndShowOneMoment(t *testing.T) {
	m := startManager(t, must(fabric.FatTree(4, nil)))
	if paths := unplugAmid(t, m, m.pathRecords); len(paths) != 14*14 {
		t.Errorf("%d paths between 14 ports", len(paths))
	}

	m = startManager(t, must(fabric.FatTree(4, nil)))
	tables := unplugAmid(t, m, m.linearRecords)
	if len(tables) != 6 {
		t.Errorf("%d blocks for 6 switches", len(tables))
	}
	for _, r := range tables {
		if port := r.LinearForwardingTable.Ports[8]; port > 4 {
			t.Errorf("switch %v forwards the LID that left later to port %d", r.LID, port)
		}
	}
}

func TestOneHostsPathsOnALargeTorusTakeNoLockAndFewSearches(t *testing.T) {
	const switches = 24 * 24 * 24
	m := startManager(t, torus.New(24, 24, 24))
	lid := m.fabric.Nodes[switches+5000].Ports[0].LID
	for _, q := range []sa.PathQuery{{SLID: &lid}, {DLID: &lid}} {
		paths, locked := 0, 0
		req := &sa.Request[sa.PathRecord]{From: umad.Addr{LID: lid}, Method: mad.MethodGetTable, Query: q.Template(), Limit: 1 << 20}
		err := m.pathRecords(t.Context(), req, func(r *sa.PathRecord) bool {
			if r.Reversible {
				paths++
			}
			if m.fabric.TryLock() {
				m.fabric.Unlock()
			} else {
				locked++
			}
			return true
		})
		if searches := m.routes.searches(); err != nil || paths != 2*switches || locked > 0 || searches > layers+1 {
			t.Errorf("%d paths, %d of them under the lock, with %d searches: %v", paths, locked, searches, err)
		}
	}
}

// A table gives up the lock as it goes. If a sweep gets in, the rest would be of another subnet.
func TestALongTableIsOfOneSweep(t *testing.T) {
	m := startManager(t, must(fabric.FatTree(4, nil)))
	for _, sweep := range []bool{false, true} {
		ports := 0
		source := tableSource(m, portTable[sa.NodeRecord]{
			lid: func(*sa.Masked[sa.NodeRecord]) mad.LID { return 0 },
			emit: func(_ *wire.Port, out *output[sa.NodeRecord]) {
				for range recordsPerTurn {
					out.add(sa.NodeRecord{})
				}
				if ports++; sweep {
					m.sweep()
				}
			},
		})
		err := source(t.Context(), &sa.Request[sa.NodeRecord]{From: umad.Addr{LID: 1}}, func(*sa.NodeRecord) bool { return true })
		if sweep && (ports != 1 || !errors.Is(err, mad.StatusError{Status: mad.StatusBusy})) || !sweep && (ports != 14 || err != nil) {
			t.Errorf("with a sweep: %v. Listed %d ports: %v", sweep, ports, err)
		}
	}
}
