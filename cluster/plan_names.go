package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// A planName is a node as a plan names it: a device, and a director's chip or a host's adapter.
type planName struct{ device, part string }

func newPlanName(device, part string) planName {
	return planName{strings.ToLower(tidy(device)), strings.ToLower(tidy(part))}
}

// ownName returns the name by which a topology plans a node.
func ownName(n *fabric.Node) planName {
	if n.Type == smp.Switch {
		return newPlanName(splitSwitchName(label(n)))
	}
	return newPlanName(label(n), "")
}

// A directory finds the nodes of a fabric by every name that a plan may use.
type directory struct {
	*fabric.Topology
	names  []string // of the switches
	byName map[planName][]fabric.NodeID
	byGUID map[mad.GUID][]fabric.NodeID
	// switches holds the name of each switch and director.
	switches map[string]bool
}

func newDirectory(t *fabric.Topology) *directory {
	d := &directory{t, switchNames(t), map[planName][]fabric.NodeID{}, map[mad.GUID][]fabric.NodeID{}, map[string]bool{}}
	for i := range t.Nodes {
		n, id := &t.Nodes[i], fabric.NodeID(i)
		d.byGUID[n.GUID] = append(d.byGUID[n.GUID], id)
		add := func(device, part string) {
			name := newPlanName(device, part)
			if ids := d.byName[name]; len(ids) == 0 || ids[len(ids)-1] != id {
				d.byName[name] = append(ids, id)
			}
			d.switches[name.device] = d.switches[name.device] || n.Type == smp.Switch
		}
		for _, text := range []string{label(n), n.Description} {
			add(text, "")
			if n.Type == smp.Switch {
				add(splitSwitchName(text))
				continue
			}
			host, adapter, _ := strings.Cut(tidy(text), " ")
			for _, host := range []string{host, n.HostName()} {
				add(host, text)
				add(host, adapter)
			}
		}
		if host := n.HostName(); host != "" {
			add(host, "")
		}
	}
	return d
}

// A planEnd is one end of a planned cable.
type planEnd struct {
	// End has the node absent if the fabric lacks it, and port 0 for any port of an adapter.
	fabric.End
	// missing names an absent node.
	missing string
}

const absent = -1

func (d *directory) endpoint(e planEnd) fabric.Endpoint {
	if e.Node == absent {
		return fabric.Endpoint{NodeDescription: e.missing, PortNum: e.Port}
	}
	return d.Endpoint(e.End)
}

// text names an end as briefly as a plan does.
func (d *directory) text(e planEnd) string {
	brief := fabric.Endpoint{NodeDescription: e.missing, PortNum: e.Port}
	if e.Node != absent {
		if brief.NodeDescription = cmp.Or(d.names[e.Node], label(&d.Nodes[e.Node])); len(d.byName[newPlanName(brief.NodeDescription, "")]) > 1 {
			brief.NodeGUID = d.Nodes[e.Node].GUID
		}
	}
	return brief.String()
}

// place returns an end on the one node in found, or on an absent node of that name.
func (d *directory) place(found []fabric.NodeID, name string, port mad.PortNum) (planEnd, error) {
	switch {
	case len(found) == 0:
		return planEnd{fabric.End{Node: absent, Port: port}, name}, nil
	case len(found) > 1:
		return planEnd{}, fmt.Errorf("%q fits %d nodes, such as %v and %v: give each a name of its own, as with a node-name map",
			name, len(found), d.Endpoint(fabric.End{Node: found[0]}), d.Endpoint(fabric.End{Node: found[1]}))
	case int(port) > d.Nodes[found[0]].NumPorts():
		return planEnd{}, fmt.Errorf("%q has no port %d", name, port)
	case d.Nodes[found[0]].NumPorts() == 1:
		port = 1
	}
	return planEnd{End: fabric.End{Node: found[0], Port: port}}, nil
}

