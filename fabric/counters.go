package fabric

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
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
	return c.CountersOf(ctx, t, t.portsWhere(t.inUse))
}

// CountersOf is [Client.Counters] for the given ports of t, in their order. A switch also has counters for
// a port that is down, and they often tell why it is.
func (c *Client) CountersOf(ctx context.Context, t *Topology, ports []End) ([]Reading, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(ports, func(e End) bool { return !t.has(e) }); i >= 0 {
		return nil, fmt.Errorf("fabric: the topology has no port %d of node %d", ports[i].Port, ports[i].Node)
	}
	call := c.newCall(ctx)
	defer call.end()
	call.progress.Nodes = len(t.Nodes)
	read := call.readingsOf(t, ports)
	if err := call.readPortCounters(read, false); err != nil {
		return nil, err
	}
	var readings []Reading
	for _, r := range read {
		readings = append(readings, Reading{r.at, r.counters(), r.err})
	}
	if failed := slices.DeleteFunc(read, func(r portReading) bool { return r.err == nil }); len(failed) > 0 {
		return readings, fmt.Errorf("%w: the counters of %s are unread, the first at %v: %s",
			ErrPartial, prose.Count(len(failed), "port"), t.Endpoint(failed[0].at), mad.Printable(failed[0].err.Error()))
	}
	return readings, nil
}

// hasCounters reports whether a snapshot holds a port's counters. A switch answers for any of its ports.
func (t *Topology) hasCounters(e End) bool { return e != t.addressed(e) || t.inUse(e) }

func (c *call) readCounters(s *Snapshot) error {
	return c.readCountersIf(s, s.Topology.hasCounters, false)
}

// readCountersIf reads into s the counters of the ports that wanted picks, as readPortCounters does.
func (c *call) readCountersIf(s *Snapshot, wanted func(End) bool, screen bool) error {
	t := s.Topology
	read := c.readingsOf(t, t.portsWhere(wanted))
	for i := 0; i < len(read) && s.Local.Port != 0 && !s.canSendByLID(); i++ {
		read[i].err = localport.NotUp(t.Endpoint(s.Local).String(), max(t.Port(s.Local).State, mad.PortDown))
	}
	if err := c.readPortCounters(read, screen); err != nil {
		return err
	}
	last := End{Node: -1}
	for _, r := range read {
		p, agent := s.Port(r.at), t.addressed(r.at)
		p.PortCounters, p.PortCountersExtended, p.CountersTime = r.basic, r.extended, r.time
		if s.Port(agent).PerfClassPortInfo = r.info; r.info == nil {
			r.at = agent
		}
		isSpare := r.info != nil && !t.inUse(r.at) && isNotOffered(r.err)
		if r.err != nil && r.at != last && !isSpare {
			s.Omissions, last = append(s.Omissions, Omission{PartCounters, c.perfFault(r.lid, r.err), r.at, r.err}), r.at
		}
	}
	return nil
}

func (c *call) readingsOf(t *Topology, ports []End) []portReading {
	nodes := make([]NodeID, len(ports))
	for i, e := range ports {
		nodes[i] = e.Node
	}
	read, shared := make([]portReading, len(ports)), c.doubtfulLIDs(t, nodes)
	for i, e := range ports {
		read[i] = portReading{at: e, lid: t.EndPort(e).LID, guid: t.EndPort(e).GUID}
		if _, isShared := shared[t.addressed(e)]; isShared {
			read[i].err = errSharedLID
		}
	}
	return read
}

func (s *Snapshot) canSendByLID() bool {
	if s.Local.Port == 0 {
		return s.Topology.Port(s.Local).LID.IsUnicast()
	}
	return s.Topology.Port(s.Local).State == mad.PortActive
}
