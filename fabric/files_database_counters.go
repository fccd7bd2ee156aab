package fabric

import (
	"slices"
	"strings"
	"time"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
)

// A dbCounter is the two columns of a counter. The file lacks the agent's capabilities, so a value shows them.
type dbCounter struct {
	narrow, wide dbColumn // narrow is zero for a counter that has no such form
	mask         uint16   // what a value in either shows
	wideMask     uint16   // and what one in the wide column does
	wideMask2    uint32
}

func dbCounters() (all []dbCounter) {
	for counter := range pma.PortMulticastRcvPkts + 1 {
		name := counter.String()
		c := dbCounter{wideMask: pma.CapExtendedWidthNoIETF}
		c.mask = map[pma.Counter]uint16{pma.PortXmitWait: pma.CapPortXmitWait, pma.QP1Dropped: pma.CapQP1Dropped}[counter]
		wideName := name + "Extended"
		switch {
		case counter > pma.PortRcvPkts:
			wideName, c.wideMask = name, pma.CapExtendedWidth
		case counter < pma.PortXmitData:
			wideName, c.wideMask2 = name+"Ext", pma.Cap2AdditionalCounters
		}
		if counter <= pma.PortRcvPkts {
			c.narrow = newDBColumn(new(pma.PortCounters).Schema(), name, name, c.mask != 0)
		}
		c.wide = newDBColumn(new(pma.PortCountersExtended).Schema(), wideName, name, true)
		all = append(all, c)
	}
	return all
}

// readCounters gives a form that has no value that of the other form, if that can tell it.
func (d *database) readCounters(r *dbRow) {
	n, num, p := d.port(r, "PortNumber")
	if p.PortCounters != nil {
		textio.Failf("the counters of port %d of %v are listed twice", num, n.guid)
	}
	if fill(r, &p.PortRcvErrorDetails, rcvDetailColumns, &p.Unknown) {
		p.PortRcvErrorDetails.PortSelect = num
	}
	if fill(r, &p.PortXmitDiscardDetails, xmitDetailColumns, &p.Unknown) {
		p.PortXmitDiscardDetails.PortSelect = num
	}
	if !slices.ContainsFunc(d.counters, func(c dbCounter) bool { return r.has(c.narrow.name) || r.has(c.wide.name) }) {
		return
	}
	p.PortCounters, p.PortCountersExtended = new(pma.PortCounters), new(pma.PortCountersExtended)
	basic, extended := make([]byte, p.PortCounters.Schema().Size), make([]byte, p.PortCountersExtended.Schema().Size)
	anyWide := false
	for _, c := range d.counters {
		narrow, hasNarrow := r.number(c.narrow.name)
		wide, hasWide := r.number(c.wide.name)
		full := uint64(1)<<c.narrow.field.Width - 1
		switch {
		case hasWide:
			anyWide, n.perfMask, n.perfMask2 = true, n.perfMask|c.wideMask, n.perfMask2|c.wideMask2
		case hasNarrow && narrow < full:
			wide = narrow
		default:
			p.Unknown = append(p.Unknown, c.wide.unknown)
		}
		if c.wide.set(extended, wide); c.narrow.name == "" {
			continue
		}
		if hasNarrow || hasWide {
			n.perfMask |= c.mask
		} else {
			p.Unknown = append(p.Unknown, c.narrow.unknown)
		}
		if !hasNarrow {
			if narrow = min(wide, full); !c.narrow.optional {
				r.lacks(c.narrow.name)
			}
		}
		c.narrow.set(basic, narrow)
	}
	textio.Check(p.PortCounters.UnmarshalBinary(basic))
	textio.Check(p.PortCountersExtended.UnmarshalBinary(extended))
	if p.PortCounters.PortSelect, p.PortCountersExtended.PortSelect = num, num; !anyWide {
		p.PortCountersExtended = nil
	}
}

func (d *database) readSamplesControl(r *dbRow) {
	_, _, p := d.port(r, "PortNumber")
	fill(r, &p.PortSamplesControl, samplesColumns, &p.Unknown)
}

// finishCounters gives the node's agent what any of its ports showed. A counter that none has is then not unknown,
// but absent.
func (n *dbNode) finishCounters(read time.Time) {
	info := mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: 1, CapabilityMask: n.perfMask, CapabilityMask2: n.perfMask2}
	if info.CapabilityMask&pma.CapExtendedWidth != 0 { // an agent sets one of the two
		info.CapabilityMask &^= pma.CapExtendedWidthNoIETF
	}
	for num := range n.Ports {
		p, addressed := &n.Ports[num], num
		if p.PortCounters == nil {
			continue
		}
		if n.NodeInfo.NodeType == smp.Switch {
			addressed = 0
		}
		p.CountersTime, n.Ports[addressed].PerfClassPortInfo = read, new(info)
		narrow, wide := pma.NewCounters(&info, p.PortCounters, nil), pma.NewCounters(&info, nil, p.PortCountersExtended)
		p.Unknown = append([]string(nil), slices.DeleteFunc(p.Unknown, func(name string) bool {
			c, isCounter := counterNamed(name)
			_, claimed := narrow.Value(c)
			if strings.HasPrefix(name, "PortCountersExtended.") {
				_, claimed = wide.Value(c)
			}
			return isCounter && !claimed
		})...)
	}
}
