package fabric

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func TestWriterStopsAtTheReadersLimit(t *testing.T) {
	out := &fileWriter{Writer: bufio.NewWriter(io.Discard), size: maxSnapshotSize - int64(len("{}\n"))}
	if writeRecord(out, &rate{}); out.err != nil {
		t.Fatal(out.err)
	}
	if writeRecord(out, &rate{}); out.err == nil || !strings.Contains(out.err.Error(), "4096 MiB") {
		t.Errorf("got %v", out.err)
	}
}

func TestTooManyRoutesAreNotWritten(t *testing.T) {
	table, topo := make([]mad.PortNum, mad.MaxUnicastLID+1), new(Topology)
	for range maxRoutes/len(table) + 1 {
		topo.Add(smp.Switch, "", 1)
	}
	s := snapshotOfTopology(topo)
	for i := range s.Nodes {
		s.Nodes[i].LinearRoutes = table
	}
	var out strings.Builder
	if err := s.WriteJSON(&out); !errors.Is(err, errTooManyRoutes) || out.Len() > 0 {
		t.Errorf("got %v after %d bytes", err, out.Len())
	}
}

func TestTooManyRoutesAreNotRead(t *testing.T) {
	r := &jsonReader{builder: &builder{t: new(Topology), ids: map[string]NodeID{}}}
	r.addNode(1, "leaf", Node{Type: smp.Switch}, 1)
	r.s, r.routes = newSnapshot(r.t), maxRoutes-1
	for lid, want := range []error{nil, errTooManyRoutes} {
		err := textio.Try(func() { r.linearRoutes(&jsonLinearRoutes{ID: "leaf", FirstLID: lid, ExitPorts: hexBytes{1}}) })
		if !errors.Is(err, want) {
			t.Errorf("LID %d: got %v, want %v", lid, err, want)
		}
	}
}
