package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"path/filepath"
	"slices"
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

func TestDecodeSaysWhatItCouldNotRead(t *testing.T) {
	const bareInfiniBand = 247
	file := must(binary.Append(nil, binary.LittleEndian, []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 65535, bareInfiniBand}))
	with := func(frames ...[]byte) setup {
		all := slices.Clone(file)
		for _, f := range frames {
			all = append(must(binary.Append(all, binary.LittleEndian, []uint32{1, 0, uint32(len(f)), 288})), f...)
		}
		return setup{stdin: bytes.NewReader(all)}
	}
	get := []byte{1: 2, 3: 2, 5: 72, 7: 1, 8: 0x64, 15: 1, 27: 1, 28: 1, 4, 1, 1, 287: 0}
	with(get, []byte("no MAD")).run(t, "decode -").exits(0).prints("Perf Get").says("skipped 1 frame")
	with(get[:34], []byte("no MAD")).run(t, "decode -").exits(3).prints("LID 1 > LID 2  header not known").says("skipped 1 frame")
	with(get[:34]).run(t, "decode --json -").exits(3).keys(0, "Frame Time SLID DLID SourceQP DestinationQP Error")
}
