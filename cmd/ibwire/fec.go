package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/umad"
)

// A fecReading is the FEC counters of one port.
type fecReading struct {
	port mad.PortNum
	pma.FECCounters
}

// layout names the attribute's layout, and returns its fields if that is known.
func (r *fecReading) layout() (string, mad.Attribute) {
	switch {
	case r.RSFEC != nil:
		return "RSFEC", r.RSFEC
	case r.Plain != nil:
		return "Plain", r.Plain
	}
	return "Unknown", nil
}

// perfFEC goes on past a port that is refused, but not past silence. It clears only what
// it has read in full, so no count is lost unseen.
func (a *app) perfFEC(ctx context.Context, t umad.Transport, finder *fabric.Client, c *pma.Client, addr umad.Addr, ports []mad.PortNum, reset bool) error {
	// Without a way to send SMPs, the agents that have only one layout can still be read.
	subnet, route, noSubnet := a.smpTo(ctx, t, finder, fabric.Target{LID: addr.LID})
	var readings []fecReading
	var errs []error
	var unsettled []string
	for _, port := range ports {
		counters, err := c.FECCounters(ctx, addr, port, subnet, route)
		if errors.Is(err, pma.ErrFECLayout) {
			readings, unsettled = append(readings, fecReading{port, counters}), append(unsettled, fmt.Sprint(port))
			continue
		}
		if err == nil {
			readings = append(readings, fecReading{port, counters})
			if reset {
				err = c.Do(ctx, mad.MethodSet, addr, 0, &pma.PortExtendedSpeedsCounters{PortSelect: port, CounterSelect: math.MaxUint64})
			}
		}
		if err != nil {
			errs = append(errs, err)
			if _, refused := errors.AsType[mad.StatusError](err); !refused {
				errs = append(errs, noSubnet)
				break
			}
		}
	}
	a.printFEC(addr.LID, readings)
	if unsettled != nil {
		errs = append(errs, fmt.Errorf("the FECModeActive of port %s does not settle the layout, so only two counters are shown and none is cleared\n"+
			"if you know the layout: ibwire get perf PortExtendedSpeedsCountersRSFEC %v PortSelect=%s", strings.Join(unsettled, ", "), addr.LID, unsettled[0]))
	}
	err := errors.Join(errs...)
	if err != nil && len(readings) > 0 && (len(ports) > 1 || unsettled != nil) && ctx.Err() == nil {
		return partialf("%w", err)
	}
	return err
}

func (a *app) printFEC(lid mad.LID, readings []fecReading) {
	switch {
	case a.flags.json:
		for _, r := range readings {
			a.printFECJSON(lid, &r)
		}
	case len(readings) == 1:
		r := &readings[0]
		name, fields := r.layout()
		a.out.linef("LID %v port %d, FECModeActive %s, layout %s", lid, r.port, cmp.Or(r.modeText(), "not reported"), name)
		if fields != nil {
			a.printAttribute(fields, "")
		} else {
			a.out.linef("SyncHeaderErrorCounter: %d", r.SyncHeaderErrorCounter)
			a.out.linef("UnknownBlockCounter:    %d", r.UnknownBlockCounter)
		}
	case len(readings) > 1:
		t := newTable("Port", "FECModeActive", "Layout", "SyncHeaderErrors", "UnknownBlocks", "CorrectableBlocks", "UncorrectableBlocks")
		for _, r := range readings {
			name, _ := r.layout()
			correctable, uncorrectable := r.blockTexts()
			t.add(fmt.Sprint(r.port), r.modeText(), name, fmt.Sprint(r.SyncHeaderErrorCounter), fmt.Sprint(r.UnknownBlockCounter), correctable, uncorrectable)
		}
		a.out.table(t)
	}
}

func (r *fecReading) modeText() string {
	if r.FECModeActive == nil {
		return ""
	}
	return fmt.Sprint(*r.FECModeActive)
}

// blockTexts gives the port's totals, which the plain layout has for each lane.
func (r *fecReading) blockTexts() (correctable, uncorrectable string) {
	total := func(counts ...uint32) string {
		var sum uint64
		for _, n := range counts {
			sum += uint64(n)
		}
		if slices.Contains(counts, math.MaxUint32) {
			return fmt.Sprint(sum, " (saturated)")
		}
		return fmt.Sprint(sum)
	}
	switch {
	case r.RSFEC != nil:
		return total(r.RSFEC.PortFECCorrectableBlockCtr), total(r.RSFEC.PortFECUncorrectableBlockCtr)
	case r.Plain != nil:
		return total(r.Plain.FECCorrectableBlockCtrLane[:]...), total(r.Plain.FECUncorrectableBlockCtrLane[:]...)
	}
	return "", ""
}

func (a *app) printFECJSON(lid mad.LID, r *fecReading) {
	name, fields := r.layout()
	b := wire.AppendJSONString(fmt.Appendf(nil, `{"LID":%d,"PortNum":%d,"Layout":`, lid, r.port), name)
	if r.FECModeActive != nil {
		b = fmt.Appendf(b, `,"FECModeActive":%d`, *r.FECModeActive)
	}
	if fields == nil {
		fmt.Fprintf(a.out, "%s,\"SyncHeaderErrorCounter\":%d,\"UnknownBlockCounter\":%d}\n", b, r.SyncHeaderErrorCounter, r.UnknownBlockCounter)
		return
	}
	object, err := mad.AppendJSON(nil, fields)
	if a.out.check(err); err == nil {
		fmt.Fprintf(a.out, "%s,%s\n", b, object[1:])
	}
}
