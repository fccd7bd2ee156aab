//go:build linux

package ibumad

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// fakeWrites binds a class with write standing in for the kernel, and returns
// how to send one MAD of that class.
func fakeWrites(t *testing.T, class mad.Class, write func(*header) error, fill ...func(data []byte)) (send func(context.Context) error) {
	h := newHost(t).add("a", 1)
	port := h.mustOpen()
	fakeIoctl(port, func(byte) error { return nil })
	c, err := port.bind(umad.Binding{Class: class, Version: 1})
	h.must(err)
	c.tx.write = func(uintptr) {
		written, _ := parseHeader(c.tx.buffer)
		c.tx.err = write(&written)
	}
	data := make([]byte, mad.Size)
	data[1] = byte(class)
	for _, f := range fill {
		f(data)
	}
	return func(ctx context.Context) error {
		return c.Send(ctx, &umad.Packet{Addr: umad.Addr{LID: 3}, Data: data, Timeout: time.Second})
	}
}

func TestPortThatRequiresAGRH(t *testing.T) {
	var sentTo []string
	write := func(h *header) error {
		if !h.hasGRH {
			return syscall.EINVAL
		}
		sentTo = append(sentTo, mad.GID(h.gid).String())
		return nil
	}
	send := fakeWrites(t, mad.ClassSA, write)
	err := errors.Join(send(t.Context()), send(t.Context()))
	if want := []string{"fec0::200:0:0:2", "fec0::200:0:0:2"}; err != nil || !slices.Equal(sentTo, want) {
		t.Errorf("SA requests went to %v, %v", sentTo, err)
	}
	if err := fakeWrites(t, mad.ClassPerf, write)(t.Context()); err == nil || !strings.Contains(err.Error(), "need a GID") {
		t.Errorf("another class: %v", err)
	}
}

func TestDuplicateGainsNoGRH(t *testing.T) {
	inFlight := false
	send := fakeWrites(t, mad.ClassSA, func(h *header) error {
		if inFlight && !h.hasGRH {
			return syscall.EINVAL
		}
		inFlight = true
		return nil
	})
	if first, second := send(t.Context()), send(t.Context()); first != nil || second == nil || !strings.Contains(second.Error(), "in flight") {
		t.Errorf("the first gave %v and the second %v", first, second)
	}
}

func TestSMPStuckInFirmwareCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	answered := make(chan struct{})
	defer close(answered)
	send := fakeWrites(t, mad.ClassSMDirected, func(*header) error {
		cancel()
		<-answered
		return nil
	})
	if err := send(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("Send: %v", err)
	}
}

func TestRefusedSMPNamesTheCause(t *testing.T) {
	for _, c := range []struct {
		path  []byte
		errno syscall.Errno
		want  string
	}{
		{[]byte{0, 2}, syscall.EINVAL, "leaves by port 2, but this is port 1"},
		{[]byte{0}, syscall.EINVAL, "local adapter did not answer"},
		{[]byte{0, 1}, syscall.EPERM, "virtual function"},
	} {
		send := fakeWrites(t, mad.ClassSMDirected, func(*header) error { return c.errno }, func(data []byte) {
			data[7] = byte(len(c.path) - 1) // the hop count
			data[32], data[33] = 0xff, 0xff // DrSLID
			copy(data[128:], c.path)
		})
		if err := send(t.Context()); !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("route %v: %v, want %q", c.path, err, c.want)
		}
	}
}
