package device

import (
	"math"
	"time"

	"github.com/ibwire/ibwire/congestion"
	"github.com/ibwire/ibwire/mad"
)

// The congestion control agent keeps its settings and obeys its key. No packet is ever marked or delayed,
// so a log holds only what SetAttribute gave it.
var congestionAgent = class{version: congestionVersion, afterSoftware: true, admit: checkCCKey, attributes: []attribute{
	{id: idOf(new(mad.ClassPortInfo)), serve: serveCongestionClassPortInfo, only: forGet},
	{id: idOf(new(congestion.Info)), serve: serveCongestionInfo, load: serveCongestionInfo, only: forGet},
	{id: idOf(new(congestion.KeyInfo)), serve: serveCCKeyInfo, load: serveCCKeyInfo},
	{id: idOf(new(congestion.Log)), serve: serveCongestionLog, load: loadCongestionLog, only: forGet},
	{id: idOf(new(congestion.SwitchSetting)), serve: serveSwitchSetting, load: serveSwitchSetting, only: onSwitches},
	{id: idOf(new(congestion.SwitchPortSetting)), serve: serveSwitchPortSetting, load: serveSwitchPortSetting, only: onSwitches},
	{id: idOf(new(congestion.CASetting)), serve: serveCASetting, load: serveCASetting},
	{id: idOf(new(congestion.ControlTable)), serve: serveControlTable, load: serveControlTable},
	{id: idOf(new(congestion.Timestamp)), serve: serveTimestamp, only: forGet},
}}

const (
	congestionVersion = 2
	controlTableCap   = 2 // blocks, which is all that OpenSM can fill
	timestampUnit     = 1024 * time.Nanosecond

	controlBlockSize = len(congestion.ControlTable{}.Entries)
	portBlockSize    = len(congestion.SwitchPortSetting{}.Ports)
)

// congestionState belongs to an end port.
type congestionState struct {
	info       congestion.Info
	key        congestion.KeyInfo
	keyExpires time.Duration // on the fabric's clock; 0 while no lease is running out
	log        *congestion.Log

	ofSwitch congestion.SwitchSetting
	ports    []congestion.PortSetting

	ofCA  congestion.CASetting
	limit uint16
	table map[uint32][controlBlockSize]congestion.Delay
}

func (r *request) congestion() *congestionState {
	port := edit(r.agents.ports, r.in.EndPort())
	if port.congestion != nil {
		return port.congestion
	}
	s := &congestionState{info: congestion.Info{ControlTableCap: controlTableCap}}
	if r.in.Node.Switch != nil {
		const creditStarvation = 1
		s.info, s.ports = congestion.Info{Capabilities: creditStarvation}, make([]congestion.PortSetting, int(r.in.Node.NumPorts())+1)
	}
	port.congestion = s
	return s
}

// checkCCKey treats the key as the SMA does an M_Key, since no open source has an agent that checks it.
func checkCCKey(r *request) bool {
	s, now := r.congestion(), r.agents.fabric.Clock.Now()
	if s.keyExpires != 0 && now >= s.keyExpires {
		s.key.ProtectBit, s.keyExpires = false, 0
	}
	switch {
	case s.key.CCKey == 0 || r.key() == s.key.CCKey:
		s.keyExpires = 0
		return true
	case !r.isSet && !s.key.ProtectBit:
		return true
	case s.keyExpires == 0 && s.key.LeasePeriod != 0:
		s.keyExpires = now + time.Duration(s.key.LeasePeriod)*time.Second
	}
	if s.key.Violations < math.MaxUint16 {
		s.key.Violations++
	}
	return false
}

func serveCongestionClassPortInfo(r *request) mad.Status {
	return r.answer(&mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: congestionVersion, RespTimeValue: r.in.EndPort().Settings().RespTimeValue})
}

func serveCongestionInfo(r *request) mad.Status {
	s := r.congestion()
	if r.isSet {
		r.decode(&s.info)
	}
	return r.answer(&s.info)
}

