package fabric

import "context"

// A focus is the part of a fabric that is judged. The zero focus is the whole.
type focus struct {
	ports map[End]bool // with port 0 for their nodes
	// With JudgeAt: the target's own ports, and what finds a host's adapters in an earlier snapshot.
	target []End
	host   string
	names  Names
}

func (f focus) has(e End) bool { return f.ports == nil || f.ports[e] }

// focusOn covers some ports, and the other ends of their cables.
func (t *Topology) focusOn(ports []End) focus {
	covered := map[End]bool{}
	for _, e := range ports {
		covered[e], covered[End{Node: e.Node}] = true, true
		if p := t.Port(e); p.Linked() {
			covered[p.Peer], covered[End{Node: p.Peer.Node}] = true, true
		}
	}
	return focus{ports: covered}
}

// JudgeAt is [Client.Judge] for one node, or all the adapters of a host, and both ends of their cables. It
// costs what [Client.LinksAt] does, and the counters. Subnet managers and siblings are not judged, and cfg
// cannot ask for routes.
func (c *Client) JudgeAt(ctx context.Context, target Target, cfg *CheckConfig) (*Verdict, error) {
	return c.judge(ctx, cfg, func(call *call) (*Snapshot, focus, error) { return call.surveyTarget(target) })
}

// surveyTarget reads a node or host and its neighbors.
func (c *call) surveyTarget(target Target) (*Snapshot, focus, error) {
	s, at, err := c.surveyAround(target)
	if s == nil {
		return nil, focus{}, err
	}
	t := s.Topology
	own := t.hostPorts(target.Name)
	isHost := own != nil
	if !isHost && err != nil {
		return nil, focus{}, err
	} else if !isHost {
		own = t.portsWhere(func(e End) bool { return e.Node == at.Node })
	}
	within := t.focusOn(own)
	within.target, within.host, within.names = own, target.Name, c.client.cfg.Names
	for _, f := range t.Failures {
		if isHost && f.mayHide() { // another of the host's adapters may be behind it
			within.ports[f.At] = true
		}
	}
	return s, within, c.readMissingPortInfo(s)
}
