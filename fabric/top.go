package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/pma"
)

// A Usage is what one counter of one port has counted.
type Usage struct {
	At      Endpoint
	Peer    Endpoint `json:",omitzero"`
	Counter pma.Counter
	// Value is the growth per second, or else the total. Data is in bytes.
	Value float64
	// Saturated says that the counter has reached its maximum, so the true value may be any higher one.
	Saturated bool `json:",omitzero"`
}

// Top discovers the fabric, and lists the ports at which a counter grows, the fastest first. It reads them
// twice, interval apart. With an interval of 0 it reads them once, and lists their totals. The ports whose
// counter is saturated come before all others.
//
// If a port's counter is unread or missing, was stuck throughout the interval, or was reset in it, that port
// may be the busiest of all. It is left out, and the error then wraps [ErrPartial].
func (c *Client) Top(ctx context.Context, counter pma.Counter, interval time.Duration) ([]Usage, error) {
	if interval < 0 {
		return nil, errors.New("fabric: the interval is negative")
	}
	call := c.newCall(ctx)
	defer call.end()
	s, err := call.surveyWhole()
	if err != nil {
		return nil, err
	}
	t := s.Topology
	if err := call.readCountersIf(s, t.inUse, false); err != nil {
		return nil, err
	}
	var before *Snapshot
	if interval > 0 {
		if before, err = call.rereadCounters(s, interval, false); err != nil {
			return nil, err
		}
	}
	var top []Usage
	var unknown []End
	for _, e := range t.portsWhere(t.inUse) {
		switch value, saturated, known := s.usage(before, e, counter); {
		case !known:
			unknown = append(unknown, e)
		case value > 0:
			top = append(top, Usage{t.Endpoint(e), s.portStatus(e).Peer, counter, value, saturated})
		}
	}
	slices.SortStableFunc(top, func(a, b Usage) int { return cmp.Compare(b.rank(), a.rank()) })
	if err := s.partial(); err != nil || unknown == nil {
		return top, err
	}
	return top, fmt.Errorf("%w: %v is missing, stuck or was reset on %s, the first %v",
		ErrPartial, counter, prose.Count(len(unknown), "port"), t.Endpoint(unknown[0]))
}

func (u Usage) rank() float64 {
	if u.Saturated {
		return math.Inf(1)
	}
	return u.Value
}

// usage returns a counter's growth per second, or its total if before is nil.
func (s *Snapshot) usage(before *Snapshot, e End, counter pma.Counter) (_ float64, saturated, known bool) {
	counters, _ := s.Counters(e)
	total, known := counters.Value(counter)
	if before == nil || !known {
		return float64(total), counters.Saturated(counter), known && !counters.Underflowed(counter)
	}
	earlier, _ := before.Counters(e)
	then, _ := earlier.Value(counter)
	growth, _ := counters.Since(earlier)
	grew, _ := growth.Value(counter)
	seconds := s.Port(e).CountersTime.Sub(before.Port(e).CountersTime).Seconds()
	known = total >= then && !growth.Underflowed(counter) && (grew > 0 || !counters.Saturated(counter))
	return float64(grew) / seconds, growth.Saturated(counter), known
}
