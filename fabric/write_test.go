package fabric_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// stored is the topology in testdata/format1.*, in the stable order, with all that the text format holds.
func stored() *fabric.Topology {
	t := new(fabric.Topology)
	sw := t.Add(smp.Switch, "leaf \"1\"\n\xff"+strings.Repeat("\x1b", 50), 8)
	host, twin := t.Add(smp.CA, "host", 1), t.Add(smp.CA, "twin", 1)
	router := t.Add(smp.Router, "", 1)
	t.Nodes[twin].GUID = t.Nodes[host].GUID
	t.Nodes[sw].EnhancedPort0, t.Nodes[sw].VendorID, t.Nodes[sw].DeviceID = true, 0x2c9, 0xcb20
	t.Nodes[host].Name = "rack 1 é"
	cable(t, sw, 1, host, 1)
	cable(t, sw, 2, twin, 1)
	cable(t, sw, 3, sw, 4)
	if err := t.Connect(fabric.Link{A: end(sw, 5), B: end(router, 1), Width: mad.Width2x, Speed: mad.SpeedFDR10}); err != nil {
		panic(err)
	}
	t.Port(end(sw, 0)).LID = 1
	t.Port(end(host, 1)).LID, t.Port(end(host, 1)).LMC = 4, 2
	t.Failures = []fabric.Failure{{Fault: fabric.Silent, At: end(sw, 6), Route: smp.Direct(1, 6), Err: errors.New("timed out:\n\"x\"")}}
	return t
}

// storedInJSON adds what only JSON holds.
func storedInJSON() *fabric.Topology {
	t := stored()
	for _, e := range []fabric.End{end(0, 5), end(3, 1)} {
		p := t.Port(e)
		p.State, p.BestWidth, p.BestSpeed = mad.PortActive, mad.Width4x, mad.SpeedHDR
	}
	*t.Port(end(0, 6)) = fabric.Port{State: mad.PortInit, Width: mad.Width1x, Speed: mad.SpeedSDR}
	t.Port(end(0, 7)).State = mad.PortDown
	return t
}

// Users keep these files. Never edit testdata/format1.*: a new format gets new files, and these must
// still be read.
func TestStoredFormats(t *testing.T) {
	for path, c := range map[string]struct {
		topo  *fabric.Topology
		write func(*fabric.Topology, io.Writer) error
	}{
		"testdata/format1.topo":  {stored(), (*fabric.Topology).WriteText},
		"testdata/format1.jsonl": {storedInJSON(), (*fabric.Topology).WriteJSON},
	} {
		got, err := fabric.ReadFile(path)
		if !errors.Is(err, fabric.ErrPartial) {
			t.Fatalf("%s: got %v, want a partial topology", path, err)
		}
		same(t, c.topo, got)
		if diff := cmp.Diff(string(must(os.ReadFile(path))), written(func(w io.Writer) error { return c.write(c.topo, w) })); diff != "" {
			t.Errorf("the format of %s changed:\n%s", path, diff)
		}
	}
}

func TestAdditionsOfLaterReleasesAreSkipped(t *testing.T) {
	topo := hostileStar()
	same(t, topo, read(t, strings.Replace(written(topo.WriteText), "caguid", "# ibwire later \"x\"\n# ibwire + \"y\"\ncaguid", 1)))
	same(t, topo, read(t, `{"Kind":"Later"}`+"\n"+strings.ReplaceAll(written(topo.WriteJSON), `{"Kind"`, `{"Later":[1],"Kind"`)))
}

func TestIndentedJSON(t *testing.T) {
	var indented bytes.Buffer
	for line := range strings.Lines(written(hostileStar().WriteJSON)) {
		if err := json.Indent(&indented, []byte(line), "", "  "); err != nil {
			t.Fatal(err)
		}
	}
	same(t, hostileStar(), read(t, indented.String()))
	same(t, hostileStar(), read(t, "[\n"+strings.ReplaceAll(indented.String(), "}\n{", "},\n{")+"]\n"))
}

func wantPrintable(t testing.TB, s string) {
	t.Helper()
	if !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }) {
		t.Errorf("unprintable text in %q", s)
	}
}