// findCells finds the end that a CSV's device and port stand for.
func (d *directory) findCells(device, port string) (planEnd, error) {
	chip, num, numbered := parsePort(port)
	name, isSwitch := newPlanName(device, chip), d.switches[newPlanName(device, "").device]
	switch {
	case numbered && isSwitch && chip == "" && d.byName[name] == nil:
		return planEnd{}, fmt.Errorf(`%q is a director, whose ports are written like "Blade 16_Port 2/20", not %q`, device, port)
	case numbered:
		return d.place(d.byName[name], strings.TrimSpace(device+" "+chip), num)
	case isSwitch && d.byName[newPlanName(device, port)] == nil:
		return planEnd{}, fmt.Errorf(`%q is no port of the switch %q: write it like "Port 21"`, port, device)
	case strings.HasPrefix(strings.ToLower(port)+" ", name.device+" "):
		return d.place(d.byName[newPlanName(device, port)], port, 0)
	}
	return d.place(d.byName[newPlanName(device, port)], device+" "+port, 0)
}

// parsePort parses "21", "Port 21", or "Blade 16_Port 2/20", which is port 20 of the chip "L16/U2".
func parsePort(text string) (chip string, port mad.PortNum, ok bool) {
	c := &textio.Cursor{Rest: text}
	err := textio.Try(func() {
		if c.Accept("Blade") {
			blade := c.Number("blade", 99)
			c.Accept("_")
			c.Expect("Port")
			chip = fmt.Sprintf("L%02d/U%d", blade, c.Number("chip", 99))
			c.Expect("/")
		} else {
			c.Accept("Port")
		}
		port = c.PortNum()
	})
	return chip, port, err == nil && c.AtEnd() && port != 0
}

// findNodes returns, for each node of a planned topology, the nodes of the fabric that it may be, and its
// name. Where names cannot tell, as with factory descriptions, GUIDs do.
func (d *directory) findNodes(plan *fabric.Topology) (found [][]fabric.NodeID, names []string) {
	uses, planned := map[planName]int{}, map[mad.GUID]bool{}
	for i := range plan.Nodes {
		uses[ownName(&plan.Nodes[i])]++
		planned[plan.Nodes[i].GUID] = true
	}
	isUnnamed := func(n *fabric.Node) bool { return n.IsHost() && n.HostName() == "" }
	strangers := map[planName][]fabric.NodeID{} // the nodes of a name whose GUIDs are not planned
	for name := range uses {
		strangers[name] = slices.DeleteFunc(slices.Clone(d.byName[name]), func(id fabric.NodeID) bool { return planned[d.Nodes[id].GUID] })
	}
	for i := range plan.Nodes {
		n := &plan.Nodes[i]
		name, text := ownName(n), shortName(n)
		ids, sameGUID := d.byName[name], d.byGUID[n.GUID]
		isVague := uses[name] > 1 || isUnnamed(n)
		switch {
		case len(sameGUID) == 1 && (isVague || slices.Contains(ids, sameGUID[0]) || len(ids) == 0 && isUnnamed(&d.Nodes[sameGUID[0]])):
			ids = sameGUID
		case uses[name] > 1 && len(strangers[name]) < 2:
			ids, text = nil, fmt.Sprintf("%s (%v)", text, n.GUID)
		case isVague:
			ids = strangers[name]
		}
		found, names = append(found, ids), append(names, text)
	}
	return found, names
}

// isBuiltIn reports whether a link is inside a chassis, where nobody cables it.
func isBuiltIn(t *fabric.Topology, l fabric.Link) bool {
	a, b := &t.Nodes[l.A.Node], &t.Nodes[l.B.Node]
	aChassis, aChip := splitSwitchName(a.Description)
	bChassis, bChip := splitSwitchName(b.Description)
	isToSpineBoard := strings.HasPrefix(aChip, "S") || strings.HasPrefix(bChip, "S")
	return isAggregationNode(a) || isAggregationNode(b) || aChassis == bChassis && isToSpineBoard
}
