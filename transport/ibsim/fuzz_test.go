package ibsim

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab/vectors"
	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

func datagrams(m *message, extended bool) (stream []byte) {
	var d [datagramSize]byte
	for offset := 0; offset < len(m.data); offset += mad.Size {
		m.encode(&d, offset, extended)
		stream = append(stream, d[:]...)
	}
	return stream
}

func FuzzDatagrams(f *testing.F) {
	for _, e := range vectors.Exchanges(f) {
		if e.ResponseLength > 0 && mad.Class(e.Response[1]) == mad.ClassSA {
			f.Add(datagrams(new(incoming(umad.Addr{LID: 1, QP: 1}, e.Response[:e.ResponseLength])), false), false)
		}
	}
	f.Add(datagrams(&message{conn: 3, timeout: time.Second, retries: 2, data: vectors.Tables(f)[0].Response}, true), true)

	f.Fuzz(func(t *testing.T, stream []byte, extended bool) {
		dec := decoder{extended: extended}
		for d := range slices.Chunk(stream, datagramSize) {
			whole, err := dec.decode(d)
			m := dec.message
			if cap(m.data) > 2*len(stream)+mad.Size {
				t.Fatalf("%d bytes made it allocate %d", len(stream), cap(m.data))
			}
			if err != nil || !whole {
				continue
			}
			again := decoder{extended: extended}
			for d := range slices.Chunk(datagrams(&m, extended), datagramSize) {
				whole, err = again.decode(d)
			}
			if !whole || err != nil || !reflect.DeepEqual(again.message, m) {
				t.Fatalf("%+v came back as %+v, %v", m, again.message, err)
			}
			if ouiOf(m.data) >= 1<<24 || m.failure() == nil {
				t.Fatalf("misread %+v", m)
			}
			if extended {
				continue
			}
			blank := isTransfer(m.data) && rawmad.MAD(m.data).RMPPVersion() == 0
			if data, whole := unwrap(slices.Clone(m.data)); whole && blank && len(m.data) == mad.Size || len(data) > mad.Size {
				t.Fatalf("%x passed as %d whole bytes", m.data, len(data))
			}
		}
	})
}

func FuzzControl(f *testing.F) {
	f.Add((&control{kind: controlConnect, data: greeting{7, true, "host0", extensionOffer}.encode()}).encode())
	f.Add((&control{kind: controlBind, data: encodeBinding(1, managerBindings[1])}).encode())
	f.Add((&control{data: encodeRefusal(errTooManyConns)}).encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		var c control
		if c.decode(b) != nil {
			return
		}
		if !bytes.Equal(c.encode(), b) {
			t.Fatalf("encoded again as %x", c.encode())
		}
		g := decodeGreeting(&c.data)
		g.node = g.node[:min(len(g.node), maxNodeName)]
		if again := decodeGreeting(new(g.encode())); again != g {
			t.Fatalf("%+v came back as %+v", g, again)
		}
		id, binding := decodeBinding(&c.data)
		if id2, again := decodeBinding(new(encodeBinding(id, binding))); id2 != id || !reflect.DeepEqual(again, binding) {
			t.Fatalf("%+v came back as %+v", binding, again)
		}
		if text := decodeRefusal(&controlData{}, &c.data).Error(); bytes.ContainsAny([]byte(text), "\x00\n\x1b") {
			t.Fatalf("control characters in %q", text)
		}
	})
}
