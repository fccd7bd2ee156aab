package fabric

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ibwire/ibwire/internal/roundtrip"
	"github.com/ibwire/ibwire/internal/topofile"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

const (
	maxSweeps = 3
	maxCopies = 64 // nodes with one GUID
	// No link trains faster than this.
	fastestRecabling = 25 * time.Millisecond
)

// Discover walks the fabric by directed route, which needs no subnet manager, and returns its topology:
// switches, adapters, then routers, each by GUID, wherever the walk starts.
//
// If any part could not be read, or two nodes share a GUID, the topology lists those Failures and the
// error wraps [ErrPartial]. With any other error, as when the local link is down, the topology is nil.
//
// Each link is probed from one end, and the state found there stands for both. If what is found
// contradicts itself, as when a cable moves, the walk starts again and probes both ends, up to three
// walks in all. The limits on nodes and ports are those of [Read], and 64 nodes with one GUID.
func (c *Client) Discover(ctx context.Context) (*Topology, error) {
	call := c.newCall(ctx)
	defer call.end()
	t, origin, err := call.discover(false)
	if err != nil {
		return nil, err
	}
	if err := t.localLinkDown(origin); err != nil {
		return nil, fmt.Errorf("fabric: %w, so the fabric cannot be seen", err)
	}
	return t, t.partial()
}

// localLinkDown returns an error if discovery could not leave the local port, so that t is only the local node.
func (t *Topology) localLinkDown(origin End) error {
	if p := t.Port(origin); origin.Port != 0 && t.Nodes[origin.Node].Type != smp.Switch && p.State == mad.PortDown && !p.Linked() {
		return roundtrip.NotUp(t.Endpoint(origin).String(), p.State)
	}
	return nil
}

// discover also returns the local port. With bothEnds it reads the state of every port.
func (c *call) discover(bothEnds bool) (*Topology, End, error) {
	sm, err := c.client.smp(c.ctx)
	if err != nil {
		return nil, End{}, err
	}
	for n := 1; ; n++ {
		s := &sweep{call: c, sm: sm, bothEnds: bothEnds, careful: n > 1, byGUID: map[mad.GUID][]*visit{}}
		c.nodes.Store(0)
		c.links.Store(0)
		if err := s.run(n == maxSweeps); err != nil {
			return nil, End{}, err
		}
		if !s.unstable || n == maxSweeps {
			t, renamed := s.result().sorted()
			t.ApplyNames(c.client.cfg.Names)
			return t, End{renamed[0], s.visits[0].info.LocalPortNum}, nil
		}
	}
}

// A sweep is one walk over the fabric.
type sweep struct {
	*call
	sm       *smp.Client
	bothEnds bool
	// careful means that a GUID seen again is taken for the same node only once that node confirms the link.
	careful bool

	mu       sync.Mutex
	visits   []*visit // by NodeID
	byGUID   map[mad.GUID][]*visit
	ports    int
	failures []Failure
	unstable bool
}

// A visit is a node as a sweep knows it. The sweep's lock guards what changes: ports and the fields after it.
type visit struct {
	id    NodeID
	route smp.Route
	info  smp.NodeInfo // as it came by route

	ports         []portVisit
	description   string
	enhancedPort0 bool
	assumed       []mad.PortNum // linked on the strength of the GUID alone
	abandoned     bool
	noVendorInfo  bool
}

type portVisit struct {
	peer   End
	guid   mad.GUID
	route  *smp.Route // to this port, on a node that is no switch
	info   *smp.PortInfo
	vendor *smp.MlnxExtPortInfo
}

func (p *portVisit) linked() bool { return p.peer.Port != 0 }

func (v *visit) isSwitch() bool { return v.info.NodeType == smp.Switch }

func isUp(p *smp.PortInfo) bool { return p.PortState > mad.PortDown || p.PhysState == smp.PhysLinkUp }

