package subnet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/device"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// An mkeyPlan holds the M_Key that each end port should have.
type mkeyPlan struct {
	own    map[*wire.Port]mad.Key
	others mad.Key
}

func planMKeys(f *wire.Fabric, common mad.Key, byGUID map[mad.GUID]mad.Key) (mkeyPlan, error) {
	plan := mkeyPlan{own: make(map[*wire.Port]mad.Key, len(byGUID)), others: common}
	for _, guid := range slices.Sorted(maps.Keys(byGUID)) {
		p, err := f.PortByGUID(guid)
		if err != nil {
			return plan, fmt.Errorf("%w, which MKeys names", err)
		}
		if key, named := plan.own[p]; named && key != byGUID[guid] {
			return plan, fmt.Errorf("sim: MKeys names %v by two GUIDs, with different keys", p)
		}
		plan.own[p] = byGUID[guid]
	}
	return plan, nil
}

func (plan *mkeyPlan) of(p *wire.Port) mad.Key {
	if key, ok := plan.own[p]; ok {
		return key
	}
	return plan.others
}

func (plan *mkeyPlan) apply(p *wire.Port) {
	if key := plan.of(p); p.Settings().MKey != key {
		info := p.EditSettings()
		info.MKey, info.MKeyProtectBits = key, 0
		if key != 0 {
			info.MKeyProtectBits = device.ProtectGetAndSet
		}
	}
}
