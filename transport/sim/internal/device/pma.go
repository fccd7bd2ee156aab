package device

import (
	"encoding/binary"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

const (
	offsetPortSelect    = 1
	offsetCounterSelect = 2
	largestFourBitCount = 15
)

// The counters that the bits of each CounterSelect field stand for, from bit 0 on.
var (
	basicSelect     = append(span(pma.SymbolErrorCounter, pma.VL15Dropped), span(pma.PortXmitData, pma.PortRcvPkts)...)
	basicSelect2    = []wire.Counter{wire.Counter(pma.PortXmitWait), wire.Counter(pma.QP1Dropped)}
	extendedSelect  = span(pma.PortXmitData, pma.PortMulticastRcvPkts)
	extendedSelect2 = append(span(pma.SymbolErrorCounter, pma.VL15Dropped), basicSelect2...)
	rcvSelect       = span(wire.RcvLocalPhysicalErrors, wire.RcvLoopingErrors)
	xmitSelect      = span(wire.XmitInactiveDiscards, wire.XmitHOQLifetimeDiscards)
)

func span[C wire.Counter | pma.Counter](first, last C) (all []wire.Counter) {
	for c := first; c <= last; c++ {
		all = append(all, wire.Counter(c))
	}
	return all
}

func servePerfClassPortInfo(r *request) mad.Status {
	info := mad.ClassPortInfo{
		BaseVersion: mad.BaseVersion, ClassVersion: agentVersion, RespTimeValue: wire.SubnetTimeout,
		CapabilityMask: pma.CapExtendedWidth | pma.CapPortXmitWait | pma.CapQP1Dropped | pma.CapRSFECCounters, CapabilityMask2: pma.Cap2AdditionalCounters,
	}
	if r.in.Node.Switch != nil {
		info.CapabilityMask |= pma.CapAllPortSelect
	}
	return encoded(info.AppendBinary(r.blank()))
}

// A perfRequest is for an attribute that starts with PortSelect and CounterSelect.
type perfRequest struct {
	*request
	portSelect    mad.PortNum
	counterSelect uint16
	ports         []wire.Port
}

// selecting serves such an attribute, if the node has the ports that the request selects.
func selecting(serve func(perfRequest) mad.Status) func(*request) mad.Status {
	return func(req *request) mad.Status {
		r := perfRequest{request: req}
		if !r.selectPorts() {
			return mad.StatusInvalidValue
		}
		for i := 0; i < len(r.ports) && len(r.agents.ports) > 0; i++ {
			r.agents.grow(&r.ports[i])
		}
		return serve(r)
	}
}

func (r *perfRequest) selectPorts() bool {
	r.portSelect, r.counterSelect = mad.PortNum(r.data[offsetPortSelect]), binary.BigEndian.Uint16(r.data[offsetCounterSelect:])
	n := r.in.Node
	if r.portSelect == pma.AllPorts && n.Switch != nil {
		r.ports = n.Ports[1:]
		return true
	}
	p := r.port(uint32(r.portSelect))
	if p == nil || p.IsBasePort0() {
		return false
	}
	r.ports = n.Ports[p.Num-n.Ports[0].Num:][:1]
	return true
}

// reset clears, if this is a Set, the counters whose bits are in selected.
func (r *perfRequest) reset(which int, selected uint32, order []wire.Counter) {
	if !r.isSet {
		return
	}
	for i := range r.ports {
		b := &r.ports[i].SettledCounters()[which]
		for bit, c := range order {
			if selected>>bit&1 != 0 {
				b[c] = 0
			}
		}
	}
}

func (r *perfRequest) read(which int) (sum wire.Bank) {
	for i := range r.ports {
		sum.AddPort(&r.ports[i], which)
	}
	return sum
}

func serveCounters(r perfRequest) mad.Status {
	var in pma.PortCounters
	if in.UnmarshalBinary(r.data) != nil {
		return mad.StatusInvalidValue
	}
	r.reset(wire.BasicBank, uint32(in.CounterSelect), basicSelect)
	r.reset(wire.BasicBank, uint32(in.CounterSelect2), basicSelect2)
	b := r.read(wire.BasicBank)
	out := pma.PortCounters{
		PortSelect: r.portSelect, CounterSelect: r.counterSelect, CounterSelect2: in.CounterSelect2,
		SymbolErrorCounter:           saturated[uint16](b[pma.SymbolErrorCounter]),
		LinkErrorRecoveryCounter:     saturated[uint8](b[pma.LinkErrorRecoveryCounter]),
		LinkDownedCounter:            saturated[uint8](b[pma.LinkDownedCounter]),
		PortRcvErrors:                saturated[uint16](b[pma.PortRcvErrors]),
		PortRcvRemotePhysicalErrors:  saturated[uint16](b[pma.PortRcvRemotePhysicalErrors]),
		PortRcvSwitchRelayErrors:     saturated[uint16](b[pma.PortRcvSwitchRelayErrors]),
		PortXmitDiscards:             saturated[uint16](b[pma.PortXmitDiscards]),
		PortXmitConstraintErrors:     saturated[uint8](b[pma.PortXmitConstraintErrors]),
		PortRcvConstraintErrors:      saturated[uint8](b[pma.PortRcvConstraintErrors]),
		LocalLinkIntegrityErrors:     uint8(min(b[pma.LocalLinkIntegrityErrors], largestFourBitCount)),
		ExcessiveBufferOverrunErrors: uint8(min(b[pma.ExcessiveBufferOverrunErrors], largestFourBitCount)),
		QP1Dropped:                   saturated[uint16](b[pma.QP1Dropped]),
		VL15Dropped:                  saturated[uint16](b[pma.VL15Dropped]),
		PortXmitData:                 saturated[uint32](b[pma.PortXmitData]),
		PortRcvData:                  saturated[uint32](b[pma.PortRcvData]),
		PortXmitPkts:                 saturated[uint32](b[pma.PortXmitPkts]),
		PortRcvPkts:                  saturated[uint32](b[pma.PortRcvPkts]),
		PortXmitWait:                 saturated[uint32](b[pma.PortXmitWait]),
	}
	return encoded(out.AppendBinary(r.blank()))
}

func serveExtendedCounters(r perfRequest) mad.Status {
	var in pma.PortCountersExtended
	if in.UnmarshalBinary(r.data) != nil {
		return mad.StatusInvalidValue
	}
	r.reset(wire.ExtendedBank, uint32(in.CounterSelect), extendedSelect)
	r.reset(wire.ExtendedBank, in.CounterSelect2, extendedSelect2)
	b := r.read(wire.ExtendedBank)
	out := pma.PortCountersExtended{
		PortSelect: r.portSelect, CounterSelect: r.counterSelect, CounterSelect2: in.CounterSelect2,
		PortXmitData:                 b[pma.PortXmitData],
		PortRcvData:                  b[pma.PortRcvData],
		PortXmitPkts:                 b[pma.PortXmitPkts],
		PortRcvPkts:                  b[pma.PortRcvPkts],
		PortUnicastXmitPkts:          b[pma.PortUnicastXmitPkts],
		PortUnicastRcvPkts:           b[pma.PortUnicastRcvPkts],
		PortMulticastXmitPkts:        b[pma.PortMulticastXmitPkts],
		PortMulticastRcvPkts:         b[pma.PortMulticastRcvPkts],
		SymbolErrorCounter:           b[pma.SymbolErrorCounter],
		LinkErrorRecoveryCounter:     b[pma.LinkErrorRecoveryCounter],
		LinkDownedCounter:            b[pma.LinkDownedCounter],
		PortRcvErrors:                b[pma.PortRcvErrors],
		PortRcvRemotePhysicalErrors:  b[pma.PortRcvRemotePhysicalErrors],
		PortRcvSwitchRelayErrors:     b[pma.PortRcvSwitchRelayErrors],
		PortXmitDiscards:             b[pma.PortXmitDiscards],
		PortXmitConstraintErrors:     b[pma.PortXmitConstraintErrors],
		PortRcvConstraintErrors:      b[pma.PortRcvConstraintErrors],
		LocalLinkIntegrityErrors:     b[pma.LocalLinkIntegrityErrors],
		ExcessiveBufferOverrunErrors: b[pma.ExcessiveBufferOverrunErrors],
		VL15Dropped:                  b[pma.VL15Dropped],
		PortXmitWait:                 b[pma.PortXmitWait],
		QP1Dropped:                   b[pma.QP1Dropped],
	}
	return encoded(out.AppendBinary(r.blank()))
}

func serveRcvErrorDetails(r perfRequest) mad.Status {
	r.reset(wire.BasicBank, uint32(r.counterSelect), rcvSelect)
	b := r.read(wire.BasicBank)
	out := pma.PortRcvErrorDetails{
		PortSelect: r.portSelect, CounterSelect: r.counterSelect,
		PortLocalPhysicalErrors:   saturated[uint16](b[wire.RcvLocalPhysicalErrors]),
		PortMalformedPacketErrors: saturated[uint16](b[wire.RcvMalformedErrors]),
		PortBufferOverrunErrors:   saturated[uint16](b[wire.RcvBufferOverrunErrors]),
		PortDLIDMappingErrors:     saturated[uint16](b[wire.RcvDLIDMappingErrors]),
		PortVLMappingErrors:       saturated[uint16](b[wire.RcvVLMappingErrors]),
		PortLoopingErrors:         saturated[uint16](b[wire.RcvLoopingErrors]),
	}
	return encoded(out.AppendBinary(r.blank()))
}

func serveXmitDiscardDetails(r perfRequest) mad.Status {
	r.reset(wire.BasicBank, uint32(r.counterSelect), xmitSelect)
	b := r.read(wire.BasicBank)
	out := pma.PortXmitDiscardDetails{
		PortSelect: r.portSelect, CounterSelect: r.counterSelect,
		PortInactiveDiscards:           saturated[uint16](b[wire.XmitInactiveDiscards]),
		PortNeighborMTUDiscards:        saturated[uint16](b[wire.XmitNeighborMTUDiscards]),
		PortSwLifetimeLimitDiscards:    saturated[uint16](b[wire.XmitLifetimeDiscards]),
		PortSwHOQLifetimeLimitDiscards: saturated[uint16](b[wire.XmitHOQLifetimeDiscards]),
	}
	return encoded(out.AppendBinary(r.blank()))
}

// saturated returns v, or the largest T if v is larger.
func saturated[T uint8 | uint16 | uint32](v uint64) T { return T(min(v, uint64(^T(0)))) }
