package pma

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/ibwire/ibwire/mad"
)

// A counterSet has one bit for each Counter.
type counterSet uint32

func span(first, last Counter) counterSet { return 2<<last - 1<<first }

func (s counterSet) has(c Counter) bool { return s>>c&1 != 0 }

// Counters is one reading of a port's counters. PortXmitData and PortRcvData are
// in bytes. The zero value has no counters. Counters are comparable.
//
// On some devices the SymbolErrorCounter of 16 bits counts errors that the one of 64
// bits does not. Where the two disagree, both are kept: the value is the higher, and
// [Counters.Since] sees either grow.
type Counters struct {
	values               [numCounters]uint64
	supported, saturated counterSet
	symbols              symbolErrors // zero unless they disagree
}

// symbolErrors holds the two forms of SymbolErrorCounter.
type symbolErrors struct {
	narrow uint16
	wide   uint64
}

func agreeing(wide uint64) symbolErrors { return symbolErrors{uint16(min(wide, math.MaxUint16)), wide} }

func (c *Counters) bothSymbolErrors() symbolErrors {
	return cmp.Or(c.symbols, agreeing(c.values[SymbolErrorCounter]))
}

func (c *Counters) setSymbolErrors(s symbolErrors) {
	if s != agreeing(s.wide) {
		c.symbols = s
	}
	if uint64(s.narrow) > s.wide {
		c.set(SymbolErrorCounter, uint64(s.narrow), s.narrow == math.MaxUint16)
	}
}

// NewCounters returns what [Client.Counters] would for these answers, for a
// caller who has them already. Either set of counters may be nil, and a nil info
// means an agent with no capabilities.
func NewCounters(info *mad.ClassPortInfo, basic *PortCounters, extended *PortCountersExtended) Counters {
	if info == nil {
		info = new(mad.ClassPortInfo)
	}
	return capabilities{info.CapabilityMask, info.CapabilityMask2}.best(basic, extended)
}

func (c capabilities) best(basic *PortCounters, extended *PortCountersExtended) Counters {
	var out Counters
	if basic != nil {
		for counter, r := range basic.readings() {
			if c.inBasic().has(Counter(counter)) {
				out.set(Counter(counter), r.value, r.value == 1<<r.bits-1)
			}
		}
	}
	if extended != nil {
		for counter, value := range extended.readings() {
			if c.inExtended().has(Counter(counter)) {
				out.set(Counter(counter), value, value == math.MaxUint64)
			}
		}
	}
	if basic != nil && extended != nil && c.hasAdditional() {
		out.setSymbolErrors(symbolErrors{basic.SymbolErrorCounter, extended.SymbolErrorCounter})
	}
	return out
}

func (c *Counters) set(counter Counter, value uint64, saturated bool) {
	const wordSize = 4 // whatever the width of the link
	if counter == PortXmitData || counter == PortRcvData {
		if value > math.MaxUint64/wordSize {
			value, saturated = math.MaxUint64, true
		} else {
			value *= wordSize
		}
	}
	c.values[counter] = value
	c.supported |= 1 << counter
	if c.saturated &^= 1 << counter; saturated {
		c.saturated |= 1 << counter
	}
}

// Value returns a counter, and whether the port has it.
func (c Counters) Value(counter Counter) (value uint64, supported bool) {
	if !c.supported.has(counter) {
		return 0, false
	}
	return c.values[counter], true
}

// Saturated reports whether a counter is stuck at its maximum, so that the true
// count may be higher.
func (c Counters) Saturated(counter Counter) bool { return c.saturated.has(counter) }

// All yields the counters that the port has, in order.
func (c Counters) All() iter.Seq2[Counter, uint64] {
	return func(yield func(Counter, uint64) bool) {
		for counter := range numCounters {
			if c.supported.has(counter) && !yield(counter, c.values[counter]) {
				return
			}
		}
	}
}

// Equal reports whether c == other.
func (c Counters) Equal(other Counters) bool { return c == other }

// Since returns how much each counter of both readings grew after the earlier
// one. A counter that fell was reset by someone: it then counts from zero, which
// may be too little, and reset is true.
func (c Counters) Since(earlier Counters) (growth Counters, reset bool) {
	growth.supported = c.supported & earlier.supported
	growth.saturated = c.saturated & growth.supported
	grew := func(now, then uint64) uint64 {
		if now < then {
			then, reset = 0, true
		}
		return now - then
	}
	for counter := range growth.All() {
		if counter != SymbolErrorCounter {
			growth.values[counter] = grew(c.values[counter], earlier.values[counter])
			continue
		}
		now, then := c.bothSymbolErrors(), earlier.bothSymbolErrors()
		growth.values[counter] = max(grew(uint64(now.narrow), uint64(then.narrow)), grew(now.wide, then.wide))
		if c.symbols != (symbolErrors{}) && now.wide != math.MaxUint64 {
			growth.saturated &^= 1 << counter // the wide one still counts
		}
	}
	return growth, reset
}

// MarshalJSON returns an object with a number for each counter that the port has,
// and "Saturated", a list of the names of those that are. Where the two forms of
// SymbolErrorCounter disagree, it adds SymbolErrorCounter16 and SymbolErrorCounter64.
func (c Counters) MarshalJSON() ([]byte, error) {
	out, saturated := []byte("{"), []byte(nil)
	for counter, value := range c.All() {
		out = fmt.Appendf(out, "%q:%d,", counter, value)
		if c.Saturated(counter) {
			saturated = fmt.Appendf(saturated, ",%q", counter)
		}
	}
	if s := c.symbols; s != (symbolErrors{}) {
		out = fmt.Appendf(out, `"SymbolErrorCounter16":%d,"SymbolErrorCounter64":%d,`, s.narrow, s.wide)
	}
	return fmt.Appendf(out, `"Saturated":[%s]}`, saturated[min(1, len(saturated)):]), nil
}

