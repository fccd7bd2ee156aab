package sim

import (
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

const (
	guidBlockSize    = 8
	mftBlockSize     = 32
	portsPerPosition = 16 // of a multicast table
	vlArbCap         = 8
	vlArbLowBlock    = 1
	vlArbHighBlock   = 3
)

func blocksFor(entries, blockSize int) int { return (entries + blockSize - 1) / blockSize }

// readBlock copies a block of a table whose trailing zeros are left out.
func readBlock[T any](block, table []T, number int) {
	copy(block, table[min(number*len(block), len(table)):])
}

// withBlock returns a copy of such a table with one block replaced, as far as its capacity goes.
func withBlock[T any](table []T, capacity int, block []T, number int) []T {
	full := make([]T, capacity)
	copy(full, table)
	copy(full[number*len(block):], block)
	return full
}

func (p *port) pkeyBlock(number int) (block smp.PKeyTable) {
	readBlock(block.PKeys[:], p.pkeys(), number)
	return block
}

func servePKeyTable(r *request) mad.Status {
	p, number := r.switchPort(r.modifier>>16), int(r.modifier&0xffff)
	if p == nil || number >= blocksFor(p.pkeyCap(), pkeyBlockSize) {
		return mad.StatusInvalidValue
	}
	var block smp.PKeyTable
	if r.isSet && block.UnmarshalBinary(r.data) == nil {
		p.setPKeys(withBlock(p.pkeys(), p.pkeyCap(), block.PKeys[:], number))
	}
	block = p.pkeyBlock(number)
	return encoded(block.AppendBinary(r.blank()))
}

func (p *port) guidBlock(number int) (block smp.GUIDInfo) {
	var table [guidCap]mad.GUID
	table[0] = p.guid
	copy(table[1:], p.aliases())
	readBlock(block.GUIDs[:], table[:], number)
	return block
}

// setGUIDBlock writes a block of an end port's GUIDs, except for the port's own.
func (f *Fabric) setGUIDBlock(p *port, number int, block *smp.GUIDInfo) {
	table := withBlock(append([]mad.GUID{p.guid}, p.aliases()...), p.guidCap(), block.GUIDs[:], number)
	aliases := trimZeros(table[1:])
	if slices.Equal(aliases, p.aliases()) {
		return
	}
	for _, old := range p.aliases() {
		if f.guidIndex()[old] == p {
			delete(f.byGUID, old)
		}
	}
	p.change().aliases = aliases
	f.guidIndex()
	f.indexGUIDs(p)
	p.notify(umad.EventGIDChange)
}

func (f *Fabric) serveGUIDInfo(r *request) mad.Status {
	p := r.in.endPort()
	if r.modifier >= uint32(blocksFor(p.guidCap(), guidBlockSize)) {
		return mad.StatusInvalidValue
	}
	var block smp.GUIDInfo
	if r.isSet && block.UnmarshalBinary(r.data) == nil {
		f.setGUIDBlock(p, int(r.modifier), &block)
	}
	block = p.guidBlock(int(r.modifier))
	return encoded(block.AppendBinary(r.blank()))
}

// slToVL returns the lanes of packets that come in by one port and leave by p.
func (p *port) slToVL(in mad.PortNum) smp.SLtoVLMappingTable {
	if p.detail != nil {
		if table, ok := p.detail.slToVL[in]; ok {
			return table
		}
	}
	return smp.SLtoVLMappingTable{VLs: [...]smp.VL{0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7}}
}

func serveSLtoVL(r *request) mad.Status {
	in, out := r.switchPort(r.modifier>>8), r.switchPort(r.modifier&0xff)
	if in == nil || out == nil {
		return mad.StatusInvalidValue
	}
	var table smp.SLtoVLMappingTable
	if r.isSet && table.UnmarshalBinary(r.data) == nil {
		store(&out.change().slToVL, in.num, smp.SLtoVLMappingTable{VLs: table.VLs})
	}
	table = out.slToVL(in.num)
	return encoded(table.AppendBinary(r.blank()))
}

func store[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// vlArbitration returns a block of the port's tables. By default VL 0 has high priority and the rest low.
func (p *port) vlArbitration(block uint8) (table smp.VLArbitrationTable) {
	const weight = 4
	if p.detail != nil {
		if table, ok := p.detail.vlArb[block]; ok {
			return table
		}
	}
	if block == vlArbLowBlock || block == vlArbHighBlock {
		for vl := range smp.VL(vlArbCap) {
			if table.Entries[vl].VL = vl; (vl == 0) == (block == vlArbHighBlock) {
				table.Entries[vl].Weight = weight
			}
		}
	}
	return table
}

func serveVLArbitration(r *request) mad.Status {
	p, block := r.switchPort(r.modifier&0xffff), r.modifier>>16
	if p == nil || block != vlArbLowBlock && block != vlArbHighBlock {
		return mad.StatusInvalidValue
	}
	var table smp.VLArbitrationTable
	if r.isSet && table.UnmarshalBinary(r.data) == nil {
		clear(table.Entries[vlArbCap:])
		store(&p.change().vlArb, uint8(block), smp.VLArbitrationTable{Entries: table.Entries})
	}
	table = p.vlArbitration(uint8(block))
	return encoded(table.AppendBinary(r.blank()))
}

func (f *Fabric) linearBlock(sw *switchState, number int) (block smp.LinearForwardingTable) {
	for i := range block.Ports {
		block.Ports[i] = f.forwardingEntry(sw, mad.LID(number*lftBlockSize+i))
	}
	return block
}

func (f *Fabric) serveLinearTable(r *request) mad.Status {
	sw := r.in.node.sw
	if r.modifier >= uint32(sw.info.LinearFDBCap)/lftBlockSize {
		return mad.StatusInvalidValue
	}
	number := int(r.modifier)
	var block smp.LinearForwardingTable
	if r.isSet && block.UnmarshalBinary(r.data) == nil {
		for len(sw.lft) <= number {
			sw.lft = append(sw.lft, nil)
		}
		sw.lft[number] = new(block.Ports)
	}
	block = f.linearBlock(sw, number)
	return encoded(block.AppendBinary(r.blank()))
}

type mftKey struct{ position, block int }

func (n *node) mftPositions() int { return blocksFor(len(n.ports), portsPerPosition) }

func (sw *switchState) multicastBlock(key mftKey) (block smp.MulticastForwardingTable) {
	if masks := sw.mft[key]; masks != nil {
		block.PortMasks = *masks
	}
	return block
}

// forwardGroup adds p, if it is a switch's, to the ports that forward a multicast LID.
func (p *port) forwardGroup(mlid mad.LID) {
	sw, index := p.node.sw, int(mlid-mad.MinMulticastLID)
	if sw == nil {
		return
	}
	key := mftKey{int(p.num) / portsPerPosition, index / mftBlockSize}
	if sw.mft[key] == nil {
		store(&sw.mft, key, new([mftBlockSize]uint16))
	}
	sw.mft[key][index%mftBlockSize] |= 1 << (p.num % portsPerPosition)
}

func (f *Fabric) serveMulticastTable(r *request) mad.Status {
	n, key := r.in.node, mftKey{int(r.modifier >> 28), int(r.modifier & (1<<28 - 1))}
	if key.position >= n.mftPositions() || key.block >= maxGroups/mftBlockSize {
		return mad.StatusInvalidValue
	}
	if f.sm != nil {
		f.sm.routeGroups()
	}
	var block smp.MulticastForwardingTable
	if r.isSet && block.UnmarshalBinary(r.data) == nil {
		store(&n.sw.mft, key, new(block.PortMasks))
	}
	block = n.sw.multicastBlock(key)
	return encoded(block.AppendBinary(r.blank()))
}
