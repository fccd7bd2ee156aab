//go:build linux

package ibumad

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const aliasText = "fec0:0000:0000:0000:0002:c903:0000:0099"

var (
	alias  = mad.NewGID(0xfec0<<48, 0x0002c90300000099)
	remote = mad.NewGID(0xfec1<<48, 0x0002c90300000042)
)

func wantIndices(t *testing.T, e *endpoint, a umad.Addr, pkey uint16, gid uint8) {
	t.Helper()
	var h header
	if err := e.address(&h, &a, false); err != nil || h.pkeyIndex != pkey || h.gidIndex != gid {
		t.Errorf("%v: P_Key index %d, GID index %d, error %v; want %d and %d", a, h.pkeyIndex, h.gidIndex, err, pkey, gid)
	}
}

func wantRefused(t *testing.T, e *endpoint, a umad.Addr, text string) {
	t.Helper()
	if err := e.address(new(header), &a, false); err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("%#v: error %v, want %q", a, err, text)
	}
}

func from(local mad.GID) umad.Addr {
	return umad.Addr{LID: 1, GRH: umad.GRH{RemoteGID: remote, LocalGID: local}}
}

func TestAddressVectorSurvives(t *testing.T) {
	e := newHost(t).add("a", 1, files{"pkeys/1": "0x8002", "gids/1": aliasText}).mustOpen().gsi
	addr := umad.Addr{LID: 0x1234, QP: 0xabcdef, QKey: 0x80010000, SL: 13, PathBits: 3, PKey: 0x8002,
		GRH: umad.GRH{RemoteGID: remote, LocalGID: alias, HopLimit: 9, TrafficClass: 0xa4, FlowLabel: 0xfedcb}}
	want := header{lid: 0x1234, qpn: 0xabcdef, qkey: 0x80010000, sl: 13, pathBits: 3, pkeyIndex: 1,
		hasGRH: true, gid: remote, gidIndex: 1, hopLimit: 9, trafficClass: 0xa4, flowLabel: 0xfedcb}
	var got header
	if err := e.address(&got, &addr, false); err != nil || got != want {
		t.Errorf("header %+v, %v\nwant   %+v", got, err, want)
	}
	want.qpn |= 0xff << 24
	want.flowLabel |= 0xfff << 20
	if got := e.remote(&want, false); got != addr {
		t.Errorf("address %#v\nwant    %#v", got, addr)
	}
}

func TestLookUp(t *testing.T) {
	h := newHost(t).add("a", 1, files{
		"pkeys/0": "0x8001", "pkeys/1": "0x0000", "pkeys/2": "0x7fff", "pkeys/3": "0xffff", "pkeys/4": "0x0005",
		"gids/1": "0000:0000:0000:0000:0000:0000:0000:0000", "gids/2": "unreadable", "gids/3": aliasText,
	}).add("roce", 1, roce)
	e := h.mustOpen().gsi
	for key, index := range map[mad.PKey]uint16{0: 3, 0xffff: 3, 0x7fff: 2, 0x8001: 0, 0x0001: 0, 0x8005: 4} {
		wantIndices(t, e, umad.Addr{LID: 1, PKey: key}, index, 0)
	}
	wantIndices(t, e, from(alias), 3, 3)
	wantIndices(t, e, from(mad.GID{}), 3, 0)
	wantRefused(t, e, umad.Addr{LID: 1, PKey: 0x8009}, "P_Key 0x8009 on a port 1: it is not in the table")
	wantRefused(t, e, umad.Addr{LID: 1, PKey: 0x8000}, "not in the table")
	wantRefused(t, e, from(remote), "gids/2")
	wantRefused(t, e, umad.Addr{GRH: umad.GRH{RemoteGID: remote}}, "needs a LID")

	port, err := h.open("roce", 0)
	h.must(err)
	wantRefused(t, port.gsi, umad.Addr{LID: 1}, "needs a GID")
}

func TestOnlySMPsGoWithoutTheDefaultPartition(t *testing.T) {
	e := newHost(t).add("a", 1, files{"pkeys/0": "0x8001"}).mustOpen().gsi
	wantRefused(t, e, umad.Addr{LID: 1}, "P_Key 0xffff")
	if err := e.address(new(header), &umad.Addr{LID: mad.PermissiveLID}, true); err != nil {
		t.Error(err)
	}
}

