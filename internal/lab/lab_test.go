//go:build peers

package lab_test

import (
	"strings"
	"testing"

	"github.com/ibwire/ibwire/internal/lab"
)

func TestConsoleTakesEffectBeforeItReturns(t *testing.T) {
	f := lab.Start(t, lab.FatTree(t, 4, 2))
	f.StartSM("host0")
	f.Console(`Unlink "S-0002c90200000001"[2]`)
	if out := f.Run("host3", "ibnetdiscover"); strings.Contains(out, `"host1"`) || !strings.Contains(out, `"host2"`) {
		t.Errorf("want every host but host1:\n%s", out)
	}
}

func TestTableIsWhole(t *testing.T) {
	table := lab.Start(t, lab.FatTree(t, 4, 2)).StartTappedSM("host0").Table("host3", "NR")
	const nodes = 14
	if got, want := len(table.Response), 56+nodes*112; got != want {
		t.Errorf("response has %d bytes, want %d", got, want)
	}
	if got := strings.Count(table.Printed, "NodeRecord dump"); got != nodes {
		t.Errorf("saquery printed %d records, want %d", got, nodes)
	}
}
