package sim

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
)

// lidBit is the mask bit of the LID that starts every record about a port or a switch.
const lidBit sa.Mask = 1

// An output takes records one at a time, and reuses one variable for them all.
type output[R any] struct {
	*sa.Request[R]
	asker  *port
	asked  sa.Mask // as it came, before a source cleared the bits that it settles itself
	record R
	yield  func(*R) bool
	done   bool
}

func (o *output[R]) add(r R) {
	o.record = r
	o.done = o.done || !o.yield(&o.record)
}

// byEndPort serves the records that emit makes for each end port. A LID in the query, which lid finds,
// narrows that to the port that owns it.
func byEndPort[R any, P mad.Ptr[R]](m *manager, lid func(*R) mad.LID, emit func(p *port, out *output[R]) error) sa.Handler {
	return sa.HandleGet[R, P](source(m, func(asker *port, req *sa.Request[R], yield func(*R) bool) error {
		out := &output[R]{Request: req, asker: asker, asked: req.Query.Mask, yield: yield}
		ports := m.subnet()
		if req.Query.Mask&lidBit != 0 {
			ports = func(yield func(*port) bool) {
				if p := m.byLID(lid(&req.Query.Record)); p != nil {
					yield(p)
				}
			}
			req.Query.Mask &^= lidBit
		}
		for p := range ports {
			if !asker.sees(p) {
				continue
			}
			if err := emit(p, out); err != nil || out.done {
				return err
			}
		}
		return nil
	}))
}

// eachPort calls fn with the ports that an end port's address stands for.
func eachPort[R any](end *port, out *output[R], fn func(p *port)) error {
	ports := end.addressedPorts()
	for i := 0; i < len(ports) && !out.done; i++ {
		fn(&ports[i])
	}
	return nil
}

func (m *manager) portHandlers() []sa.Handler {
	return []sa.Handler{
		byEndPort(m, func(r *sa.NodeRecord) mad.LID { return r.LID }, nodeRecords),
		byEndPort(m, func(r *sa.PortInfoRecord) mad.LID { return r.EndportLID }, portInfoRecords),
		byEndPort(m, func(r *sa.PortInfoExtendedRecord) mad.LID { return r.EndportLID }, portInfoExtendedRecords),
		byEndPort(m, func(r *sa.LinkRecord) mad.LID { return r.FromLID }, m.linkRecords),
		byEndPort(m, func(r *sa.GUIDInfoRecord) mad.LID { return r.LID }, guidInfoRecords),
		byEndPort(m, func(r *sa.PKeyTableRecord) mad.LID { return r.LID }, pkeyRecords),
		byEndPort(m, func(r *sa.SLtoVLMappingTableRecord) mad.LID { return r.LID }, slToVLRecords),
		byEndPort(m, func(r *sa.VLArbitrationTableRecord) mad.LID { return r.LID }, vlArbitrationRecords),
		byEndPort(m, func(r *sa.SMInfoRecord) mad.LID { return r.LID }, m.smInfoRecords),
		byEndPort(m, func(r *sa.SwitchInfoRecord) mad.LID { return r.LID }, switchInfoRecords),
		byEndPort(m, func(r *sa.LinearForwardingTableRecord) mad.LID { return r.LID }, m.linearRecords),
		byEndPort(m, func(r *sa.MulticastForwardingTableRecord) mad.LID { return r.LID }, m.multicastRecords),
		// A switch has a linear table or a random one, and these have linear ones.
		sa.HandleGet(sa.SliceSource[sa.RandomForwardingTableRecord](nil)),
	}
}

func nodeRecords(p *port, out *output[sa.NodeRecord]) error {
	out.add(sa.NodeRecord{LID: p.lid, NodeInfo: p.nodeInfo(), NodeDescription: p.node.text()})
	return nil
}

func portInfoRecords(end *port, out *output[sa.PortInfoRecord]) error {
	return eachPort(end, out, func(p *port) {
		r := sa.PortInfoRecord{EndportLID: end.lid, PortNum: p.num, PortInfo: p.portInfo(end.num)}
		if !out.Trusted {
			r.PortInfo.MKey = 0
		}
		const optionsBit = 1 << 2
		if out.Query.Mask&optionsBit != 0 {
			r.Options = out.Query.Record.Options
		}
		out.add(r)
	})
}

