package fabric

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// ErrOnlyWay is wrapped by the error with which [Client.ChangePort] refuses to cut a part of the fabric off.
var ErrOnlyWay = errors.New("the cable is the only way")

// A PortAction is what [Client.ChangePort] does.
type PortAction string

// The actions.
const (
	// EnablePort lets a disabled port train again. It leaves any other alone.
	EnablePort PortAction = "enable"
	// DisablePort takes the link down until the port is enabled.
	DisablePort PortAction = "disable"
	// ResetPort takes the link down and has it train again. That is one request, so a job that is
	// interrupted cannot leave the port disabled.
	ResetPort PortAction = "reset"
)

// ChangePortConfig holds the options of [Client.ChangePort].
type ChangePortConfig struct {
	// Force allows what [ErrOnlyWay] would refuse.
	Force bool
	// Wait is how long to wait for the link to come up after an enable or reset; default 0. A link
	// that stays down is no error.
	Wait time.Duration
}

const (
	// linkPollInterval is how often a port is asked whether its link is up.
	linkPollInterval = 100 * time.Millisecond
	// maxEnables is how many Sets are sent to a port that stays disabled and does not answer them.
	maxEnables = 4
)

// ChangePort enables, disables or resets one port of a node, and returns the port as it reads back. The
// Peer is the other end of the cable, if the link was up before or is now. A nil cfg means the defaults.
//
// The target must be one node, and as certain as for [Client.ResolveForChange]. A disable or reset may cut off the
// one host on the cable, and no more. Otherwise the error wraps [ErrOnlyWay], and says what would be lost.
// So it does if nothing answers beyond a link that is up, and if the port itself could no longer be reached: to
// take an adapter off the fabric, disable the switch's end. A link that is not Active yet, as after a reset,
// cannot take the place of one that is.
//
// To know that costs a discovery, except for a switch that is given by directed route, if its port is to be
// enabled or leads to an adapter.
//
// A reset is sent once. If it is not answered and the port shows no sign of it, the error says so.
// An adapter's port that has no LID is given a free one, since it refuses a Set without.
//
// If a forced change was sent and the port no longer answers, the states are 0 and the error wraps [ErrPartial].
func (c *Client) ChangePort(ctx context.Context, target Target, port mad.PortNum, action PortAction, cfg *ChangePortConfig) (PortStatus, error) {
	if action != EnablePort && action != DisablePort && action != ResetPort {
		return PortStatus{}, fmt.Errorf("fabric: the action is %q; want %s, %s or %s", action, EnablePort, DisablePort, ResetPort)
	}
	p := &portChange{call: c.newCall(ctx), action: action}
	defer p.end()
	if cfg != nil {
		p.cfg = *cfg
	}
	if p.cfg.Wait < 0 {
		return PortStatus{}, errors.New("fabric: ChangePortConfig.Wait is negative")
	}
	err := p.plan(target, port)
	if err == nil {
		err = p.apply()
	}
	switch {
	case errors.Is(err, ErrPartial):
		return p.status, err
	case errors.Is(err, ErrOnlyWay):
		return PortStatus{}, fmt.Errorf("fabric: will not %s %s: %w", action, p.ends(), err)
	case p.status.At == Endpoint{}:
		return PortStatus{}, err
	case err != nil:
		return PortStatus{}, fmt.Errorf("fabric: %s of %s: %w", action, p.ends(), err)
	}
	return p.status, nil
}

// A portChange is one call of ChangePort.
type portChange struct {
	*call
	action PortAction
	cfg    ChangePortConfig

	status PortStatus
	route  smp.Route
	// spareLID is one that no port was seen to have.
	spareLID mad.LID
	// severs says that the route crosses the port's own cable.
	severs bool
	// leadsOut says that a route can go on through the port.
	leadsOut bool
}

func (p *portChange) ends() string {
	if p.status.Peer == (Endpoint{}) {
		return p.status.At.String()
	}
	return fmt.Sprintf("%v, cabled to %v", p.status.At, p.status.Peer)
}

