package fabric

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibwire/ibwire/pma"
)

// leastWatch is how long the default watches the counters, as ibdiagnet does.
const leastWatch = time.Second

// CheckConfig holds the options of [Client.Check], [Client.Judge] and [Snapshot.Judge].
//
// By default the counters are read twice, a second apart. Growth is an Error, and physical errors in the
// totals are a Warning. At most one of Interval, Since and Totals may be set.
//
// A counter that falls between the readings has been reset. Its growth then counts from 0, and the
// finding says "at least". A switch whose sum over all ports shows no errors is taken at its word.
//
// Where totals are judged, two odd ones are findings too. One that is higher in its narrow form
// than in its 64-bit form is a Warning, and with Totals an Error. One just below 2^64 has fallen
// below 0 and is no count, which is a Warning.
//
// A switch counts the requests that it keeps from a port in another partition. Its
// PortXmitConstraintErrors there is therefore shown in that port's finding, and is not one of its
// own.
type CheckConfig struct {
	// Tolerate gives the highest growth or total of an error counter that is no finding; default 0. A
	// saturated counter is always one, as it can show no more errors.
	Tolerate map[pma.Counter]uint64

	// Interval reads the whole fabric twice, this long apart, and judges only what happened in between.
	Interval time.Duration
	// Since does the same with an earlier state of the fabric. A port that it lacks is judged by its totals.
	Since *Snapshot
	// Totals reads the counters once, and takes every error since they were last cleared for an Error.
	// That includes the link downs and discards that each reboot of a host leaves behind. Nodes and links
	// are not compared with their siblings.
	Totals bool

	// Routes also reads the forwarding tables, and judges them as [Snapshot.CheckRoutes] does.
	Routes bool
	// CreditLoops implies Routes, and also looks for a [Topology.CreditLoop]. That assumes one VL.
	CreditLoops bool
}

func (c *CheckConfig) judgesRoutes() bool     { return c.Routes || c.CreditLoops }
func (c *CheckConfig) judgesGrowthOnly() bool { return c.Interval > 0 || c.Since != nil }

func (c *CheckConfig) validate() error {
	switch {
	case c.Interval < 0:
		return errors.New("fabric: CheckConfig.Interval is negative")
	case c.Totals && c.judgesGrowthOnly(), c.Interval > 0 && c.Since != nil:
		return errors.New("fabric: CheckConfig has more than one of Interval, Since and Totals; give one")
	case c.Since == nil:
		return nil
	}
	if err := c.Since.Validate(); err != nil {
		return err
	}
	for _, p := range c.Since.ports() {
		if p.PortCounters != nil || p.PortCountersExtended != nil {
			return nil
		}
	}
	return errors.New("fabric: the earlier snapshot holds no counters, as a topology file does not")
}

