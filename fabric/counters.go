package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// A Reading is one port's counters, or why they could not be read.
type Reading struct {
	At       End
	Counters *pma.Counters // nil if Err is set
	Err      error
}

var (
	errNoLID        = errors.New("the port has no LID: no subnet manager has configured it")
	errSharedLID    = errors.New("another port has the same LID, and might be the one to answer")
	errNodeIsSilent = fmt.Errorf("not asked, as other requests to the node %w", umad.ErrTimeout)
)

// Counters reads the counters of every port of t that is cabled or up, many at a time, and returns them in
// the order of t's nodes and ports. It addresses ports by the LIDs in t, which should be freshly discovered.
//
// A node that cannot be read costs only its own readings: they hold an Err, and the error wraps
// [ErrPartial]. With any other error there are no readings.
func (c *Client) Counters(ctx context.Context, t *Topology) ([]Reading, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	call := c.newCall(ctx)
	defer call.end()
	var readings []Reading
	for e, p := range t.ports() {
		if e.Port != 0 && (p.Linked() || p.State > mad.PortDown) {
			readings = append(readings, Reading{At: e})
		}
	}
	call.nodes.Store(int64(len(t.Nodes)))
	lids := make([]mad.LID, len(readings))
	for i, r := range readings {
		lids[i] = t.EndPort(r.At).LID
	}
	call.findPaths(lids)
	shared := t.sharedLIDs()
	for rest := readings; len(rest) > 0; {
		n := 1 // an adapter's ports answer, or are silent, each for itself
		for n < len(rest) && rest[n].At.Node == rest[0].At.Node && t.Nodes[rest[0].At.Node].Type == smp.Switch {
			n++
		}
		call.queueReadings(t, shared, rest[:n])
		rest = rest[n:]
	}
	if err := call.drain(); err != nil {
		return nil, err
	}
	var failed []Reading
	for _, r := range readings {
		if r.Err != nil {
			failed = append(failed, r)
		}
	}
	if failed != nil {
		return readings, fmt.Errorf("%w: the counters of %s are unread, the first at %v: %s",
			ErrPartial, count(len(failed), "port"), t.Endpoint(failed[0].At), mad.Printable(failed[0].Err.Error()))
	}
	return readings, nil
}

// findPaths must come before counters are read from lids.
func (c *call) findPaths(lids []mad.LID) {
	slices.Sort(lids)
	lids = slices.DeleteFunc(slices.Compact(lids), func(lid mad.LID) bool { return !lid.IsUnicast() })
	c.finder = c.newPathFinder()
	c.finder.find(lids)
}

// queueReadings queues the filling in of readings, which have one LID.
func (c *call) queueReadings(t *Topology, shared map[End]End, readings []Reading) {
	_, isShared := shared[t.addressed(readings[0].At)]
	for i := range readings {
		readings[i].Err = errNodeIsSilent
		if isShared {
			readings[i].Err = errSharedLID
		}
	}
	if !isShared {
		c.pool.add(&queue{jobs: len(readings), run: func(w *worker, job int) {
			r := &readings[job]
			r.Counters, r.Err = c.counters(w, t.Endpoint(r.At))
		}})
	}
}

func (c *call) counters(w *worker, e Endpoint) (*pma.Counters, error) {
	var counters pma.Counters
	err := c.askPerf(w, e.LID, func(perf *pma.Client, addr umad.Addr) (err error) {
		counters, err = perf.Counters(c.ctx, addr, e.PortNum)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &counters, nil
}

// askPerf makes one request to a performance agent, and ends the call if the trouble is on this side.
func (c *call) askPerf(w *worker, lid mad.LID, ask func(*pma.Client, umad.Addr) error) error {
	if !lid.IsUnicast() {
		return errNoLID
	}
	perf, err := c.client.pma(c.ctx)
	if err == nil {
		c.requests.Add(1)
		err = w.sent(ask(perf, c.finder.addr(lid)))
	}
	if err != nil && faultOf(err) == "" {
		c.abort(err)
	}
	return err
}

// sharedLIDs maps each addressed port that has a LID in common with another to one such port.
func (t *Topology) sharedLIDs() map[End]End {
	owners, shared := map[int]End{}, map[End]End{}
	for e, p := range t.ports() {
		if e != t.addressed(e) || !p.LID.IsUnicast() {
			continue
		}
		for lid := int(p.LID); lid < int(p.LID)+1<<p.LMC; lid++ {
			owner, taken := owners[lid]
			if !taken {
				owners[lid] = e
				continue
			}
			shared[e] = owner
			if _, known := shared[owner]; !known {
				shared[owner] = e
			}
		}
	}
	return shared
}

// errorText lists the error counters that exceed what is tolerated, or are saturated.
func errorText(c *pma.Counters, tolerated map[pma.Counter]uint64) string {
	var parts []string
	for counter, value := range c.All() {
		switch {
		case !counter.IsError():
		case c.Saturated(counter):
			parts = append(parts, fmt.Sprintf("%v=%d (saturated)", counter, value))
		case value > tolerated[counter]:
			parts = append(parts, fmt.Sprintf("%v=%d", counter, value))
		}
	}
	return strings.Join(parts, ", ")
}
