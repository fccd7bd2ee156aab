package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// readManagers reads into s the SMInfo of each port that says it runs a subnet manager, by directed
// route, and whether the SA answers.
func (c *call) readManagers(s *Snapshot) error {
	jobs, err := c.newSMPPool()
	if err != nil {
		return err
	}
	defer jobs.close()
	var omissions []Omission
	var last *End
	for e, p := range s.ports() {
		if e != s.Topology.addressed(e) || p.PortInfo == nil || p.PortInfo.CapabilityMask&smp.CapSM == 0 ||
			last != nil && s.Topology.arePlanes(e, *last) {
			continue
		}
		last = &e
		jobs.add(&queue{jobs: 1, run: func(j *job, _ int) {
			info := new(smp.SMInfo)
			jobs.get(j, c.wayTo(s, e), 0, info, func(err error) {
				if info.SMKey = 0; err == nil {
					p.SMInfo = info
				} else if c.survives(err) {
					omissions = append(omissions, Omission{PartSM, faultOf(err), e, err})
				}
			})
		}})
	}
	if err := jobs.drain(); err != nil {
		return err
	}
	slices.SortFunc(omissions, func(a, b Omission) int { return a.At.compare(b.At) })
	s.Omissions = append(s.Omissions, omissions...)
	if !s.canSendByLID() {
		return nil
	}
	err = c.askSA()
	if _, fatal := errors.AsType[*umad.FatalError](err); fatal || c.ctx.Err() != nil || errors.Is(err, umad.ErrClosed) {
		return cmp.Or(context.Cause(c.ctx), err)
	}
	if err != nil {
		c.pathFinder().gaveUp = true
		s.Omissions = append(s.Omissions, Omission{PartSA, Silent, s.Local, err})
	}
	return nil
}

// askSA returns why the SA does not serve the local port, or nil if it does.
func (c *call) askSA() error {
	admin, err := c.client.sa(c.ctx)
	if err != nil {
		return err
	}
	cfg := &c.client.cfg.Agent
	tries := umad.Tries{Timeout: cfg.Timeout, MaxTimeout: cfg.MaxTimeout, Retries: cfg.Retries}
	_, err = admin.ClassPortInfo(umad.WithTries(c.ctx, tries))
	// An SA's own refusal shows that it is there. "Unsupported" is a kernel's answer where none is.
	if refusal, ok := errors.AsType[mad.StatusError](err); ok && refusal.Status.ClassCode() != 0 {
		return nil
	}
	return err
}

func (k *checker) checkManagers() {
	if k.t.localLinkDown(k.s.Local) != nil {
		return // nothing can be seen, and that is a finding
	}
	var masters []End
	var others []string
	for e, p := range k.s.ports() {
		switch {
		case p.SMInfo == nil:
		case p.SMInfo.SMState == smp.SMMaster:
			masters = append(masters, e)
		default:
			others = append(others, fmt.Sprintf("; that of %v is in state %v", k.t.Endpoint(e), p.SMInfo.SMState))
		}
	}
	var silence error
	var unread []Omission
	for _, o := range k.s.Omissions {
		switch o.Part {
		case PartSA:
			silence = o.Err
		case PartSM:
			unread = append(unread, o)
			others = append(others, fmt.Sprintf("; that of %v does not answer", k.t.Endpoint(o.At)))
		}
	}
	const mostNamed = 8
	switch {
	case masters == nil && (silence != nil || !k.s.canSendByLID()): // an SA that answers shows that there is one
		k.addNode(NoMasterSM, k.s.Local, "no subnet manager that can be seen from here is master%s", strings.Join(others[:min(len(others), mostNamed)], ""))
		return
	case silence != nil:
		k.addNode(SilentSA, masters[0], "this is the master subnet manager, but the SA does not answer: %v", silence)
	}
	for _, o := range unread { // it may be a second master, or a standby that will never take over
		if !k.failed[o.At.Node] {
			k.addNode(o.Fault, o.At, "it says that it runs a subnet manager, whose state cannot be read: %v", o.Err)
		}
	}
	for i := 1; i < len(masters); i++ {
		k.addPair(DuplicateSM, masters[0], masters[i], "both subnet managers are master")
	}
}