// Check returns the findings of [Client.Judge].
func (c *Client) Check(ctx context.Context, cfg *CheckConfig) ([]Finding, error) {
	v, err := c.Judge(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return v.Findings, nil
}

// Judge discovers the fabric, asks its subnet managers and SA, watches its error counters, and says what
// is wrong. Whatever could not be read is a finding too, not an error. To decide whether work may go on,
// count the findings that are an [Error]. A nil cfg means the defaults.
//
// A clean verdict vouches only for the nodes and links that are there. It takes [CheckConfig.Since] to
// miss those that are gone, and [CheckConfig.Routes] to judge the paths between them.
//
// A link is Narrow or Slow if it runs below the best that both ends enable. One that a setting holds
// down is so too, if both ends support more and half of the fabric's links run faster. A port that is split
// to 2x, and an adapter that enables a lower speed than its switch, are taken to be meant.
//
// Siblings are the nodes of one model and tier (see [Topology.Tiers]), and the links between the same two
// kinds of node. One is found wanting only if more than half of them agree on something better. A link
// to an adapter must also be below a quarter of their speed.
func (c *Client) Judge(ctx context.Context, cfg *CheckConfig) (*Verdict, error) {
	return c.judge(ctx, cfg, nil)
}

// A surveyor reads the nodes and cables that are to be judged.
type surveyor func(*call) (*Snapshot, focus, error)

// judge reads and judges what survey finds, or the whole fabric if that is nil.
func (c *Client) judge(ctx context.Context, cfg *CheckConfig, survey surveyor) (*Verdict, error) {
	cfg = cmp.Or(cfg, new(CheckConfig))
	if survey == nil {
		survey = func(c *call) (*Snapshot, focus, error) {
			s, err := c.survey()
			return s, focus{}, err
		}
	} else if cfg.judgesRoutes() {
		return nil, errors.New("fabric: routes can be judged only for the whole fabric")
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	call := c.newCall(ctx)
	defer call.end()
	v, err := call.readAndJudge(cfg, survey)
	if err != nil {
		return nil, err
	}
	for i, f := range v.Findings { // a peer that is gone comes from a snapshot, which may lack the names
		v.Findings[i].Peer.Name = cmp.Or(c.cfg.Names[f.Peer.NodeGUID], f.Peer.Name)
	}
	for _, p := range v.Snapshot.ports() {
		if p.PortCounters != nil && p.PortCountersExtended == nil && *p.PortCounters == (pma.PortCounters{}) { // no answer is that empty
			p.Unknown = unknownFromSum
		}
	}
	return v, nil
}

// unknownFromSum is what a switch's sum cannot tell about a port, even if it shows no errors.
var unknownFromSum = []string{
	"PortCounters.PortXmitWait", "PortCounters.PortXmitData", "PortCounters.PortRcvData", "PortCounters.PortXmitPkts", "PortCounters.PortRcvPkts",
}

// readAndJudge reads only what the rules need.
func (c *call) readAndJudge(cfg *CheckConfig, survey surveyor) (*Verdict, error) {
	var before *Snapshot
	s, within, err := survey(c)
	if err == nil && cfg.Interval > 0 {
		if err = c.readCountersIf(s, newJudge(c.ctx, s, cfg, within).needsCounters, false); err == nil {
			err = c.pause(cfg.Interval)
		}
		if before, c.finder = s, nil; err == nil { // the SA may have come or gone
			s, within, err = survey(c)
		}
	}
	if err != nil {
		return nil, err
	}
	k, watches := newJudge(c.ctx, s, cfg, within), !cfg.Totals && !cfg.judgesGrowthOnly()
	var stages []stage
	if wholeFabric(k) {
		stages = append(stages, c.readMissingPortInfo, c.readManagers, c.readSA)
	}
	if cfg.judgesRoutes() {
		stages = append(stages, c.readRoutes, c.confirmRoutes)
	}
	stages = append(stages, func(*Snapshot) error {
		// The watch comes after all SMPs, so that it does not count those that a switch drops.
		err := c.readCountersIf(s, k.needsCounters, !watches)
		if err == nil && watches {
			before, err = c.rereadCounters(s, leastWatch, true)
		}
		return err
	})
	if bySiblings(k) {
		stages = append(stages, func(*Snapshot) error { return c.readFirmwareIfOffered(s, k.needsFirmware) })
	}
	if err := s.read(stages...); err != nil {
		return nil, err
	} else if s.lacksStates() {
		return nil, errNoStates
	}
	return k.apply(before, rules...)
}

// rereadCounters waits, and reads again the counters that s has. It returns s as it was.
func (c *call) rereadCounters(s *Snapshot, wait time.Duration, screen bool) (*Snapshot, error) {
	before := *s
	before.Nodes, before.Omissions = slices.Clone(s.Nodes), slices.Clone(s.Omissions)
	for i := range before.Nodes {
		before.Nodes[i].Ports = slices.Clone(s.Nodes[i].Ports)
	}
	if err := c.pause(wait); err != nil {
		return nil, err
	}
	return &before, c.readCountersIf(s, func(e End) bool { return before.Port(e).PortCounters != nil }, screen)
}

func (c *call) pause(d time.Duration) error {
	c.report()
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
	return context.Cause(c.ctx)
}
