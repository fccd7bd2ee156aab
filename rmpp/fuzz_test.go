package rmpp_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// FuzzMachines feeds both ends a script of 13-byte steps: a pause and an RMPP header.
func FuzzMachines(f *testing.F) {
	for _, stream := range vectors.RMPPStreams(f) {
		var script []byte
		for _, line := range stream[:min(len(stream), 12)] {
			script = append(append(script, 1), line.Data[24:36]...)
		}
		f.Add(script, uint8(16), mad.Class(stream[0].Data[1]) == mad.ClassSA)
	}
	messages := map[mad.Class][]byte{vendorClass: newMessage(vendorClass, 1000), mad.ClassSA: newMessage(mad.ClassSA, 1000)}
	f.Fuzz(func(t *testing.T, script []byte, window uint8, isSA bool) {
		class := vendorClass
		if isSA {
			class = mad.ClassSA
		}
		cfg := &rmpp.Config{Window: int(window), MaxMessage: 1 << 16}
		s, r := newSender(t, messages[class], cfg), rmpp.NewReceiver(nil, cfg)
		packet, now := bytes.Clone(messages[class][:mad.Size]), epoch
		for script = script[:min(len(script), 100*13)]; len(script) >= 13; script = script[13:] {
			now = now.Add(time.Duration(script[0]) * time.Duration(script[0]) * time.Millisecond)
			copy(packet[24:], script[1:13])
			copy(packet[class.DataOffset():], bytes.Repeat([]byte{byte(headerOf(packet).SegmentNumber) | 0x80}, mad.Size))
			for _, m := range []machine{s, r} {
				m.Receive(now, packet)
				if packets := due(m, now); len(packets) > 7 {
					t.Fatalf("%T answered one packet with %d", m, len(packets))
				}
				if d := m.Deadline(); !d.IsZero() && !d.After(now) {
					t.Fatalf("%T has a deadline in the past", m)
				}
			}
			if r.Memory() > cfg.MaxMessage {
				t.Fatalf("holds %d bytes", r.Memory())
			}
		}
		message := r.Take()
		if message == nil {
			return
		}
		if err := rmpp.CheckLength(message); err != nil {
			t.Fatal(err)
		}
		for i, b := range message[class.DataOffset():] {
			if want := byte(i/(mad.Size-class.DataOffset())+1) | 0x80; b != want {
				t.Fatalf("data byte %d is %#x, which its segment did not bring", i, b)
			}
		}
	})
}
