//go:build linux

package ibumad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

var (
	down     = files{"state": "1: DOWN", "phys_state": "2: Polling"}
	initing  = files{"state": "2: INIT"}
	roce     = files{"link_layer": "Ethernet"}
	noGUID   = files{"gids/0": "fe80:0000:0000:0000:0000:0000:0000:0000"}
	smiHalf  = files{"gids/0": "fe80:0000:0000:0000:0002:c903:0000:0077"}
	gsiHalf  = files{"gids/0": smiHalf["gids/0"], "cap_mask": "0x2651ec48"}
	testGID0 = mad.NewGID(0xfec0<<48, 0x0002c90300a10001)
)

func TestDevices(t *testing.T) {
	h := newHost(t).add("mlx5_0", 1)
	h.write(h.sys("infiniband/mlx5_0"), files{
		"node_desc": "node 7 # HCA-1 ", "sys_image_guid": "0002:c903:00a1:b2c3", "hca_type": "MT4119", "fw_ver": "16.35.1012", "hw_rev": "0x0",
	})
	got, err := Devices(t.Context(), &h.cfg)
	h.must(err)
	want := []Device{{
		Name: "mlx5_0", NodeType: smp.CA, NodeDescription: "node 7 # HCA-1 ", NodeGUID: 0x0002c90300a1b2c0, SystemImageGUID: 0x0002c90300a1b2c3,
		Model: "MT4119", FirmwareVersion: "16.35.1012", HardwareVersion: "0x0",
		Ports: []Port{{
			Device: "mlx5_0", Port: 1, GUID: 0x0002c90300a10001, GID: testGID0, LinkLayer: "InfiniBand",
			State: mad.PortActive, PhysState: smp.PhysLinkUp, Gbps: 100, Width: mad.Width4x, Speed: mad.SpeedEDR,
			LID: 28, LMC: 2, SMLID: 3, SMSL: 1, CapabilityMask: 0x2651e848, Path: filepath.Join(h.cfg.DevDir, "umad0"),
		}},
	}}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Port{})); diff != "" {
		t.Error(diff)
	}
}

