//go:build softib

package ibtests

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/cm"
	"github.com/ibwire/ibwire/devmgt"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/umad"
)

// loadTarget has ib_cm and ib_srpt serve every adapter whose classes are free, until the test ends.
func loadTarget(t *testing.T) {
	run(t, "modprobe ib_srpt")
	t.Cleanup(func() { check(t, exec.Command("rmmod", "ib_srpt", "rdma_cm", "ib_cm").Run()) }) // t's context has ended
}

func TestIBSRPTAnswersOurClient(t *testing.T) {
	startFabric(t, "host0 host7")
	loadTarget(t)
	ctx, port := soon(t), open(t, ibumad.Config{Device: first})
	client := closing(t, must(devmgt.NewClient(ctx, port, &devmgt.Config{Agent: umad.Config{Timeout: patience}}))(t))
	target := umad.Addr{LID: info(t, second).LID}
	node := must(smp.Get[smp.NodeInfo](ctx, closing(t, must(smp.NewClient(ctx, port, nil))(t)), smp.ByLID(target.LID), 0))(t)

	all := must(client.Controllers(ctx, target))(t)
	if len(all) != 1 || all[0].Slot != 1 || len(all[0].Services) != 1 {
		t.Fatalf("want one service in slot 1: %+v", all)
	}
	p, service := &all[0].Profile, all[0].Services[0]
	// The numbers are those of SRP, and the defaults of ib_srpt.
	got := fmt.Sprintf("%v %#x %#x %#x %d %d %d %v", p.IDString, p.IOClass, p.IOSubclass, p.Protocol, p.ProtocolVersion, p.RDMAReadDepth, p.RDMATransferSize, p.Operations)
	if want := "Linux SRP target 0x100 0x609e 0x108 1 4 65536 " + (devmgt.SendTo | devmgt.SendFrom | devmgt.ReadFrom | devmgt.WriteFrom).String(); got != want {
		t.Errorf("the profile is %q, want %q", got, want)
	}
	if p.Vendor() != node.VendorID || p.VendorID != node.VendorID>>8 || p.DeviceID != uint32(node.DeviceID) {
		t.Errorf("vendor %v (VendorID %v) and device %#x, but the node has %v and %#x", p.Vendor(), p.VendorID, p.DeviceID, node.VendorID, node.DeviceID)
	}
	var name [40]byte
	if copy(name[:], fmt.Sprintf("SRP.T10:%016x", uint64(p.GUID))); service.Name != name || service.ID != uint64(p.GUID) || p.GUID == 0 {
		t.Errorf("controller %v has the service %q, %#x", p.GUID, service.Name, service.ID)
	}
	for slot, want := range map[uint32]mad.Status{0: mad.StatusInvalidValue, 3: devmgt.StatusNoController, 17: mad.StatusInvalidValue} {
		if _, err := devmgt.Get[devmgt.IOControllerProfile](ctx, client, target, slot); !errors.Is(err, mad.StatusError{Status: want}) {
			t.Errorf("slot %d: %v, want status %v", slot, err, want)
		}
	}
	// Read the other way round, this range would be granted.
	if _, err := devmgt.Get[devmgt.ServiceEntries](ctx, client, target, devmgt.ServicesModifier(1, 1, 0)); !errors.Is(err, mad.StatusError{Status: devmgt.StatusNoController}) {
		t.Errorf("services 1 to 0: %v", err)
	}
	wantText(t, run(t, "ibwire -C %s --timeout 1m get devmgt IOControllerProfile host7 1", first), "Linux SRP target")
}

