package subnet

import (
	"context"
	"iter"
	"runtime"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// lidBit is the mask bit of the LID that starts every record about a port or a switch.
const lidBit sa.Mask = 1

// An output takes records one at a time, and reuses one variable for them all.
type output[R any] struct {
	*sa.Request[R]
	asker  *wire.Port
	asked  sa.Mask // as it came, before a source cleared the bits that it settles itself
	record R
	yield  func(*R) bool
	added  int // since the lock was last released
	done   bool
}

func (o *output[R]) add(r R) {
	o.record = r
	o.added++
	o.done = o.done || !o.yield(&o.record)
}

// named yields the end ports that a query is about: the one that owns lid if the mask names it, and
// otherwise all. It settles that field, so it clears its bit.
func (m *Manager) named(mask *sa.Mask, lid mad.LID) iter.Seq[*wire.Port] {
	if *mask&lidBit == 0 {
		return m.subnet()
	}
	*mask &^= lidBit
	return func(yield func(*wire.Port) bool) {
		if p := m.byLID(lid); p != nil {
			yield(p)
		}
	}
}

// byEndPort serves the records that emit makes for each end port. A LID in the query, which lid finds,
// narrows that to the port that owns it.
func byEndPort[R any, P mad.Ptr[R]](m *Manager, lid func(*R) mad.LID, emit func(p *wire.Port, out *output[R]) error) sa.Handler {
	return sa.HandleGet[R, P](source(m, func(asker *wire.Port, req *sa.Request[R], yield func(*R) bool) error {
		out := &output[R]{Request: req, asker: asker, asked: req.Query.Mask, yield: yield}
		for p := range m.named(&req.Query.Mask, lid(&req.Query.Record)) {
			if !sees(asker, p) {
				continue
			}
			if err := emit(p, out); err != nil || out.done {
				return err
			}
			if out.added >= recordsPerTurn {
				if out.added = 0; !m.letOthersIn() {
					return mad.StatusError{Class: mad.ClassSA, Status: mad.StatusBusy}
				}
			}
		}
		return nil
	}))
}

// recordsPerTurn is about a millisecond's work.
const recordsPerTurn = 4096

// letOthersIn releases the fabric's lock for a moment, and reports whether the subnet is still that of
// the same sweep. If not, a table would mix the two, and its asker is told to try again.
func (m *Manager) letOthersIn() bool {
	sweeps := m.sweeps
	m.fabric.Unlock()
	runtime.Gosched()
	m.fabric.Lock()
	return m.sweeps == sweeps
}

// eachPort calls fn with the ports that an end port's address stands for.
func eachPort[R any](end *wire.Port, out *output[R], fn func(p *wire.Port)) error {
	ports := end.AddressedPorts()
	for i := 0; i < len(ports) && !out.done; i++ {
		fn(&ports[i])
	}
	return nil
}

func (m *Manager) portHandlers() []sa.Handler {
	return []sa.Handler{
		byEndPort(m, func(r *sa.NodeRecord) mad.LID { return r.LID }, m.nodeRecords),
		byEndPort(m, func(r *sa.PortInfoRecord) mad.LID { return r.EndportLID }, portInfoRecords),
		byEndPort(m, func(r *sa.PortInfoExtendedRecord) mad.LID { return r.EndportLID }, m.portInfoExtendedRecords),
		byEndPort(m, func(r *sa.LinkRecord) mad.LID { return r.FromLID }, m.linkRecords),
		byEndPort(m, func(r *sa.GUIDInfoRecord) mad.LID { return r.LID }, guidInfoRecords),
		byEndPort(m, func(r *sa.PKeyTableRecord) mad.LID { return r.LID }, pkeyRecords),
		byEndPort(m, func(r *sa.SLtoVLMappingTableRecord) mad.LID { return r.LID }, m.slToVLRecords),
		byEndPort(m, func(r *sa.VLArbitrationTableRecord) mad.LID { return r.LID }, m.vlArbitrationRecords),
		byEndPort(m, func(r *sa.SMInfoRecord) mad.LID { return r.LID }, m.smInfoRecords),
		byEndPort(m, func(r *sa.SwitchInfoRecord) mad.LID { return r.LID }, switchInfoRecords),
		sa.HandleGet(m.linearRecords),
		byEndPort(m, func(r *sa.MulticastForwardingTableRecord) mad.LID { return r.LID }, m.multicastRecords),
		// A switch has a linear table or a random one, and these have linear ones.
		sa.HandleGet(sa.SliceSource[sa.RandomForwardingTableRecord](nil)),
	}
}

func (m *Manager) nodeRecords(p *wire.Port, out *output[sa.NodeRecord]) error {
	out.add(sa.NodeRecord{LID: p.LID, NodeInfo: device.NodeInfo(p), NodeDescription: m.agents.Description(p.Node)})
	return nil
}

func portInfoRecords(end *wire.Port, out *output[sa.PortInfoRecord]) error {
	return eachPort(end, out, func(p *wire.Port) {
		r := sa.PortInfoRecord{EndportLID: end.LID, PortNum: p.Num, PortInfo: device.PortInfo(p, end.Num)}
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

func (m *Manager) portInfoExtendedRecords(end *wire.Port, out *output[sa.PortInfoExtendedRecord]) error {
	return eachPort(end, out, func(p *wire.Port) {
		out.add(sa.PortInfoExtendedRecord{EndportLID: end.LID, PortNum: p.Num, PortInfoExtended: m.agents.ExtendedInfo(p)})
	})
}

var toLIDBit = sa.LinkQuery{ToLID: new(mad.LID)}.Template().Mask

func (m *Manager) linkRecords(end *wire.Port, out *output[sa.LinkRecord]) error {
	if q := &out.Query; q.Mask&toLIDBit != 0 {
		if to := m.byLID(q.Record.ToLID); to != nil {
			q.Record.ToLID = to.LID // any of a port's LIDs names it
		}
	}
	return eachPort(end, out, func(p *wire.Port) {
		if far := m.of(p).swept; far != nil && sees(out.asker, far.EndPort()) {
			out.add(sa.LinkRecord{FromLID: end.LID, FromPort: p.Num, ToPort: far.Num, ToLID: far.EndPort().LID})
		}
	})
}

func guidInfoRecords(p *wire.Port, out *output[sa.GUIDInfoRecord]) error {
	for block := range device.BlocksFor(p.GUIDCap(), device.GUIDBlockSize) {
		out.add(sa.GUIDInfoRecord{LID: p.LID, BlockNum: uint8(block), GUIDInfo: device.GUIDBlock(p, block)})
	}
	return nil
}

func pkeyRecords(end *wire.Port, out *output[sa.PKeyTableRecord]) error {
	if !out.Trusted {
		return sa.ErrInvalidRequest
	}
	return eachPort(end, out, func(p *wire.Port) {
		for block := range device.BlocksFor(p.PKeyCap(), device.PKeyBlockSize) {
			out.add(sa.PKeyTableRecord{LID: end.LID, PortNum: p.Num, BlockNum: uint16(block), PKeyTable: device.PKeyBlock(p, block)})
		}
	})
}

func (m *Manager) slToVLRecords(end *wire.Port, out *output[sa.SLtoVLMappingTableRecord]) error {
	if end.Node.Switch == nil {
		out.add(sa.SLtoVLMappingTableRecord{LID: end.LID, SLtoVLMappingTable: m.agents.SLToVL(end, end.Num)})
		return nil
	}
	return eachPort(end, out, func(p *wire.Port) {
		for in := range end.Node.NumPorts() + 1 {
			out.add(sa.SLtoVLMappingTableRecord{LID: end.LID, InputPortNum: in, OutputPortNum: p.Num, SLtoVLMappingTable: m.agents.SLToVL(p, in)})
		}
	})
}

var outputPortBit = sa.VLArbitrationTableQuery{OutputPortNum: new(mad.PortNum)}.Template().Mask

func (m *Manager) vlArbitrationRecords(end *wire.Port, out *output[sa.VLArbitrationTableRecord]) error {
	// Like OpenSM, read the query's port number only for a switch: another node's LID names one port.
	out.Query.Mask &^= outputPortBit
	return eachPort(end, out, func(p *wire.Port) {
		if end.Node.Switch != nil && out.asked&outputPortBit != 0 && p.Num != out.Query.Record.OutputPortNum {
			return
		}
		for block := uint8(device.VLArbLowBlock); block <= device.VLArbHighBlock+1; block++ {
			out.add(sa.VLArbitrationTableRecord{LID: end.LID, OutputPortNum: p.Num, BlockNum: block, VLArbitrationTable: m.agents.VLArbitration(p, block)})
		}
	})
}

func (m *Manager) smInfoRecords(p *wire.Port, out *output[sa.SMInfoRecord]) error {
	if p == m.port {
		out.add(sa.SMInfoRecord{LID: p.LID, SMInfo: m.smInfo(out.Trusted)})
	}
	return nil
}

func switchInfoRecords(p *wire.Port, out *output[sa.SwitchInfoRecord]) error {
	if sw := p.Node.Switch; sw != nil {
		out.add(sa.SwitchInfoRecord{LID: p.LID, SwitchInfo: device.SwitchInfo(sw)})
	}
	return nil
}

var linearBlockBit = sa.LinearForwardingTableQuery{BlockNum: new(uint16)}.Template().Mask

// linearRecords takes the fabric's lock only to begin, as routes are worked out as they are read.
func (m *Manager) linearRecords(_ context.Context, req *sa.Request[sa.LinearForwardingTableRecord], yield func(*sa.LinearForwardingTableRecord) bool) error {
	type listed struct {
		lid   mad.LID
		index uint16
	}
	var (
		v        *view
		switches []listed
	)
	err := m.serve(req.From, func(asker *wire.Port) error {
		v = m.view()
		for p := range m.named(&req.Query.Mask, req.Query.Record.LID) {
			if p.Node.Switch != nil && sees(asker, p) {
				switches = append(switches, listed{p.LID, p.Node.Switch.Index})
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	var r sa.LinearForwardingTableRecord
	for _, sw := range switches {
		table := &v.tables[sw.index]
		first, last := 0, int(table.Top/wire.LFTBlockSize)
		if req.Query.Mask&linearBlockBit != 0 {
			first = int(req.Query.Record.BlockNum)
			last = min(last, first)
		}
		if req.Method != mad.MethodGet && (last-first+1)*len(switches) > req.Limit {
			return sa.ErrNoResources // do not start on more than can be sent
		}
		for block := first; block <= last; block++ {
			r.LID, r.BlockNum, r.LinearForwardingTable = sw.lid, uint16(block), table.Block(v.routes, sw.index, block)
			if !yield(&r) {
				return nil
			}
		}
	}
	return nil
}

// multicastRecords yields a switch's blocks up to the last that is in use.
func (m *Manager) multicastRecords(p *wire.Port, out *output[sa.MulticastForwardingTableRecord]) error {
	if p.Node.Switch == nil {
		return nil
	}
	m.RouteGroups()
	for block := range m.agents.MFTBlocks(p.Node) {
		for position := range device.MFTPositions(p.Node) {
			out.add(sa.MulticastForwardingTableRecord{
				LID: p.LID, Position: uint8(position), BlockNum: uint16(block),
				MulticastForwardingTable: m.agents.MulticastBlock(p.Node, device.MFTKey{Position: position, Block: block}),
			})
		}
	}
	return nil
}
