package fabric

import "context"

// A focus is the part of a fabric that is judged. The zero focus is the whole.
type focus struct {
	ports map[End]bool // with port 0 for their nodes
	// With a target: the target's own ports, and what finds a host's adapters in an earlier snapshot.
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
	return c.judge(ctx, cfg, func(call *call) (*Snapshot, focus, error) {
		s, within, err := call.surveyAround(target)
		if err == nil {
			err = call.readMissingPortInfo(s)
		}
		return s, within, err
	})
}
