//go:build linux

package ibumad

import (
	"bytes"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// likeMLX5 opens a port with 128 P_Key slots, and counts the reads of them.
func likeMLX5(h *host, first string) (port *Transport, reads *int) {
	table := files{"pkeys/0": first}
	for index := 1; index < 128; index++ {
		table[fmt.Sprint("pkeys/", index)] = "0x0000"
	}
	port, reads = h.add("mlx5_0", 1, table).mustOpen(), new(int)
	port.gsi.pkeys.parse = func(s string) (mad.PKey, error) {
		*reads++
		return parsePKey(s)
	}
	return port, reads
}

func wantPKeys(h *host, port *Transport, want ...mad.PKey) {
	h.Helper()
	info, err := port.Info(h.Context())
	if err != nil || !slices.Equal(info.PKeys, want) {
		h.Errorf("P_Keys %v, %v; want %v", info.PKeys, err, want)
	}
}

func TestTableIsNotReadEachTime(t *testing.T) {
	for name, use := range map[string]func(*host, *Transport){
		"Info":       func(h *host, port *Transport) { wantPKeys(h, port, 0x7fff) },
		"a stand-in": func(h *host, port *Transport) { wantIndices(h.T, port.gsi, umad.Addr{LID: 1}, 0, 0) },
		"a miss": func(h *host, port *Transport) {
			wantRefused(h.T, port.gsi, umad.Addr{LID: 1, PKey: 0x8009}, "not in the table")
		},
		"a listener": func(h *host, port *Transport) { port.Events(h.Context()) },
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t)
			port, reads := likeMLX5(h, "0x7fff")
			const seconds = 30
			for range seconds {
				use(h, port)
				time.Sleep(time.Second)
				synctest.Wait()
			}
			if *reads > 128+4*seconds {
				t.Errorf("%s once a second for %d s read %d slots", name, seconds, *reads)
			}
		})
	}
}

func TestViewSparesThePKeyTable(t *testing.T) {
	h := newHost(t)
	port, reads := likeMLX5(h, "0xffff")
	view := localport.Of(port)
	opened := view.Current(h.Context())
	brief := view.Since(h.Context(), opened)
	if brief.Err != nil || *reads != 0 || !reflect.DeepEqual(opened.LocalPort, brief.LocalPort) {
		t.Fatalf("read %d slots, for %+v after %+v", *reads, brief, opened)
	}
	whole, err := port.Info(h.Context())
	if err != nil || brief.LID != whole.LID || brief.SM != whole.SM || brief.GUID != whole.GUID || !slices.Equal(brief.GIDs, whole.GIDs[:1]) {
		t.Errorf("got %+v, but the port is %+v: %v", brief, whole, err)
	}
}

func TestValueFarBehindTheOthersIsFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		port, _ := likeMLX5(h, "0xffff")
		wantPKeys(h, port, 0xffff)
		change := func(slots files) {
			h.write(port.gsi.dir, slots)
			time.Sleep(time.Millisecond)
		}

		change(files{"pkeys/1": "0x8001"})
		wantPKeys(h, port, 0xffff, 0x8001)

		change(files{"pkeys/3": "0x8003"})
		wantIndices(t, port.gsi, umad.Addr{LID: 1, PKey: 0x8003}, 3, 0)

		change(files{"pkeys/5": "0x8005"})
		port.monitor.relay(umad.EventPKeyChange, 1)
		wantPKeys(h, port, 0xffff, 0x8001, 0, 0x8003, 0, 0x8005)

		change(files{"pkeys/7": "0x8007"})
		time.Sleep(tableMaxAge)
		wantPKeys(h, port, 0xffff, 0x8001, 0, 0x8003, 0, 0x8005, 0, 0x8007)
	})
}

func TestUnreadableSlotHidesNoOther(t *testing.T) {
	var log bytes.Buffer
	h := newHost(t).add("a", 1, files{"pkeys/1": "junk", "pkeys/2": "0x8002"})
	h.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	port := h.mustOpen()
	wantPKeys(h, port, 0xffff, 0, 0x8002)

	h.write(port.gsi.dir, files{"pkeys/1": "0x8001", "pkeys/2": "junk"})
	wantPKeys(h, port, 0xffff, 0x8001, 0x8002)
	for _, name := range []string{"pkeys/1", "pkeys/2"} {
		if n := strings.Count(log.String(), name); n != 1 {
			t.Errorf("%s was logged %d times:\n%s", name, n, &log)
		}
	}
}

func TestIncomingPKeyFollowsTheTable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		port, _ := likeMLX5(h, "0xffff")
		pkeys, holds := port.gsi.pkeys, mad.PKey(0)
		pkeys.parse = func(string) (mad.PKey, error) { return holds, nil }
		for _, learn := range []func(){pkeys.forget, func() { time.Sleep(slotMaxAge) }, func() { pkeys.values() }} {
			pkeys.valueAt(0)
			holds++
			if learn(); pkeys.valueAt(0) != holds {
				t.Errorf("slot 0 is taken to hold %v, not %v", pkeys.valueAt(0), holds)
			}
		}
	})
}
