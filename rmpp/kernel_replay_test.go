package rmpp_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// recorded is the packets of one transfer, and the replies to them.
type recorded struct {
	lines   []vectors.Line
	sentBy  vectors.Kind
	message []byte // as the application wrote or read it, if recorded
}

// transfersOf splits a stream by TID and by who sends the DATA.
func transfersOf(stream []vectors.Line) (all []*recorded) {
	var current *recorded
	for _, line := range stream {
		h := headerOf(line.Data)
		if line.Kind == vectors.AppRead || line.Kind == vectors.AppWrote || h.Flags&rmpp.FlagActive == 0 {
			continue
		}
		if h.Type == rmpp.TypeData && (current == nil || line.Kind != current.sentBy || !bytes.Equal(line.Data[8:16], current.lines[0].Data[8:16])) {
			current = &recorded{sentBy: line.Kind}
			all = append(all, current)
		}
		current.lines = append(current.lines, line)
	}
	for _, line := range stream {
		for _, t := range all {
			if line.Kind == vectors.AppWrote && t.sentBy == vectors.KernelSent && headerOf(line.Data).Flags != 0 ||
				line.Kind == vectors.AppRead && t.sentBy == vectors.PeerSent {
				t.message = line.Data
			}
		}
	}
	return all
}

// whole returns the message, from the recordings' known pattern where it was left out.
func (r *recorded) whole() []byte {
	first := r.lines[0].Data
	class := mad.Class(first[1])
	offset, payload := class.DataOffset(), int(headerOf(first).Length)
	message := newMessage(class, payload-(payload+219)/220*(offset-36))
	if r.message != nil {
		message = slices.Clone(r.message)
	}
	copy(message, first[:offset])
	return message
}

func TestReplayKernelStreams(t *testing.T) {
	streams := vectors.RMPPStreams(t)
	if len(streams) != 13 {
		t.Fatalf("%d streams, want 13", len(streams))
	}
	for name, stream := range streams {
		t.Run(name, func(t *testing.T) {
			var request *rmpp.Receiver
			transfers := transfersOf(stream)
			if len(transfers) == 0 {
				t.Fatal("no transfer")
			}
			for _, r := range transfers {
				if r.sentBy == vectors.PeerSent {
					request = receiveAsKernel(t, r)
					continue
				}
				sendAsKernel(t, r, request, name == "vendor-double-sided-kernel-requests")
				acceptFromKernel(t, r)
			}
		})
	}
}

// sendAsKernel gives a Sender the peer's replies and wants the kernel's packets, byte for byte.
func sendAsKernel(t *testing.T, r *recorded, request *rmpp.Receiver, doubleSided bool) {
	s := newSender(t, r.whole(), nil)
	if request != nil {
		s.RespondTo(request)
	}
	if doubleSided {
		s.ExpectResponse()
	}
	got := due(s, epoch)
	var want [][]byte
	var wantErr *rmpp.AbortError
	for _, line := range r.lines {
		h := headerOf(line.Data)
		if line.Kind == vectors.PeerSent {
			s.Receive(epoch, line.Data)
			got = append(got, due(s, epoch)...)
		} else if !slices.ContainsFunc(want, func(p []byte) bool { return bytes.Equal(p, line.Data) }) {
			want = append(want, line.Data) // when to repeat a segment is not fixed
		}
		if h.Type == rmpp.TypeStop || h.Type == rmpp.TypeAbort {
			wantErr = &rmpp.AbortError{Status: h.Status, Remote: line.Kind == vectors.PeerSent}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("packets (-kernel +ours):\n%s", diff)
	}
	gotErr, _ := errors.AsType[*rmpp.AbortError](s.Err())
	if !s.Done() || (gotErr == nil) != (wantErr == nil) || gotErr != nil && (gotErr.Status != wantErr.Status || gotErr.Remote != wantErr.Remote) {
		t.Errorf("done %v with %v, want %v", s.Done(), s.Err(), wantErr)
	}
}

// acceptFromKernel gives a Receiver the kernel's packets.
func acceptFromKernel(t *testing.T, r *recorded) {
	receiver := rmpp.NewReceiver(nil, nil)
	complete := false
	for _, line := range r.lines {
		if h := headerOf(line.Data); line.Kind == vectors.KernelSent && h.Type != rmpp.TypeAbort {
			receiver.Receive(epoch, line.Data)
			complete = complete || h.Flags&rmpp.FlagLast != 0
		}
	}
	var want []byte
	if complete {
		want = r.whole()
	}
	if got := receiver.Take(); receiver.Err() != nil || !bytes.Equal(got, want) {
		t.Errorf("received %d bytes and %v, want %d", len(got), receiver.Err(), len(want))
	}
}

// receiveAsKernel gives a Receiver the peer's packets. It may acknowledge more
// often than the kernel, but must have said the same wherever the kernel spoke.
func receiveAsKernel(t *testing.T, r *recorded) *rmpp.Receiver {
	receiver := rmpp.NewReceiver(nil, &rmpp.Config{Window: 64, MaxDuration: 40 * time.Second})
	var last []byte
	spoke := false
	for _, line := range r.lines {
		now := epoch.Add(line.Time)
		if line.Kind == vectors.PeerSent {
			last = nil
			receiver.Receive(now, line.Data)
		}
		if line.Kind == vectors.PeerSent || last == nil {
			for _, last = range due(receiver, now) {
			}
		}
		if line.Kind != vectors.KernelSent {
			continue
		}
		spoke = true
		if last == nil {
			t.Fatalf("at %v: silent where the kernel sent %+v", line.Time, headerOf(line.Data))
		}
		if h := headerOf(last); h.Type == rmpp.TypeAck && h.SegmentNumber > 1 && h.Length >= h.SegmentNumber {
			// Later windows are the receiver's choice.
			last = withHeader(last, func(h *rmpp.Header) { h.Length = headerOf(line.Data).Length })
		}
		if diff := cmp.Diff(line.Data, last); diff != "" {
			t.Errorf("at %v (-kernel +ours):\n%s", line.Time, diff)
		}
	}
	if !spoke && last != nil {
		t.Errorf("sent %+v where the kernel was silent", headerOf(last))
	}
	got := receiver.Take()
	if r.message != nil && !bytes.Equal(got, r.message) || got != nil && !bytes.Equal(got, r.whole()) {
		t.Errorf("received %d bytes that differ from what the kernel delivered", len(got))
	}
	if got != nil && rmpp.CheckLength(got) != nil {
		t.Error(rmpp.CheckLength(got))
	}
	return receiver
}
