package wire

import (
	"math"

	"github.com/ibwire/ibwire/pma"
)

// A Counter is a pma.Counter, or one of the details of receive errors and transmit discards.
type Counter uint8

const (
	rcvSwitchRelayErrors = Counter(pma.PortRcvSwitchRelayErrors)
	xmitDiscards         = Counter(pma.PortXmitDiscards)
	xmitConstraintErrors = Counter(pma.PortXmitConstraintErrors)
	rcvConstraintErrors  = Counter(pma.PortRcvConstraintErrors)
)

// The details, in the order of their attributes.
const (
	RcvLocalPhysicalErrors = Counter(pma.PortMulticastRcvPkts) + 1 + iota
	RcvMalformedErrors
	RcvBufferOverrunErrors
	RcvDLIDMappingErrors
	RcvVLMappingErrors
	RcvLoopingErrors
	XmitInactiveDiscards
	XmitNeighborMTUDiscards
	XmitLifetimeDiscards
	XmitHOQLifetimeDiscards
	numCounters
)

// wordsPerPacket is the size of a MAD with its local headers and ICRC, in the words that data counters count.
const wordsPerPacket = 72

// A Bank is a port's counters as one attribute family shows them, before they are cut to its widths.
type Bank [numCounters]uint64

// Counters has two banks, as a reset of PortCounters leaves PortCountersExtended alone.
type Counters [2]Bank

const (
	BasicBank = iota
	ExtendedBank
)

func (b *Bank) add(c Counter, n uint64) { b[c] += min(n, math.MaxUint64-b[c]) }

func (b *Bank) addTraffic(sent, received uint64) {
	b.add(Counter(pma.PortXmitData), sent*wordsPerPacket)
	b.add(Counter(pma.PortXmitPkts), sent)
	b.add(Counter(pma.PortUnicastXmitPkts), sent)
	b.add(Counter(pma.PortRcvData), received*wordsPerPacket)
	b.add(Counter(pma.PortRcvPkts), received)
	b.add(Counter(pma.PortUnicastRcvPkts), received)
}

// AddPort adds one of a port's banks, which a sweep of the whole fabric can thus read without making
// each port allocate its counters.
func (b *Bank) AddPort(p *Port, which int) {
	if p.detail != nil && p.detail.counters != nil {
		for c, n := range &p.detail.counters[which] {
			b.add(Counter(c), n)
		}
	}
	b.addTraffic(p.sent, p.received)
}

// SettledCounters returns the port's counters with all of its traffic in them, for writing.
func (p *Port) SettledCounters() *Counters {
	d := p.edit()
	if d.counters == nil {
		d.counters = new(Counters)
	}
	for which := range d.counters {
		d.counters[which].addTraffic(p.sent, p.received)
	}
	p.sent, p.received = 0, 0
	return d.counters
}

// Add adds to a counter in both banks.
func (all *Counters) Add(c Counter, n uint64) {
	all[BasicBank].add(c, n)
	all[ExtendedBank].add(c, n)
}

func (p *Port) count(c Counter) { p.SettledCounters().Add(c, 1) }
