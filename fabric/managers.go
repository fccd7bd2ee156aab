package fabric

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// readManagers reads into s the SMInfo of each port that says it runs a subnet manager, by directed route.
func (c *call) readManagers(s *Snapshot) error {
	ports := s.Topology.endPortsWhere(func(e End) bool { return s.Port(e).runsSM() })
	return c.readEach(s, ports, s.omitting(PartSM), func(at End, get getter) {
		if info := new(smp.SMInfo); get(0, info) {
			info.SMKey, s.Port(at).SMInfo = 0, info
		}
	})
}

func (p *PortSnapshot) runsSM() bool {
	return p.PortInfo != nil && p.PortInfo.CapabilityMask&smp.CapSM != 0
}

func (n *NodeSnapshot) runsSM() bool {
	return slices.ContainsFunc(n.Ports, func(p PortSnapshot) bool { return p.runsSM() })
}

// readSA notes in s if the SA does not serve the local port.
func (c *call) readSA(s *Snapshot) error {
	if !s.canSendByLID() {
		return nil
	}
	admin, err := c.client.sa(c.ctx)
	if err == nil {
		cfg := &c.client.cfg.Agent
		tries := umad.Tries{Timeout: cfg.Timeout, MaxTimeout: cfg.MaxTimeout, Retries: cfg.Retries}
		_, err = admin.ClassPortInfo(umad.WithTries(c.ctx, tries))
	}
	if _, fatal := errors.AsType[*umad.FatalError](err); fatal || c.ctx.Err() != nil || errors.Is(err, umad.ErrClosed) {
		return cmp.Or(context.Cause(c.ctx), err)
	}
	// An SA's own refusal shows that it is there. "Unsupported" is a kernel's answer where none is.
	if refusal, _ := errors.AsType[mad.StatusError](err); err != nil && refusal.Status.ClassCode() == 0 {
		c.pathFinder().gaveUp = true
		s.Omissions = append(s.Omissions, Omission{PartSA, Silent, s.Local, err})
	}
	return nil
}
