package smp_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// rawPort builds an active 2x port from the bytes that carry speeds.
func rawPort(t *testing.T, bytes map[int]byte) *smp.PortInfo {
	b := make([]byte, 64)
	b[31], b[32] = 16, 4
	for at, value := range bytes {
		b[at] = value
	}
	var p smp.PortInfo
	must(t, p.UnmarshalBinary(b))
	return &p
}

func TestSpeedFollowsCapabilities(t *testing.T) {
	none, ext := map[int]byte{}, map[int]byte{22: 0x40}
	ext2, ext2WithoutMask2 := map[int]byte{22: 0xc0, 60: 0x08}, map[int]byte{22: 0x40, 60: 0x08}
	for _, tc := range []struct {
		caps, port map[int]byte
		want       string
	}{
		{none, map[int]byte{35: 0x10}, "SDR"},
		{ext2, map[int]byte{35: 0x20}, "DDR"},
		{ext2, map[int]byte{35: 0x40}, "QDR"},
		{ext, map[int]byte{35: 0x40, 62: 0x10}, "FDR"},
		{ext, map[int]byte{35: 0x40, 62: 0x20}, "EDR"},
		{ext, map[int]byte{35: 0x10, 62: 0x40}, "HDR"},
		{ext2, map[int]byte{35: 0x40, 62: 0x80}, "NDR"},
		{ext2, map[int]byte{35: 0x40, 62: 0x80, 56: 0x20}, "XDR"},
		{ext2WithoutMask2, map[int]byte{35: 0x40, 62: 0x80, 56: 0x20}, "NDR"},
		{none, map[int]byte{35: 0x40, 62: 0x80, 56: 0x20, 22: 0xc0, 60: 0x08}, "QDR"},
		{ext2, map[int]byte{35: 0x40, 56: 0x40}, "0x200"},
		{none, map[int]byte{35: 0x80}, "0x8000"},
	} {
		link := rawPort(t, tc.port).Link(rawPort(t, tc.caps), nil)
		if link.Speed.String() != tc.want || link.Width != mad.Width2x {
			t.Errorf("%x under %x: %v %v, want 2x %s", tc.port, tc.caps, link.Width, link.Speed, tc.want)
		}
		tc.port[32] = 1
		if link := rawPort(t, tc.port).Link(rawPort(t, tc.caps), nil); link.Speed != 0 || link.Width != 0 {
			t.Errorf("a port that is down has %v %v", link.Width, link.Speed)
		}
	}
}

func TestEnabledSets(t *testing.T) {
	for enabled, want := range map[byte]string{30: "SDR|QDR|XDR", 31: "SDR|QDR|EDR|HDR|XDR", 2: "SDR|QDR|EDR|XDR"} {
		link := rawPort(t, map[int]byte{22: 0xc0, 60: 8, 29: 0xff, 30: 3, 32: 0x54, 35: 0x4f, 56: 0x09, 62: 6, 63: enabled}).Link(nil, nil)
		if link.EnabledSpeeds.String() != want || link.SupportedSpeeds.String() != "SDR|QDR|EDR|HDR|XDR" || link.EnabledWidths.String() != "1x|4x" {
			t.Errorf("enabled %d: %+v", enabled, link)
		}
	}
}

func TestClientLink(t *testing.T) {
	qdr, vendorSlot := map[int]byte{35: 0x40}, slot{0xff90, 1}
	for name, tc := range map[string]struct {
		port     map[int]byte
		vendorID mad.OUI
		vendor   *smp.MlnxExtPortInfo
		silent   bool
		want     mad.Speed
		asked    bool
		err      error
	}{
		"NDR by port 0": {port: map[int]byte{35: 0x40, 62: 0x80}, want: mad.SpeedNDR},
		"DDR":           {port: map[int]byte{35: 0x20}, want: mad.SpeedDDR},
		"down":          {port: map[int]byte{35: 0x40, 32: 1}},
		"FDR10":         {port: qdr, vendor: &smp.MlnxExtPortInfo{LinkSpeedActive: 1}, want: mad.SpeedFDR10, asked: true},
		"FDR10 unused":  {port: qdr, vendor: &smp.MlnxExtPortInfo{LinkSpeedSupported: 1}, want: mad.SpeedQDR, asked: true},
		"refused":       {port: qdr, vendorID: 0x2c9, want: mad.SpeedQDR, asked: true},
		"ignored":       {port: qdr, vendorID: 0x1175, silent: true, want: mad.SpeedQDR, asked: true},
		"lost":          {port: qdr, vendorID: 0x2c9, silent: true, asked: true, err: umad.ErrTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newNode().put(0, &smp.NodeInfo{NodeType: smp.Switch, VendorID: tc.vendorID}).
				put(0, rawPort(t, map[int]byte{22: 0x40})).put(1, rawPort(t, tc.port))
			if n.silent[vendorSlot] = tc.silent; tc.vendor != nil {
				n.put(1, tc.vendor)
			}
			link, err := n.client(t).Link(t.Context(), here, 1)
			if link.Speed != tc.want || !errors.Is(err, tc.err) || slices.Contains(n.gets, vendorSlot) != tc.asked {
				t.Errorf("%s: %v, %v after %v", name, link.Speed, err, n.gets)
			}
		})
	}
}

func TestHasLID(t *testing.T) {
	for _, tc := range []struct {
		base, lid mad.LID
		want      bool
	}{{4, 4, true}, {4, 7, true}, {4, 8, false}, {4, 3, false}, {0, 0, false}, {0, 1, false}, {0xffff, 0xffff, false}} {
		if got := (&smp.PortInfo{LID: tc.base, LMC: 2}).HasLID(tc.lid); got != tc.want {
			t.Errorf("%+v", tc)
		}
	}
}