func portInfoExtendedRecords(end *port, out *output[sa.PortInfoExtendedRecord]) error {
	return eachPort(end, out, func(p *port) {
		out.add(sa.PortInfoExtendedRecord{EndportLID: end.lid, PortNum: p.num, PortInfoExtended: p.extendedInfo()})
	})
}

var toLIDBit = sa.LinkQuery{ToLID: new(mad.LID)}.Template().Mask

func (m *manager) linkRecords(end *port, out *output[sa.LinkRecord]) error {
	if q := &out.Query; q.Mask&toLIDBit != 0 {
		if to := m.byLID(q.Record.ToLID); to != nil {
			q.Record.ToLID = to.lid // any of a port's LIDs names it
		}
	}
	return eachPort(end, out, func(p *port) {
		if far := p.swept; far != nil && out.asker.sees(far.endPort()) {
			out.add(sa.LinkRecord{FromLID: end.lid, FromPort: p.num, ToPort: far.num, ToLID: far.endPort().lid})
		}
	})
}

func guidInfoRecords(p *port, out *output[sa.GUIDInfoRecord]) error {
	for block := range blocksFor(p.guidCap(), guidBlockSize) {
		out.add(sa.GUIDInfoRecord{LID: p.lid, BlockNum: uint8(block), GUIDInfo: p.guidBlock(block)})
	}
	return nil
}

func pkeyRecords(end *port, out *output[sa.PKeyTableRecord]) error {
	if !out.Trusted {
		return sa.ErrInvalidRequest
	}
	return eachPort(end, out, func(p *port) {
		for block := range blocksFor(p.pkeyCap(), pkeyBlockSize) {
			out.add(sa.PKeyTableRecord{LID: end.lid, PortNum: p.num, BlockNum: uint16(block), PKeyTable: p.pkeyBlock(block)})
		}
	})
}

func slToVLRecords(end *port, out *output[sa.SLtoVLMappingTableRecord]) error {
	if end.node.sw == nil {
		out.add(sa.SLtoVLMappingTableRecord{LID: end.lid, SLtoVLMappingTable: end.slToVL(end.num)})
		return nil
	}
	return eachPort(end, out, func(p *port) {
		for in := range end.node.numPorts() + 1 {
			out.add(sa.SLtoVLMappingTableRecord{LID: end.lid, InputPortNum: in, OutputPortNum: p.num, SLtoVLMappingTable: p.slToVL(in)})
		}
	})
}

var outputPortBit = sa.VLArbitrationTableQuery{OutputPortNum: new(mad.PortNum)}.Template().Mask

func vlArbitrationRecords(end *port, out *output[sa.VLArbitrationTableRecord]) error {
	// Like OpenSM, read the query's port number only for a switch: another node's LID names one port.
	out.Query.Mask &^= outputPortBit
	return eachPort(end, out, func(p *port) {
		if end.node.sw != nil && out.asked&outputPortBit != 0 && p.num != out.Query.Record.OutputPortNum {
			return
		}
		for block := uint8(vlArbLowBlock); block <= vlArbHighBlock+1; block++ {
			out.add(sa.VLArbitrationTableRecord{LID: end.lid, OutputPortNum: p.num, BlockNum: block, VLArbitrationTable: p.vlArbitration(block)})
		}
	})
}

func (m *manager) smInfoRecords(p *port, out *output[sa.SMInfoRecord]) error {
	if p == m.port {
		out.add(sa.SMInfoRecord{LID: p.lid, SMInfo: m.smInfo(out.Trusted)})
	}
	return nil
}

func switchInfoRecords(p *port, out *output[sa.SwitchInfoRecord]) error {
	if sw := p.node.sw; sw != nil {
		out.add(sa.SwitchInfoRecord{LID: p.lid, SwitchInfo: sw.info})
	}
	return nil
}

