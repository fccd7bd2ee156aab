package fabric

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

const maxCopies = 64 // nodes with one GUID

// An arrival is a probe out of one port, and its answer.
type arrival struct {
	from *visit
	port mad.PortNum
	way
	info smp.NodeInfo
}

func (a *arrival) start() End { return End{a.from.id, a.port} }

// identify decides which node a probe reached, and goes on to read it. The first nodes with its GUID,
// as many as ruledOut, are not it.
func (s *sweep) identify(j *job, a *arrival, ruledOut int) {
	copies := s.byGUID[a.info.NodeGUID]
	switch {
	case s.alreadyLinked(a):
		return
	case ruledOut == maxCopies:
		s.record(DuplicateGUID, a.start(), a.route, fmt.Errorf("more than the limit of %d nodes have the GUID %v", maxCopies, a.info.NodeGUID))
		return
	case ruledOut == len(copies):
		s.link(j, a, s.addVisit(&a.way, &a.info), true)
		return
	}
	switch known := copies[ruledOut]; {
	case !a.fits(known):
		s.ruleOut(j, a, ruledOut)
	case !s.careful && known.isSwitch():
		a.from.assumed = append(a.from.assumed, a.port)
		s.link(j, a, known, false)
	default:
		s.confirm(j, known, a, func(confirmed bool, err error) {
			switch {
			case s.failed(a.start(), &a.way, err), s.alreadyLinked(a):
			case confirmed && a.fits(known):
				s.link(j, a, known, false)
			default:
				s.ruleOut(j, a, ruledOut)
			}
		})
	}
}

// ruleOut goes on after a probe found a known GUID on what is not that node.
func (s *sweep) ruleOut(j *job, a *arrival, ruledOut int) {
	if s.careful {
		s.identify(j, a, ruledOut+1)
	} else {
		s.contradiction(a.start(), a.route)
	}
}

var errMoved = errors.New("the cabling here changed during discovery")

func (s *sweep) contradiction(at End, route smp.Route) { s.record(Unstable, at, route, errMoved) }

// alreadyLinked reports whether a probe from the other end came back first.
func (s *sweep) alreadyLinked(a *arrival) bool {
	p := &a.from.ports[a.port]
	if p.linked() && !s.is(p.peer, &a.info) {
		s.contradiction(a.start(), a.route)
	}
	return p.linked()
}

// is reports whether info came from e.
func (s *sweep) is(e End, info *smp.NodeInfo) bool {
	return s.visits[e.Node].info.NodeGUID == info.NodeGUID && e.Port == info.LocalPortNum
}

// fits reports whether the probe can have reached v, going by what is known already.
func (a *arrival) fits(v *visit) bool {
	entry := a.info.LocalPortNum
	if v.info.NodeType != a.info.NodeType || v.info.NumPorts != a.info.NumPorts || v.info.DeviceID != a.info.DeviceID {
		return false
	}
	return !v.ports[entry].linked() && a.start() != End{v.id, entry}
}

// link records that a probe reached v, and reads what is new there.
func (s *sweep) link(j *job, a *arrival, v *visit, isNew bool) {
	entry := a.info.LocalPortNum
	a.from.ports[a.port].peer, v.ports[entry].peer = End{v.id, entry}, a.start()
	s.call.progress.Links++
	if !v.isSwitch() {
		v.ports[entry].guid, v.ports[entry].way = a.info.PortGUID, &a.way
		s.readEndNode(j, v, entry, isNew)
	} else if isNew {
		s.exploreSwitch(v)
	}
}

// confirm asks a known node whether it is the one that the probe reached. A switch must see the link
// from its own side. Nothing can be sent through an adapter, so there the descriptions must agree.
func (s *sweep) confirm(j *job, v *visit, a *arrival, then func(bool, error)) {
	if v.isSwitch() {
		s.leadsTo(j, v, a.info.LocalPortNum, a.start(), then)
		return
	}
	var here, there smp.NodeDescription
	s.get(j, &a.way, 0, &here, func(err error) {
		if err != nil {
			then(false, err)
			return
		}
		s.get(j, &v.way, 0, &there, func(err error) { then(here.NodeDescription == there.NodeDescription, err) })
	})
}

