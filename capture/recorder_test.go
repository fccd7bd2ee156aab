package capture_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

var update = flag.Bool("update", false, "rewrite testdata/recorded.pcap")

// The stored file guards the format in both directions: we still write those
// bytes, and still read what an earlier release wrote.
func TestStoredFormat(t *testing.T) {
	request, response := nodeTable(t)
	smp := vectors.Exchanges(t)[0]
	synctest.Test(t, func(t *testing.T) {
		r := record(true, nil).send(smp.Request).receive(smp.Response)
		time.Sleep(1500 * time.Nanosecond)
		r.peer = umad.Addr{LID: 1, QP: 1, SL: 2, PKey: 0x7fff, GRH: umad.GRH{RemoteGID: mad.NewGID(1, 2), HopLimit: 3, TrafficClass: 4, FlowLabel: 5}}
		r.send(request).receive(response)
		if *update {
			must(0, os.WriteFile("testdata/recorded.pcap", r.Bytes(), 0o644))
		}
		if !bytes.Equal(r.Bytes(), testdata("recorded.pcap")) {
			t.Error("the recording differs from testdata/recorded.pcap")
		}
	})

	all := read(t, testdata("recorded.pcap"), 4)
	if m := all[0]; m.Source != (capture.Endpoint{LID: mad.PermissiveLID}) || m.Attribute.Schema().Name != "SwitchInfo" {
		t.Errorf("the SMP: %+v", m)
	}
	m := all[3]
	if m.Err != nil || m.Frame != 4 || m.Segments != 8 || len(m.Records) != 14 || !bytes.Equal(m.Data, response[56:]) ||
		m.Source != (capture.Endpoint{LID: 1, GID: mad.NewGID(1, 2), QP: 1}) ||
		m.Destination != (capture.Endpoint{LID: 10, GID: localGID, QP: 1}) ||
		!m.Time.Equal(time.Date(2000, 1, 1, 0, 0, 0, 1500, time.UTC)) {
		t.Errorf("the table: %+v", m)
	}
}

func TestRebuiltSegmentsEqualThoseOfLinux(t *testing.T) {
	for _, name := range []string{"sa-gettable-0", "sa-gettable-112", "sa-gettable-400", "sa-gettable-560", "vendor-double-sided-kernel-requests"} {
		var got, want [][]byte
		for _, line := range vectors.RMPPStreams(t)[name] {
			switch {
			case line.Kind == vectors.AppWrote:
				got = segments(line.Data)
			case line.Kind == vectors.KernelSent && line.Data[25] == 1:
				want = append(want, line.Data)
			}
		}
		for i := range min(len(got), len(want)) {
			copy(got[i][8:12], want[i][8:12]) // the kernel's half of the TID
		}
		if len(want) == 0 || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("%s:\n got %x\nwant %x", name, got, want)
		}
	}
}

func TestRecorderLeavesTrafficAlone(t *testing.T) {
	request := bytes.Clone(vectors.Exchanges(t)[0].Request)
	binary.BigEndian.PutUint64(request[24:], 0x1122334455667788)
	given := bytes.Clone(request)
	r := record(true, nil).send(given)
	if !bytes.Equal(r.port.sent.Data, request) || !bytes.Equal(given, request) {
		t.Error("zeroing the recorded key changed the packet")
	}
	if !r.conn.Features().RMPP {
		t.Error("the features are hidden")
	}

	r.port.next = umad.Packet{Data: request[:mad.HeaderSize], Err: umad.ErrTimeout}
	var p umad.Packet
	if err := r.conn.Recv(t.Context(), &p); err != nil || !errors.Is(p.Err, umad.ErrTimeout) {
		t.Errorf("a timeout came through as %v, %v", err, p.Err)
	}
	if n := len(frames(r.Bytes())); n != 1 {
		t.Errorf("%d frames: a timeout is no packet", n)
	}
}

type fullDisk struct{ room int }

var errFull = errors.New("disk full")

func (d *fullDisk) Write(b []byte) (int, error) {
	if d.room -= len(b); d.room < 0 {
		return 0, errFull
	}
	return len(b), nil
}

func TestFailedWrite(t *testing.T) {
	port := new(fakePort)
	_, err := capture.NewRecorder(t.Context(), port, &fullDisk{}, nil)
	wantError(t, err, errFull, "")

	recorder := must(capture.NewRecorder(t.Context(), port, &fullDisk{room: 100}, nil))
	request, _ := nodeTable(t)
	err = must(recorder.Bind(t.Context(), umad.Binding{})).Send(t.Context(), &umad.Packet{Data: request})
	if err != nil || !bytes.Equal(port.sent.Data, request) {
		t.Errorf("the traffic stopped with the recording: %v", err)
	}
	wantError(t, recorder.Close(), errFull, "incomplete")
	if !port.closed {
		t.Error("the transport is still open")
	}
}

func BenchmarkRecordTable(b *testing.B) {
	_, response := nodeTable(b)
	r := record(true, nil)
	b.SetBytes(int64(len(response)))
	for b.Loop() {
		r.receive(response).Reset()
	}
}
