package capture_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"iter"
	"os"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/internal/lab/seeded"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var localGID = mad.NewGID(mad.DefaultSubnetPrefix, 0x0002c90300000011)

// A fakePort has LID 10. It keeps what it is sent and receives what it is given.
type fakePort struct {
	features   umad.Features
	sent, next umad.Packet
	closed     bool
}

func (f *fakePort) Bind(context.Context, umad.Binding) (umad.Conn, error) { return f, nil }
func (f *fakePort) Events(context.Context) iter.Seq2[umad.Event, error]   { return nil }
func (f *fakePort) Features() umad.Features                               { return f.features }
func (f *fakePort) Close() error                                          { f.closed = true; return nil }
func (f *fakePort) Recv(_ context.Context, p *umad.Packet) error          { *p = f.next; return nil }

func (f *fakePort) Info(context.Context) (umad.LocalPort, error) {
	return umad.LocalPort{LID: 10, GIDs: []mad.GID{localGID}}, nil
}

func (f *fakePort) Send(_ context.Context, p *umad.Packet) error {
	f.sent = *p
	f.sent.Data = bytes.Clone(p.Data)
	return nil
}

// A recording plays both ends of a conversation through a Recorder.
type recording struct {
	bytes.Buffer
	port fakePort
	conn umad.Conn
	peer umad.Addr
}

func record(wholeTransfers bool, cfg *capture.RecorderConfig) *recording {
	r := &recording{peer: umad.Addr{LID: 1, QP: 1}}
	r.port.features.RMPP = wholeTransfers
	recorder := must(capture.NewRecorder(context.Background(), &r.port, r, cfg))
	r.conn = must(recorder.Bind(context.Background(), umad.Binding{}))
	return r
}

func (r *recording) addrFor(b []byte) umad.Addr {
	switch mad.Class(b[1]) {
	case mad.ClassSMDirected:
		return umad.Addr{LID: mad.PermissiveLID}
	case mad.ClassSM:
		return umad.Addr{LID: r.peer.LID}
	}
	return r.peer
}

func (r *recording) send(messages ...[]byte) *recording {
	for _, b := range messages {
		must(0, r.conn.Send(context.Background(), &umad.Packet{Addr: r.addrFor(b), Data: b}))
	}
	return r
}

func (r *recording) receive(messages ...[]byte) *recording {
	for _, b := range messages {
		r.port.next = umad.Packet{Addr: r.addrFor(b), Data: b}
		must(0, r.conn.Recv(context.Background(), new(umad.Packet)))
	}
	return r
}

// frames splits a little-endian pcap file.
func frames(file []byte) (all [][]byte) {
	for b := file[24:]; len(b) > 0; {
		end := 16 + binary.LittleEndian.Uint32(b[8:])
		all, b = append(all, b[16:end]), b[end:]
	}
	return all
}

// mads returns the MADs of a recording, which end 6 bytes before their frames.
func mads(file []byte) (all [][]byte) {
	for _, f := range frames(file) {
		all = append(all, f[len(f)-6-mad.Size:len(f)-6])
	}
	return all
}

func segments(whole []byte) [][]byte {
	return mads(record(true, &capture.RecorderConfig{KeepKeys: true}).receive(whole).Bytes())
}

func pcapFile(link uint32, all ...[]byte) []byte {
	b := must(binary.Append(nil, binary.LittleEndian, []uint32{0xa1b2c3d4, 4<<16 | 2, 0, 0, 65535, link}))
	for _, f := range all {
		b = append(must(binary.Append(b, binary.LittleEndian, []uint32{1, 2, uint32(len(f)), uint32(len(f))})), f...)
	}
	return b
}

func hexText(messages ...[]byte) []byte {
	var text []byte
	for _, b := range messages {
		text = append(hex.AppendEncode(text, b), '\n')
	}
	return text
}

func readAll(r io.Reader, cfg *capture.ReaderConfig) (all []*capture.Message, err error) {
	for reader := capture.NewReader(r, cfg); ; {
		m, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return all, err
		}
		all = append(all, m)
	}
}

// read returns the messages of a file that must be sound and hold count of them.
func read(t testing.TB, file []byte, count int) []*capture.Message {
	t.Helper()
	all, err := readAll(bytes.NewReader(file), nil)
	if err != nil || len(all) != count {
		t.Fatalf("read %d messages, %v; want %d", len(all), err, count)
	}
	return all
}

func testdata(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

// nodeTable returns saquery's request for the 14 nodes of a fat tree, and
// OpenSM's answer: 8 segments of records 112 bytes apart.
func nodeTable(t testing.TB) (request, response []byte) {
	for _, x := range vectors.Tables(t) {
		if x.Command == "saquery NR" {
			return x.Request, x.Response
		}
	}
	t.Fatal("no NodeRecord table")
	return nil, nil
}

func wantError(t testing.TB, err, is error, text string) {
	t.Helper()
	if err == nil || is != nil && !errors.Is(err, is) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v; want %v with %q", err, is, text)
	}
}