func (s *sweep) run(last bool) error {
	var info smp.NodeInfo
	s.requests.Add(1)
	err := s.sm.Do(s.ctx, mad.MethodGet, smp.Direct(), 0, &info)
	if err == nil {
		err = checkNodeInfo(&info, true)
	}
	if err != nil {
		return fmt.Errorf("fabric: the local node: %w", err)
	}
	origin := s.addVisit(smp.Direct(), &info)
	if origin.isSwitch() {
		s.exploreSwitch(origin)
	} else {
		port := info.LocalPortNum
		origin.ports[port].guid, origin.ports[port].route = info.PortGUID, &origin.route
		s.pool.add(&queue{jobs: 2, run: func(w *worker, job int) {
			if job == 0 {
				s.explorePort(w, origin, port)
			} else {
				s.readDescription(w, origin)
			}
		}})
	}
	for _, queueNext := range []func(){s.verify, s.readVendorSpeeds, s.readFarEnds} {
		if err := s.drain(); err != nil {
			return err
		}
		if s.checkDownPorts(); s.unstable && !last {
			return nil
		}
		queueNext()
	}
	return s.drain()
}

func checkNodeInfo(info *smp.NodeInfo, local bool) error {
	enteredAtZero := info.LocalPortNum == 0 && (!local || info.NodeType != smp.Switch)
	if !isKnownType(info.NodeType) || info.NumPorts == 0 || info.NumPorts > maxNodePorts ||
		int(info.LocalPortNum) > int(info.NumPorts) || enteredAtZero {
		return fmt.Errorf("%w: NodeInfo of %v has type %v, %d ports and local port %d",
			mad.ErrMalformed, info.NodeGUID, info.NodeType, info.NumPorts, info.LocalPortNum)
	}
	return nil
}

func (s *sweep) addVisit(route smp.Route, info *smp.NodeInfo) *visit {
	v := &visit{id: NodeID(len(s.visits)), route: route, info: *info, ports: make([]portVisit, int(info.NumPorts)+1)}
	if v.isSwitch() {
		v.ports[0].guid = info.PortGUID
	}
	s.visits, s.byGUID[info.NodeGUID] = append(s.visits, v), append(s.byGUID[info.NodeGUID], v)
	s.ports += int(info.NumPorts)
	s.nodes.Add(1)
	if err := topofile.CheckSize(len(s.visits), s.ports); err != nil {
		s.abort(fmt.Errorf("fabric: discovery found %w", err))
	}
	return v
}

func (s *sweep) get(w *worker, route smp.Route, modifier mad.PortNum, attr mad.Attribute) error {
	s.requests.Add(1)
	return w.sent(s.sm.Do(s.ctx, mad.MethodGet, route, uint32(modifier), attr))
}

