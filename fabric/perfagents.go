package fabric

import (
	"context"
	"errors"
	"time"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/umad"
)

// A portReading is a request for one port's counters, and its result.
type portReading struct {
	at   End
	lid  mad.LID
	guid mad.GUID // of the port that has the LID
	// err is why the port was not read. If it is set beforehand, the port is not asked for.
	err error

	info     *mad.ClassPortInfo // nil if the trouble is with the agent, and so with all of its ports
	basic    *pma.PortCounters
	extended *pma.PortCountersExtended
	time     time.Time
}

// counters returns nil if they were not read.
func (r *portReading) counters() *pma.Counters {
	if r.basic == nil {
		return nil
	}
	return new(pma.NewCounters(r.info, r.basic, r.extended))
}

// perfFault returns what a failure says about the agent at lid. To a limited member that has no path,
// silence says nothing.
func (c *call) perfFault(lid mad.LID, err error) Fault {
	if errors.Is(err, umad.ErrTimeout) && (c.pathFinder().paths[lid] != path{} || !errors.Is(err, localport.ErrLimited)) {
		return Silent
	}
	return Unreadable
}

// readPortCounters fills in readings, many at a time. With screen, the ports of a switch whose sum shows
// no errors are not asked for, and read as zero. Its error is one that ended the call.
func (c *call) readPortCounters(readings []portReading, screen bool) error {
	var lids []mad.LID
	agents := map[mad.LID][]*portReading{}
	for i := range readings {
		switch r := &readings[i]; {
		case r.err != nil:
		case !r.lid.IsUnicast():
			r.err = errNoLID
		default:
			if agents[r.lid] == nil {
				lids = append(lids, r.lid)
			}
			agents[r.lid] = append(agents[r.lid], r)
		}
	}
	if lids == nil {
		return context.Cause(c.ctx)
	}
	perf, err := c.client.pma(c.ctx)
	if err != nil {
		return err
	}
	jobs := perfPool{c.newPool(), perf, screen}
	for _, lid := range lids {
		jobs.addOne(func() { jobs.withKeyOf(agents[lid][0].guid).readAgent(c.pathFinder().addr(lid), agents[lid]) })
	}
	c.pathFinder().find(lids)
	return jobs.drain()
}

type perfPool struct {
	*pool
	perf   *pma.Client
	screen bool
}

// withKeyOf returns p with the PM_Key of a port.
func (p perfPool) withKeyOf(port mad.GUID) perfPool {
	if key := p.call.client.classKey(mad.ClassPerf, port); key != 0 {
		p.perf = p.perf.WithKey(key)
	}
	return p
}

// get has the current job read attr. An error that is not only this agent's also ends the call.
func (p perfPool) get(to umad.Addr, attr mad.Attribute) error {
	err := p.perf.Do(p.ctx, mad.MethodGet, to, 0, attr)
	p.call.survives(err)
	return err
}

// readAgent first asks what the agent can do, so that a dead one costs one timeout.
func (p perfPool) readAgent(to umad.Addr, ports []*portReading) {
	setAll := func(to portReading) {
		for _, r := range ports {
			to.at, to.lid, to.guid = r.at, r.lid, r.guid
			*r = to
		}
	}
	info := new(mad.ClassPortInfo)
	if err := p.get(to, info); err != nil {
		setAll(portReading{err: err})
		return
	}
	if p.screen && len(ports) > 1 && info.CapabilityMask&pma.CapAllPortSelect != 0 {
		// If the sum fails, the ports may still answer one by one.
		sum := &portReading{at: End{Port: pma.AllPorts}, info: info}
		if p.readPort(to, sum); sum.err == nil && !hasErrors(sum.counters()) {
			setAll(portReading{info: info, basic: new(pma.PortCounters), time: sum.time})
			return
		}
	}
	setAll(portReading{info: info, err: errNodeIsSilent}) // until it is asked
	if len(ports) == 1 {
		p.readPort(to, ports[0])
	} else {
		p.add(&queue{jobs: len(ports), run: func(number int) { p.readPort(to, ports[number]) }})
	}
}

// readPort reads the counters in both widths, or neither.
func (p perfPool) readPort(to umad.Addr, r *portReading) {
	basic := &pma.PortCounters{PortSelect: r.at.Port}
	var extended *pma.PortCountersExtended
	if r.err = p.get(to, basic); r.err == nil && r.info.CapabilityMask&(pma.CapExtendedWidth|pma.CapExtendedWidthNoIETF) != 0 {
		extended = &pma.PortCountersExtended{PortSelect: r.at.Port}
		r.err = p.get(to, extended)
	}
	if r.err == nil {
		r.basic, r.extended, r.time = basic, extended, p.now
	}
}