func TestHostileDescriptionsStayText(t *testing.T) {
	topo := hostileStar()
	text, jsonl, dot := written(topo.WriteText), written(topo.WriteJSON), written(topo.WriteDOT)
	same(t, topo, read(t, text))
	same(t, topo, read(t, jsonl))
	wantPrintable(t, text+jsonl+dot)
	for line := range strings.Lines(text) {
		if len(line) > 254 {
			t.Errorf("ibsim would split %q", line)
		}
	}
	plain := hostileStar()
	for i := range plain.Nodes {
		plain.Nodes[i].Description = "plain"
		e := topo.Endpoint(end(fabric.NodeID(i), 1))
		c := fabric.Change{Kind: fabric.NodeRenamed, At: e, Old: e.NodeDescription}
		wantPrintable(t, strings.ReplaceAll(c.String()+string(must(json.Marshal(c))), "\n", "\x00"))
	}
	if got, want := strings.Count(dot, "\n"), strings.Count(written(plain.WriteDOT), "\n"); got != want {
		t.Errorf("descriptions changed the DOT file from %d lines to %d", want, got)
	}
}

func shuffled(t *fabric.Topology, rng *rand.Rand) *fabric.Topology {
	to := rng.Perm(len(t.Nodes))
	s := &fabric.Topology{Nodes: make([]fabric.Node, len(t.Nodes)), Failures: slices.Clone(t.Failures)}
	for i, n := range t.Nodes {
		n.Ports = slices.Clone(n.Ports)
		for p := range n.Ports {
			if peer := &n.Ports[p].Peer; peer.Port != 0 {
				peer.Node = fabric.NodeID(to[peer.Node])
			}
		}
		s.Nodes[to[i]] = n
	}
	for i := range s.Failures {
		s.Failures[i].At.Node = fabric.NodeID(to[s.Failures[i].At.Node])
	}
	return s
}

func TestOutputIgnoresNodeOrder(t *testing.T) {
	all := func(t *fabric.Topology) string {
		return written(t.WriteText) + written(t.WriteJSON) + written(t.WriteDOT)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for _, topo := range []*fabric.Topology{stored(), read(t, dialects()), must(fabric.FatTree(4, nil))} {
		for range 5 {
			if diff := cmp.Diff(all(topo), all(shuffled(topo, rng))); diff != "" {
				t.Fatal(diff)
			}
		}
	}
}

func TestDOTTiers(t *testing.T) {
	topo := must(fabric.FatTree(10, &fabric.FatTreeConfig{Levels: 3, Hosts: 50}))
	cable(topo, topo.Add(smp.CA, "host for management", 1), 1, named(topo, "core0"), 10)
	tiers := strings.Split(written(topo.WriteDOT), "rank=same")[1:]
	if len(tiers) != 4 {
		t.Fatalf("got %d tiers", len(tiers))
	}
	for i, want := range []struct {
		prefix string
		nodes  int
	}{{"core", 25}, {"spine", 10}, {"leaf", 10}, {"host", 51}} {
		if got := strings.Count(tiers[i], `label="`+want.prefix); got != want.nodes {
			t.Errorf("tier %d holds %d %s nodes, want %d", i, got, want.prefix, want.nodes)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestWritersReportErrors(t *testing.T) {
	good, bad := stored(), stored()
	bad.Port(end(0, 1)).Peer.Node = 99
	for _, write := range []func(*fabric.Topology, io.Writer) error{
		(*fabric.Topology).WriteText, (*fabric.Topology).WriteJSON, (*fabric.Topology).WriteDOT,
	} {
		if err := write(good, fullDisk{}); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("on a full disk: %v", err)
		}
		if write(bad, io.Discard) == nil {
			t.Error("a cable to no node was written")
		}
	}
}

func BenchmarkWriteText(b *testing.B) {
	topo := must(fabric.FatTree(20, &fabric.FatTreeConfig{Levels: 3}))
	b.ReportAllocs()
	for b.Loop() {
		if err := topo.WriteText(io.Discard); err != nil {
			b.Fatal(err)
		}
	}
}

// Only ibsim's text leaves a port's GUID to be made up.
func TestUnknownPortGUIDStaysUnknown(t *testing.T) {
	topo := must(fabric.FatTree(2, nil))
	topo.Port(end(named(topo, "host1"), 1)).GUID = 0
	again := read(t, written(topo.WriteJSON))
	if guid := again.Port(end(named(again, "host1"), 1)).GUID; guid != 0 {
		t.Errorf("a port without a GUID came back with %v", guid)
	}
}
