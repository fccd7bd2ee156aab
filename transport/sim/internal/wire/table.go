package wire

import (
	"math"
	"math/bits"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// LFTBlockSize is the number of entries that one SMP reads or writes.
const LFTBlockSize = 64

// A Router gives the entries that the built-in SM would have written, so that a large fabric need
// not store them. It keeps state, so the fabric's one is called with the fabric locked.
type Router interface {
	// Route returns the entry for dlid of the switch with the given index, or smp.NoPort.
	Route(sw uint16, dlid mad.LID) mad.PortNum
}

// A ForwardingTable is a switch's linear table. It stores only the entries that were written to it.
type ForwardingTable struct {
	blocks []*tableBlock
	Top    mad.LID // the highest LID that it forwards
	Routed bool    // the Router gives the other entries
}

// A tableBlock is replaced and never changed, so that copies of a table can share it.
type tableBlock struct {
	ports           [LFTBlockSize]mad.PortNum
	written, pinned uint64 // a bit for each entry
}

// Clone returns a table that later changes do not reach.
func (t *ForwardingTable) Clone() ForwardingTable {
	return ForwardingTable{slices.Clone(t.blocks), t.Top, t.Routed}
}

// IsRoutedUpTo reports whether the Router gives every entry, and the switch forwards the LIDs up to top.
func (t *ForwardingTable) IsRoutedUpTo(top mad.LID) bool {
	return t.Routed && t.Top >= top && !slices.ContainsFunc(t.blocks, func(b *tableBlock) bool { return b != nil && b.written != 0 })
}

// NextHop returns the port by which the switch with the given index forwards dlid, or smp.NoPort.
func (t *ForwardingTable) NextHop(r Router, sw uint16, dlid mad.LID) mad.PortNum {
	if dlid == 0 || dlid > t.Top {
		return smp.NoPort
	}
	return t.entry(r, sw, dlid)
}

func (t *ForwardingTable) entry(r Router, sw uint16, dlid mad.LID) mad.PortNum {
	if number, i := int(dlid/LFTBlockSize), dlid%LFTBlockSize; number < len(t.blocks) {
		if b := t.blocks[number]; b != nil && b.written>>i&1 != 0 {
			return b.ports[i]
		}
	}
	if !t.Routed {
		return smp.NoPort
	}
	return r.Route(sw, dlid)
}

// Block returns a block as an SMP reads it.
func (t *ForwardingTable) Block(r Router, sw uint16, number int) (block smp.LinearForwardingTable) {
	for i := range block.Ports {
		block.Ports[i] = t.entry(r, sw, mad.LID(number*LFTBlockSize+i))
	}
	return block
}

// SetBlock writes a block as an SMP does, over any entries that were pinned.
func (t *ForwardingTable) SetBlock(number int, ports *[LFTBlockSize]mad.PortNum) {
	*t.replace(number) = tableBlock{ports: *ports, written: math.MaxUint64}
}

// Pin writes entries from first on that Reroute leaves alone, and raises Top to cover them.
func (t *ForwardingTable) Pin(first mad.LID, ports []mad.PortNum) {
	var b *tableBlock
	for i, port := range ports {
		lid := first + mad.LID(i)
		if b == nil || lid%LFTBlockSize == 0 {
			b = t.replace(int(lid / LFTBlockSize))
		}
		b.ports[lid%LFTBlockSize] = port
		b.pinned |= 1 << (lid % LFTBlockSize)
		b.written |= b.pinned
		t.Top = max(t.Top, lid)
	}
}

// Unpin forgets the entries that were pinned.
func (t *ForwardingTable) Unpin() {
	for number, b := range t.blocks {
		if b != nil && b.pinned != 0 {
			b = t.replace(number)
			b.written, b.pinned = b.written&^b.pinned, 0
		}
	}
}

// replace puts a copy of a block in its place, and returns the copy.
func (t *ForwardingTable) replace(number int) *tableBlock {
	for len(t.blocks) <= number {
		t.blocks = append(t.blocks, nil)
	}
	b := new(tableBlock)
	if old := t.blocks[number]; old != nil {
		*b = *old
	}
	t.blocks[number] = b
	return b
}

// Reroute hands every entry that is not pinned to the Router, whose highest LID is top.
func (t *ForwardingTable) Reroute(top mad.LID) {
	t.Routed, t.Top = true, top
	for number, b := range t.blocks {
		switch {
		case b == nil:
			continue
		case b.pinned == 0:
			t.blocks[number] = nil
			continue
		case b.written != b.pinned:
			t.replace(number).written = b.pinned
		}
		t.Top = max(t.Top, mad.LID(number*LFTBlockSize+bits.Len64(b.pinned)-1))
	}
}
