package pma

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// Bits of the CapabilityMask in this class's [mad.ClassPortInfo].
const (
	CapAllPortSelect       uint16 = 1 << 8  // AllPorts may be selected
	CapExtendedWidth       uint16 = 1 << 9  // the first eight counters of PortCountersExtended
	CapExtendedWidthNoIETF uint16 = 1 << 10 // only the first four
	CapPortXmitWait        uint16 = 1 << 12
	CapQP1Dropped          uint16 = 1 << 15
)

// Cap2AdditionalCounters, in CapabilityMask2, says that [PortCountersExtended]
// has the counters from SymbolErrorCounter on.
const Cap2AdditionalCounters uint32 = 1 << 1

type capabilities struct {
	mask  uint16
	mask2 uint32
}

func (c capabilities) hasExtended() bool {
	return c.mask&(CapExtendedWidth|CapExtendedWidthNoIETF) != 0
}

func (c capabilities) hasAdditional() bool {
	return c.hasExtended() && c.mask2&Cap2AdditionalCounters != 0
}

func (c capabilities) supported() counterSet { return c.inBasic() | c.inExtended() }

// inBasic returns the valid counters of PortCounters.
func (c capabilities) inBasic() counterSet {
	set := span(SymbolErrorCounter, VL15Dropped) | span(PortXmitData, PortRcvPkts)
	if c.mask&CapPortXmitWait != 0 {
		set |= 1 << PortXmitWait
	}
	if c.mask&CapQP1Dropped != 0 {
		set |= 1 << QP1Dropped
	}
	return set
}

// inExtended returns the valid counters of PortCountersExtended.
func (c capabilities) inExtended() (set counterSet) {
	if c.hasExtended() {
		set = span(PortXmitData, PortRcvPkts)
	}
	if c.mask&CapExtendedWidth != 0 {
		set |= span(PortUnicastXmitPkts, PortMulticastRcvPkts)
	}
	if c.hasAdditional() {
		set |= c.inBasic()
	}
	return set
}

const (
	// capabilityLifetime bounds how long a LID that moved to another node is
	// read with the old node's capabilities.
	capabilityLifetime = time.Minute
	maxCachedAgents    = 1 << 16
)

// A capabilityCache lets the ports of a switch share one ClassPortInfo request,
// and one timeout.
type capabilityCache struct {
	mu      sync.Mutex
	entries map[umad.Addr]*capabilityEntry
}

type capabilityEntry struct {
	expires time.Time
	done    chan struct{} // closed once the rest is set
	caps    capabilities
	err     error
	aborted bool // err is about the asker's context, and not about the agent
}

// entry returns the entry for an agent, and whether the caller must fill it.
func (c *capabilityCache) entry(to umad.Addr) (e *capabilityEntry, fill bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if e := c.entries[to]; e != nil && now.Before(e.expires) {
		return e, false
	}
	if c.entries == nil || len(c.entries) >= maxCachedAgents {
		c.entries = map[umad.Addr]*capabilityEntry{}
	}
	e = &capabilityEntry{expires: now.Add(capabilityLifetime), done: make(chan struct{})}
	c.entries[to] = e
	return e, true
}

func (c *capabilityCache) forget(to umad.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, to)
}

// capabilitiesFor returns those of the agent at to, if they let port be selected.
func (c *Client) capabilitiesFor(ctx context.Context, to umad.Addr, port mad.PortNum) (capabilities, error) {
	caps, err := c.cachedCapabilities(ctx, to)
	if err == nil && port == AllPorts && caps.mask&CapAllPortSelect == 0 {
		err = fmt.Errorf("the agent at %v cannot select all ports at once: %w", to, errors.ErrUnsupported)
	}
	return caps, err
}

func (c *Client) cachedCapabilities(ctx context.Context, to umad.Addr) (capabilities, error) {
	for {
		e, fill := c.capabilities.entry(to)
		if fill {
			info, err := Get[mad.ClassPortInfo](ctx, c, to, 0)
			e.caps, e.err = capabilities{info.CapabilityMask, info.CapabilityMask2}, err
			if err != nil {
				e.aborted = ctx.Err() != nil
				c.capabilities.forget(to)
			}
			close(e.done)
			return e.caps, e.err
		}
		select {
		case <-e.done:
			if !e.aborted {
				return e.caps, e.err
			}
		case <-ctx.Done():
			schema := new(mad.ClassPortInfo).Schema()
			return capabilities{}, &umad.OpError{Addr: to, Class: mad.ClassPerf, Method: mad.MethodGet, AttributeID: schema.ID, What: schema.Name, Err: ctx.Err()}
		}
	}
}
