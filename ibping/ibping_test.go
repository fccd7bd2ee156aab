package ibping_test

import (
	"bytes"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/ibping"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func withPorts(t *testing.T, test func(t *testing.T, near, far umad.Transport, to umad.Addr)) {
	synctest.Test(t, func(t *testing.T) {
		f := must(sim.New(must(fabric.FatTree(4, nil)), nil))
		defer f.Close()
		near, far := must(f.Open(0, nil)), must(f.Open(must(f.Port("host5", 0)).GUID(), nil))
		test(t, near, far, umad.Addr{LID: must(far.Info(t.Context())).LID})
	})
}

func TestPingIsAnsweredAndDecoded(t *testing.T) {
	withPorts(t, func(t *testing.T, near, far umad.Transport, to umad.Addr) {
		var file bytes.Buffer
		recorder := must(capture.NewRecorder(t.Context(), near, &file, nil))
		client := must(ibping.NewClient(t.Context(), recorder, nil))
		var from atomic.Uint32
		server := must(ibping.Serve(t.Context(), far, &ibping.ServerConfig{Host: "node5.example", OnPing: func(a umad.Addr) { from.Store(uint32(a.LID)) }}))
		if reply, err := client.Ping(t.Context(), to); err != nil || reply.Host != "node5.example" {
			t.Errorf("%+v, %v", reply, err)
		}
		if want := must(near.Info(t.Context())).LID; from.Load() != uint32(want) || client.Stats().Responses != 1 {
			t.Errorf("the ping came from LID %d, want %d; %+v", from.Load(), want, client.Stats())
		}

		server.Close()
		if _, err := client.Ping(t.Context(), to); err == nil || !strings.Contains(err.Error(), "no ibping server runs there") {
			t.Errorf("without a server: %v", err)
		}

		if err := errors.Join(client.Close(), recorder.Close()); err != nil {
			t.Fatal(err)
		}
		reader := capture.NewReader(&file, nil)
		must(reader.Next())
		if ping, ok := must(reader.Next()).Attribute.(*ibping.Ping); !ok || !bytes.HasPrefix(ping.Host[:], []byte("node5.example\x00")) {
			t.Errorf("the answer decodes as %+v", ping)
		}
	})
}

func TestServeRefusesANameThatTheStockClientCannotPrint(t *testing.T) {
	withPorts(t, func(t *testing.T, _, far umad.Transport, _ umad.Addr) {
		for _, host := range []string{strings.Repeat("x", 216), "a\x00b"} {
			if _, err := ibping.Serve(t.Context(), far, &ibping.ServerConfig{Host: host}); err == nil || !strings.Contains(err.Error(), "215 bytes") {
				t.Errorf("%q: %v", host, err)
			}
		}
	})
}
