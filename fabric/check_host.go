package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// An Expectation says which ports a host should have. A zero field expects nothing.
type Expectation struct {
	// Ports is how many must be Active. With that many, the host's other ports may be down.
	Ports int
	// Gbps is the least rate of those ports, such as 400 for 4xNDR. Without Ports it holds for all that are Active.
	Gbps float64
}

// JudgeHost judges a host from its own ports, one Client for each: both ends of each cable, as [Client.JudgeAt]
// does, and that the SA answers. It makes no discovery, and sends under 40 requests a port, so that thousands
// of hosts can run it before each job. The verdict has no Snapshot.
//
// A port that is down is an Error. If it has never had a LID and another port is Active, it may be a spare,
// and is a Warning. A port that cannot send SMPs, such as a virtual function, is judged by its state and by
// the SA alone, with a Warning that says so.
func JudgeHost(ctx context.Context, ports []*Client, expect Expectation, cfg *CheckConfig) (*Verdict, error) {
	switch {
	case len(ports) == 0:
		return nil, errors.New("fabric: there is no port to judge")
	case expect.Ports < 0 || !(expect.Gbps >= 0):
		return nil, fmt.Errorf("fabric: cannot expect %+v", expect)
	}
	own, errs := make([]hostPort, len(ports)), make([]error, len(ports))
	var wg sync.WaitGroup
	for i, c := range ports {
		wg.Go(func() { own[i].verdict, errs[i] = c.judge(ctx, cfg, own[i].survey) })
	}
	wg.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return expect.judge(own), nil
}

// A hostPort is one of the ports that JudgeHost was given.
type hostPort struct {
	at      Endpoint
	state   mad.PortState
	gbps    float64 // 0 if that is not known
	verdict *Verdict
}

// shortfall says why the port is not Active at gbps or more, or returns "".
func (p hostPort) shortfall(gbps float64) string {
	switch {
	case p.state != mad.PortActive:
		return fmt.Sprintf("; %v is in state %s", p.at, stateText(p.state))
	case p.gbps >= gbps:
		return ""
	case p.gbps == 0:
		return fmt.Sprintf("; the rate of %v is not known", p.at)
	}
	return fmt.Sprintf("; %v runs at %g", p.at, p.gbps)
}

// judge joins the verdicts on a host's ports.
func (x Expectation) judge(ports []hostPort) *Verdict {
	active := slices.DeleteFunc(slices.Clone(ports), func(p hostPort) bool { return p.state != mad.PortActive })
	wanting := slices.DeleteFunc(slices.Clone(ports), func(p hostPort) bool { return p.shortfall(x.Gbps) == "" })
	good, wanted := len(ports)-len(wanting), cmp.Or(x.Ports, len(active))
	all, nodes := new(Verdict), map[mad.GUID]bool{}
	if good < wanted {
		detail := fmt.Sprintf("%d of the %d ports expected are Active", good, wanted)
		if x.Gbps > 0 {
			detail += fmt.Sprintf(" at %g Gb/s or more", x.Gbps)
		}
		for _, p := range wanting {
			detail += p.shortfall(x.Gbps)
		}
		all.Add(newFinding(TooFewPorts, Error, append(wanting, ports[0])[0].at, detail)) // at the first that is wanting, if any is
	}
	for _, p := range ports {
		v := p.verdict
		for _, n := range v.Snapshot.Topology.Nodes {
			nodes[n.GUID] = true
		}
		all.Nodes, all.Links = len(nodes), all.Links+v.Links
		all.watch(v.Watched)
		switch {
		case p.state != mad.PortDown:
		case x.Ports > 0 && good >= wanted:
			continue
		case !p.at.LID.IsUnicast() && len(active) > 0:
			for i := range v.Findings {
				v.Findings[i].Severity, v.Findings[i].Advice = Warning, "if the port is a spare, say how many to expect"
			}
		}
		all.Add(v.Findings...)
	}
	return all
}

// survey reads the port and the other end of its cable, and asks the SA.
func (p *hostPort) survey(c *call) (s *Snapshot, _ focus, _ error) {
	found, err := c.discover(scope{bothEnds: true, around: new(smp.Direct())})
	if err == nil {
		s = found.snapshot()
	} else if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, os.ErrPermission) {
		s, err = c.describeLocal(err)
	}
	if err != nil {
		return nil, focus{}, err
	}
	t, err := s.Topology, c.readSA(s)
	p.at, p.state, p.gbps = t.Endpoint(s.Local), t.Port(s.Local).State, c.localGbps(t.Port(s.Local))
	return s, t.focusOn(t.servedBy(s.Local)), err
}

// describeLocal returns the little that the transport knows of a port that cannot send SMPs.
func (c *call) describeLocal(noSMPs error) (*Snapshot, error) {
	local, err := c.client.transport.Info(c.ctx)
	if err != nil {
		return nil, err
	}
	t := new(Topology)
	at := End{t.Add(smp.CA, local.Device, max(local.Port, 1)), max(local.Port, 1)}
	t.Nodes[0].GUID, *t.Port(at) = local.NodeGUID, Port{GUID: local.GUID, LID: local.LID, State: local.State}
	s := newSnapshot(t)
	s.Local, s.Nodes[0].NodeInfo = at, smp.NodeInfo{NodeType: smp.CA, NodeGUID: local.NodeGUID, NumPorts: uint8(at.Port)}
	s.omit(PartPortInfo, at, noSMPs)
	return s, nil
}

// localGbps returns the rate of the local port, or 0 if that is unknown. Without SMPs, it is that of the
// SA's path from the port to itself.
func (c *call) localGbps(p *Port) float64 {
	if p.Speed != 0 || p.State != mad.PortActive {
		return float64(p.Width.Lanes()) * p.Speed.Gbps()
	}
	c.pathFinder().find([]mad.LID{p.LID})
	return c.pathFinder().paths[p.LID].rate.Gbps()
}

// checkOwnPort covers what keeps a few ports from being judged, and would be a finding elsewhere in a whole fabric.
func (k *judge) checkOwnPort() {
	local, p := k.s.Local, k.t.Port(k.s.Local)
	if unread := k.s.omissions(PartPortInfo); len(k.t.Nodes) == 1 && len(unread) > 0 {
		k.addNode(Unseen, local, "its link's width and speed, the other end and the error counters were not seen: %s", unread[0].message()).Severity = Warning
		if p.State > mad.PortDown && p.State != mad.PortActive {
			k.addNode(Inactive, local, "the port is in state %v, not Active", p.State)
		}
	}
	if !k.s.canSendByLID() && (local.Port == 0 || !k.focus.has(local)) { // this counts outside the focus too
		k.verdict.Add(newFinding(Inactive, Error, k.t.Endpoint(local), "the local port is not Active, so no counters can be read"))
	}
	for _, o := range k.s.omissions(PartSA) {
		k.addNode(SilentSA, local, "the SA does not answer: %s", o.message())
	}
}