func TestIBCMRefusesForTheReasonThatWeDecode(t *testing.T) {
	startFabric(t, "host0 host7")
	ctx, here, there := soon(t), info(t, first), info(t, second)
	pcap := filepath.Join(t.TempDir(), "cm.pcap")
	file := closing(t, must(os.Create(pcap))(t))
	port := closing(t, must(capture.NewRecorder(ctx, open(t, ibumad.Config{Device: first}), file, nil))(t))

	// This Agent registers before ib_cm does, which therefore takes only the second adapter.
	arrivals := make(chan []byte, 16)
	agent := closing(t, must(umad.NewAgent(ctx, port, umad.Binding{Class: mad.ClassCM, Version: 2, Methods: []mad.Method{mad.MethodSend}}, &umad.Config{
		Handler: umad.HandlerFunc(func(_ context.Context, req, _ *umad.Message) error {
			b, err := req.AppendBinary(nil)
			arrivals <- b
			return err
		}),
	}))(t))
	loadTarget(t)

	tid := mad.TID(0)
	exchange := func(request, answer mad.Attribute) {
		t.Helper()
		tid++
		m := umad.Message{Addr: umad.Addr{LID: there.LID}, Header: mad.Header{Method: mad.MethodSend, AttributeID: request.Schema().ID, TID: tid}}
		m.Data = must(request.AppendBinary(nil))(t)
		check(t, agent.SendWithTID(ctx, &m))
		select {
		case b := <-arrivals:
			if check(t, m.UnmarshalBinary(b)); m.Header.AttributeID != answer.Schema().ID || uint32(m.Header.TID) != uint32(tid) {
				t.Fatalf("want a %s with TID %v, got %+v", answer.Schema().Name, tid, m.Header)
			}
			check(t, answer.UnmarshalBinary(m.Data))
		case <-ctx.Done():
			t.Fatalf("no answer to %s", request.Schema().Name)
		}
	}

	ends := cm.Endpoints{PortSpace: cm.PortSpaceTCP, Source: netip.MustParseAddrPort("10.0.0.1:40000"), Destination: netip.MustParseAddrPort("10.0.0.2:7471")}
	devices := closing(t, must(devmgt.NewClient(ctx, port, &devmgt.Config{Agent: umad.Config{Timeout: patience}}))(t))
	srp := must(devices.Controllers(ctx, umad.Addr{LID: there.LID}))(t)[0].Services[0].ID
	for i, c := range []struct {
		change func(*cm.REQ)
		want   cm.Reason
	}{
		{func(r *cm.REQ) { check(t, r.SetEndpoints(ends)) }, cm.ReasonInvalidServiceID},
		{func(r *cm.REQ) { r.ServiceID = srp }, cm.ReasonConsumerDefined}, // ib_srpt listens, but has no target to log in to
		{func(r *cm.REQ) { r.ServiceID, r.Primary.RemoteGID = srp, mad.NewGID(mad.DefaultSubnetPrefix, 0x1234) }, cm.ReasonInvalidGID},
	} {
		req := cm.REQ{
			LocalCommID: cm.CommID(0x1000 + i), LocalCAGUID: here.GUID, LocalQPN: mad.QPN(100 + i), PKey: mad.DefaultPKey, PathPacketPayloadMTU: mad.MTU2048,
			Primary: cm.Path{LocalLID: here.LID, RemoteLID: there.LID, LocalGID: here.GIDs[0], RemoteGID: there.GIDs[0], SubnetLocal: true},
		}
		c.change(&req)
		var rej cm.REJ
		if exchange(&req, &rej); rej.Reason != c.want || rej.RemoteCommID != req.LocalCommID || rej.MessageRejected != cm.RejectedREQ {
			t.Errorf("want %v for %#x, got %+v", c.want, req.LocalCommID, rej)
		}
		if c.want == cm.ReasonInvalidGID && (rej.RejectInfoLength != 16 || mad.GID(rej.ARI[:]) != there.GIDs[0]) {
			t.Errorf("want the right GID, %v, in %d bytes of %x", there.GIDs[0], rej.RejectInfoLength, rej.ARI)
		}
	}

	var sidr cm.SIDRREP
	if exchange(&cm.SIDRREQ{RequestID: 7, PKey: mad.DefaultPKey, ServiceID: 0x1122334455}, &sidr); sidr.RequestID != 7 || sidr.Status != cm.SIDRUnsupported || sidr.ServiceID != 0x1122334455 {
		t.Errorf("got %+v", sidr)
	}
	var drep cm.DREP
	if exchange(&cm.DREQ{LocalCommID: 8, RemoteCommID: 9}, &drep); drep.LocalCommID != 9 || drep.RemoteCommID != 8 {
		t.Errorf("got %+v", drep)
	}

	check(t, errors.Join(agent.Close(), devices.Close(), port.Close()))
	wantText(t, run(t, "ibwire decode %s", pcap),
		"TCP 10.0.0.1:40000 > 10.0.0.2:7471, requested in #", "refused: InvalidServiceID (8)", "refused: ConsumerDefined (28)", "refused: InvalidGID (12)",
		"to service 0x0000001122334455, requested in #", "refused: Unsupported (1)")
}
