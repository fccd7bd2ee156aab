package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
)

// A portRates is how much the counters of one port grew between two readings.
type portRates struct {
	port    mad.PortNum
	growth  pma.Counters
	seconds float64
	reset   bool // someone cleared a counter meanwhile
}

// ratesSince reads the ports again after a pause.
func (r *portReader) ratesSince(ctx context.Context, earlier []reading, interval time.Duration) (rates []portRates, _ error) {
	if err := pause(ctx, interval); err != nil {
		return nil, err
	}
	var ports []mad.PortNum
	for _, e := range earlier {
		ports = append(ports, e.port)
	}
	later, err := r.read(ctx, ports)
	for _, now := range later {
		then := earlier[slices.Index(ports, now.port)]
		growth, reset := now.counters.Since(then.counters)
		rates = append(rates, portRates{now.port, growth, now.time.Sub(then.time).Seconds(), reset})
	}
	return rates, err
}

func (r *portRates) perSecond(counter pma.Counter) float64 {
	grew, _ := r.growth.Value(counter)
	return float64(grew) / r.seconds
}

// text is empty for a counter that the port lacks.
func (r *portRates) text(counter pma.Counter) string {
	if _, ok := r.growth.Value(counter); !ok {
		return ""
	}
	text := fmt.Sprintf("%.3g", r.perSecond(counter))
	if r.perSecond(counter) >= 100 {
		text = fmt.Sprintf("%.0f", r.perSecond(counter))
	}
	if r.growth.Saturated(counter) {
		text += " (saturated)"
	}
	return text
}

// errorsText lists the error counters that grew, or no longer can.
func (r *portRates) errorsText() string {
	var parts []string
	for counter, grew := range r.growth.All() {
		if counter.IsError() && (grew > 0 || r.growth.Saturated(counter)) {
			parts = append(parts, fmt.Sprintf("%v=%s", counter, r.text(counter)))
		}
	}
	if parts == nil {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func (a *app) printRates(lid mad.LID, rates []portRates) {
	switch {
	case a.flags.json:
		for _, r := range rates {
			a.printRatesJSON(lid, &r)
		}
	case len(rates) == 1:
		r := &rates[0]
		t := newTable("Counter", fmt.Sprintf("LID %d port %d, per second", lid, r.port))
		for counter := range r.growth.All() {
			t.add(counter.String(), r.text(counter))
		}
		a.out.table(t)
	case len(rates) > 1:
		heading := []string{"Port"}
		for _, counter := range trafficCounters {
			heading = append(heading, counter.String()+"/s")
		}
		t := newTable(append(heading, "Errors/s")...)
		for _, r := range rates {
			cells := []string{fmt.Sprint(r.port)}
			for _, counter := range trafficCounters {
				cells = append(cells, r.text(counter))
			}
			t.add(append(cells, r.errorsText())...)
		}
		a.out.table(t)
	}
	for _, r := range rates {
		if r.reset {
			a.diag.printf("warning: counters of port %d were reset meanwhile, so its rates may be too low", r.port)
		}
	}
}

func (a *app) printRatesJSON(lid mad.LID, r *portRates) {
	fmt.Fprintf(a.out, `{"LID":%d,"PortNum":%d,"Seconds":%s,`, lid, r.port, decimal(r.seconds))
	var saturated []string
	for counter := range r.growth.All() {
		fmt.Fprintf(a.out, "%q:%s,", counter, decimal(r.perSecond(counter)))
		if r.growth.Saturated(counter) {
			saturated = append(saturated, strconv.Quote(counter.String()))
		}
	}
	fmt.Fprintf(a.out, "\"Saturated\":[%s],\"Reset\":%t}\n", strings.Join(saturated, ","), r.reset)
}

func decimal(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }
