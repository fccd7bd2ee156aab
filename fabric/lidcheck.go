package fabric

import (
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/smp"
)

// Two ports may have one LID, and no answer outside subnet management says whose it is. So a port's LID is
// checked before anything that was read through it is given under the port's name.

// checkLID returns an error unless it is e that answers to e's LID.
func (c *call) checkLID(e Endpoint) error {
	if e.LID == 0 {
		return errNoLID
	}
	owner, err := c.stopAt(smp.ByLID(e.LID))
	if err == nil && !owner.isAddressOf(e) {
		return fmt.Errorf("%w: %v has LID %v, which leads to %v", ErrAmbiguous, e, e.LID, owner.Endpoint)
	}
	return err
}

func (s *stop) isAddressOf(e Endpoint) bool {
	return s.info.NodeGUID == e.NodeGUID && s.info.PortGUID == e.PortGUID && s.Endpoint.NodeDescription == e.NodeDescription
}

// doubtfulLIDs returns the ports that share a LID, and those of nodes whose LID leads into a part that
// discovery did not read. That takes a LID-routed SMP for each, so it asks only if there is such a part.
func (c *call) doubtfulLIDs(t *Topology, nodes []NodeID) map[End]End {
	_, shared := t.lidOwners(anyPort)
	if !c.sweptAPart && !slices.ContainsFunc(t.Failures, Failure.mayHide) {
		return shared
	}
	jobs, err := c.newSMPPool()
	if err != nil {
		return shared // the port cannot send SMPs
	}
	ask := make([]bool, len(t.Nodes))
	for _, id := range nodes {
		ask[id] = true
	}
	for _, f := range t.Failures {
		ask[f.At.Node] = ask[f.At.Node] && f.At.Port != 0
	}
	// Where the fabric carries no LID-routed SMPs, each would cost a timeout.
	const mostUnanswered = 2 * defaultWindow
	unanswered := 0 // in a row
	for e, p := range t.ports() {
		if _, known := shared[e]; known || e != t.addressed(e) || !p.LID.IsUnicast() || !ask[e.Node] {
			continue
		}
		jobs.addOne(func() {
			var owner smp.NodeInfo
			to := &way{smp.ByLID(p.LID), c.client.key(MKeyQuery{PortGUID: p.GUID}, c.client.cfg.MKey)}
			if unanswered++; unanswered > mostUnanswered || jobs.get(to, 0, &owner) != nil {
				return
			}
			if unanswered = 0; owner.PortGUID != p.GUID {
				shared[e] = e
			}
		})
	}
	_ = jobs.drain() // the caller's next request fails the same way
	return shared
}
