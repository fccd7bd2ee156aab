package cm_test

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/cm"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func endpoints(space cm.PortSpace, source, destination string) cm.Endpoints {
	return cm.Endpoints{PortSpace: space, Source: netip.MustParseAddrPort(source), Destination: netip.MustParseAddrPort(destination)}
}

func ExampleREQ_Endpoints() {
	req := cm.REQ{ServiceID: 0x01061d2f, PrivateData: [92]byte{1: 0x40, 0x9c, 0x40, 16: 10, 0, 0, 1, 32: 10, 0, 0, 2}}
	fmt.Println(req.Endpoints())
	// Output: TCP 10.0.0.1:40000 > 10.0.0.2:7471 true
}

func TestPrivateDataOfOtherServicesHasNoEndpoints(t *testing.T) {
	for what, req := range map[string]cm.REQ{
		"an SRP target's GUID":   {ServiceID: 0x0002c90301061d2f, PrivateData: [92]byte{1: 0x40}},
		"SDP's port space":       {ServiceID: 0x00011d2f, PrivateData: [92]byte{1: 0x40}},
		"a later header version": {ServiceID: 0x01061d2f, PrivateData: [92]byte{0x10, 0x40}},
		"no IP version":          {ServiceID: 0x013f1d2f},
	} {
		if e, ok := req.Endpoints(); ok {
			t.Errorf("%s: %v", what, e)
		}
	}
}

func TestSetEndpointsChangesOnlyWhatItMust(t *testing.T) {
	var before cm.SIDRREQ
	copy(before.PrivateData[:], strings.Repeat("\xee", 40))
	for cause, e := range map[string]cm.Endpoints{
		"port space":       endpoints(0, "10.0.0.1:1", "10.0.0.2:2"),
		"mixes IPv4":       endpoints(cm.PortSpaceUDP, "10.0.0.1:1", "[::ffff:10.0.0.2]:2"),
		"lacks an address": {PortSpace: cm.PortSpaceUDP},
	} {
		req := before
		if err := req.SetEndpoints(e); err == nil || !strings.Contains(err.Error(), cause) || req != before {
			t.Errorf("want an error with %q and no change, got %v", cause, err)
		}
	}
	must(0, before.SetEndpoints(endpoints(cm.PortSpaceUDP, "10.0.0.1:258", "10.0.0.2:2")))
	const padding = "000000000000000000000000"
	if got := hex.EncodeToString(before.PrivateData[:41]); got != "00400102"+padding+"0a000001"+padding+"0a000002eeeeeeee00" || before.ServiceID != 0x01110002 {
		t.Errorf("service %#x with %s", before.ServiceID, got)
	}
}

func FuzzEndpoints(f *testing.F) {
	f.Add(uint64(0x01061d2f), []byte{1: 0x40, 35: 2})
	f.Add(uint64(0x00020001), []byte{1: 0x60, 14: 0xff, 0xff, 35: 2})
	f.Fuzz(func(t *testing.T, service uint64, private []byte) {
		req, again := cm.REQ{ServiceID: service}, cm.REQ{}
		copy(req.PrivateData[:], private)
		if e, ok := req.Endpoints(); ok {
			must(0, again.SetEndpoints(e))
			if back, _ := again.Endpoints(); back != e || again.ServiceID != service {
				t.Errorf("%v of service %#x came back as %v of %#x", e, service, back, again.ServiceID)
			}
		}
	})
}
