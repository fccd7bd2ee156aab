package main

import (
	"encoding/hex"
	"path/filepath"
	"strings"
	"testing"
)

func TestDecodeShowsTheLIDsOfARoute(t *testing.T) {
	pcap := filepath.Join(t.TempDir(), "x.pcap")
	ibwire(t, small+"smp NI 9:0,1 --pcap", pcap).exits(0)
	ibwire(t, "decode", pcap).exits(0).prints("route 9:0,1  SubnDirected Get NodeInfo", "route 9:0,1  SubnDirected GetResp NodeInfo")
	ibwire(t, "decode --json", pcap).exits(0).prints(`"Route":"9:0,1"`)

	// Hex text has no LRH to name the switch at which the route turns directed.
	for ends, want := range map[[4]byte]string{{0, 1, 0xff, 0xff}: "?:0,3", {0xff, 0xff, 0, 7}: "0,3:7"} {
		m := [256]byte{1, 0x81, 1, 1, 7: 1, 17: 0x11, 129: 3}
		copy(m[32:], ends[:])
		r := setup{stdin: strings.NewReader(hex.EncodeToString(m[:]))}.run(t, "decode --json -")
		if r.exits(0).prints(`"PartialRoute":"` + want + `"`); strings.Contains(r.stdout, `"Route"`) {
			t.Errorf("part of a route passes for the whole: %s", r.stdout)
		}
	}
}