// fail records a failed request.
func (s *sweep) fail(at End, route smp.Route, err error) {
	fault := faultOf(err)
	if fault == "" {
		s.abort(err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(fault, at, route, err)
}

// record needs the lock.
func (s *sweep) record(fault Fault, at End, route smp.Route, err error) {
	s.failures = append(s.failures, Failure{fault, at, route, err})
	s.unstable = s.unstable || fault == Unstable
}

func (s *sweep) exploreSwitch(v *visit) {
	const nodeJobs = 3
	ports := len(v.ports) - 1
	s.pool.add(&queue{
		jobs: ports + nodeJobs,
		run: func(w *worker, job int) {
			switch job {
			case 0:
				s.readPort(w, v, 0, End{Node: v.id})
			case 1:
				s.readDescription(w, v)
			case 2:
				s.readSwitchInfo(w, v)
			default:
				// Switches of one tier are cabled alike. In step, they would all probe the same node.
				s.explorePort(w, v, mad.PortNum((job-nodeJobs+int(v.id)*s.pool.perNode)%ports+1))
			}
		},
		abandoned: func() { v.abandoned = true },
	})
}

func (s *sweep) readDescription(w *worker, v *visit) bool {
	var d smp.NodeDescription
	if err := s.get(w, v.route, 0, &d); err != nil {
		s.fail(End{Node: v.id}, v.route, err)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v.description = d.NodeDescription.String()
	return true
}

func (s *sweep) readSwitchInfo(w *worker, v *visit) {
	var info smp.SwitchInfo
	if err := s.get(w, v.route, 0, &info); err != nil {
		s.fail(End{Node: v.id}, v.route, err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v.enhancedPort0 = info.EnhancedPort0
}

// routeTo returns the route by which to ask about a port. An adapter answers for the port it is asked through.
func (v *visit) routeTo(port mad.PortNum) smp.Route {
	if route := v.ports[port].route; route != nil {
		return *route
	}
	return v.route
}

// readPort records a failure at blame. One at a port is dropped if its link becomes known from the other end.
func (s *sweep) readPort(w *worker, v *visit, port mad.PortNum, blame End) *smp.PortInfo {
	s.mu.Lock()
	route := v.routeTo(port)
	s.mu.Unlock()
	info := new(smp.PortInfo)
	if err := s.get(w, route, port, info); err != nil {
		s.fail(blame, route, err)
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v.ports[port].info = info
	return info
}

func (s *sweep) isLinked(v *visit, port mad.PortNum) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return v.ports[port].linked()
}

func (s *sweep) explorePort(w *worker, v *visit, port mad.PortNum) {
	if !s.bothEnds && s.isLinked(v, port) {
		return
	}
	from := End{v.id, port}
	if info := s.readPort(w, v, port, from); info == nil || !isUp(info) || s.isLinked(v, port) {
		return
	}
	if v.route.Hops() == smp.MaxHops {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.record(TooFar, from, v.route, fmt.Errorf("port %d is up, and a directed route ends after %d hops", port, smp.MaxHops))
		return
	}
	route := v.route.Append(port)
	var info smp.NodeInfo
	w.beyond.Store(true)
	err := s.get(w, route, 0, &info)
	if err == nil {
		err = checkNodeInfo(&info, false)
	}
	if err != nil {
		s.fail(from, route, err)
		return
	}
	peer, isNew := s.identify(w, arrival{v, port, route, &info})
	switch {
	case peer == nil:
	case !peer.isSwitch():
		s.readEndNode(w, peer, route, info.LocalPortNum, isNew)
	case isNew:
		s.exploreSwitch(peer)
	}
}

// readEndNode reads an adapter or router that a probe has just reached. No answer but NodeInfo says whose
// it is, so if they took long enough for another cable to come up, it asks again who is there.
func (s *sweep) readEndNode(w *worker, v *visit, route smp.Route, port mad.PortNum, isNew bool) {
	start := time.Now()
	if isNew && !s.readDescription(w, v) || s.readPort(w, v, port, End{Node: v.id}) == nil {
		return
	}
	if time.Since(start) >= fastestRecabling {
		s.answersAt(w, End{v.id, port}, route, false)
	}
}

// result builds the topology, in the order of discovery.
func (s *sweep) result() *Topology {
	t := &Topology{Nodes: make([]Node, len(s.visits))}
	for i, v := range s.visits {
		n := Node{
			Type: v.info.NodeType, GUID: v.info.NodeGUID, SystemImageGUID: v.info.SystemImageGUID,
			VendorID: v.info.VendorID, DeviceID: v.info.DeviceID,
			Description: v.description, EnhancedPort0: v.enhancedPort0, Ports: make([]Port, len(v.ports)),
		}
		for num := range v.ports {
			pv, p := &v.ports[num], &n.Ports[num]
			p.GUID, p.Peer = pv.guid, pv.peer
			if pv.info != nil {
				p.State = pv.info.PortState
				if num == 0 || !v.isSwitch() {
					p.LID, p.LMC = pv.info.LID, pv.info.LMC
				}
			}
		}
		t.Nodes[i] = n
	}
	s.fillRates(t)
	t.Failures = s.remainingFailures()
	return t
}

// remainingFailures keeps one failure for each place, and none for a link that its other end resolved.
func (s *sweep) remainingFailures() []Failure {
	for _, v := range s.visits {
		if copies := s.byGUID[v.info.NodeGUID]; len(copies) > 1 {
			s.record(DuplicateGUID, End{Node: v.id}, v.route, fmt.Errorf("%d nodes have the GUID %v", len(copies), v.info.NodeGUID))
		}
	}
	type place struct {
		Fault
		End
	}
	seen := map[place]bool{}
	var kept []Failure
	for _, f := range s.failures {
		v := s.visits[f.At.Node]
		switch {
		case f.Fault == Silent && v.abandoned:
			f.At.Port, f.Route = 0, v.route
		case f.Fault != Unstable && v.ports[f.At.Port].linked():
			continue
		}
		if p := (place{f.Fault, f.At}); !seen[p] {
			seen[p], kept = true, append(kept, f)
		}
	}
	return kept
}