// plan finds the port, its peer and a route. It changes nothing.
func (p *portChange) plan(target Target, port mad.PortNum) error {
	d, err := p.discoverEnough(target, port)
	if err != nil {
		return err
	}
	at, err := d.findCertain(target)
	if err != nil {
		return target.explain(err)
	}
	p.route, _ = d.DirectedRoutes(d.origin)(at)
	if at.Port = port; port == 0 || !d.has(at) {
		return fmt.Errorf("fabric: %s has the ports 1 to %d, and not %d", d.nodeText(at.Node), d.Nodes[at.Node].NumPorts(), port)
	}
	p.status, p.leadsOut, p.spareLID = PortStatus{At: d.Endpoint(at)}, d.leadsOn(d.origin, at), d.spareLID()
	peer := d.Port(at).Peer
	if peer.Port == 0 {
		return nil
	}
	p.status.Peer = d.Endpoint(peer)
	servedBefore := d.reachActive(d.origin)
	d.Port(at).Peer, d.Port(peer).Peer = End{}, End{}
	routeTo, served := d.DirectedRoutes(d.origin), d.reachActive(d.origin)
	if detour, ok := d.routeToNode(routeTo, at.Node); ok {
		p.route = detour
	} else {
		p.severs = p.action != EnablePort
	}
	var lost []End
	for i, n := range d.Nodes {
		isTheHost := NodeID(i) == peer.Node && n.Type == smp.CA
		if _, ok := d.routeToNode(routeTo, NodeID(i)); !isTheHost && (!ok || servedBefore.Reaches(i) && !served.Reaches(i)) {
			lost = append(lost, End{Node: NodeID(i)})
		}
	}
	switch {
	case at == d.origin || peer == d.origin:
		return p.refuse("from here into the fabric")
	case lost != nil:
		return p.refuse(fmt.Sprintf("from here to %s: %s", prose.Count(len(lost), "node"), d.list(lost, 10)))
	}
	return nil
}

// discoverEnough looks only around a switch if the rest of the fabric has no bearing on the change.
func (p *portChange) discoverEnough(target Target, port mad.PortNum) (*discovery, error) {
	if target.isDirected() {
		d, err := p.discover(scope{around: &target.Route})
		if err != nil {
			return nil, err
		}
		at, err := d.find(target)
		if at.Port = port; err != nil || !d.has(at) {
			return d, nil // plan says what is wrong
		}
		cable := d.Port(at)
		if d.Nodes[at.Node].Type == smp.Switch && (p.action == EnablePort || !cable.Linked() || d.Nodes[cable.Peer.Node].Type == smp.CA) {
			return d, nil
		}
	}
	return p.discover(scope{})
}

// refuse returns the error for a change that would cut something off, unless that is allowed.
func (p *portChange) refuse(whereTo string) error {
	if p.action == EnablePort || p.cfg.Force {
		return nil
	}
	return fmt.Errorf("%w %s", ErrOnlyWay, whereTo)
}

// routeToNode returns a route into a node by any of its ports, if there is one.
func (t *Topology) routeToNode(routeTo func(End) (smp.Route, bool), id NodeID) (smp.Route, bool) {
	for num := range t.Nodes[id].Ports {
		if route, ok := routeTo(End{id, mad.PortNum(num)}); ok {
			return route, true
		}
	}
	return smp.Route{}, false
}

// spareLID returns the lowest LID that no port has. A subnet manager may keep it, and a high one would
// lengthen every forwarding table.
func (t *Topology) spareLID() mad.LID {
	owners, _ := t.lidOwners(anyPort)
	for lid := mad.LID(1); ; lid++ {
		if _, taken := owners[lid]; !taken {
			return lid
		}
	}
}

