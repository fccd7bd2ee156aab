package fuzz_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/internal/catalog"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/rmpp"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
	"pgregory.net/rapid"
)

var allSchemas = catalog.Builtin().Schemas()

// reaches fails unless each of the named cases turns up among the generator's first values.
func reaches[T any](t *testing.T, g *rapid.Generator[T], cases map[string]func(T) bool) {
	t.Helper()
	for seed := 0; seed < 2000 && len(cases) > 0; seed++ {
		value := g.Example(seed)
		for name, is := range cases {
			if is(value) {
				delete(cases, name)
			}
		}
	}
	for name := range cases {
		t.Errorf("never generated: %s", name)
	}
}

func TestEncodingsOfEveryAttribute(t *testing.T) {
	for _, s := range allSchemas {
		valid, flawed := fuzz.Encodings(s, fuzz.Valid), fuzz.Encodings(s, fuzz.NearlyValid)
		for seed := range 10 {
			b, a := valid.Example(seed), s.New()
			if err := a.UnmarshalBinary(b); err != nil || len(b) != s.Size {
				t.Fatalf("%s: %d valid bytes: %v", s.Name, len(b), err)
			}
			for f := range s.Leaves() {
				if f.Kind == mad.KindEnum && f.Names[f.Uint(b)] == "" {
					t.Errorf("%s: %s has no name for %d", s.Name, f.Name, f.Uint(b))
				}
			}
			checkDecoder(t, s, b)
			checkDecoder(t, s, flawed.Example(seed))
		}
	}
}

func TestAttributes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if r := fuzz.Attributes[sa.NodeRecord](fuzz.Valid).Draw(t, "record"); r.Unknown != (mad.Unknown{}) || r.NodeInfo.Unknown != (mad.Unknown{}) {
			t.Fatal("a valid record has reserved bits")
		}
	})
	reaches(t, fuzz.Attributes[sa.NodeRecord](fuzz.NearlyValid), map[string]func(sa.NodeRecord) bool{
		"reserved bits":      func(r sa.NodeRecord) bool { return r.Unknown != mad.Unknown{} },
		"an unknown type":    func(r sa.NodeRecord) bool { return r.NodeInfo.NodeType > smp.Router },
		"a text without NUL": func(r sa.NodeRecord) bool { return len(r.NodeDescription.String()) == 64 },
		"the highest LID":    func(r sa.NodeRecord) bool { return r.LID == 0xffff },
	})
}

func TestHeadersAndAddrs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := fuzz.Headers(fuzz.Valid).Draw(t, "header")
		if h.BaseVersion != 1 || h.AttributeID == 0 || !h.IsResponse() && h.Status != 0 {
			t.Fatal("the header is not valid")
		}
		if a := fuzz.Addrs(fuzz.Valid).Draw(t, "addr"); a.Validate() != nil || !a.LID.IsUnicast() {
			t.Fatal("the address is not valid")
		}
	})
	reaches(t, fuzz.Headers(fuzz.NearlyValid), map[string]func(mad.Header) bool{
		"a response":           func(h mad.Header) bool { return h.IsResponse() },
		"another base version": func(h mad.Header) bool { return h.BaseVersion != 1 },
	})
	reaches(t, fuzz.Addrs(fuzz.NearlyValid), map[string]func(umad.Addr) bool{
		"a GRH":            umad.Addr.HasGRH,
		"a field too wide": func(a umad.Addr) bool { return a.Validate() != nil },
	})
}

func TestRequestsCanBeEncoded(t *testing.T) {
	for _, class := range []mad.Class{mad.ClassSM, mad.ClassSMDirected, mad.ClassSA, mad.ClassPerf, mad.ClassDevMgt, 0x09, 0x30} {
		g := fuzz.Requests(umad.Binding{Class: class}, fuzz.NearlyValid)
		for seed := range 100 {
			r := g.Example(seed)
			if _, err := r.AppendBinary(nil); err != nil {
				t.Fatalf("%#v: %v", r, err)
			}
		}
	}
}

// receive returns the message that a Receiver makes of the stream, or nil.
func receive(s fuzz.Stream) []byte {
	r, now := rmpp.NewReceiver(nil, nil), time.Unix(1, 0)
	for _, packet := range s.Packets {
		r.Receive(now, packet)
		for more := true; more; {
			_, more = r.Next(now, nil)
		}
	}
	return r.Take()
}

