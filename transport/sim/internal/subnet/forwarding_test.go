package subnet

import (
	"errors"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// The server would refuse too, but only after a whole message's worth of routes had been worked out.
func TestTooManyRoutesAreRefusedBeforeTheFirstRecord(t *testing.T) {
	const switches = 6 // with one block each
	m := startManager(t, must(fabric.FatTree(4, nil)))
	list := func(limit int) (records int, err error) {
		req := &sa.Request[sa.LinearForwardingTableRecord]{From: umad.Addr{LID: 1}, Method: mad.MethodGetTable, Limit: limit}
		err = m.linearRecords(t.Context(), req, func(*sa.LinearForwardingTableRecord) bool { records++; return true })
		return records, err
	}
	if records, err := list(switches); records != switches || err != nil {
		t.Errorf("at the limit: %d records, %v", records, err)
	}
	if records, err := list(switches - 1); records != 0 || !errors.Is(err, sa.ErrNoResources) {
		t.Errorf("above the limit: %d records, %v", records, err)
	}
}
