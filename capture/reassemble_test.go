package capture_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/capture"
	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
)

// replay records a stream as the peer of the kernel saw it.
func replay(t testing.TB, name string) []byte {
	r := record(false, nil)
	for _, line := range vectors.RMPPStreams(t)[name] {
		switch line.Kind {
		case vectors.KernelSent:
			r.receive(line.Data)
		case vectors.PeerSent:
			r.send(line.Data)
		}
	}
	return r.Bytes()
}

func TestStreamsOfLinux(t *testing.T) {
	for name, sizes := range map[string][]int{
		"sa-gettable-0":                       {200, 0},
		"sa-gettable-112":                     {200, 112},
		"sa-gettable-400":                     {200, 400},
		"sa-gettable-560":                     {200, 560},
		"sa-kernel-receives-560":              {200, 560},
		"sa-double-sided-kernel-responds":     {300, 900},
		"vendor-double-sided-kernel-requests": {500, 300},
		"vendor-send-lost-segment":            {1000},
	} {
		t.Run(name, func(t *testing.T) {
			for i, m := range read(t, replay(t, name), len(sizes)) {
				if len(m.Data) != sizes[i] {
					t.Errorf("message %d has %d bytes, want %d: %v", i, len(m.Data), sizes[i], m.Err)
				}
				for j, b := range m.Data {
					if m.Segments > 0 && b != byte(j%251+1) {
						t.Fatalf("message %d differs at byte %d", i, j)
					}
				}
			}
		})
	}
	for name, count := range map[string]int{"vendor-receive-reordered": 5, "vendor-receive-window": 140} {
		if m := read(t, replay(t, name), 1)[0]; m.Err != nil || m.Segments != count {
			t.Errorf("%s: %d segments, %v", name, m.Segments, m.Err)
		}
	}
	m := read(t, replay(t, "vendor-receive-timeout"), 1)[0]
	if abort, ok := errors.AsType[*rmpp.AbortError](m.Err); !ok || abort.Status != 118 || len(m.Data) != 2*216 {
		t.Errorf("the aborted transfer kept %d bytes: %v", len(m.Data), m.Err)
	}
}

func TestMissingSegments(t *testing.T) {
	_, response := nodeTable(t)
	all, records := segments(response), read(t, hexText(response), 1)[0].Records
	for _, c := range []struct {
		say     string
		seen    [][]byte
		records []mad.Attribute
		data    int
	}{
		{"starts mid-transfer, at segment 3", all[2:], records[4:], 0},
		{"ends before the transfer does; nothing follows segment 3", all[:3], records[:5], 600},
		{"segment 3 is missing, and 1 more", slices.Concat(all[:2], all[4:]), slices.Concat(records[:3], records[8:]), 400},
	} {
		m := read(t, record(false, nil).receive(c.seen...).Bytes(), 1)[0]
		wantError(t, m.Err, capture.ErrIncomplete, c.say)
		if !reflect.DeepEqual(m.Records, c.records) || !bytes.Equal(m.Data, response[56:56+c.data]) {
			t.Errorf("%s: kept %d records and %d bytes", c.say, len(m.Records), len(m.Data))
		}
	}
}

func TestTransfersSurviveShuffling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sent, stream [][]byte
		for tid := range rapid.IntRange(1, 3).Draw(t, "transfers") {
			size := rapid.SampledFrom([]int{217, 431, 432, 433, 1000}).Draw(t, "size")
			whole := message(0x30, mad.MethodSend, 1, size)
			whole[15], whole[26] = byte(tid), 1
			for i := range size {
				whole[40+i] = byte(i*7 + tid)
			}
			parts := segments(whole)
			sent = append(sent, whole)
			stream = append(stream, parts...)
			stream = append(stream, rapid.SliceOfN(rapid.SampledFrom(parts), 0, len(parts)-1).Draw(t, "duplicates")...)
		}
		file := record(false, nil).receive(rapid.Permutation(stream).Draw(t, "order")...).Bytes()
		all, err := readAll(bytes.NewReader(file), nil)
		if err != nil || len(all) != len(sent) {
			t.Fatalf("%d messages of %d: %v", len(all), len(sent), err)
		}
		for _, m := range all {
			if m.Err != nil || !bytes.Equal(m.Data, sent[m.Header.TID][40:]) {
				t.Fatalf("transfer %v differs: %v", m.Header.TID, m.Err)
			}
		}
	})
}

