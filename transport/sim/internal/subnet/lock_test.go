package subnet

import (
	"context"
	"errors"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/host"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

func startManager(t *testing.T) *Manager {
	topology, err := fabric.FatTree(4, nil)
	if err != nil {
		t.Fatal(err)
	}
	f := wire.New(topology, false, nil)
	agents := device.New(f)
	hosts := host.New(f, agents)
	m, err := New(f, agents, &Config{Open: func(p *wire.Port) umad.Transport { return hosts.Open(p, umad.Features{}) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		f.Close()
		m.Close()
	})
	return m
}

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
	m := startManager(t)
	if paths := unplugAmid(t, m, m.pathRecords); len(paths) != 14*14 {
		t.Errorf("%d paths between 14 ports", len(paths))
	}

	m = startManager(t)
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
