package sim

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
)

const (
	offsetPortSelect    = 1
	offsetCounterSelect = 2
	largestFourBitCount = 15
)

var (
	idClassPortInfo      = new(mad.ClassPortInfo).Schema().ID
	idPortCounters       = new(pma.PortCounters).Schema().ID
	idCountersExtended   = new(pma.PortCountersExtended).Schema().ID
	idRcvErrorDetails    = new(pma.PortRcvErrorDetails).Schema().ID
	idXmitDiscardDetails = new(pma.PortXmitDiscardDetails).Schema().ID
)

// The counters that the bits of each CounterSelect field stand for, from bit 0 on.
var (
	basicSelect     = append(span(pma.SymbolErrorCounter, pma.VL15Dropped), span(pma.PortXmitData, pma.PortRcvPkts)...)
	basicSelect2    = []counter{counter(pma.PortXmitWait), counter(pma.QP1Dropped)}
	extendedSelect  = span(pma.PortXmitData, pma.PortMulticastRcvPkts)
	extendedSelect2 = append(span(pma.SymbolErrorCounter, pma.VL15Dropped), basicSelect2...)
	rcvSelect       = span(rcvLocalPhysicalErrors, rcvLoopingErrors)
	xmitSelect      = span(xmitInactiveDiscards, xmitHOQLifetimeDiscards)
)

func span[C counter | pma.Counter](first, last C) (all []counter) {
	for c := first; c <= last; c++ {
		all = append(all, counter(c))
	}
	return all
}

// servePerf is the PMA. It reports whether it took fr; what it does not know is left to the Conns.
func (f *Fabric) servePerf(fr *frame) bool {
	m := &fr.data
	if !m.isGetOrSet() || m.version() != agentVersion {
		return false
	}
	r := perfRequest{request: request{in: fr.in, isSet: m.method() == mad.MethodSet, data: m[offsetAttribute:]}}
	var status mad.Status
	switch id := m.attribute(); {
	case id == idClassPortInfo && !r.isSet:
		status = servePerfClassPortInfo(&r.request)
	case id != idPortCounters && id != idCountersExtended && id != idRcvErrorDetails && id != idXmitDiscardDetails:
		return false
	case !r.selectPorts():
		status = mad.StatusInvalidValue
	case id == idPortCounters:
		status = r.serveCounters()
	case id == idCountersExtended:
		status = r.serveExtendedCounters()
	case id == idRcvErrorDetails:
		status = r.serveRcvErrorDetails()
	default:
		status = r.serveXmitDiscardDetails()
	}
	f.answer(fr, status)
	return true
}

func servePerfClassPortInfo(r *request) mad.Status {
	info := mad.ClassPortInfo{
		BaseVersion: mad.BaseVersion, ClassVersion: agentVersion, RespTimeValue: subnetTimeout,
		CapabilityMask: pma.CapExtendedWidth | pma.CapPortXmitWait | pma.CapQP1Dropped, CapabilityMask2: pma.Cap2AdditionalCounters,
	}
	if r.in.node.sw != nil {
		info.CapabilityMask |= pma.CapAllPortSelect
	}
	return encoded(info.AppendBinary(r.blank()))
}

// A perfRequest is for an attribute that starts with PortSelect and CounterSelect.
type perfRequest struct {
	request
	portSelect    mad.PortNum
	counterSelect uint16
	ports         []port
}

func (r *perfRequest) selectPorts() bool {
	r.portSelect, r.counterSelect = mad.PortNum(r.data[offsetPortSelect]), be.Uint16(r.data[offsetCounterSelect:])
	n := r.in.node
	if r.portSelect == pma.AllPorts && n.sw != nil {
		r.ports = n.ports[1:]
		return true
	}
	p := r.port(uint32(r.portSelect))
	if p == nil || p.isBasePort0() {
		return false
	}
	r.ports = n.ports[p.num-n.ports[0].num:][:1]
	return true
}

// reset clears, if this is a Set, the counters whose bits are in selected.
func (r *perfRequest) reset(which int, selected uint32, order []counter) {
	if !r.isSet {
		return
	}
	for i := range r.ports {
		b := &r.ports[i].settledCounters()[which]
		for bit, c := range order {
			if selected>>bit&1 != 0 {
				b[c] = 0
			}
		}
	}
}

func (r *perfRequest) read(which int) (sum bank) {
	for i := range r.ports {
		sum.addPort(&r.ports[i], which)
	}
	return sum
}

func (r *perfRequest) serveCounters() mad.Status {
	var in pma.PortCounters
	if in.UnmarshalBinary(r.data) != nil {
		return mad.StatusInvalidValue
	}
	r.reset(basicBank, uint32(in.CounterSelect), basicSelect)
	r.reset(basicBank, uint32(in.CounterSelect2), basicSelect2)
	b := r.read(basicBank)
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

func (r *perfRequest) serveExtendedCounters() mad.Status {
	var in pma.PortCountersExtended
	if in.UnmarshalBinary(r.data) != nil {
		return mad.StatusInvalidValue
	}
	r.reset(extendedBank, uint32(in.CounterSelect), extendedSelect)
	r.reset(extendedBank, in.CounterSelect2, extendedSelect2)
	b := r.read(extendedBank)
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

func (r *perfRequest) serveRcvErrorDetails() mad.Status {
	r.reset(basicBank, uint32(r.counterSelect), rcvSelect)
	b := r.read(basicBank)
	out := pma.PortRcvErrorDetails{
		PortSelect: r.portSelect, CounterSelect: r.counterSelect,
		PortLocalPhysicalErrors:   saturated[uint16](b[rcvLocalPhysicalErrors]),
		PortMalformedPacketErrors: saturated[uint16](b[rcvMalformedErrors]),
		PortBufferOverrunErrors:   saturated[uint16](b[rcvBufferOverrunErrors]),
		PortDLIDMappingErrors:     saturated[uint16](b[rcvDLIDMappingErrors]),
		PortVLMappingErrors:       saturated[uint16](b[rcvVLMappingErrors]),
		PortLoopingErrors:         saturated[uint16](b[rcvLoopingErrors]),
	}
	return encoded(out.AppendBinary(r.blank()))
}

func (r *perfRequest) serveXmitDiscardDetails() mad.Status {
	r.reset(basicBank, uint32(r.counterSelect), xmitSelect)
	b := r.read(basicBank)
	out := pma.PortXmitDiscardDetails{
		PortSelect: r.portSelect, CounterSelect: r.counterSelect,
		PortInactiveDiscards:           saturated[uint16](b[xmitInactiveDiscards]),
		PortNeighborMTUDiscards:        saturated[uint16](b[xmitNeighborMTUDiscards]),
		PortSwLifetimeLimitDiscards:    saturated[uint16](b[xmitLifetimeDiscards]),
		PortSwHOQLifetimeLimitDiscards: saturated[uint16](b[xmitHOQLifetimeDiscards]),
	}
	return encoded(out.AppendBinary(r.blank()))
}
