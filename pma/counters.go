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
// A port may have each error counter, and PortXmitWait, in a narrow form and in one of
// 64 bits, and on real devices either may count what the other does not. The value is then
// the higher, [Counters.Since] sees either grow, and [Counters.Forms] has both. Data and
// packets are taken from 64 bits alone, as their narrow forms fill up within seconds.
type Counters struct {
	values               [numCounters]uint64
	supported, saturated counterSet
	disagreeing          [PortXmitWait + 1]forms // zero where they agree
}

// forms holds a counter as PortCounters and PortCountersExtended have it.
type forms struct{ narrow, wide uint64 }

// narrowBits returns the width of a counter in PortCounters.
func (c Counter) narrowBits() int {
	switch c {
	case LocalLinkIntegrityErrors, ExcessiveBufferOverrunErrors:
		return 4
	case LinkErrorRecoveryCounter, LinkDownedCounter, PortXmitConstraintErrors, PortRcvConstraintErrors:
		return 8
	}
	if c.IsError() {
		return 16
	}
	return 32
}

func (c Counter) narrowMax() uint64 { return 1<<c.narrowBits() - 1 }

// setForms completes a counter that was set from its wide form.
func (c *Counters) setForms(counter Counter, f forms) {
	if f.narrow != min(f.wide, counter.narrowMax()) {
		c.disagreeing[counter] = f
	}
	if f.narrow > f.wide {
		c.set(counter, f.narrow, f.narrow == counter.narrowMax())
	}
}

// Forms returns a counter as [PortCounters] and [PortCountersExtended] have it, if the two
// disagree. A narrow form that is full agrees with any higher count.
func (c Counters) Forms(counter Counter) (narrow, wide uint64, disagree bool) {
	if counter > PortXmitWait {
		return 0, 0, false
	}
	f := c.disagreeing[counter]
	return f.narrow, f.wide, f != forms{}
}

// bothForms returns a counter's forms, also where they agree.
func (c *Counters) bothForms(counter Counter) forms {
	value := c.values[counter]
	return cmp.Or(c.disagreeing[counter], forms{min(value, counter.narrowMax()), value})
}

// Without returns the reading without the given counters, for a source that has no value for them.
func (c Counters) Without(counters ...Counter) Counters {
	for _, counter := range counters {
		if !c.supported.has(counter) {
			continue
		}
		c.values[counter] = 0
		c.supported &^= 1 << counter
		c.saturated &^= 1 << counter
		if counter <= PortXmitWait {
			c.disagreeing[counter] = forms{}
		}
	}
	return c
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
	var inBasic counterSet
	var narrow [numCounters]uint64
	if basic != nil {
		inBasic, narrow = c.inBasic(), basic.readings()
	}
	var inExtended counterSet
	var wide [numCounters]uint64
	if extended != nil {
		inExtended, wide = c.inExtended(), extended.readings()
	}
	out.supported = inBasic | inExtended
	for counter := range numCounters {
		switch {
		case narrow[counter]|wide[counter] == 0:
		case inExtended.has(counter):
			out.set(counter, wide[counter], wide[counter] == math.MaxUint64)
			if inBasic.has(counter) && counter <= PortXmitWait {
				out.setForms(counter, forms{narrow[counter], wide[counter]})
			}
		case inBasic.has(counter):
			out.set(counter, narrow[counter], narrow[counter] == counter.narrowMax())
		}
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

// Underflowed reports whether an error counter of 64 bits lies just below its maximum. Some firmware
// lets one fall below 0, and its value is then no count.
func (c Counters) Underflowed(counter Counter) bool {
	return counter.IsError() && !c.Saturated(counter) && c.values[counter] > math.MaxUint64-math.MaxUint32
}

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
		if counter > PortXmitWait {
			growth.values[counter] = grew(c.values[counter], earlier.values[counter])
			continue
		}
		now, then := c.bothForms(counter), earlier.bothForms(counter)
		growth.values[counter] = max(grew(now.narrow, then.narrow), grew(now.wide, then.wide))
		if c.disagreeing[counter] != (forms{}) && now.wide != math.MaxUint64 {
			growth.saturated &^= 1 << counter // the wide one still counts
		}
	}
	return growth, reset
}

// MarshalJSON returns an object with a number for each counter that the port has,
// and "Saturated", a list of the names of those that are. Where the two forms of a
// counter disagree, it adds each under the name and its bits, such as LinkDownedCounter8
// and LinkDownedCounter64.
func (c Counters) MarshalJSON() ([]byte, error) {
	out, saturated := []byte("{"), []byte(nil)
	for counter, value := range c.All() {
		out = fmt.Appendf(out, "%q:%d,", counter, value)
		if c.Saturated(counter) {
			saturated = fmt.Appendf(saturated, ",%q", counter)
		}
	}
	for counter := range c.All() {
		if narrow, wide, disagree := c.Forms(counter); disagree {
			out = fmt.Appendf(out, `"%v%d":%d,"%[1]v64":%[4]d,`, counter, counter.narrowBits(), narrow, wide)
		}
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
	var err error
	number := func(key string, into *uint64) bool {
		text, ok := object[key]
		if !ok || string(text) == "null" {
			return false
		}
		if failure := json.Unmarshal(text, into); failure != nil {
			err = fmt.Errorf("pma: %s: %w", key, failure)
		}
		return true
	}
	for counter := range numCounters {
		name := counter.String()
		if !number(name, &out.values[counter]) {
			continue
		}
		out.supported |= 1 << counter
		if slices.Contains(saturated, name) {
			out.saturated |= 1 << counter
		}
		var f forms
		if counter <= PortXmitWait && number(fmt.Sprint(name, counter.narrowBits()), &f.narrow) && number(name+"64", &f.wide) {
			out.setForms(counter, f)
		}
	}
	if err != nil {
		return err
	}
	*c = out
	return nil
}

// String returns the text of MarshalJSON.
func (c Counters) String() string {
	text, _ := c.MarshalJSON()
	return string(text)
}

func (p *PortCounters) readings() [numCounters]uint64 {
	return [numCounters]uint64{
		SymbolErrorCounter:           uint64(p.SymbolErrorCounter),
		LinkErrorRecoveryCounter:     uint64(p.LinkErrorRecoveryCounter),
		LinkDownedCounter:            uint64(p.LinkDownedCounter),
		PortRcvErrors:                uint64(p.PortRcvErrors),
		PortRcvRemotePhysicalErrors:  uint64(p.PortRcvRemotePhysicalErrors),
		PortRcvSwitchRelayErrors:     uint64(p.PortRcvSwitchRelayErrors),
		PortXmitDiscards:             uint64(p.PortXmitDiscards),
		PortXmitConstraintErrors:     uint64(p.PortXmitConstraintErrors),
		PortRcvConstraintErrors:      uint64(p.PortRcvConstraintErrors),
		LocalLinkIntegrityErrors:     uint64(p.LocalLinkIntegrityErrors),
		ExcessiveBufferOverrunErrors: uint64(p.ExcessiveBufferOverrunErrors),
		VL15Dropped:                  uint64(p.VL15Dropped),
		QP1Dropped:                   uint64(p.QP1Dropped),
		PortXmitWait:                 uint64(p.PortXmitWait),
		PortXmitData:                 uint64(p.PortXmitData),
		PortRcvData:                  uint64(p.PortRcvData),
		PortXmitPkts:                 uint64(p.PortXmitPkts),
		PortRcvPkts:                  uint64(p.PortRcvPkts),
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
