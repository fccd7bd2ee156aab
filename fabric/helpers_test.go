package fabric_test

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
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