func serveCCKeyInfo(r *request) mad.Status {
	s := r.congestion()
	if r.isSet {
		r.decode(&s.key)
		s.keyExpires = 0
	}
	return r.answer(&s.key)
}

func (r *request) timestamp() uint32 { return uint32(r.agents.fabric.Clock.Now() / timestampUnit) }

func serveTimestamp(r *request) mad.Status {
	return r.answer(&congestion.Timestamp{Timestamp: r.timestamp()})
}

func serveCongestionLog(r *request) mad.Status {
	log := r.congestion().log
	if log == nil {
		var empty mad.Attribute = &congestion.CALog{CurrentTimeStamp: r.timestamp()}
		if r.in.Node.Switch != nil {
			empty = &congestion.SwitchLog{CurrentTimeStamp: r.timestamp()}
		}
		log = new(congestion.Log)
		_ = log.SetDetails(empty) // it has the right type, and nothing too wide
	}
	r.data = r.whole[log.Schema().Offset:]
	return r.answer(log)
}

func loadCongestionLog(r *request) mad.Status {
	s := r.congestion()
	s.log = new(congestion.Log)
	r.decode(s.log)
	return 0
}

func serveSwitchSetting(r *request) mad.Status {
	have := &r.congestion().ofSwitch
	if r.isSet {
		var set congestion.SwitchSetting
		r.decode(&set)
		have.ControlMap |= set.ControlMap
		if set.ControlMap&congestion.ControlVictimMask != 0 {
			have.VictimMask = set.VictimMask
		}
		if set.ControlMap&congestion.ControlCreditMask != 0 {
			have.CreditMask = set.CreditMask
		}
		if set.ControlMap&congestion.ControlThreshold != 0 {
			have.Threshold, have.PacketSize = set.Threshold, set.PacketSize
		}
		if set.ControlMap&congestion.ControlCreditStarvation != 0 {
			have.CSThreshold, have.CSReturnDelay = set.CSThreshold, set.CSReturnDelay
		}
		if set.ControlMap&congestion.ControlMarkingRate != 0 {
			have.MarkingRate = set.MarkingRate
		}
	}
	return r.answer(have)
}

func serveSwitchPortSetting(r *request) mad.Status {
	ports := r.congestion().ports
	if r.modifier > uint32((len(ports)-1)/portBlockSize) {
		return mad.StatusInvalidValue
	}
	ports = ports[int(r.modifier)*portBlockSize:]
	if r.isSet {
		var set congestion.SwitchPortSetting
		r.decode(&set)
		for i, port := range set.Ports[:min(len(ports), portBlockSize)] {
			if port.Valid {
				ports[i] = port
			}
		}
	}
	var block congestion.SwitchPortSetting
	copy(block.Ports[:], ports)
	return r.answer(&block)
}

func serveCASetting(r *request) mad.Status {
	if r.in.Node.Switch != nil {
		return mad.StatusUnsupportedAttribute
	}
	have := &r.congestion().ofCA
	if r.isSet {
		var set congestion.CASetting
		r.decode(&set)
		have.PortControl, have.ControlMap = set.PortControl, have.ControlMap|set.ControlMap
		for sl, entry := range set.SLs {
			if set.ControlMap&(1<<sl) != 0 {
				have.SLs[sl] = entry
			}
		}
	}
	return r.answer(have)
}

func serveControlTable(r *request) mad.Status {
	if r.in.Node.Switch != nil {
		return mad.StatusUnsupportedAttribute
	}
	s := r.congestion()
	if r.modifier >= uint32(s.info.ControlTableCap) {
		return mad.StatusInvalidValue
	}
	if r.isSet {
		var set congestion.ControlTable
		if r.decode(&set); int(set.CCTILimit) >= int(s.info.ControlTableCap)*controlBlockSize {
			return mad.StatusInvalidValue
		}
		if s.table == nil {
			s.table = map[uint32][controlBlockSize]congestion.Delay{}
		}
		s.limit, s.table[r.modifier] = set.CCTILimit, set.Entries
	}
	return r.answer(&congestion.ControlTable{CCTILimit: s.limit, Entries: s.table[r.modifier]})
}
