package fabric_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// hostile holds descriptions that look like syntax to one reader or another.
var hostile = []string{
	"", " ", "trailing ", `say "hi"`, `"`, `\`, `\x41\n`, "Voltaire 4036 # 4036-8C9E", "w=0 s=9", "a' - 'b",
	`x" lid 9 1xSDR`, `x" enhanced port 0 lid 7 lmc 7`, "two\nlines", "x\ndo Unlink \"a\"", "cr\rlf\r\n", "tab\there",
	"\x1b[2J\x1b]0;title\a", "\u009b31m\x7f", "\u202eevil\u2028", "\xff\xfe\xc3(", "é✓😀\ufffd", `&amp; <b> \N \G`,
	strings.Repeat("x", 64), strings.Repeat("\x01", 64), strings.Repeat("é", 32),
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func end(node fabric.NodeID, port mad.PortNum) fabric.End { return fabric.End{Node: node, Port: port} }

// cable joins two ports at 4xEDR.
func cable(t *fabric.Topology, a fabric.NodeID, aPort mad.PortNum, b fabric.NodeID, bPort mad.PortNum) {
	if err := t.Connect(fabric.Link{A: end(a, aPort), B: end(b, bPort), Width: mad.Width4x, Speed: mad.SpeedEDR}); err != nil {
		panic(err)
	}
}

func named(t *fabric.Topology, description string) fabric.NodeID {
	for i := range t.Nodes {
		if t.Nodes[i].Description == description {
			return fabric.NodeID(i)
		}
	}
	panic("no node is called " + description)
}

// hostileStar is a switch with one adapter for each hostile description.
func hostileStar() *fabric.Topology {
	t := new(fabric.Topology)
	sw := t.Add(smp.Switch, "sw \"#\n", mad.PortNum(len(hostile)))
	for i, description := range hostile {
		cable(t, t.Add(smp.CA, description, 1), 1, sw, mad.PortNum(i+1))
	}
	return t
}

func written(write func(io.Writer) error) string {
	var b strings.Builder
	if err := write(&b); err != nil {
		panic(err)
	}
	return b.String()
}

func read(t testing.TB, text string) *fabric.Topology {
	t.Helper()
	topo, err := fabric.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func same(t testing.TB, want, got *fabric.Topology) {
	t.Helper()
	byText := cmp.Comparer(func(a, b fabric.Failure) bool { return a.At == b.At && a.String() == b.String() })
	if diff := cmp.Diff(want, got, byText); diff != "" {
		t.Errorf("topologies differ (-want +got):\n%s", diff)
	}
}

func noChanges(t testing.TB, want, got *fabric.Topology) {
	t.Helper()
	for _, c := range fabric.Diff(want, got) {
		t.Error(c)
	}
}

func wantParseError(t testing.TB, err error, line int, cause string) {
	t.Helper()
	if pe, ok := errors.AsType[*fabric.ParseError](err); !ok || pe.Line != line || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a ParseError on line %d about %q", err, line, cause)
	}
}

// irregular returns a connected fabric with parallel links, self-loops, unused ports, adapters with two
// cables and a router. Its first node is an adapter. Rates are those that ibsim can do.
func irregular(seed uint64) *fabric.Topology {
	rng := rand.New(rand.NewPCG(seed, 0))
	t := new(fabric.Topology)
	first := t.Add(smp.CA, "first", 1)
	var free []fabric.End // switch ports
	take := func() fabric.End {
		i := rng.IntN(len(free))
		e := free[i]
		free = slices.Delete(free, i, i+1)
		return e
	}
	join := func(a, b fabric.End) {
		l := fabric.Link{A: a, B: b, Width: mad.Width4x, Speed: mad.SpeedSDR << rng.IntN(7)}
		if rng.IntN(5) == 0 {
			l.Width = []mad.Width{mad.Width1x, mad.Width2x, mad.Width8x, mad.Width12x}[rng.IntN(4)]
		}
		if err := t.Connect(l); err != nil {
			panic(err)
		}
	}
	for i := range 1 + rng.IntN(12) {
		ports := 6 + rng.IntN(20)
		sw := t.Add(smp.Switch, fmt.Sprint("switch ", i), mad.PortNum(ports))
		t.Nodes[sw].EnhancedPort0 = rng.IntN(2) == 0
		order, up := rng.Perm(ports), end(first, 1)
		if i > 0 {
			up = take()
		}
		join(end(sw, mad.PortNum(order[0]+1)), up)
		for _, p := range order[1:] {
			free = append(free, end(sw, mad.PortNum(p+1)))
		}
	}
	for range len(free) / 4 {
		join(take(), take())
	}
	for i := 0; len(free) > 3; i++ {
		host := t.Add(smp.CA, fmt.Sprint("host ", i), 2)
		port := mad.PortNum(1 + rng.IntN(2))
		join(take(), end(host, port))
		if rng.IntN(4) == 0 {
			join(take(), end(host, 3-port))
		}
	}
	// ibsim reads no rate from a router's own lines.
	if err := t.Connect(fabric.Link{A: take(), B: end(t.Add(smp.Router, "router", 2), 2), Width: mad.Width4x, Speed: mad.SpeedSDR}); err != nil {
		panic(err)
	}
	for i := range t.Nodes {
		t.Nodes[i].VendorID, t.Nodes[i].DeviceID = 0x2c9, 0x1013 // for which ibnetdiscover asks about FDR10
	}
	return t
}

func newClient(t testing.TB, transport umad.Transport, cfg *fabric.Config) *fabric.Client {
	t.Helper()
	c := must(fabric.NewClient(t.Context(), transport, cfg))
	t.Cleanup(func() { c.Close() })
	return c
}

func discover(t testing.TB, c *fabric.Client) *fabric.Topology {
	t.Helper()
	topo, err := c.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return topo
}

func place(e fabric.Endpoint) string { return fmt.Sprintf("%s[%d]", e.NodeDescription, e.PortNum) }

// wantFindings compares findings with lines such as "Narrow leaf0[2] host1[1]".
func wantFindings(t testing.TB, c *fabric.Client, cfg *fabric.CheckConfig, want ...string) []fabric.Finding {
	t.Helper()
	findings, err := c.Check(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range findings {
		s := fmt.Sprint(f.Fault, " ", place(f.At))
		if f.Peer != (fabric.Endpoint{}) {
			s += " " + place(f.Peer)
		}
		got = append(got, s)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("findings differ (-want +got):\n%.3000s\n%v", diff, findings[:min(len(findings), 5)])
	}
	return findings
}
