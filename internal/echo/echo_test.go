package echo_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/echo"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// withPorts runs f on a fabric whose packets take a millisecond.
func withPorts(t *testing.T, f func(t *testing.T, client *echo.Client, near, far umad.Transport, addr umad.Addr)) {
	synctest.Test(t, func(t *testing.T) {
		subnet := must(sim.New(must(fabric.FatTree(4, nil)), &sim.Config{Faults: sim.Faults{Delay: time.Millisecond}}))
		defer subnet.Close()
		near, far := must(subnet.Open(0, nil)), must(subnet.Port("host7", 0))
		client := must(echo.NewClient(t.Context(), near, nil))
		defer client.Close()
		f(t, client, near, must(subnet.Open(far.GUID(), nil)), umad.Addr{LID: far.LID()})
	})
}

var binding = umad.Binding{Class: echo.Class, OUI: echo.OUI}

func TestPing(t *testing.T) {
	withPorts(t, func(t *testing.T, client *echo.Client, _, far umad.Transport, addr umad.Addr) {
		if _, err := client.Ping(t.Context(), addr, 1); err == nil || !strings.Contains(err.Error(), "--serve") {
			t.Errorf("with no server: %v", err)
		}
		defer must(echo.Serve(t.Context(), far, nil)).Close()
		for _, size := range []int{0, 1, 216, 217, 50_000} {
			if elapsed, err := client.Ping(t.Context(), addr, size); err != nil || elapsed < 2*time.Millisecond {
				t.Errorf("%d bytes: %v, %v", size, elapsed, err)
			}
		}
		for _, size := range []int{-1, echo.MaxSize + 1} {
			if _, err := client.Ping(t.Context(), addr, size); err == nil {
				t.Errorf("sent %d bytes", size)
			}
		}
	})
}

func TestWrongEchoIsCaught(t *testing.T) {
	for text, spoil := range map[string]func([]byte) []byte{
		"first at byte 999": func(b []byte) []byte { b[999]++; return b },
		"999 bytes came":    func(b []byte) []byte { return b[:999] },
		"1001 bytes came":   func(b []byte) []byte { return append(b, 0) },
	} {
		withPorts(t, func(t *testing.T, client *echo.Client, _, far umad.Transport, addr umad.Addr) {
			b := binding
			b.Methods = []mad.Method{mad.MethodGet}
			handler := umad.HandlerFunc(func(_ context.Context, req, resp *umad.Message) error {
				resp.Data = spoil(append(resp.Data, req.Data...))
				return nil
			})
			defer must(umad.NewAgent(t.Context(), far, b, &umad.Config{Handler: handler})).Close()
			if _, err := client.Ping(t.Context(), addr, 1000); !errors.Is(err, echo.ErrCorrupt) || !strings.Contains(err.Error(), text) {
				t.Errorf("error %v, want %q", err, text)
			}
		})
	}
}

func TestServerRefusesBadRequests(t *testing.T) {
	withPorts(t, func(t *testing.T, _ *echo.Client, near, far umad.Transport, addr umad.Addr) {
		defer must(echo.Serve(t.Context(), far, nil)).Close()
		agent := must(umad.NewAgent(t.Context(), near, binding, nil))
		defer agent.Close()
		for h, want := range map[mad.Header]mad.Status{
			{AttributeID: echo.Attribute + 1}:                   mad.StatusUnsupportedAttribute,
			{AttributeID: echo.Attribute, Modifier: 217}:        mad.StatusInvalidValue,
			{AttributeID: echo.Attribute, Modifier: 0xffffffff}: mad.StatusInvalidValue,
		} {
			h.Method = mad.MethodGet
			if err := agent.Do(t.Context(), &umad.Message{Addr: addr, Header: h}, new(umad.Message)); !errors.Is(err, mad.StatusError{Status: want}) {
				t.Errorf("%+v: %v", h, err)
			}
		}
	})
}