func (p *portChange) apply() error {
	// The route may never have been used, and a cable may have moved.
	var node smp.NodeInfo
	if err := p.get(p.route, 0, &node); err != nil {
		return err
	}
	if node.NodeGUID != p.status.At.NodeGUID {
		return errMoved
	}
	if key, ok := p.keys[p.route]; ok { // so far it went by the neighbor
		p.keys[p.route] = p.client.key(MKeyQuery{PortGUID: node.PortGUID}, key)
	}
	var before smp.PortInfo
	if err := p.get(p.route, uint32(p.status.At.PortNum), &before); err != nil {
		return err
	}
	if p.action == EnablePort && before.PhysState != smp.PhysDisabled { // a Set would take its link down
		return p.readBack()
	}
	if carries(&before) && p.leadsOut && p.status.Peer == (Endpoint{}) { // a hung switch still forwards
		if err := p.refuse("to whatever is beyond it, which did not answer and may be more than one host"); err != nil {
			return err
		}
	}

	answer, err := p.set(before)
	unanswered := errors.Is(err, umad.ErrTimeout)
	switch {
	case err != nil && !unanswered:
		return err
	case err == nil && p.severs && p.action == DisablePort && answer.PhysState == smp.PhysDisabled:
		p.status.PhysState = answer.PhysState // its last word, sent while the link was still up
		return nil
	}
	switch readErr := p.readBack(); {
	case p.severs && faultOf(readErr) != Unreadable && readErr != nil && p.ctx.Err() == nil:
		return fmt.Errorf("%w: the %s was sent to %s, which can no longer be read from here", ErrPartial, p.action, p.ends())
	case readErr != nil:
		return fmt.Errorf("it was sent, but the port cannot be read back: %w", readErr)
	case (p.status.PhysState == smp.PhysDisabled) != (p.action == DisablePort):
		return errors.Join(fmt.Errorf("it had no effect: the port's physical state is %v", p.status.PhysState), err)
	case unanswered && p.action == ResetPort && p.severs:
		return fmt.Errorf("%w: the reset of %s was not answered, so it may not have happened", ErrPartial, p.ends())
	case unanswered && p.action == ResetPort:
		return fmt.Errorf("it was sent once, and may or may not have happened: %w", err)
	}
	return nil
}

// set sends the change, and returns the port's answer. Each Set of Polling takes the link down anew, so one
// that goes unanswered is repeated only if the port is seen to be disabled still.
func (p *portChange) set(before smp.PortInfo) (smp.PortInfo, error) {
	sm, err := p.smpTo(p.ctx, p.route)
	if err != nil {
		return smp.PortInfo{}, err
	}
	port, info := uint32(p.status.At.PortNum), before
	info.PortState, info.PhysState, info.ClientReregister = mad.PortNoChange, smp.PhysPolling, false
	// Some adapters refuse a Set with LID 0 or 0xffff, so ibportstate too puts in a valid one.
	for _, lid := range []*mad.LID{&info.LID, &info.MasterSMLID} {
		if !lid.IsUnicast() && p.status.At.NodeType != smp.Switch {
			*lid = p.spareLID
		}
	}
	if p.action == DisablePort {
		info.PhysState = smp.PhysDisabled
		return smp.Set(p.ctx, sm, p.route, port, info)
	}
	for try := 1; ; try++ {
		now, err := smp.Set(p.once(), sm, p.route, port, info)
		if !errors.Is(err, umad.ErrTimeout) || p.get(p.route, port, &now) != nil {
			return now, err
		}
		switch isDisabled := now.PhysState == smp.PhysDisabled; {
		case before.PhysState == smp.PhysDisabled && !isDisabled:
			return now, nil
		case !isDisabled || try == maxEnables:
			return now, err
		}
	}
}

// readBack waits for the link if it should come up, and fills in the status.
func (p *portChange) readBack() error {
	port := p.status.At.PortNum
	var info smp.PortInfo
	err := p.get(p.route, uint32(port), &info)
	isTraining := func() bool {
		return err == nil && !isUp(&info) && info.PhysState != smp.PhysDisabled || err != nil && p.severs
	}
	for deadline := time.Now().Add(p.cfg.Wait); p.action != DisablePort && isTraining() && time.Now().Before(deadline); {
		if err := p.pause(linkPollInterval); err != nil {
			return err
		}
		err = p.get(p.route, uint32(port), &info)
	}
	if err == nil && isUp(&info) {
		p.namePeer()
		p.status.Width, p.status.Speed, err = p.rateOf(p.route, port)
	}
	if err == nil {
		p.status.PortState, p.status.PhysState = info.PortState, info.PhysState
	}
	return err
}

// namePeer asks who is beyond a link that has just come up. If nobody says, the change still stands.
func (p *portChange) namePeer() {
	if p.status.Peer != (Endpoint{}) || !p.leadsOut {
		return
	}
	if peer, err := p.stopAt(p.route.Append(p.status.At.PortNum)); err == nil {
		p.status.Peer = peer.Endpoint
		p.status.Peer.PortNum = peer.info.LocalPortNum
	}
}
