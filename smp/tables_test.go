package smp_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

func TestLinearRoutes(t *testing.T) {
	for _, size := range []int{1, 63, 64, 65, 700} {
		n := newNode().put(0, &smp.SwitchInfo{LinearFDBCap: 700, LinearFDBTop: 300, PortStateChange: true})
		c, ports := n.client(t), make([]mad.PortNum, size)
		for i := range ports {
			ports[i] = mad.PortNum(129 + i%100)
		}
		must(t, c.SetLinearRoutes(t.Context(), here, ports))
		last := n.data[slot{0x19, uint32((size - 1) / 64)}]
		if len(n.sets) != (size+63)/64+1 || n.data[slot{0x12, 0}][11] != 0 || last[(size-1)%64] != byte(ports[size-1]) || size%64 != 0 && last[63] != 255 {
			t.Errorf("%d LIDs: set %v, ending in %x", size, n.sets, last)
		}
		if got, err := c.LinearRoutes(t.Context(), here); err != nil || !slices.Equal(got, ports) {
			t.Errorf("%d LIDs: read %v, %v", size, got, err)
		}
	}
}

func TestTableIsWholeOrAnError(t *testing.T) {
	for lost := range uint32(6) {
		synctest.Test(t, func(t *testing.T) {
			n := newNode().put(0, &smp.SwitchInfo{LinearFDBCap: 6 * 64, LinearFDBTop: 0xffff})
			for block := range uint32(6) {
				n.put(block, &smp.LinearForwardingTable{})
			}
			n.silent[slot{0x19, lost}] = true
			if got, err := n.client(t).LinearRoutes(t.Context(), here); got != nil || !errors.Is(err, umad.ErrTimeout) {
				t.Errorf("block %d lost: %d entries, %v", lost, len(got), err)
			}
		})
	}
}

func TestBadTableWritesNothing(t *testing.T) {
	n := newNode().put(0, &smp.NodeInfo{NodeType: smp.CA, NumPorts: 2, LocalPortNum: 1, PartitionCap: 2}).
		put(0, &smp.SwitchInfo{LinearFDBCap: 64}).put(1, &smp.PortInfo{VLArbitrationLowCap: 8, VLArbitrationHighCap: 8})
	c, ctx := n.client(t), t.Context()
	for i, err := range []error{
		c.SetLinearRoutes(ctx, here, make([]mad.PortNum, 65)),
		c.SetPKeys(ctx, here, 1, make([]mad.PKey, 3)),
		c.SetPKeys(ctx, here, 2, nil), // the adapter would change port 1
		c.SetPKeys(ctx, here, 3, nil),
		c.SetVLWeights(ctx, here, 1, nil, make([]smp.VLWeight, 9)),
		c.SetVLWeights(ctx, here, 1, nil, []smp.VLWeight{{VL: 16}}),
	} {
		if err == nil || n.sets != nil {
			t.Errorf("case %d: set %v, %v", i, n.sets, err)
		}
	}
}

func TestPortTables(t *testing.T) {
	n := newNode().put(0, &smp.NodeInfo{NodeType: smp.Switch, NumPorts: 254, PartitionCap: 8}).
		put(0, &smp.SwitchInfo{PartitionEnforcementCap: 33, RandomFDBCap: 17}).
		put(0, &smp.PortInfo{GUIDCap: 9}).put(200, &smp.PortInfo{VLArbitrationLowCap: 33, VLArbitrationHighCap: 1}).
		put(0, &smp.GUIDInfo{}).put(1, &smp.GUIDInfo{GUIDs: [8]mad.GUID{5, 6}}).
		put(0, &smp.RandomForwardingTable{}).put(1, &smp.RandomForwardingTable{Entries: [16]smp.RandomRoute{{LID: 3}}})
	c, ctx := n.client(t), t.Context()
	must(t, c.SetPKeys(ctx, here, 200, []mad.PKey{0x8001, 0xffff}))
	must(t, c.SetPKeys(ctx, here, 0, nil))
	must(t, c.SetVLWeights(ctx, here, 200, []smp.VLWeight{32: {VL: 1, Weight: 2}}, []smp.VLWeight{{VL: 3, Weight: 4}}))
	for _, at := range []slot{{0x16, 0xc80000}, {0x16, 0xc80001}, {0x16, 0}, {0x18, 0x100c8}, {0x18, 0x200c8}, {0x18, 0x300c8}} {
		if !slices.Contains(n.sets, at) || len(n.sets) != 6 {
			t.Errorf("set %v, want %v among six", n.sets, at)
		}
	}
	keys, keysErr := c.PKeys(ctx, here, 200)
	low, high, weightsErr := c.VLWeights(ctx, here, 200)
	guids, guidsErr := c.GUIDs(ctx, here)
	routes, routesErr := c.RandomRoutes(ctx, here)
	must(t, errors.Join(keysErr, weightsErr, guidsErr, routesErr))
	if diff := cmp.Diff([]mad.PKey{0x8001, 0xffff, 32: 0}, keys) + cmp.Diff([]mad.GUID{8: 5}, guids) +
		cmp.Diff([]smp.VLWeight{32: {VL: 1, Weight: 2}}, low) + cmp.Diff([]smp.VLWeight{{VL: 3, Weight: 4}}, high) +
		cmp.Diff([]smp.RandomRoute{16: {LID: 3}}, routes); diff != "" {
		t.Error(diff)
	}
}

func TestMulticastRoutes(t *testing.T) {
	first := map[mad.LID][]mad.PortNum{0xc000: {0, 15, 254}}
	for top, want := range map[mad.LID]map[mad.LID][]mad.PortNum{
		0: {0xc000: first[0xc000], 0xc021: {81}}, 0xc020: first, 0xbfff: {},
	} {
		n := newNode().put(0, &smp.NodeInfo{NumPorts: 254}).put(0, &smp.SwitchInfo{MulticastFDBCap: 40, MulticastFDBTop: top})
		for position := range uint32(16) {
			n.put(position<<28, &smp.MulticastForwardingTable{}).put(position<<28|1, &smp.MulticastForwardingTable{})
		}
		n.put(0, &smp.MulticastForwardingTable{PortMasks: [32]uint16{0x8001}}).
			put(15<<28, &smp.MulticastForwardingTable{PortMasks: [32]uint16{0xc000}}).
			put(5<<28|1, &smp.MulticastForwardingTable{PortMasks: [32]uint16{1: 2}})
		got, err := n.client(t).MulticastRoutes(t.Context(), here)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("top %#x: %v\n%s", uint16(top), err, diff)
		}
	}
}
