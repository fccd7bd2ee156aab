package main

import (
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestLocalPortDown(t *testing.T) {
	down := setup{scenario: func(f *sim.Fabric) { must(0, must(f.Port("host0", 1)).Unplug()) }}
	for _, line := range []string{"discover", "smp ND 0,1", "smp ND 9", "smp ND leaf0", "perf 9", "perf 9 1", "perf leaf0", "trace 1 8", "ping 4"} {
		if r := down.run(t, small+line).exits(1).says("the local port", "is down").lines(0); strings.Contains(r.stderr, "M_Key") {
			t.Errorf("%s: %s", line, r.stderr)
		}
	}
	down.run(t, small+"check").exits(3).prints("local port is in state Down")
	down.run(t, small+"smp PortInfo dr:0").exits(0)
}

func TestPKey(t *testing.T) {
	tenant := setup{config: func(cfg *sim.Config) {
		const host0, host3 mad.GUID = 0x0002c90300000010, 0x0002c90300000040
		cfg.Partitions = []sim.Partition{{PKey: 0x7fff}, {PKey: 5, Full: []mad.GUID{host0, host3}}}
	}}
	tenant.run(t, small+"perf host3").exits(0)
	tenant.run(t, small+"perf 4 1 --pkey 0x8005").exits(0)
	tenant.run(t, small+"perf host3 --pkey 0xffff").exits(1).says("limited member of partition 0x7fff")
	tenant.run(t, small+"perf host2").exits(1).says("limited member of partition 0x7fff")
	tenant.run(t, small+"perf host3 --pkey 6").exits(1).says("0x0006")
	for _, bad := range []string{"0", "0x8000", "0x10000", "x"} {
		ibwire(t, small+"perf host3 --pkey "+bad).exits(2).says("--pkey")
	}
}
