package main

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestTop(t *testing.T) {
	busy := func(more func(*sim.Fabric) error) setup {
		return setup{scenario: func(f *sim.Fabric) {
			must(0, errors.Join(
				must(f.Port("leaf1", 3)).SetCounterRate(pma.PortXmitWait, 500), must(f.Port("host6", 1)).SetCounterRate(pma.PortXmitWait, 9000),
				must(f.Port("spine1", 2)).SetCounter(pma.PortXmitWait, 1<<40), must(f.Port("host3", 1)).SetCounterRate(pma.PortXmitData, 1e9), more(f),
			))
		}}
	}
	s, line := busy(func(*sim.Fabric) error { return nil }), small+"top --by PortXmitWait "
	r := s.run(t, line+"--interval 4s --json").exits(0).lines(2).keys(0, "At Peer Counter Value")
	if first, second, _ := strings.Cut(r.stdout, "\n"); !strings.Contains(first, `"host6"`) || !strings.Contains(first, `"leaf3"`) ||
		!strings.HasSuffix(first, `"Counter":"PortXmitWait","Value":9000}`) || !strings.Contains(second, `"Value":500}`) {
		t.Error(r.stdout)
	}
	s.run(t, line+"--totals").exits(0).lines(2).prints("1099511627776", "spine1", "leaf1")
	s.run(t, small+"top -n 1").exits(0).lines(2).prints("PortXmitData/s", "host3", "40000") // in bytes

	busy(func(f *sim.Fabric) error { return must(f.Port("host2", 1)).SetSilent(true) }).run(t, line).exits(3).lines(3)
	busy(func(f *sim.Fabric) error {
		return must(f.Port("host2", 1)).SetCounter(pma.PortXmitWait, math.MaxUint64)
	}).run(t, line).exits(3).lines(3).says("stuck", "host2")
	busy(func(f *sim.Fabric) error { // an agent without the counter
		return must(f.Port("host2", 1)).SetAttribute(mad.ClassPerf, 0, new(mad.ClassPortInfo))
	}).run(t, line).exits(3).lines(3).says("missing", "host2")
	narrow := func(f *sim.Fabric) error { // host2 counts in 16 bits alone, and host5 far beyond them
		return errors.Join(
			must(f.Port("host2", 1)).SetAttribute(mad.ClassPerf, 0, new(mad.ClassPortInfo)),
			must(f.Port("host2", 1)).SetCounter(pma.SymbolErrorCounter, math.MaxUint16),
			must(f.Port("host2", 1)).SetCounterRate(pma.PortRcvErrors, 20_000),
			must(f.Port("host5", 1)).SetCounter(pma.SymbolErrorCounter, 1e6),
		)
	}
	busy(narrow).run(t, small+"top --by SymbolErrorCounter --totals -n 1").exits(0).lines(2).prints(">=65535", "host2")
	busy(narrow).run(t, small+"top --by SymbolErrorCounter --totals --json").exits(0).lines(2).
		keys(0, "At Peer Counter Value Saturated").keys(1, "At Peer Counter Value")
	busy(narrow).run(t, small+"top --by PortRcvErrors --interval 5s").exits(0).lines(2).prints(">=13107", "host2") // it fills up meanwhile
	for _, flags := range []string{"--by Bytes", "--by 200", "-n 0", "--interval 0s", "--totals --interval 2s", "leaf0"} {
		ibwire(t, small+"top "+flags).exits(2).lines(0)
	}
}