func TestInfo(t *testing.T) {
	h := newHost(t).add("mlx5_0", 1, files{
		"pkeys/1": "0x8000", "pkeys/2": "0x8001", "pkeys/3": "0x0000", "gids/1": "fec0:0000:0000:0000:0000:0000:0000:0000",
	})
	port := h.mustOpen()
	want := umad.LocalPort{
		Device: "mlx5_0", Port: 1, NodeGUID: 0x0002c90300a1b2c0, GUID: 0x0002c90300a10001, State: mad.PortActive, LID: 28, LMC: 2,
		SM: umad.Addr{LID: 3, QP: 1, QKey: mad.DefaultQKey, SL: 1}, PKeys: []mad.PKey{0xffff, 0, 0x8001}, GIDs: []mad.GID{testGID0},
	}
	for range 2 {
		got, err := port.Info(t.Context())
		h.must(err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		h.write(h.portDir("mlx5_0", 1), files{"sm_lid": "0x0", "lid": "0xffff"})
		want.SM, want.LID = umad.Addr{}, 0
	}
	h.write(h.portDir("mlx5_0", 1), files{"sm_lid": "junk"})
	if _, err := port.Info(t.Context()); err == nil || !strings.Contains(err.Error(), "sm_lid") {
		t.Errorf("an unreadable sm_lid gave %v", err)
	}
}

func TestBadFilesHideNothing(t *testing.T) {
	h := newHost(t).add("b", 1, files{"rate": absent, "sm_sl": "N/A (no PMA)"})
	h.must(os.Mkdir(h.portDir("b", 1)+"/rate", 0o755)) // opens, but cannot be read
	h.write(h.sys("infiniband"), files{"a/node_type": strings.Repeat("x", 5000), "b/ports/256/state": "4: ACTIVE"})
	h.write(h.sys("infiniband_mad"), files{"umad9/port": "one"})
	devices, err := Devices(t.Context(), &h.cfg)
	h.must(err)
	if len(devices) != 2 || len(devices[0].Warnings) != 3 || len(devices[1].Warnings) != 1 || len(devices[1].Ports) != 1 {
		t.Fatalf("%+v", devices)
	}
	if p := devices[1].Ports[0]; p.Err != nil || p.LID != 28 || len(p.Warnings) != 2 {
		t.Errorf("%+v", p)
	}
	if got := h.mustOpen().gsi.String(); got != "b port 1" {
		t.Errorf("chose %s", got)
	}
}

func TestPortChoice(t *testing.T) {
	onlyNode := func(h *host, keep int) {
		for i := range h.umads {
			if i != keep {
				h.write(h.cfg.DevDir, files{fmt.Sprint("umad", i): absent})
			}
		}
	}
	multiPlane := func(h *host) {
		h.add("aaa_smi", 1, smiHalf, down).add("aaa_smi", 2, smiHalf).add("aaa_smi", 3, smiHalf).add("mlx5_0", 1, gsiHalf)
	}
	for _, c := range []struct {
		name     string
		build    func(h *host)
		device   string
		port     uint8
		guid     mad.GUID
		gsi, smi string // device nodes; smi is gsi if left empty
		err      error
		text     string
	}{
		{name: "InfiniBand after RoCE", build: func(h *host) { h.add("mlx5_0", 1, roce).add("mlx5_1", 1, initing) }, gsi: "umad1"},
		{name: "active first", build: func(h *host) { h.add("a", 1, down).add("b", 1, initing).add("b", 2) }, gsi: "umad2"},
		{name: "then link up", build: func(h *host) { h.add("a", 1, down).add("b", 1, initing) }, gsi: "umad1"},
		{name: "then down", build: func(h *host) { h.add("a", 1, down) }, gsi: "umad0"},
		{name: "not without a GUID", build: func(h *host) { h.add("a", 1, noGUID).add("b", 1) }, gsi: "umad1"},
		{name: "link layer IB", build: func(h *host) { h.add("a", 1, files{"link_layer": "IB"}) }, gsi: "umad0"},
		{name: "no link layer", build: func(h *host) { h.add("a", 1, files{"link_layer": absent}) }, gsi: "umad0"},
		{name: "RoCE alone", build: func(h *host) { h.add("a", 1, roce) }, err: ErrNoPort, text: "only when named"},
		{name: "RoCE by number", build: func(h *host) { h.add("a", 1, roce) }, port: 1, err: ErrNoPort},
		{name: "RoCE by name", build: func(h *host) { h.add("a", 1, roce).add("b", 1) }, device: "a", gsi: "umad0"},
		{name: "mixed device", build: func(h *host) { h.add("a", 1, roce).add("a", 2, down) }, device: "a", gsi: "umad1"},
		{name: "its RoCE port", build: func(h *host) { h.add("a", 1, roce).add("a", 2) }, device: "a", port: 1, gsi: "umad0"},
		{name: "named and down", build: func(h *host) { h.add("a", 1).add("a", 2, down) }, device: "a", port: 2, gsi: "umad1"},
		{name: "exact name", build: func(h *host) { h.add("abc_11", 1).add("abc_1", 1) }, device: "abc_1", gsi: "umad1"},
		{name: "2 before 10", build: func(h *host) { h.add("mlx5_10", 1).add("mlx5_2", 1) }, gsi: "umad1"},
		{name: "unknown name", build: func(h *host) { h.add("abc_11", 1) }, device: "abc_1", err: ErrNoPort, text: "are: abc_11"},
		{name: "unknown port", build: func(h *host) { h.add("a", 1).add("a", 2) }, device: "a", port: 3, err: ErrNoPort, text: "are: 1, 2"},
		{name: "switch", build: func(h *host) { h.add("sw", 0) }, gsi: "umad0"},
		{name: "switch port 1", build: func(h *host) { h.add("sw", 0) }, device: "sw", port: 1, err: ErrNoPort, text: "are: 0"},
		{name: "144 devices", build: func(h *host) {
			for i := range 143 {
				h.write(h.sys(fmt.Sprint("infiniband/mlx5_", i)), files{"node_type": "1: CA"})
			}
			for port := 12; port > 0; port-- {
				h.add("with_a_name_longer_than_twenty_bytes", port)
			}
		}, port: 11, gsi: "umad1"},
		{name: "container", build: func(h *host) { onlyNode(h.add("a", 1).add("b", 1).add("c", 1), 2) }, gsi: "umad2"},
		{name: "container, named", build: func(h *host) { onlyNode(h.add("a", 1).add("b", 1), 1) }, device: "a", err: ErrNoDeviceNode, text: "--device"},
		{name: "a down port hides no fault", build: func(h *host) { onlyNode(h.add("a", 1).add("b", 1, down), 1) }, err: ErrNoDeviceNode, text: "link is down"},
		{name: "no module", build: func(h *host) { h.add("a", 1).write(h.sys(""), files{"infiniband_mad": absent}) }, err: ErrNoModule, text: "modprobe"},
		{name: "other ABI", build: func(h *host) { h.add("a", 1).write(h.sys("infiniband_mad"), files{"abi_version": "6"}) }, err: errors.ErrUnsupported},
		{name: "iWARP", build: func(h *host) { h.add("a", 1, roce).write(h.sys("infiniband_mad"), files{"umad0": absent}) }, device: "a", err: ErrNoPort, text: "no umad device"},
		{name: "no device", build: func(*host) {}, err: ErrNoPort, text: "lists no device"},
		{name: "pair", build: multiPlane, gsi: "umad3", smi: "umad1"},
		{name: "pair by its GSI", build: multiPlane, device: "mlx5_0", gsi: "umad3", smi: "umad1"},
		{name: "pair by one plane", build: multiPlane, device: "aaa_smi", port: 3, gsi: "umad3", smi: "umad2"},
		{name: "pair by GUID", build: multiPlane, guid: 0x0002c90300000077, gsi: "umad3", smi: "umad1"},
		{name: "by GUID, though down", build: func(h *host) { h.add("a", 1).add("b", 1).add("b", 2, down) }, guid: 0x0002c90300a10003, gsi: "umad2"},
		{name: "RoCE by GUID", build: func(h *host) { h.add("a", 1, roce).add("a", 2) }, guid: 0x0002c90300a10001, gsi: "umad0"},
		{name: "unknown GUID", build: func(h *host) { h.add("a", 1) }, guid: 9, err: ErrNoPort, text: "GUID 0x0000000000000009"},
		{name: "GUID on another device", build: func(h *host) { h.add("a", 1).add("b", 1) }, device: "a", guid: 0x0002c90300a10002, err: ErrNoPort},
		{name: "GSI alone", build: func(h *host) { h.add("a", 1, gsiHalf) }, gsi: "umad0", smi: "none"},
		{name: "SMPs before IsSMDisabled", build: func(h *host) { h.add("mlx5_0", 1, gsiHalf).add("mlx5_1", 1) }, gsi: "umad1"},
		{name: "IsSMDisabled by name", build: func(h *host) { h.add("mlx5_0", 1, gsiHalf).add("mlx5_1", 1) }, device: "mlx5_0", gsi: "umad0", smi: "none"},
		{name: "IsSMDisabled before a down port", build: func(h *host) { h.add("a", 1, down).add("b", 1, gsiHalf) }, gsi: "umad1", smi: "none"},
		{name: "SMPs before a virtual function", build: func(h *host) { h.add("a", 1).add("b", 1).link("a", "physfn", "../0000:3b:00.0") }, gsi: "umad1"},
		{name: "InfiniBand before Omni-Path", build: func(h *host) { h.add("hfi1_0", 1).add("mlx5_1", 1, initing) }, gsi: "umad1"},
		{name: "renamed Omni-Path", build: func(h *host) { h.add("a", 1).add("b", 1).link("a", "driver", "../../bus/pci/drivers/hfi1") }, gsi: "umad1"},
		{name: "Omni-Path alone", build: func(h *host) { h.add("hfi1_0", 1) }, gsi: "umad0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := newHost(t)
			c.build(h)
			h.cfg.GUID = c.guid
			port, err := h.open(c.device, c.port)
			if !errors.Is(err, c.err) || err != nil && !strings.Contains(err.Error(), c.text) {
				t.Fatalf("error %v, want %v with %q", err, c.err, c.text)
			}
			if err != nil {
				return
			}
			gsi, smi := filepath.Base(port.gsi.Path), "none"
			if port.smi != nil {
				smi = filepath.Base(port.smi.Path)
			}
			if c.smi == "" {
				c.smi = c.gsi
			}
			if gsi != c.gsi || smi != c.smi {
				t.Errorf("QP1 on %s and QP0 on %s, want %s and %s", gsi, smi, c.gsi, c.smi)
			}
		})
	}
}