// leadsTo tells whether a switch's port is cabled to peer.
func (s *sweep) leadsTo(j *job, v *visit, port mad.PortNum, peer End, then func(bool, error)) {
	var p smp.PortInfo
	s.get(j, &v.way, uint32(port), &p, func(err error) {
		switch {
		case err != nil || !isUp(&p):
			then(false, err)
		case v.route.Hops() == smp.MaxHops:
			then(true, nil) // as much as can be known
		default:
			var info smp.NodeInfo
			s.get(j, s.wayAcross(v, port, peer), 0, &info, func(err error) { then(s.is(peer, &info), err) })
		}
	})
}

// wayAcross returns the way out of a switch's port to the peer that is expected there.
func (s *sweep) wayAcross(v *visit, port mad.PortNum, peer End) *way {
	return &way{v.route.Append(port), s.visits[peer.Node].wayTo(peer.Port).key}
}

// verify queues the checks that follow the walk. A link to a switch that was known already is probed from
// that switch too, because a second switch with its GUID looks just like more cables to the first. A switch
// is asked again because its route may lead elsewhere by now, and nodes that share a GUID because a moved
// cable looks just like that.
func (s *sweep) verify() {
	failed, passedThrough := map[NodeID]bool{}, map[NodeID]bool{}
	for _, f := range s.failures {
		failed[f.At.Node] = failed[f.At.Node] || f.At.Port == 0 || s.visits[f.At.Node].abandoned
	}
	for _, v := range s.visits {
		v.assumed = slices.DeleteFunc(v.assumed, func(port mad.PortNum) bool { return failed[v.ports[port].peer.Node] })
		for _, port := range v.assumed {
			passedThrough[v.ports[port].peer.Node] = true
		}
	}
	for _, v := range s.visits {
		ports, jobs := v.assumed, len(v.assumed)
		probesSuffice := len(ports) > 0 && passedThrough[v.id] // to show that v answers, and where its route leads
		if !failed[v.id] && !v.verified && !probesSuffice && (v.isSwitch() || len(s.byGUID[v.info.NodeGUID]) > 1) {
			jobs++
		}
		if v.verified, v.assumed = true, nil; jobs == 0 {
			continue
		}
		s.add(&queue{jobs: jobs, run: func(j *job, number int) {
			if number < len(ports) {
				s.probeBack(j, v, ports[number])
			} else {
				s.stillThere(j, v, nothing)
			}
		}})
	}
}

// probeBack checks that the switch which was assumed beyond a port of v sees v there. Only v's own answer
// proves that: a route out of the switch and straight back in would show no more than a port's number.
func (s *sweep) probeBack(j *job, v *visit, port mad.PortNum) {
	near, far := End{v.id, port}, v.ports[port].peer
	assumed := s.visits[far.Node]
	back := s.wayAcross(assumed, far.Port, near)
	j.beyond = true // a timeout may be another switch's fault, and must not end the work on v
	findCause := func() {
		s.stillThere(j, assumed, func() {
			s.leadsTo(j, assumed, far.Port, near, func(ok bool, err error) {
				if !s.failed(End{Node: v.id}, back, err) && !ok {
					s.contradiction(far, assumed.route)
				}
			})
		})
	}
	if assumed.route.Hops() == smp.MaxHops {
		findCause()
		return
	}
	var info smp.NodeInfo
	s.get(j, back, 0, &info, func(err error) {
		if err != nil || !s.is(near, &info) {
			findCause()
		}
	})
}

func (s *sweep) stillThere(j *job, v *visit, then func()) {
	repeated := len(s.byGUID[v.info.NodeGUID]) > 1
	s.expectAt(j, End{v.id, v.info.LocalPortNum}, &v.way, repeated, then)
}

// expectAt calls then if a way still leads to e. Silence is a contradiction if mustAnswer is set.
func (s *sweep) expectAt(j *job, e End, to *way, mustAnswer bool, then func()) {
	var info smp.NodeInfo
	s.get(j, to, 0, &info, func(err error) {
		switch {
		case err == nil && s.is(e, &info):
			then()
		case err == nil || mustAnswer && faultOf(err) == Silent:
			s.contradiction(End{Node: e.Node}, to.route)
		default:
			s.failed(End{Node: e.Node}, to, err)
		}
	})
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
