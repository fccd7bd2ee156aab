//go:build linux

package ibumad

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/umad"
)

// listen returns a check of the kinds of event that have come since the last check.
func listen(t *testing.T, port *Transport) (after func(wait time.Duration, want string)) {
	seen, events := make(chan string, 10), port.Events(t.Context())
	go func() {
		for ev, err := range events {
			if err == nil {
				seen <- ev.Kind.String()
			}
		}
	}()
	return func(wait time.Duration, want string) {
		t.Helper()
		time.Sleep(wait)
		synctest.Wait()
		var kinds []string
		for len(seen) > 0 {
			kinds = append(kinds, <-seen)
		}
		if got := strings.Join(kinds, " "); got != want {
			t.Errorf("events %q, want %q", got, want)
		}
	}
}

func TestEachEventComesOnceFromEitherSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t).add("a", 1)
		port := h.mustOpen()
		synctest.Wait()
		port.monitor.channel = new(eventChannel) // the test plays the kernel
		after, kernel := listen(t, port), port.monitor.relay
		change := func(values files) { h.write(port.gsi.dir, values) }

		// mlx5 reports neither of these.
		change(files{"sm_lid": "0x7", "gids/0": aliasText})
		after(time.Second, "SMChange GIDChange")
		after(time.Second, "")

		// It does report these, so sysfs adds nothing.
		change(files{"lid": "0x24", "pkeys/1": "0x8001"})
		kernel(umad.EventLIDChange, 1)
		kernel(umad.EventPKeyChange, 1)
		after(2*time.Second, "LIDChange PKeyChange")

		// A client that registers again must know the new SM by then.
		change(files{"sm_lid": "0x8"})
		kernel(umad.EventClientReregister, 1)
		after(0, "SMChange ClientReregister")

		// qib reports a new SM, before or after we see it.
		change(files{"sm_lid": "0x9"})
		kernel(umad.EventSMChange, 1)
		after(2*time.Second, "SMChange")
		change(files{"sm_lid": "0xa"})
		after(time.Second, "SMChange")
		kernel(umad.EventSMChange, 1)
		after(time.Second, "")

		// Only the kernel sees a change that was undone.
		kernel(umad.EventSMChange, 1)
		after(time.Second, "SMChange")
	})
}