// fakeIoctl records the device node and the queue pair of each registration.
func fakeIoctl(port *Transport, refuse func(qpn byte) error) (log *[]string) {
	log = new([]string)
	port.ioctl = func(file *os.File) ioctlFunc {
		return func(_ uint32, arg []byte) error {
			qpn := arg[4] | arg[7]
			*log = append(*log, fmt.Sprintf("%s QP%d", filepath.Base(file.Name()), qpn))
			return refuse(qpn)
		}
	}
	return log
}

var (
	saBinding = umad.Binding{Class: mad.ClassSA, Version: 2}
	smBinding = umad.Binding{Class: mad.ClassSMDirected, Version: 1}
)

func TestPairSplitsClasses(t *testing.T) {
	h := newHost(t).add("mlx5_0", 1, gsiHalf).add("smi1", 1, smiHalf)
	port := h.mustOpen()
	log := fakeIoctl(port, func(byte) error { return nil })
	for _, b := range []umad.Binding{saBinding, smBinding} {
		_, err := port.Bind(t.Context(), b)
		h.must(err)
	}
	if diff := cmp.Diff([]string{"umad0 QP1", "umad1 QP0"}, *log); diff != "" {
		t.Error(diff)
	}
}

func TestSAWorksWithoutQP0(t *testing.T) {
	for text, changes := range map[string]files{"no QP0": nil, "rdma dev add smi0 type SMI parent vf": gsiHalf} {
		h := newHost(t).add("vf", 1, changes)
		port := h.mustOpen()
		fakeIoctl(port, func(qpn byte) error { return map[byte]error{0: syscall.EPROTONOSUPPORT}[qpn] })
		if _, err := port.Bind(t.Context(), smBinding); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), text) {
			t.Errorf("binding SMPs: %v, want %q", err, text)
		}
		_, err := port.Bind(t.Context(), saBinding)
		h.must(err)
	}
}

func TestBadBindingIsNotCalledInUse(t *testing.T) {
	get := []mad.Method{mad.MethodGet}
	for text, b := range map[string]umad.Binding{
		"not a management class": {Class: 0x50, Methods: get},
		"class version 131":      {Class: mad.ClassSA, Version: 0x83, Methods: get},
		"not 0x000000":           {Class: 0x30, Methods: get},
		"not 0x1000000":          {Class: 0x30, OUI: 1 << 24, Methods: get},
		"is a response":          {Class: mad.ClassSA, Methods: []mad.Method{mad.MethodGetResp}},
	} {
		if _, err := newRegistration(b, false); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%+v: %v, want %q", b, err, text)
		}
	}
}

// Root cannot be denied a file, so the real thing is among the kernel tests.
func TestDeniedAccessNamesTheRemedy(t *testing.T) {
	for _, errno := range []error{syscall.EACCES, syscall.EPERM} {
		err := explainOpen("umad0", &fs.PathError{Op: "open", Path: "umad0", Err: errno})
		if !errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrNoDeviceNode) || !strings.Contains(err.Error(), "as root") {
			t.Errorf("%v gave %v", errno, err)
		}
	}
}