func TestStreams(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := rapid.SampledFrom([]umad.Binding{tallyServer, {Class: mad.ClassSA}, {Class: mad.ClassDevMgt}}).Draw(t, "binding")
		s := fuzz.Streams(b, fuzz.Valid).Draw(t, "stream")
		var got umad.Message
		if err := got.UnmarshalBinary(receive(s)); err != nil || got.Header != s.Message.Header || !bytes.Equal(got.Data, s.Message.Data) {
			t.Fatalf("received %d bytes of %d: %v", len(got.Data), len(s.Message.Data), err)
		}
	})
	reaches(t, fuzz.Streams(tallyServer, fuzz.NearlyValid), map[string]func(fuzz.Stream) bool{
		"one that is refused":   func(s fuzz.Stream) bool { return receive(s) == nil },
		"more than one window":  func(s fuzz.Stream) bool { return len(s.Packets) > 20 && receive(s) != nil },
		"no data":               func(s fuzz.Stream) bool { return len(s.Message.Data) == 0 },
		"a length of 4 GiB":     func(s fuzz.Stream) bool { return strings.Contains(s.GoString(), "first length=4294967295") },
		"a full last segment":   func(s fuzz.Stream) bool { return len(s.Message.Data) == 2*tallySegment },
		"a last segment of one": func(s fuzz.Stream) bool { return len(s.Message.Data) == tallySegment+1 },
	})
}

func TestQueriesHitAndMiss(t *testing.T) {
	records := []sa.LinkRecord{{FromLID: 0x1234, FromPort: 9, ToLID: 0x4321}, {FromLID: 0x777, ToPort: 200}}
	reaches(t, fuzz.Queries(fuzz.Valid, records...), map[string]func(sa.Query[sa.LinkRecord]) bool{
		"no condition": func(q sa.Query[sa.LinkRecord]) bool { return q.Template().Mask == 0 },
		"a hit on three fields": func(q sa.Query[sa.LinkRecord]) bool {
			return q.Template().Mask == 0b1011 && q.Template().Matches(&records[0])
		},
		"a miss by the top bit": func(q sa.Query[sa.LinkRecord]) bool {
			return q.Template().Mask&1 != 0 && q.Template().Record.FromLID == 0x9234
		},
	})
	reaches(t, fuzz.Queries[sa.LinkRecord](fuzz.NearlyValid), map[string]func(sa.Query[sa.LinkRecord]) bool{
		"an unassigned bit": func(q sa.Query[sa.LinkRecord]) bool { return strings.Contains(fmt.Sprint(q), "unassigned") },
	})
}

func TestGeneratedKeysAreNotPrinted(t *testing.T) {
	secret := sa.SMInfoRecord{SMInfo: smp.SMInfo{SMKey: 0xfeedfacecafe}}
	g, redacted := fuzz.Queries(fuzz.Valid, secret), false
	for seed := range 50 {
		text := fmt.Sprintf("%#v %[1]v", g.Example(seed))
		if redacted = redacted || strings.Contains(text, "redacted"); strings.Contains(text, "feedface") || strings.Contains(text, fmt.Sprint(uint64(secret.SMInfo.SMKey))) {
			t.Fatal(text)
		}
	}
	if !redacted {
		t.Error("no query held the key")
	}
}

func TestTopologies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if err := fuzz.Topologies(fuzz.NearlyValid).Draw(t, "topology").Validate(); err != nil {
			t.Fatal(err)
		}
	})
	says := func(text string) func(fuzz.Topology) bool {
		return func(topology fuzz.Topology) bool { return strings.Contains(topology.GoString(), text) }
	}
	reaches(t, fuzz.Topologies(fuzz.Valid), map[string]func(fuzz.Topology) bool{
		"port 254": says("port 254"), "a router": says("router"), "FDR10": says("FDR10"), "an LMC": says("LMC 2"), "a line feed": says(`\n`),
		"two adapters": func(topology fuzz.Topology) bool { return topology.Nodes[1].Type == smp.CA },
		"a loop": func(topology fuzz.Topology) bool {
			for l := range topology.Links() {
				if l.A.Node == l.B.Node {
					return true
				}
			}
			return false
		},
	})
}
