package topofile

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

func TestWriterStopsAtTheReadersLimit(t *testing.T) {
	w, mebibyte := &limitedWriter{io.Discard, MaxSnapshotSize}, make([]byte, 1<<20)
	for range 4096 {
		if _, err := w.Write(mebibyte); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := w.Write([]byte{'\n'}); err == nil || !strings.Contains(err.Error(), "4096 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestTooManyRoutesAreNotWritten(t *testing.T) {
	table := make([]mad.PortNum, mad.MaxUnicastLID+1)
	switches := MaxRoutes/len(table) + 1
	file := &Topology{Nodes: make([]Node, switches), State: &State{Nodes: make([]NodeState, switches)}}
	for i := range switches {
		file.Nodes[i], file.State.Nodes[i].LinearRoutes = Node{Type: smp.Switch, GUID: mad.GUID(i + 1)}, table
	}
	var out strings.Builder
	if err := WriteSnapshot(&out, file); !errors.Is(err, errTooManyRoutes) || out.Len() > 0 {
		t.Errorf("got %v after %d bytes", err, out.Len())
	}
}

func TestTooManyRoutesAreNotRead(t *testing.T) {
	r := &snapshotReader{draft: &draft{ids: map[string]NodeID{}}, routes: MaxRoutes - 1}
	if _, err := r.addNode(1, "leaf", Node{Type: smp.Switch}, 1); err != nil {
		t.Fatal(err)
	}
	r.t.State = &State{Nodes: []NodeState{{Ports: make([]PortState, 2)}}}
	for lid, want := range []error{nil, errTooManyRoutes} {
		if err := r.linearRoutes(2, &jsonLinearRoutes{ID: "leaf", FirstLID: lid, ExitPorts: hexBytes{1}}); !errors.Is(err, want) {
			t.Errorf("LID %d: got %v, want %v", lid, err, want)
		}
	}
}
