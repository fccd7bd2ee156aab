package umad

import (
	"testing"

	"github.com/ibwire/ibwire/mad"
)

func TestRedirectsKeptAreBounded(t *testing.T) {
	var table redirectTable
	for qp := range mad.QPN(1<<16 + 1) {
		if table.remember(Addr{LID: 1, QP: qp}, Addr{LID: 2}); len(table) != int(qp)%(1<<16)+1 {
			t.Fatalf("%d are kept of %d", len(table), qp+1)
		}
	}
}
