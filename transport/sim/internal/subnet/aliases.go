package subnet

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// changeAliases applies change to each GUID of a block that a Set or a Delete of a GUIDInfoRecord names.
func (m *Manager) changeAliases(asker *wire.Port, req *sa.Request[sa.GUIDInfoRecord], change func(p *wire.Port, index int, asked mad.GUID) mad.GUID) (r sa.GUIDInfoRecord, err error) {
	identityBits := lidBit | guidBlockBit
	r, mask := req.Query.Record, req.Query.Mask
	if mask&identityBits != identityBits {
		return r, sa.ErrInsufficientComponents
	}
	p, number := m.byLID(r.LID), int(r.BlockNum)
	switch {
	case p == nil || !sees(asker, p):
		return r, sa.ErrNoRecords
	case number >= device.BlocksFor(p.GUIDCap(), device.GUIDBlockSize), number == 0 && mask&firstGUIDBit != 0:
		return r, sa.ErrInvalidRequest
	}
	for i, asked := range r.GUIDInfo.GUIDs {
		if mask&(firstGUIDBit<<i) != 0 {
			block := device.GUIDBlock(p, number)
			block.GUIDs[i] = change(p, number*device.GUIDBlockSize+i, asked)
			m.agents.SetGUIDBlock(p, number, &block)
		}
	}
	return sa.GUIDInfoRecord{LID: p.LID, BlockNum: r.BlockNum, GUIDInfo: device.GUIDBlock(p, number)}, nil
}

// addAliases makes up a GUID where 0 is asked for, and leaves 0 where the one asked for is taken.
func (m *Manager) addAliases(asker *wire.Port, req *sa.Request[sa.GUIDInfoRecord]) (sa.GUIDInfoRecord, error) {
	return m.changeAliases(asker, req, func(p *wire.Port, index int, asked mad.GUID) mad.GUID {
		if asked == 0 {
			asked = wire.LocalGUIDs | 0xa1<<48 | mad.GUID(m.lids.given[p.Index])<<8 | mad.GUID(index)
		}
		if m.fabric.GUIDIndex()[asked] != nil && device.GUIDBlock(p, index/device.GUIDBlockSize).GUIDs[index%device.GUIDBlockSize] != asked {
			return 0
		}
		return asked
	})
}

func (m *Manager) removeAliases(asker *wire.Port, req *sa.Request[sa.GUIDInfoRecord]) (sa.GUIDInfoRecord, error) {
	return m.changeAliases(asker, req, func(*wire.Port, int, mad.GUID) mad.GUID { return 0 })
}
