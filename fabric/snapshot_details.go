package fabric

import (
	"math"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// readFECModes reads into s the PortInfoExtended of every port in use whose node offers it.
func (c *call) readFECModes(s *Snapshot) error {
	ports := s.Topology.portsWhere(func(e End) bool {
		info := s.Port(s.Topology.addressed(e)).PortInfo
		return s.Topology.inUse(e) && info != nil &&
			info.CapabilityMask&smp.CapCapabilityMask2 != 0 && info.CapabilityMask2&smp.Cap2PortInfoExtended != 0
	})
	return c.readEach(s, ports, s.omitDetails, func(at End, get getter) {
		if info := new(smp.PortInfoExtended); get(uint32(at.Port), info) {
			s.Port(at).PortInfoExtended = info
		}
	})
}

// omitDetails notes a request for details that failed, if it did. A node need not offer them.
func (s *Snapshot) omitDetails(at End, err error) {
	if err != nil && !isNotOffered(err) {
		s.omit(PartDetails, at, err)
	}
}

// readDetailCounters reads into s those of every port in use whose other counters were read.
func (c *call) readDetailCounters(s *Snapshot) error {
	t := s.Topology
	agents := t.portsWhere(func(e End) bool { return s.Port(e).PerfClassPortInfo != nil })
	if agents == nil {
		return nil
	}
	perf, err := c.client.pma(c.ctx)
	if err != nil {
		return err
	}
	jobs := perfPool{pool: c.newPool(), perf: perf}
	for _, agent := range agents {
		ports := slices.DeleteFunc(t.servedBy(agent), func(e End) bool { return !t.inUse(e) || s.Port(e).PortCounters == nil })
		if len(ports) > 0 {
			to := c.pathFinder().addr(t.Port(agent).LID)
			jobs.addOne(func() { s.readDetails(jobs.withKeyOf(t.Port(agent).GUID), to, ports) })
		}
	}
	return jobs.drain()
}

// readDetails is the job for the ports of one agent. It first asks which details that counts, as the others read as 0.
func (s *Snapshot) readDetails(jobs perfPool, to umad.Addr, ports []End) {
	first, options := ports[0], uint64(math.MaxUint64)
	// The C ibsim, which passes for an old agent, would leave the request unanswered.
	isOld := s.Port(s.Topology.addressed(first)).PerfClassPortInfo.CapabilityMask2&pma.Cap2AdditionalCounters == 0
	if !isOld {
		control := &pma.PortSamplesControl{PortSelect: first.Port}
		if err := jobs.get(to, control); err == nil {
			s.Port(first).PortSamplesControl, options = control, control.OptionMask
		} else if !isNotOffered(err) {
			s.omit(PartDetails, first, err)
			return
		}
	}
	// counted has a bit for each counter in attr that the port has.
	read := func(at End, attr mad.Attribute, counted uint16) bool {
		err := jobs.get(to, attr)
		s.omitDetails(at, err)
		return err == nil && s.Port(at).noteUnknown(attr, counted, isOld)
	}
	// A node that is given up has an omission for the timeouts that led to it.
	jobs.add(&queue{jobs: len(ports), run: func(number int) {
		at, p := ports[number], s.Port(ports[number])
		// The places in OptionMask are those by which ibdiagnet leaves a counter out of its database.
		rcv := &pma.PortRcvErrorDetails{PortSelect: at.Port, CounterSelect: uint16(options >> 6 & 0x3f)}
		xmit := &pma.PortXmitDiscardDetails{PortSelect: at.Port, CounterSelect: uint16(options >> 12 & 0xf)}
		if rcv.CounterSelect != 0 && read(at, rcv, rcv.CounterSelect) {
			p.PortRcvErrorDetails, rcv.CounterSelect = rcv, 0
		}
		if xmit.CounterSelect != 0 && read(at, xmit, xmit.CounterSelect) {
			p.PortXmitDiscardDetails, xmit.CounterSelect = xmit, 0
		}
	}})
}

// noteUnknown lists the counters in attr that are no reading: those without a bit in counted, and with
// doubtZeros those that are 0. It reports whether any other is left.
func (p *PortSnapshot) noteUnknown(attr mad.Attribute, counted uint16, doubtZeros bool) bool {
	const selectors = 2 // PortSelect and CounterSelect
	schema := attr.Schema()
	data, _ := attr.AppendBinary(make([]byte, 0, schema.Size)) // it was just decoded
	var unknown []string
	for bit, f := range schema.Fields[selectors:] {
		if counted>>bit&1 == 0 || doubtZeros && f.Uint(data) == 0 {
			unknown = append(unknown, schema.Name+"."+f.Name)
		}
	}
	if len(unknown) == len(schema.Fields)-selectors {
		return false
	}
	p.Unknown = append(p.Unknown, unknown...)
	return true
}
