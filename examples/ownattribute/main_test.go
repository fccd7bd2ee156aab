package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/fuzz"
	"github.com/ibwire/ibwire/gsi"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// TestMain fixes rapid's seed, so that every run tries the same cases. -rapid.seed=0 picks a new one.
func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestTheDefinitionIsUnder15Lines(t *testing.T) {
	if n := bytes.Count(must(os.ReadFile("fan.go")), []byte("\n")); n >= 15 {
		t.Errorf("fan.go has %d lines", n)
	}
}

func TestQueryAndCapture(t *testing.T) {
	var out strings.Builder
	var pcap bytes.Buffer
	const want = `5200 rpm at 40%, key redacted
Get Fan {"Stalled":false,"Percent":0,"RPM":0,"Unlock":"0"}
GetResp Fan {"Stalled":false,"Percent":40,"RPM":5200,"Unlock":"0"}
`
	if err := run(t.Context(), &out, &pcap); err != nil || out.String() != want {
		t.Errorf("%v\n%s", err, &out)
	}
	if bytes.Contains(pcap.Bytes(), binary.BigEndian.AppendUint64(nil, uint64(unlock))) {
		t.Error("the capture holds the key")
	}
}

// Whatever is set, the server either takes it or refuses it and keeps its speed.
func TestSets(t *testing.T) {
	f := must(sim.New(must(fabric.FatTree(4, nil)), nil))
	defer f.Close()
	host := must(f.Port("host1", 0))
	defer must(must(newServer()).Serve(t.Context(), must(f.Open(host.GUID(), nil)), nil)).Close()
	client, to := must(gsi.NewClient(t.Context(), must(f.Open(0, nil)), gsi.BindingOf[Fan](), nil)), umad.Addr{LID: host.LID()}
	defer client.Close()

	rapid.Check(t, func(t *rapid.T) {
		fan := fuzz.Attributes[Fan](fuzz.Valid).Draw(t, "fan")
		if rapid.Bool().Draw(t, "knows the key") {
			fan.Unlock = unlock
		}
		want, wantErr := fan.Percent, error(nil)
		if fan.Unlock != unlock || fan.Percent > 100 {
			want, wantErr = must(gsi.Get[Fan](t.Context(), client, to, 0)).Percent, mad.StatusError{Status: mad.StatusInvalidValue}
		}
		_, err := gsi.Set(t.Context(), client, to, 0, fan)
		if got := must(gsi.Get[Fan](t.Context(), client, to, 0)).Percent; got != want || !errors.Is(err, wantErr) {
			t.Fatalf("the fan is at %d%%, want %d%%; error %v", got, want, err)
		}
	})
}

// survives sends the server damaged requests for the attribute.
var survives = fuzz.HandlerProperty(must(newServer()).Binding(), func(*rapid.T) umad.Handler { return must(newServer()) }, Schemas()...)

func TestServerSurvives(t *testing.T) { rapid.Check(t, survives) }
func FuzzServer(f *testing.F)         { f.Fuzz(rapid.MakeFuzz(survives)) }
