package fabric

import (
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// An arrival is the answer to a probe out of one port.
type arrival struct {
	from  *visit
	port  mad.PortNum
	route smp.Route
	info  *smp.NodeInfo
}

func (a arrival) start() End { return End{a.from.id, a.port} }

// identify decides which node a probe reached, and records the link. It returns nil if nothing is left to do.
func (s *sweep) identify(w *worker, a arrival) (peer *visit, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; !s.alreadyLinked(a); i++ {
		copies := s.byGUID[a.info.NodeGUID]
		switch {
		case i == maxCopies:
			s.record(DuplicateGUID, a.start(), a.route, fmt.Errorf("more than the limit of %d nodes have the GUID %v", maxCopies, a.info.NodeGUID))
			return nil, false
		case i == len(copies):
			return s.link(a, s.addVisit(a.route, a.info)), true
		}
		known := copies[i]
		same := a.fits(known)
		if same && !s.careful && known.isSwitch() {
			known.assumed = append(known.assumed, a.info.LocalPortNum)
		} else if same {
			s.mu.Unlock()
			confirmed, err := s.confirms(w, known, a)
			if err != nil {
				s.fail(a.start(), a.route, err)
			}
			s.mu.Lock()
			if err != nil || s.alreadyLinked(a) {
				return nil, false
			}
			same = confirmed && a.fits(known)
		}
		switch {
		case same:
			return s.link(a, known), false
		case !s.careful:
			s.contradiction(a.start(), a.route)
			return nil, false
		}
	}
	return nil, false
}

var errMoved = errors.New("the cabling here changed during discovery")

// contradiction needs the lock.
func (s *sweep) contradiction(at End, route smp.Route) { s.record(Unstable, at, route, errMoved) }

// alreadyLinked reports whether a probe from the other end came back first.
func (s *sweep) alreadyLinked(a arrival) bool {
	p := &a.from.ports[a.port]
	if p.linked() && !s.is(p.peer, a.info) {
		s.contradiction(a.start(), a.route)
	}
	return p.linked()
}

// is reports whether info came from e.
func (s *sweep) is(e End, info *smp.NodeInfo) bool {
	return s.visits[e.Node].info.NodeGUID == info.NodeGUID && e.Port == info.LocalPortNum
}

// fits reports whether the probe can have reached v, going by what is known already.
func (a arrival) fits(v *visit) bool {
	entry := a.info.LocalPortNum
	if v.info.NodeType != a.info.NodeType || v.info.NumPorts != a.info.NumPorts || v.info.DeviceID != a.info.DeviceID {
		return false
	}
	return !v.ports[entry].linked() && a.start() != End{v.id, entry}
}

func (s *sweep) link(a arrival, v *visit) *visit {
	entry := a.info.LocalPortNum
	a.from.ports[a.port].peer, v.ports[entry].peer = End{v.id, entry}, a.start()
	if !v.isSwitch() {
		v.ports[entry].guid, v.ports[entry].route = a.info.PortGUID, &a.route
	}
	s.links.Add(1)
	return v
}

// confirms asks a known node whether it is the one that the probe reached. A switch must see the link
// from its own side. Nothing can be sent through an adapter, so there the descriptions must agree.
func (s *sweep) confirms(w *worker, v *visit, a arrival) (bool, error) {
	if v.isSwitch() {
		return s.leadsTo(w, v, a.info.LocalPortNum, &a.from.info, a.port)
	}
	var here, there smp.NodeDescription
	if err := s.get(w, a.route, 0, &here); err != nil {
		return false, err
	}
	err := s.get(w, v.route, 0, &there)
	return here.NodeDescription == there.NodeDescription, err
}

// leadsTo reports whether a switch's port is cabled to the given port of the given node.
func (s *sweep) leadsTo(w *worker, v *visit, port mad.PortNum, peer *smp.NodeInfo, peerPort mad.PortNum) (bool, error) {
	var p smp.PortInfo
	if err := s.get(w, v.route, port, &p); err != nil || !isUp(&p) {
		return false, err
	}
	if v.route.Hops() == smp.MaxHops {
		return true, nil // as much as can be known
	}
	var info smp.NodeInfo
	err := s.get(w, v.route.Append(port), 0, &info)
	return info.NodeGUID == peer.NodeGUID && info.LocalPortNum == peerPort, err
}

// verify queues the checks that follow the walk. A switch is asked again because a second switch with
// its GUID looks just like more cables to the first, and because its route may lead elsewhere by now.
// Nodes that share a GUID are asked again because a moved cable looks just like that.
func (s *sweep) verify() {
	failed := map[NodeID]bool{}
	for _, f := range s.failures {
		failed[f.At.Node] = failed[f.At.Node] || f.At.Port == 0 || s.visits[f.At.Node].abandoned
	}
	for _, v := range s.visits {
		repeated := len(s.byGUID[v.info.NodeGUID]) > 1
		if failed[v.id] {
			continue
		}
		if v.isSwitch() || repeated {
			s.pool.add(&queue{jobs: 1, run: func(w *worker, _ int) { s.verifyNode(w, v, repeated) }})
		}
	}
}

// verifyNode checks many links with one request, whose route goes out of each assumed port and straight
// back in. It only arrives if each of those ports leads where the sweep thinks.
func (s *sweep) verifyNode(w *worker, v *visit, repeated bool) {
	room := (smp.MaxHops - v.route.Hops()) / 2
	for rest := v.assumed; len(rest) > 0; {
		batch := rest[:min(len(rest), max(room, 1))]
		rest = rest[len(batch):]
		if room > 0 && s.loopsBack(w, v, batch) {
			continue
		}
		if !s.stillThere(w, v, repeated) {
			return
		}
		for _, port := range batch {
			peer := v.ports[port].peer
			ok, err := s.leadsTo(w, v, port, &s.visits[peer.Node].info, peer.Port)
			if err != nil {
				s.fail(End{Node: peer.Node}, v.route.Append(port), err)
			} else if !ok {
				s.mu.Lock()
				s.contradiction(End{v.id, port}, v.route)
				s.mu.Unlock()
				return
			}
		}
	}
	if len(v.assumed) == 0 {
		s.stillThere(w, v, repeated)
	}
}

func (s *sweep) loopsBack(w *worker, v *visit, ports []mad.PortNum) bool {
	route := v.route
	for _, port := range ports {
		route = route.Append(port).Append(v.ports[port].peer.Port)
	}
	var info smp.NodeInfo
	return s.get(w, route, 0, &info) == nil && s.is(End{v.id, ports[len(ports)-1]}, &info)
}

func (s *sweep) stillThere(w *worker, v *visit, repeated bool) bool {
	return s.answersAt(w, End{v.id, v.info.LocalPortNum}, v.route, repeated)
}

// answersAt reports whether a route still leads to e. Silence is a contradiction if mustAnswer is set.
func (s *sweep) answersAt(w *worker, e End, route smp.Route, mustAnswer bool) bool {
	var info smp.NodeInfo
	err := s.get(w, route, 0, &info)
	if err != nil && (!mustAnswer || faultOf(err) != Silent) {
		s.fail(End{Node: e.Node}, route, err)
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	there := err == nil && s.is(e, &info)
	if !there {
		s.contradiction(End{Node: e.Node}, route)
	}
	return there
}

// checkDownPorts looks for a port that was reached through a cable and yet says that it is down.
func (s *sweep) checkDownPorts() {
	for _, v := range s.visits {
		for num := range v.ports {
			if p := &v.ports[num]; p.linked() && p.info != nil && !isUp(p.info) {
				s.contradiction(End{v.id, mad.PortNum(num)}, v.route)
			}
		}
	}
}