func TestReplyLeavesByTheRequestsSlots(t *testing.T) {
	e := newHost(t).add("a", 1, files{"pkeys/1": "0xffff", "pkeys/2": "0x0000", "gids/1": aliasText, "gids/2": aliasText}).mustOpen().gsi
	wantIndices(t, e, from(alias), 0, 1)
	request := header{lid: 1, hasGRH: true, gid: remote, pkeyIndex: 1, gidIndex: 2}
	wantIndices(t, e, e.remote(&request, false), 1, 2)

	request.gidIndex = 3
	wantRefused(t, e, e.remote(&request, false), "not in the table")
	request.pkeyIndex, request.gidIndex = 2, 2
	wantRefused(t, e, e.remote(&request, false), "not in the table")
}

func TestChangedTableIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t).add("a", 1, files{"pkeys/1": "0x8001", "gids/1": aliasText})
		port := h.mustOpen()
		e, addr := port.gsi, from(alias)
		addr.PKey = 0x8001
		wantIndices(t, e, addr, 1, 1)

		h.write(e.dir, files{"pkeys/0": "0x8001", "pkeys/1": "0xffff", "gids/1": absent, "gids/0": aliasText})
		time.Sleep(slotMaxAge)
		wantIndices(t, e, addr, 0, 0)

		// An event does at once what age does in the end.
		h.write(e.dir, files{"gids/0": testGID0.String()})
		port.monitor.publish(umad.EventGIDChange, 1)
		wantRefused(t, e, addr, "local GID")
		h.write(e.dir, files{"pkeys/0": "0x0001"})
		port.monitor.publish(umad.EventPKeyChange, 1)
		addr.GRH = umad.GRH{}
		wantIndices(t, e, addr, 0, 0)

		// Full membership replaces the limited one that stood in for it.
		h.write(e.dir, files{"pkeys/2": "0x8001"})
		time.Sleep(standInMaxAge)
		wantIndices(t, e, addr, 2, 0)
	})
}

func TestEventsFromSysfs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t).add("a", 1).add("a", 2)
		port := h.mustOpen()
		dir := port.gsi.dir
		h.write(dir, files{"lid": "0x20"}) // before anyone listens

		seen, last := make(chan string, 10), make(chan error, 1)
		events := port.Events(t.Context())
		go func() {
			for ev, err := range events {
				if err != nil {
					last <- err
					return
				}
				seen <- ev.Kind.String()
			}
		}()
		after := func(want string) {
			t.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			var kinds []string
			for len(seen) > 0 {
				kinds = append(kinds, <-seen)
			}
			if got := strings.Join(kinds, " "); got != want {
				t.Errorf("events %q, want %q", got, want)
			}
		}
		after("")
		for _, step := range []struct {
			change files
			want   string
		}{
			{down, "PortError"},
			{initing, ""},
			{files{"state": "4: ACTIVE", "lid": "0x24", "sm_lid": "0x7"}, "LIDChange SMChange PortActive"},
			{files{"sm_sl": "busy", "pkeys/1": "0x8001"}, ""},
			{files{"sm_sl": "2"}, "SMChange PKeyChange"},
			{files{"gids/1": aliasText}, "GIDChange"},
			{initing, "PortError"},
		} {
			h.write(dir, step.change)
			after(step.want)
		}

		port.monitor.publish(umad.EventPortActive, 2)
		port.monitor.publish(umad.EventPortActive, 3)
		after("")
		if stats := port.Stats(); stats != (Stats{UnknownEvents: 1}) {
			t.Errorf("Stats = %+v", stats)
		}

		h.must(os.RemoveAll(h.sys("infiniband_mad/umad0")))
		after("DeviceFatal")
		if err := <-last; !errors.Is(err, syscall.ENODEV) {
			t.Errorf("the events ended with %v", err)
		}
	})
}

func TestFileThatIsNoVerbsDeviceGivesNoChannel(t *testing.T) {
	h := newHost(t).add("a", 1)
	h.write(h.sys("infiniband_verbs/uverbs4"), files{"ibdev": "a"})
	h.write(h.cfg.DevDir, files{"uverbs4": ""})
	if h.mustOpen().Stats().KernelEvents {
		t.Error("Stats claims a kernel channel")
	}
}
