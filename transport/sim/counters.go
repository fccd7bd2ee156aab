package sim

import (
	"math"

	"github.com/ibwire/ibwire/pma"
)

// A counter is a pma.Counter, or one of the details of receive errors and transmit discards.
type counter uint8

const (
	rcvSwitchRelayErrors = counter(pma.PortRcvSwitchRelayErrors)
	xmitDiscards         = counter(pma.PortXmitDiscards)
	xmitConstraintErrors = counter(pma.PortXmitConstraintErrors)
	rcvConstraintErrors  = counter(pma.PortRcvConstraintErrors)
)

// The details, in the order of their attributes.
const (
	rcvLocalPhysicalErrors = counter(pma.PortMulticastRcvPkts) + 1 + iota
	rcvMalformedErrors
	rcvBufferOverrunErrors
	rcvDLIDMappingErrors
	rcvVLMappingErrors
	rcvLoopingErrors
	xmitInactiveDiscards
	xmitNeighborMTUDiscards
	xmitLifetimeDiscards
	xmitHOQLifetimeDiscards
	numCounters
)

// wordsPerPacket is the size of a MAD with its local headers and ICRC, in the words that data counters count.
const wordsPerPacket = 72

// A bank is a port's counters as one attribute family shows them, before they are cut to its widths.
type bank [numCounters]uint64

// counters has two banks, as a reset of PortCounters leaves PortCountersExtended alone.
type counters [2]bank

const (
	basicBank = iota
	extendedBank
)

func (b *bank) add(c counter, n uint64) { b[c] += min(n, math.MaxUint64-b[c]) }

func (b *bank) addTraffic(sent, received uint64) {
	b.add(counter(pma.PortXmitData), sent*wordsPerPacket)
	b.add(counter(pma.PortXmitPkts), sent)
	b.add(counter(pma.PortUnicastXmitPkts), sent)
	b.add(counter(pma.PortRcvData), received*wordsPerPacket)
	b.add(counter(pma.PortRcvPkts), received)
	b.add(counter(pma.PortUnicastRcvPkts), received)
}

// addPort adds one of a port's banks, which a sweep of the whole fabric can thus read without making
// each port allocate its counters.
func (b *bank) addPort(p *port, which int) {
	if p.counters != nil {
		for c, n := range &p.counters[which] {
			b.add(counter(c), n)
		}
	}
	b.addTraffic(p.sent, p.received)
}

// settledCounters returns the port's counters with all of its traffic in them, for writing.
func (p *port) settledCounters() *counters {
	if p.counters == nil {
		p.counters = new(counters)
	}
	for which := range p.counters {
		p.counters[which].addTraffic(p.sent, p.received)
	}
	p.sent, p.received = 0, 0
	return p.counters
}

func (p *port) count(c counter) {
	all := p.settledCounters()
	all[basicBank].add(c, 1)
	all[extendedBank].add(c, 1)
}

// saturated returns v, or the largest T if v is larger.
func saturated[T uint8 | uint16 | uint32](v uint64) T { return T(min(v, uint64(^T(0)))) }
