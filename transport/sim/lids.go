package sim

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

const (
	unicastLIDs = int(mad.MaxUnicastLID)
	maxLMC      = 7
)

// A lidTable records whom the built-in SM has given each LID. A port that leaves keeps its own.
type lidTable struct {
	owners []*port
	// next is where the search for a free range starts, for each LMC.
	next [maxLMC + 1]int
}

func (t *lidTable) owner(lid mad.LID) *port {
	if int(lid) < len(t.owners) {
		return t.owners[lid]
	}
	return nil
}

func (t *lidTable) top() mad.LID { return mad.LID(max(len(t.owners), 1) - 1) }

// available reports whether p may have the LIDs that start at base.
func (t *lidTable) available(p *port, base int) bool {
	size := 1 << p.lmc
	if base == 0 || base%size != 0 || base+size-1 > unicastLIDs {
		return false
	}
	for _, owner := range t.owners[min(base, len(t.owners)):min(base+size, len(t.owners))] {
		if owner != nil && owner != p {
			return false
		}
	}
	return true
}

// keep records the LIDs that p has, and reports false if it may not have them.
func (t *lidTable) keep(p *port) bool {
	if !t.available(p, int(p.lid)) {
		return false
	}
	t.release(p)
	end := int(p.lid) + 1<<p.lmc
	for len(t.owners) < end {
		t.owners = append(t.owners, nil)
	}
	for lid := int(p.lid); lid < end; lid++ {
		t.owners[lid] = p
	}
	p.givenLID = p.lid
	return true
}

func (t *lidTable) release(p *port) {
	for lid := p.givenLID; t.owner(lid) == p; lid++ {
		t.owners[lid] = nil
	}
}

// assign makes sure that p has LIDs: the ones it has, the ones it was given before, or the next free.
func (t *lidTable) assign(p *port) error {
	if t.keep(p) {
		return nil
	}
	defer p.notify(umad.EventLIDChange)
	if p.lid = p.givenLID; t.keep(p) {
		return nil
	}
	for next := &t.next[p.lmc]; *next <= unicastLIDs; *next += 1 << p.lmc {
		if p.lid = mad.LID(*next); t.keep(p) {
			return nil
		}
	}
	p.lid = 0
	return fmt.Errorf("sim: no range of %d is left among the %d unicast LIDs for %v", 1<<p.lmc, unicastLIDs, p)
}