func TestContradictorySegments(t *testing.T) {
	_, response := nodeTable(t)
	for want, spoil := range map[string]func(s [][]byte){
		"First flag is wrong":        func(s [][]byte) { s[1][26] |= 2 },
		"version 2":                  func(s [][]byte) { s[1][24] = 2 },
		"less than its class header": func(s [][]byte) { s[7][35] = 3 },
		"which is last":              func(s [][]byte) { s[6], s[7] = s[7], s[6]; s[7][31] = 9 },
		"another transfer took":      func(s [][]byte) { copy(s[3], s[0]); s[3][60]++ },
		"PayloadLength announced":    func(s [][]byte) { s[0][34]++ },
	} {
		all := segments(response)
		spoil(all)
		var errs []error
		for _, m := range must(readAll(bytes.NewReader(hexText(all...)), nil)) {
			if errs = append(errs, m.Err); m.Err == nil {
				t.Errorf("%s: a message passes for whole", want)
			}
		}
		wantError(t, errors.Join(errs...), nil, want)
	}
}

// A generated capture repeats one frame, changed by edit each time.
type generated struct {
	record  []byte
	n, left int
	edit    func(b []byte, n int)
	pending []byte
}

func (g *generated) Read(p []byte) (int, error) {
	if len(g.pending) == 0 {
		if g.n++; g.n > g.left {
			return 0, io.EOF
		}
		g.edit(g.record[16+44:], g.n)
		g.pending = g.record
	}
	n := copy(p, g.pending)
	g.pending = g.pending[n:]
	return n, nil
}

func TestFloodsStayBoundedAndSpareOthers(t *testing.T) {
	_, response := nodeTable(t)
	good := record(true, nil).receive(response).Bytes()
	const count = 20000 // over 5 MiB if they were all kept
	for want, edit := range map[string]func([]byte, int){
		"more than 64 transfers": func(b []byte, n int) {
			binary.BigEndian.PutUint32(b[12:], uint32(n))
			binary.BigEndian.PutUint32(b[32:], 1<<32-1) // claims 4 GiB
		},
		"longer than the limit": func(b []byte, n int) {
			b[15], b[26] = 0, 1
			binary.BigEndian.PutUint32(b[28:], -uint32(n))
		},
		"hold more than": func(b []byte, n int) {
			b[15], b[26] = byte(n%16), 1
			binary.BigEndian.PutUint32(b[28:], uint32(2+n/16))
		},
	} {
		flood := &generated{record: bytes.Clone(good[24 : 24+16+306]), left: count, edit: edit}
		r := capture.NewReader(io.MultiReader(bytes.NewReader(good[:24]), flood, bytes.NewReader(good[24:])),
			&capture.ReaderConfig{MaxMessage: 100 << 10, MaxTransfers: 64, MaxMemory: 256 << 10})
		before := heapInUse()
		m := must(r.Next())
		wantError(t, m.Err, capture.ErrIncomplete, want)
		for m.Err != nil {
			m = must(r.Next())
		}
		if grown := heapInUse() - before; len(m.Records) != 14 || grown > 4<<20 {
			t.Errorf("%s: %d records after the flood, and the heap grew by %d", want, len(m.Records), grown)
		}
		runtime.KeepAlive(r)
	}
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// FuzzSegments feeds MADs past the file formats, through a Recorder and back.
func FuzzSegments(f *testing.F) {
	for _, name := range []string{"sa-gettable-560", "sa-double-sided-kernel-responds", "vendor-sender-errors", "vendor-receive-reordered"} {
		f.Add(slices.Concat(mads(replay(f, name))...), false)
	}
	f.Add(table(0x12, 72, 5), true)
	f.Fuzz(func(t *testing.T, stream []byte, whole bool) {
		r, size := record(whole, nil), mad.Size
		if whole {
			size = 4 * mad.Size
		}
		for b := range slices.Chunk(stream, size) {
			if len(b) > 1 {
				r.receive(b)
			}
		}
		all, err := readAll(r, smallLimits)
		if err != nil {
			t.Fatalf("our own recording: %v", err)
		}
		checkMessages(t, all)
	})
}