var linearBlockBit = sa.LinearForwardingTableQuery{BlockNum: new(uint16)}.Template().Mask

func (m *manager) linearRecords(p *port, out *output[sa.LinearForwardingTableRecord]) error {
	sw := p.node.sw
	if sw == nil {
		return nil
	}
	first, last := 0, int(sw.info.LinearFDBTop/lftBlockSize)
	if out.Query.Mask&linearBlockBit != 0 {
		first = int(out.Query.Record.BlockNum)
		last = min(last, first)
	}
	// Routes are worked out as they are read, so do not start on more than can be sent.
	if out.asked&lidBit == 0 && out.Method != mad.MethodGet && (last-first+1)*len(m.fabric.switches) > out.Limit {
		return sa.ErrNoResources
	}
	for block := first; block <= last && !out.done; block++ {
		out.add(sa.LinearForwardingTableRecord{LID: p.lid, BlockNum: uint16(block), LinearForwardingTable: m.fabric.linearBlock(sw, block)})
	}
	return nil
}

// multicastRecords yields a switch's blocks up to the last that is in use.
func (m *manager) multicastRecords(p *port, out *output[sa.MulticastForwardingTableRecord]) error {
	sw := p.node.sw
	if sw == nil {
		return nil
	}
	m.routeGroups()
	blocks := 0
	for key := range sw.mft {
		blocks = max(blocks, key.block+1)
	}
	for block := range blocks {
		for position := range p.node.mftPositions() {
			out.add(sa.MulticastForwardingTableRecord{
				LID: p.lid, Position: uint8(position), BlockNum: uint16(block),
				MulticastForwardingTable: sw.multicastBlock(mftKey{position, block}),
			})
		}
	}
	return nil
}

// changeAliases applies change to each GUID of a block that a Set or a Delete of a GUIDInfoRecord names.
func (m *manager) changeAliases(asker *port, req *sa.Request[sa.GUIDInfoRecord], change func(p *port, index int, asked mad.GUID) mad.GUID) (r sa.GUIDInfoRecord, err error) {
	const identityBits, firstGUIDBit = 3, 4
	r, mask := req.Query.Record, req.Query.Mask
	if mask&identityBits != identityBits {
		return r, sa.ErrInsufficientComponents
	}
	p, number := m.byLID(r.LID), int(r.BlockNum)
	switch {
	case p == nil || !asker.sees(p):
		return r, sa.ErrNoRecords
	case number >= blocksFor(p.guidCap(), guidBlockSize), number == 0 && mask>>firstGUIDBit&1 != 0:
		return r, sa.ErrInvalidRequest
	}
	for i, asked := range r.GUIDInfo.GUIDs {
		if mask>>(firstGUIDBit+i)&1 != 0 {
			block := p.guidBlock(number)
			block.GUIDs[i] = change(p, number*guidBlockSize+i, asked)
			m.fabric.setGUIDBlock(p, number, &block)
		}
	}
	return sa.GUIDInfoRecord{LID: p.lid, BlockNum: r.BlockNum, GUIDInfo: p.guidBlock(number)}, nil
}

// addAliases makes up a GUID where 0 is asked for, and leaves 0 where the one asked for is taken.
func (m *manager) addAliases(asker *port, req *sa.Request[sa.GUIDInfoRecord]) (sa.GUIDInfoRecord, error) {
	return m.changeAliases(asker, req, func(p *port, index int, asked mad.GUID) mad.GUID {
		if asked == 0 {
			asked = localGUIDs | 0xa1<<48 | mad.GUID(p.givenLID)<<8 | mad.GUID(index)
		}
		if m.fabric.guidIndex()[asked] != nil && p.guidBlock(index / guidBlockSize).GUIDs[index%guidBlockSize] != asked {
			return 0
		}
		return asked
	})
}

func (m *manager) removeAliases(asker *port, req *sa.Request[sa.GUIDInfoRecord]) (sa.GUIDInfoRecord, error) {
	return m.changeAliases(asker, req, func(*port, int, mad.GUID) mad.GUID { return 0 })
}
