package main

import (
	"math"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestPerfInterval(t *testing.T) {
	busy := func(meanwhile func(*sim.Fabric, sim.Port)) setup {
		return setup{scenario: func(f *sim.Fabric) {
			p := must(f.Port("leaf1", 2))
			must(0, p.SetCounter(pma.PortRcvErrors, 900))
			must(0, p.SetCounterRate(pma.PortRcvErrors, 0.5))
			must(0, p.SetCounterRate(pma.PortXmitData, 1e9)) // in words of 4 bytes
			must(0, p.SetCounter(pma.VL15Dropped, math.MaxUint64))
			time.AfterFunc(time.Second, func() { meanwhile(f, p) })
		}}
	}
	steady := busy(func(*sim.Fabric, sim.Port) {})
	const line = small + "perf --interval 4s "
	steady.run(t, line+"10 2 --json").exits(0).lines(1).prints(`{"LID":10,"PortNum":2,"Seconds":4,"SymbolErrorCounter":0,`,
		`"PortRcvErrors":0.5,`, `"PortXmitData":4000000000,`, `"Saturated":["VL15Dropped"],"Reset":false}`).objects()
	steady.run(t, line+"10 2").exits(0).prints("per second", " 4000000000\n", "0 (saturated)")
	steady.run(t, line+"leaf1").exits(0).lines(1+4).prints("PortXmitData/s", "PortRcvErrors=0.5, VL15Dropped=0 (saturated)\n")

	busy(func(_ *sim.Fabric, p sim.Port) { must(0, p.SetCounter(pma.PortRcvErrors, 0)) }).run(t, line+"10 2 --json").exits(0).
		prints(`"PortRcvErrors":0.5,`, `"Reset":true`).says("were reset")
	busy(func(_ *sim.Fabric, p sim.Port) { must(0, p.SetSilent(true)) }).run(t, line+"leaf1").exits(1).lines(0).says("timed out")
	busy(func(f *sim.Fabric, _ sim.Port) { must(f.AddRule(sim.Rule{Class: mad.ClassPerf, Skip: 8, Drop: true})) }).run(t, line+"leaf1 --json").
		exits(3).lines(2).says("read 2 of 4 ports")
	setup{interrupt: time.Second}.run(t, line+"leaf1").exits(1).lines(0)
}
