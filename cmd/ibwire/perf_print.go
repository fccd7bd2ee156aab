package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
)

// perfPortJSON starts each line that perf prints as JSON.
type perfPortJSON struct {
	LID           mad.LID
	PortNum       mad.PortNum
	Seconds       float64 `json:",omitzero"`
	Layout        string  `json:",omitzero"`
	FECModeActive *uint16 `json:",omitzero"`
}

func (r *perfRun) print() {
	switch {
	case r.flags.json:
		for _, p := range r.readings {
			r.out.json(r.json(p))
		}
	case len(r.readings) <= 1 || r.reset: // a table of ports leaves some counters out
		for _, p := range r.readings {
			r.printPort(p)
		}
	case r.fec:
		const heading = "Port FECModeActive Layout SyncHeaderErrors UnknownBlocks CorrectableBlocks UncorrectableBlocks"
		printTable(r.app, r.readings, heading, addFEC)
	default:
		r.printTraffic()
	}
}

func (r *perfRun) json(p reading) joined {
	port := perfPortJSON{LID: r.addr.LID, PortNum: p.port, Seconds: p.seconds, FECModeActive: p.fec.FECModeActive}
	if r.fec {
		layout, fields := p.layout()
		if port.Layout = layout; fields != nil {
			return joined{port, fields}
		}
		type shared struct{ SyncHeaderErrorCounter, UnknownBlockCounter uint16 }
		return joined{port, shared{p.fec.SyncHeaderErrorCounter, p.fec.UnknownBlockCounter}}
	}
	if p.seconds == 0 {
		return joined{port, p.counters}
	}
	parts, saturated := joined{port}, []string{}
	for counter, grew := range p.counters.All() {
		parts = append(parts, map[string]float64{counter.String(): float64(grew) / p.seconds})
		if p.counters.Saturated(counter) {
			saturated = append(saturated, counter.String())
		}
	}
	return append(parts, struct {
		Saturated []string
		Reset     bool
	}{saturated, p.wasReset})
}

func (r *perfRun) printPort(p reading) {
	if !r.fec {
		heading := fmt.Sprintf("LID %d port %d", r.addr.LID, p.port)
		if r.interval > 0 {
			heading += ", per second"
		}
		t := newTable("Counter", heading)
		for counter := range p.counters.All() {
			t.add(counter.String(), p.text(counter))
		}
		r.out.table(t)
		return
	}
	layout, fields := p.layout()
	r.out.linef("LID %v port %d, FECModeActive %s, layout %s", r.addr.LID, p.port, cmp.Or(p.modeText(), "not reported"), layout)
	if fields != nil {
		r.printAttribute(fields, "")
	} else {
		r.out.linef("SyncHeaderErrorCounter: %d", p.fec.SyncHeaderErrorCounter)
		r.out.linef("UnknownBlockCounter:    %d", p.fec.UnknownBlockCounter)
	}
}

func (r *perfRun) printTraffic() {
	heading := "Port PortXmitData/s PortRcvData/s PortXmitPkts/s PortRcvPkts/s PortXmitWait/s Errors/s"
	if r.interval == 0 {
		heading = strings.ReplaceAll(heading, "/s", "")
	}
	printTable(r.app, r.readings, heading, func(t *table, p reading) {
		t.add(fmt.Sprint(p.port), p.text(pma.PortXmitData), p.text(pma.PortRcvData), p.text(pma.PortXmitPkts), p.text(pma.PortRcvPkts),
			p.text(pma.PortXmitWait), cmp.Or(p.errorsText(), "none"))
	})
}

// text is empty for a counter that the port lacks.
func (p *reading) text(counter pma.Counter) string {
	value, ok := p.counters.Value(counter)
	text := fmt.Sprint(value)
	if p.seconds != 0 {
		text = prose.Rate(float64(value) / p.seconds)
	}
	switch {
	case !ok:
		return ""
	case p.counters.Saturated(counter):
		return text + " (saturated)"
	case p.counters.Underflowed(counter):
		return text + " (underflowed)"
	}
	return text
}

// errorsText lists the error counters that are not zero, or cannot grow.
func (p *reading) errorsText() string {
	var parts []string
	for counter, value := range p.counters.All() {
		if counter.IsError() && (value > 0 || p.counters.Saturated(counter)) {
			parts = append(parts, fmt.Sprintf("%v=%s", counter, p.text(counter)))
		}
	}
	return strings.Join(parts, ", ")
}

func addFEC(t *table, p reading) {
	var correctable, uncorrectable string
	if mended, lost, known := p.fec.Totals(); known {
		correctable, uncorrectable = mended.String(), lost.String()
	}
	layout, _ := p.layout()
	t.add(fmt.Sprint(p.port), p.modeText(), layout, fmt.Sprint(p.fec.SyncHeaderErrorCounter), fmt.Sprint(p.fec.UnknownBlockCounter),
		correctable, uncorrectable)
}

// layout names the layout of the FEC counters, and returns their fields if that is known.
func (p *reading) layout() (string, mad.Attribute) {
	switch {
	case p.fec.RSFEC != nil:
		return "RSFEC", p.fec.RSFEC
	case p.fec.Plain != nil:
		return "Plain", p.fec.Plain
	}
	return "Unknown", nil
}

func (p *reading) modeText() string {
	if p.fec.FECModeActive == nil {
		return ""
	}
	return fmt.Sprint(*p.fec.FECModeActive)
}
