package ibumad

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// queued reads message as the kernel does: ENOSPC leaves it queued.
func queued(message []byte) func([]byte) (int, error) {
	return func(b []byte) (int, error) {
		if n := copy(b, message); n == len(message) {
			return n, nil
		}
		return -1, syscall.ENOSPC
	}
}

func FuzzUmadHeader(f *testing.F) {
	var sample [headerSize]byte
	sampleHeader.put(&sample)
	f.Add(sample[:10], uint16(0))
	f.Add(append(sample[:], make([]byte, 24)...), uint16(88))
	f.Add(append(sample[:], bytes.Repeat([]byte("table"), 200)...), uint16(1064))
	f.Add(append(sample[:], make([]byte, 1000)...), uint16(500))
	f.Fuzz(func(t *testing.T, message []byte, length uint16) {
		if message = bytes.Clone(message); len(message) >= headerSize {
			binary.NativeEndian.PutUint32(message[16:], uint32(length))
		}
		const first = headerSize + 256
		p := umad.Packet{Data: []byte("stale")}
		h, err := readPacket(queued(message), make([]byte, first), &p)
		if ok := len(message) >= headerSize && len(message) <= max(first, int(length)); ok != (err == nil) {
			t.Fatalf("%d bytes that claim to be %d: error %v", len(message), length, err)
		}
		if err != nil {
			return
		}
		if !bytes.Equal(p.Data, message[headerSize:]) {
			t.Fatalf("Data = %x", p.Data)
		}
		var again [headerSize]byte
		h.put(&again)
		message[32] = min(message[32], 1) // grh_present
		if used := headerSize - 6; !bytes.Equal(again[:used], message[:used]) {
			t.Fatalf("the header came back as %x", again)
		}
		if err := (&endpoint{Port: new(Port), gids: newTable("/nonexistent", 1, parseGID, fitGID, slog.New(slog.DiscardHandler))}).remote(&h, true).Validate(); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzSysfsValue(f *testing.F) {
	for _, s := range []string{
		"4: ACTIVE", "5: LinkUp", "0x2651e848", "0xffff", "010", "2.5 Gb/sec (1X)", "400 Gb/sec (4X NDR)", "NaN Gb/sec",
		"fe80:0000:0000:0000:0002:c903:0000:0011", "N/A (no PMA)", "",
	} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if n, err := parseNumber[uint16](s); err == nil {
			decimal, _ := strconv.ParseUint(s, 10, 64)
			hex, _ := strconv.ParseUint(s, 0, 64)
			if uint64(n) != decimal && uint64(n) != hex {
				t.Errorf("number %d", n)
			}
		}
		if state, err := parseEnum[mad.PortState](s); err == nil {
			if again, err := parseEnum[mad.PortState](fmt.Sprintf("%d: X", state)); again != state || err != nil {
				t.Errorf("state %d came back as %d, %v", state, again, err)
			}
		}
		if rate, _ := parseRate(s); !(rate.gbps >= 0) || math.IsInf(rate.gbps, 0) {
			t.Errorf("rate %v, which JSON cannot hold", rate)
		}
		if key, _ := parsePKey(s); key != 0 && key.Partition() == 0 {
			t.Errorf("P_Key %v", key)
		}
		if gid, _ := parseGID(s); !gid.IsZero() && gid.GUID() == 0 {
			t.Errorf("GID %v", gid)
		}
	})
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]linkRate{
		"2.5 Gb/sec (1X)": {2.5, mad.Width1x, mad.SpeedSDR}, "10 Gb/sec (1X FDR10)": {10, mad.Width1x, mad.SpeedFDR10}, "300 Gb/sec (12X EDR)": {300, mad.Width12x, mad.SpeedEDR},
		"1600 Gb/sec (4X NEW)": {1600, mad.Width4x, 0}, "0 GB/sec": {}, "-1 Gb/sec": {},
	} {
		if got, err := parseRate(text); got != want || (err != nil) != (want == linkRate{}) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func TestTimeoutIsNeverRoundedToNone(t *testing.T) {
	for d, want := range map[time.Duration]uint32{-1: 0, 0: 0, 1: 1, time.Millisecond: 1, time.Millisecond + 1: 2, math.MaxInt64: math.MaxInt32} {
		if got := milliseconds(d); got != want {
			t.Errorf("%v is %d ms, want %d", d, got, want)
		}
	}
}

func TestOnlyETIMEDOUTIsATimeout(t *testing.T) {
	timeout, other := sendError(uint32(syscall.ETIMEDOUT)), sendError(uint32(syscall.EIO))
	if !errors.Is(timeout, umad.ErrTimeout) || other == nil || errors.Is(other, umad.ErrTimeout) || sendError(0) != nil {
		t.Errorf("ETIMEDOUT is %v and EIO is %v", timeout, other)
	}
}
