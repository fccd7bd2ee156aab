package umad

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTIDTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	table, want := newTIDTable(math.MaxUint32-500), map[uint32]*call{}
	var given []uint32
	for range 3000 {
		c := new(call)
		tid := table.add(c)
		if tid == 0 || slices.Contains(given, tid) {
			t.Fatalf("gave TID %#x", tid)
		}
		want[tid], given = c, append(given, tid)
		// Most calls end soon, and some are removed twice.
		for range 2 {
			old := given[max(0, len(given)-1-random.IntN(20))]
			table.remove(old)
			delete(want, old)
		}
	}
	for _, tid := range append(given, 0, table.last+uint32(len(table.slots))) {
		if table.find(tid) != want[tid] {
			t.Fatalf("TID %#x finds the wrong call", tid)
		}
	}
	if table.used != len(want) || len(table.slots) > 4*(len(want)+20) {
		t.Errorf("%d calls count as %d, in %d slots", len(want), table.used, len(table.slots))
	}

	seen, before := map[*call]bool{}, len(table.slots)
	for c := range table.all() {
		if seen[c] = true; len(table.slots) == before {
			for range before {
				table.add(new(call))
			}
		}
	}
	for tid, c := range want {
		if !seen[c] {
			t.Fatalf("a loop that made the table grow missed TID %#x", tid)
		}
	}
}
