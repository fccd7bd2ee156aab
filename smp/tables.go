package smp

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibwire/ibwire/mad"
)

// blocksInFlight is low because a switch's queue of SMPs is shallow and drops silently.
const blocksInFlight = 4

// eachBlock calls f for blocks 0 to n-1, a few at a time, until one fails.
func eachBlock(ctx context.Context, n int, f func(ctx context.Context, block int) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		next    atomic.Int32
		workers sync.WaitGroup
		once    sync.Once
		first   error
	)
	for range min(n, blocksInFlight) {
		workers.Go(func() {
			for block := int(next.Add(1)) - 1; block < n; block = int(next.Add(1)) - 1 {
				if err := f(ctx, block); err != nil {
					once.Do(func() { first = err; cancel() })
					return
				}
			}
		})
	}
	workers.Wait()
	return first
}

// A table is a run of blocks of attribute T, each with entries of type E.
type table[T, E any, P mad.Ptr[T]] struct {
	size     int // entries
	entries  func(*T) []E
	modifier func(block int) uint32
}

func (t table[T, E, P]) perBlock() int { return len(t.entries(new(T))) }

func (t table[T, E, P]) read(ctx context.Context, c *Client, r Route) ([]E, error) {
	all, n := make([]E, t.size), t.perBlock()
	err := eachBlock(ctx, (t.size+n-1)/n, func(ctx context.Context, block int) error {
		value, err := Get[T, P](ctx, c, r, t.modifier(block))
		copy(all[block*n:], t.entries(&value))
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// write sets the whole table to entries, followed by empty ones.
func (t table[T, E, P]) write(ctx context.Context, c *Client, r Route, entries []E, empty E) error {
	if err := t.check(entries); err != nil {
		return err
	}
	n := t.perBlock()
	return eachBlock(ctx, (t.size+n-1)/n, func(ctx context.Context, block int) error {
		_, err := Set[T, P](ctx, c, r, t.modifier(block), t.block(entries, block, empty))
		return err
	})
}

func (t table[T, E, P]) block(entries []E, block int, empty E) T {
	var value T
	slots := t.entries(&value)
	for i := copy(slots, entries[min(block*len(slots), len(entries)):]); i < len(slots); i++ {
		slots[i] = empty
	}
	return value
}

// check finds what would stop a write half-way.
func (t table[T, E, P]) check(entries []E) error {
	if len(entries) > t.size {
		return fmt.Errorf("%d entries do not fit in a %s of %d", len(entries), P(new(T)).Schema().Name, t.size)
	}
	var empty E
	for block := 0; block*t.perBlock() < len(entries); block++ {
		value := t.block(entries, block, empty)
		if _, err := P(&value).AppendBinary(nil); err != nil {
			return err
		}
	}
	return nil
}

func blockNumber(block int) uint32 { return uint32(block) }

// nodeWithPort checks that the tables of port can be reached through r. An adapter
// ignores the port in a modifier, and would answer for the wrong one.
func (c *Client) nodeWithPort(ctx context.Context, r Route, port mad.PortNum) (NodeInfo, error) {
	node, err := Get[NodeInfo](ctx, c, r, 0)
	switch {
	case err != nil:
	case uint8(port) > node.NumPorts:
		err = fmt.Errorf("node %v has no port %d, only %d", node.NodeGUID, port, node.NumPorts)
	case node.NodeType != Switch && port != 0 && port != node.LocalPortNum:
		err = fmt.Errorf("route %v enters node %v by port %d, so cannot reach the tables of its port %d", r, node.NodeGUID, node.LocalPortNum, port)
	}
	return node, err
}

func (c *Client) pKeyTable(ctx context.Context, r Route, port mad.PortNum) (t table[PKeyTable, mad.PKey, *PKeyTable], err error) {
	node, err := c.nodeWithPort(ctx, r, port)
	t.size = int(node.PartitionCap)
	if node.NodeType != Switch {
		port = 0
	} else if err == nil && port != 0 {
		var info SwitchInfo
		info, err = Get[SwitchInfo](ctx, c, r, 0)
		t.size = int(info.PartitionEnforcementCap)
	}
	t.entries = func(b *PKeyTable) []mad.PKey { return b.PKeys[:] }
	t.modifier = func(block int) uint32 { return uint32(port)<<16 | uint32(block) }
	return t, err
}

// PKeys reads a port's whole P_Key table, by index. On an adapter, port must be
// the one that r enters by, or 0.
func (c *Client) PKeys(ctx context.Context, r Route, port mad.PortNum) ([]mad.PKey, error) {
	t, err := c.pKeyTable(ctx, r, port)
	if err != nil {
		return nil, err
	}
	return t.read(ctx, c, r)
}

// SetPKeys replaces the table that [Client.PKeys] reads, and empties the slots
// after keys. If a request fails, some blocks may have been written.
func (c *Client) SetPKeys(ctx context.Context, r Route, port mad.PortNum, keys []mad.PKey) error {
	t, err := c.pKeyTable(ctx, r, port)
	if err != nil {
		return err
	}
	return t.write(ctx, c, r, keys, 0)
}

// GUIDs reads the whole GUID table of the port at r, by index. Empty slots are 0.
func (c *Client) GUIDs(ctx context.Context, r Route) ([]mad.GUID, error) {
	info, err := Get[PortInfo](ctx, c, r, 0)
	if err != nil {
		return nil, err
	}
	entries := func(b *GUIDInfo) []mad.GUID { return b.GUIDs[:] }
	return table[GUIDInfo, mad.GUID, *GUIDInfo]{int(info.GUIDCap), entries, blockNumber}.read(ctx, c, r)
}

type vlTable = table[VLArbitrationTable, VLWeight, *VLArbitrationTable]

func (c *Client) vlTables(ctx context.Context, r Route, port mad.PortNum) (low, high vlTable, err error) {
	if _, err := c.nodeWithPort(ctx, r, port); err != nil {
		return low, high, err
	}
	info, err := Get[PortInfo](ctx, c, r, uint32(port))
	from := func(firstBlock int, size uint8) vlTable {
		return vlTable{
			size:     min(int(size), 64), // two blocks
			entries:  func(b *VLArbitrationTable) []VLWeight { return b.Entries[:] },
			modifier: func(block int) uint32 { return uint32(firstBlock+block)<<16 | uint32(port) },
		}
	}
	return from(1, info.VLArbitrationLowCap), from(3, info.VLArbitrationHighCap), err
}

// VLWeights reads a port's arbitration tables of low and high priority. On an
// adapter, port must be the one that r enters by, or 0.
func (c *Client) VLWeights(ctx context.Context, r Route, port mad.PortNum) (low, high []VLWeight, err error) {
	lowTable, highTable, err := c.vlTables(ctx, r, port)
	if err == nil {
		low, err = lowTable.read(ctx, c, r)
	}
	if err == nil {
		high, err = highTable.read(ctx, c, r)
	}
	if err != nil {
		return nil, nil, err
	}
	return low, high, nil
}

// SetVLWeights replaces the tables that [Client.VLWeights] reads, and gives the
// remaining slots weight 0. If a request fails, some blocks may have been written.
func (c *Client) SetVLWeights(ctx context.Context, r Route, port mad.PortNum, low, high []VLWeight) error {
	lowTable, highTable, err := c.vlTables(ctx, r, port)
	if err == nil {
		err = highTable.check(high)
	}
	if err == nil {
		err = lowTable.write(ctx, c, r, low, VLWeight{})
	}
	if err == nil {
		err = highTable.write(ctx, c, r, high, VLWeight{})
	}
	return err
}

func linearTable(size int) table[LinearForwardingTable, mad.PortNum, *LinearForwardingTable] {
	entries := func(b *LinearForwardingTable) []mad.PortNum { return b.Ports[:] }
	return table[LinearForwardingTable, mad.PortNum, *LinearForwardingTable]{size, entries, blockNumber}
}

func (s *SwitchInfo) linearCapacity() int { return min(int(s.LinearFDBCap), int(mad.MaxUnicastLID)+1) }

// LinearRoutes reads a switch's exit port for each LID up to its LinearFDBTop.
// A LID with no route has [NoPort].
func (c *Client) LinearRoutes(ctx context.Context, r Route) ([]mad.PortNum, error) {
	info, err := Get[SwitchInfo](ctx, c, r, 0)
	if err != nil {
		return nil, err
	}
	return linearTable(min(int(info.LinearFDBTop)+1, info.linearCapacity())).read(ctx, c, r)
}

// SetLinearRoutes replaces the table that [Client.LinearRoutes] reads, and then
// makes its last LID the LinearFDBTop. If a request fails, some blocks may have
// been written.
func (c *Client) SetLinearRoutes(ctx context.Context, r Route, ports []mad.PortNum) error {
	info, err := Get[SwitchInfo](ctx, c, r, 0)
	if err != nil {
		return err
	}
	t := linearTable(min(max(len(ports), 1), info.linearCapacity()))
	if err := t.write(ctx, c, r, ports, NoPort); err != nil {
		return err
	}
	if top := mad.LID(max(t.size-1, 0)); top != info.LinearFDBTop {
		info.LinearFDBTop, info.PortStateChange = top, false
		_, err = Set(ctx, c, r, 0, info)
	}
	return err
}

// RandomRoutes reads a switch's whole random forwarding table, with the entries
// that are not Valid. It is empty on a switch that has a linear table.
func (c *Client) RandomRoutes(ctx context.Context, r Route) ([]RandomRoute, error) {
	info, err := Get[SwitchInfo](ctx, c, r, 0)
	if err != nil {
		return nil, err
	}
	entries := func(b *RandomForwardingTable) []RandomRoute { return b.Entries[:] }
	return table[RandomForwardingTable, RandomRoute, *RandomForwardingTable]{int(info.RandomFDBCap), entries, blockNumber}.read(ctx, c, r)
}

// MulticastRoutes reads a switch's exit ports, in order, for each multicast LID
// that has any. It stops at MulticastFDBTop if the switch has one.
func (c *Client) MulticastRoutes(ctx context.Context, r Route) (map[mad.LID][]mad.PortNum, error) {
	node, err := Get[NodeInfo](ctx, c, r, 0)
	if err != nil {
		return nil, err
	}
	info, err := Get[SwitchInfo](ctx, c, r, 0)
	if err != nil {
		return nil, err
	}
	t := table[MulticastForwardingTable, uint16, *MulticastForwardingTable]{
		size:    min(int(info.MulticastFDBCap), int(mad.PermissiveLID-mad.MinMulticastLID)),
		entries: func(b *MulticastForwardingTable) []uint16 { return b.PortMasks[:] },
	}
	if top := info.MulticastFDBTop; top >= mad.MaxUnicastLID { // that LID itself means "none"
		t.size = min(t.size, int(top-mad.MaxUnicastLID))
	}
	routes := map[mad.LID][]mad.PortNum{}
	for ports := range slices.Chunk(portsOf(node), 16) {
		t.modifier = func(block int) uint32 { return uint32(ports[0]/16)<<28 | uint32(block) }
		masks, err := t.read(ctx, c, r)
		if err != nil {
			return nil, err
		}
		for i, mask := range masks {
			for bit, port := range ports {
				if lid := mad.MinMulticastLID + mad.LID(i); mask>>bit&1 != 0 {
					routes[lid] = append(routes[lid], port)
				}
			}
		}
	}
	return routes, nil
}

// portsOf returns the ports of a switch, port 0 first.
func portsOf(node NodeInfo) []mad.PortNum {
	ports := make([]mad.PortNum, int(node.NumPorts)+1)
	for i := range ports {
		ports[i] = mad.PortNum(i)
	}
	return ports
}
