package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/prose"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// find returns the addressed port that a target stands for. It sends nothing, so a LID is found even
// while the forwarding tables are wrong.
func (d *discovery) find(target Target) (at End, err error) {
	route := target.route()
	if lid, byLID := route.LID(); target.needsDiscovery() {
		at, err = d.findNamed(target)
	} else if err = route.Validate(); err == nil && byLID {
		at, err = d.theOne(target, d.endPortsWhere(func(e End) bool { return d.Port(e).answersTo(lid) }))
	} else {
		at = d.origin
	}
	if err == nil {
		at, err = d.findBeyond(at, route.Ports())
	}
	if err != nil {
		return End{}, cmp.Or(d.localLinkDown(d.origin), err)
	}
	return at, nil
}

// findCertain is find for a change, which must not hit a node that merely has the name or LID of the one
// that was meant. That one may be the very node that discovery could not read.
func (d *discovery) findCertain(target Target) (End, error) {
	at, err := d.find(target)
	_, byLID := target.route().LID()
	if i := slices.IndexFunc(d.Failures, Failure.mayHide); err == nil && i >= 0 && (target.Name != "" || byLID) {
		return End{}, fmt.Errorf("%w: discovery failed at %v (%v), which may hide another; if you mean %s, give its GUID",
			ErrAmbiguous, d.Endpoint(d.Failures[i].At), d.Failures[i].Fault, d.nodeText(at.Node))
	}
	return at, err
}

// mayHide reports whether a node may have gone unseen, or unnamed, because of f.
func (f Failure) mayHide() bool { return f.Fault != DuplicateGUID || f.At.Port != 0 }

func (d *discovery) findNamed(target Target) (End, error) {
	found := d.hostPorts(target.Name)
	if len(found) > 1 {
		return End{}, fmt.Errorf("%w: it is a host with %d ports; name one of its adapters: %s", ErrAmbiguous, len(found), d.list(found, 100))
	} else if found == nil {
		found = d.portsNamed(target)
	}
	at, err := d.theOne(target, found)
	if err != nil {
		return End{}, err
	}
	if info := d.visits[at.Node].ports[at.Port].info; info != nil && !target.isIn(info.GIDPrefix) {
		return End{}, fmt.Errorf("%w: the port with that GUID has the GID %v", ErrNotFound, mad.NewGID(info.GIDPrefix, target.guid()))
	}
	return at, nil
}

func (p *Port) answersTo(lid mad.LID) bool {
	return p.LID.IsUnicast() && lid >= p.LID && int(lid-p.LID) < 1<<p.LMC
}

// findBeyond returns the addressed port at the end of a directed route from at.
func (t *Topology) findBeyond(at End, ports []mad.PortNum) (End, error) {
	for hop, port := range ports {
		out := End{at.Node, port}
		if t.Nodes[at.Node].Type != smp.Switch && (hop > 0 || out != at) {
			return End{}, fmt.Errorf("%w: a route cannot lead on through %s", ErrNotFound, t.endText(out))
		}
		if !t.has(out) || !t.Port(out).Linked() {
			return End{}, fmt.Errorf("%w: nothing answers beyond %s", ErrNotFound, t.endText(out))
		}
		at = t.Port(out).Peer
	}
	return t.addressed(at), nil
}

// portsNamed lists a port for each node that has the target's name or GUID, or a port with that GUID.
func (t *Topology) portsNamed(target Target) (found []End) {
	name, guid := target.Name, target.guid()
	for i, n := range t.Nodes {
		if num := slices.IndexFunc(n.Ports, func(p Port) bool { return guid != 0 && p.GUID == guid }); num >= 0 {
			found = append(found, End{NodeID(i), mad.PortNum(num)})
		} else if name != "" && (n.Description == name || n.Name == name) || name == "" && target.GUID != 0 && n.GUID == target.GUID {
			found = append(found, t.portToAsk(NodeID(i), nil))
		}
	}
	return found
}

// theOne returns the only port that was found for a target.
func (t *Topology) theOne(target Target, found []End) (End, error) {
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return End{}, fmt.Errorf("%w: it fits several nodes: %s", ErrAmbiguous, t.list(found, 100))
	}
	var hint string
	for i, n := range t.Nodes {
		if target.Name != "" && strings.Contains(strings.ToLower(n.Description+"\x00"+n.Name), strings.ToLower(target.Name)) {
			found = append(found, End{Node: NodeID(i)})
		}
	}
	if found != nil {
		hint = "; similar: " + t.list(found, 5)
	}
	if len(t.Failures) > 0 {
		hint += fmt.Sprintf("; discovery had %s, so it may be in the part that was not read", prose.Count(len(t.Failures), "failure"))
	}
	return End{}, fmt.Errorf("%w%s", ErrNotFound, hint)
}

func (t *Topology) list(ends []End, most int) string {
	var texts []string
	for _, e := range ends[:min(len(ends), most)] {
		texts = append(texts, t.nodeText(e.Node))
	}
	if len(ends) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(ends)-most))
	}
	return strings.Join(texts, ", ")
}
