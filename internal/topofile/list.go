package topofile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// listReader reads the .lst of ibdiagnet and OpenSM, in which a row is a cable:
//
//	{ CA Ports:01 SystemGUID:… NodeGUID:… PortGUID:… VenID:… DevID:… Rev:… {text} LID:0002 PN:01 } { SW … } PHY=4x LOG=ACT SPD=25
//
// All numbers are hex. OpenSM lists each cable from both ends, and ibdiagnet from one.
type listReader struct {
	*draft
	cables map[[2]End]*listedCable // by the ends, in the order of the first row
	twice  bool                    // some cable is listed from both ends
	order  []*listedCable
}

type listedCable struct {
	half     int // index in halves, of the first of two
	bothEnds bool
}

func newListReader(d *draft) *listReader {
	return &listReader{draft: d, cables: map[[2]End]*listedCable{}}
}

var (
	listTypes  = map[string]smp.NodeType{"SW": smp.Switch, "CA": smp.CA, "RT": smp.Router}
	listStates = map[string]mad.PortState{"ACT": mad.PortActive, "ARM": mad.PortArmed, "INI": mad.PortInit, "DWN": mad.PortDown}
	// listSpeeds are in Gb/s a lane.
	listSpeeds = map[string]mad.Speed{
		"2.5": mad.SpeedSDR, "5": mad.SpeedDDR, "10": mad.SpeedQDR, "FDR10": mad.SpeedFDR10, "14": mad.SpeedFDR,
		"25": mad.SpeedEDR, "50": mad.SpeedHDR, "100": mad.SpeedNDR, "200": mad.SpeedXDR, "??": 0,
	}
)

func listType(c *cursor) smp.NodeType {
	c.expect("{")
	return listTypes[strings.TrimSuffix(strings.ToUpper(c.word()), "-SM")]
}

func isListRow(s string) bool {
	if s[0] != '{' {
		return false
	}
	c := &cursor{rest: s}
	return listType(c) != 0 && (c.atEnd() || c.at("P"))
}

func (r *listReader) read(l line) error {
	c := &cursor{rest: l.text}
	var ends [2]End
	for i := range ends {
		var err error
		if ends[i], err = r.readEnd(l.number, c); err != nil {
			return err
		}
	}
	rate, state := readListedLink(c, l.open)
	if c.err != nil {
		return c.err
	}
	r.t.port(ends[0]).State = state
	if back := r.cables[[2]End{ends[1], ends[0]}]; back != nil && !back.bothEnds {
		back.bothEnds, r.twice, r.halves[back.half+1].rate = true, true, rate
		return nil
	}
	r.t.port(ends[1]).State = state
	cable := &listedCable{half: len(r.halves)}
	r.cables[ends], r.order = cable, append(r.order, cable)
	return r.addCable(halfLink{line: l.number, from: r.ref(ends[0]), to: r.ref(ends[1]), rate: rate})
}

// readEnd takes one end of a cable, and declares its node if that is new.
func (r *listReader) readEnd(line int, c *cursor) (End, error) {
	field := func(name string, limit uint64) uint64 {
		c.expect(name + ":")
		return c.hex(name, limit)
	}
	before := *c
	n := Node{Type: listType(c)}
	if n.Type == 0 && c.err == nil {
		*c = before
		c.want(`"{" and SW, CA or Rt`)
	}
	ports := int(field("Ports", MaxNodePorts))
	n.SystemImageGUID, n.GUID = mad.GUID(field("SystemGUID", 1<<64-1)), mad.GUID(field("NodeGUID", 1<<64-1))
	guid := mad.GUID(field("PortGUID", 1<<64-1))
	n.VendorID = mad.OUI(field("VenID", 1<<24-1))
	device := field("DevID", 1<<32-1)
	n.DeviceID = uint16(device | device>>16) // OpenSM swaps the second end's as if it had 32 bits
	field("Rev", 1<<32-1)
	c.expect("{")
	n.Description = c.until("} LID:")
	lid, num := mad.LID(c.hex("LID", 0xffff)), mad.PortNum(field("PN", MaxNodePorts))
	if c.expect("}"); c.err != nil {
		return End{}, c.err
	}

	id := n.id()
	node, known := r.ids[id]
	if !known {
		if _, err := r.addNode(line, id, n, ports); err != nil {
			return End{}, err
		}
	} else if first := &r.t.Nodes[node]; first.numPorts() != ports || first.Description != n.Description {
		return End{}, fmt.Errorf("line %d gives node %v another description or number of ports", r.nodes[node].line, n.GUID)
	}
	e, err := r.find(line, portRef{id, num})
	if err != nil {
		return End{}, err
	}
	p := r.t.endPort(e)
	if p.GUID = cmp.Or(p.GUID, guid); guid != 0 && guid != p.GUID {
		return End{}, fmt.Errorf("an earlier line gives this port of node %v the GUID %v, not %v", n.GUID, p.GUID, guid)
	}
	if p.LID = cmp.Or(p.LID, lid); lid != 0 && lid != p.LID {
		return End{}, fmt.Errorf("an earlier line gives this port of node %v the LID %v, not %v", n.GUID, p.LID, lid)
	}
	return e, nil
}

// readListedLink takes what follows the ends. open says that no line end follows.
func readListedLink(c *cursor, open bool) (Rate, mad.PortState) {
	value := func(name string) string {
		if c.expect(name + "="); c.atEnd() {
			c.want("the value of " + name)
		}
		return strings.ToUpper(c.word())
	}
	widthText, stateText, speedText := value("PHY"), value("LOG"), value("SPD")
	width, widthOK := byName(widths, widthText, unknownWidth)
	state, stateOK := listStates[stateText]
	speed, speedOK := listSpeeds[speedText]
	switch {
	case !widthOK || !stateOK || !speedOK:
		c.fail(fmt.Errorf("the width %.20q, state %.20q or speed %.20q is unknown, or the line is cut short", widthText, stateText, speedText))
	case open && c.atEnd() && (speedText == "5" || speedText == "10"):
		c.fail(errors.New("the last line has no line end, so its speed may be cut short from 50 or 100"))
	}
	return Rate{width, speed}, state
}

// checkWhole finds a cut in a file that lists cables from both ends. In any other, a cut between rows cannot be seen.
func (r *listReader) checkWhole() error {
	for _, cable := range r.order {
		if h := r.halves[cable.half]; r.twice && !cable.bothEnds {
			return errorAt(h.line, "%v is cabled to %v, which does not list the cable as others do: the file is cut short or incomplete", h.from, h.to)
		}
	}
	return nil
}