// UnmarshalJSON reads what MarshalJSON returns, so that a reading can be kept for
// [Counters.Since]. It skips the keys and counters that it does not know.
func (c *Counters) UnmarshalJSON(data []byte) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return fmt.Errorf("pma: counters: %w", err)
	}
	if object == nil { // null changes nothing, as elsewhere in encoding/json
		return nil
	}
	var saturated []string
	if list, ok := object["Saturated"]; ok {
		if err := json.Unmarshal(list, &saturated); err != nil {
			return fmt.Errorf("pma: Saturated: %w", err)
		}
	}
	var out Counters
	for counter := range numCounters {
		name := counter.String()
		value, ok := object[name]
		if !ok || string(value) == "null" {
			continue
		}
		if err := json.Unmarshal(value, &out.values[counter]); err != nil {
			return fmt.Errorf("pma: %s: %w", name, err)
		}
		out.supported |= 1 << counter
		if slices.Contains(saturated, name) {
			out.saturated |= 1 << counter
		}
	}
	var both struct {
		SymbolErrorCounter16 uint16
		SymbolErrorCounter64 uint64
	}
	if err := json.Unmarshal(data, &both); err != nil {
		return fmt.Errorf("pma: counters: %w", err)
	}
	out.setSymbolErrors(symbolErrors{both.SymbolErrorCounter16, both.SymbolErrorCounter64})
	*c = out
	return nil
}

// String returns the text of MarshalJSON.
func (c Counters) String() string {
	text, _ := c.MarshalJSON()
	return string(text)
}

type reading struct {
	value uint64
	bits  int
}

func (p *PortCounters) readings() [numCounters]reading {
	return [numCounters]reading{
		SymbolErrorCounter:           {uint64(p.SymbolErrorCounter), 16},
		LinkErrorRecoveryCounter:     {uint64(p.LinkErrorRecoveryCounter), 8},
		LinkDownedCounter:            {uint64(p.LinkDownedCounter), 8},
		PortRcvErrors:                {uint64(p.PortRcvErrors), 16},
		PortRcvRemotePhysicalErrors:  {uint64(p.PortRcvRemotePhysicalErrors), 16},
		PortRcvSwitchRelayErrors:     {uint64(p.PortRcvSwitchRelayErrors), 16},
		PortXmitDiscards:             {uint64(p.PortXmitDiscards), 16},
		PortXmitConstraintErrors:     {uint64(p.PortXmitConstraintErrors), 8},
		PortRcvConstraintErrors:      {uint64(p.PortRcvConstraintErrors), 8},
		LocalLinkIntegrityErrors:     {uint64(p.LocalLinkIntegrityErrors), 4},
		ExcessiveBufferOverrunErrors: {uint64(p.ExcessiveBufferOverrunErrors), 4},
		VL15Dropped:                  {uint64(p.VL15Dropped), 16},
		QP1Dropped:                   {uint64(p.QP1Dropped), 16},
		PortXmitWait:                 {uint64(p.PortXmitWait), 32},
		PortXmitData:                 {uint64(p.PortXmitData), 32},
		PortRcvData:                  {uint64(p.PortRcvData), 32},
		PortXmitPkts:                 {uint64(p.PortXmitPkts), 32},
		PortRcvPkts:                  {uint64(p.PortRcvPkts), 32},
	}
}

func (p *PortCountersExtended) readings() [numCounters]uint64 {
	return [numCounters]uint64{
		SymbolErrorCounter:           p.SymbolErrorCounter,
		LinkErrorRecoveryCounter:     p.LinkErrorRecoveryCounter,
		LinkDownedCounter:            p.LinkDownedCounter,
		PortRcvErrors:                p.PortRcvErrors,
		PortRcvRemotePhysicalErrors:  p.PortRcvRemotePhysicalErrors,
		PortRcvSwitchRelayErrors:     p.PortRcvSwitchRelayErrors,
		PortXmitDiscards:             p.PortXmitDiscards,
		PortXmitConstraintErrors:     p.PortXmitConstraintErrors,
		PortRcvConstraintErrors:      p.PortRcvConstraintErrors,
		LocalLinkIntegrityErrors:     p.LocalLinkIntegrityErrors,
		ExcessiveBufferOverrunErrors: p.ExcessiveBufferOverrunErrors,
		VL15Dropped:                  p.VL15Dropped,
		QP1Dropped:                   p.QP1Dropped,
		PortXmitWait:                 p.PortXmitWait,
		PortXmitData:                 p.PortXmitData,
		PortRcvData:                  p.PortRcvData,
		PortXmitPkts:                 p.PortXmitPkts,
		PortRcvPkts:                  p.PortRcvPkts,
		PortUnicastXmitPkts:          p.PortUnicastXmitPkts,
		PortUnicastRcvPkts:           p.PortUnicastRcvPkts,
		PortMulticastXmitPkts:        p.PortMulticastXmitPkts,
		PortMulticastRcvPkts:         p.PortMulticastRcvPkts,
	}
}
