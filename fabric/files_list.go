package fabric

import (
	"cmp"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// listReader reads the .lst of ibdiagnet and OpenSM, in which a row is a cable:
//
//	{ CA Ports:01 SystemGUID:… NodeGUID:… PortGUID:… VenID:… DevID:… Rev:… {text} LID:0002 PN:01 } { SW … } PHY=4x LOG=ACT SPD=25
//
// All numbers are hex. OpenSM lists each cable from both ends, and ibdiagnet from one. Only in the first kind can a
// cut between rows be seen.
type listReader struct {
	*builder
	twice      bool // some cable is listed from both ends
	speedsSeen bool // some row has SPD=, which older versions do not write
}

var (
	typeCodes  = map[string]smp.NodeType{"SW": smp.Switch, "CA": smp.CA, "RT": smp.Router}
	listStates = map[string]mad.PortState{"ACT": mad.PortActive, "ARM": mad.PortArmed, "INI": mad.PortInit, "DWN": mad.PortDown}
	// listSpeeds are in Gb/s a lane.
	listSpeeds = map[string]mad.Speed{
		"2.5": mad.SpeedSDR, "5": mad.SpeedDDR, "10": mad.SpeedQDR, "FDR10": mad.SpeedFDR10, "14": mad.SpeedFDR,
		"25": mad.SpeedEDR, "50": mad.SpeedHDR, "100": mad.SpeedNDR, "200": mad.SpeedXDR, "??": 0,
	}
)

// listType takes the start of an end, or returns 0.
func listType(c *textio.Cursor) smp.NodeType {
	if !c.Accept("{") {
		return 0
	}
	return typeCodes[strings.TrimSuffix(strings.ToUpper(c.Word()), "-SM")]
}

func isListRow(c textio.Cursor) bool { return listType(&c) != 0 && (c.AtEnd() || c.At("P")) }

func (r *listReader) read(c *textio.Cursor) {
	r.setFormat(formatList)
	from, to := r.readEnd(c), r.readEnd(c)
	rate, state := r.readLink(c)
	here, there := r.t.Port(from), r.t.Port(to)
	r.twice = r.twice || here.State != 0 // an earlier row has named this end
	here.State, there.State = state, cmp.Or(there.State, state)
	r.addHalf(halfLink{line: r.in.Number, from: r.ref(from), to: r.ref(to), rate: rate})
}

// readEnd takes one end of a cable, and declares its node if that is new.
func (r *listReader) readEnd(c *textio.Cursor) End {
	field := func(name string, limit uint64) uint64 {
		c.Expect(name + ":")
		return c.Hex(name, limit)
	}
	before := *c
	n := Node{Type: listType(c)}
	if n.Type == 0 {
		before.Want(`"{" and SW, CA or Rt`)
	}
	ports := uint8(field("Ports", maxNodePorts))
	n.SystemImageGUID, n.GUID = mad.GUID(field("SystemGUID", 1<<64-1)), mad.GUID(field("NodeGUID", 1<<64-1))
	guid := mad.GUID(field("PortGUID", 1<<64-1))
	n.VendorID = mad.OUI(field("VenID", 1<<24-1))
	device := field("DevID", 1<<32-1)
	n.DeviceID = uint16(device | device>>16) // OpenSM swaps the second end's as if it had 32 bits
	field("Rev", 1<<32-1)
	c.Expect("{")
	n.Description = c.Until("} LID:")
	lid, num := mad.LID(c.Hex("LID", 0xffff)), mad.PortNum(field("PN", maxNodePorts))
	c.Expect("}")

	id := n.fileID()
	if node, known := r.ids[id]; !known {
		r.addNode(r.in.Number, id, n, ports)
	} else if first := &r.t.Nodes[node]; first.NumPorts() != int(ports) || first.Description != n.Description {
		textio.Failf("line %d gives node %v another description or number of ports", r.nodes[node].line, n.GUID)
	}
	e := r.find(r.in.Number, portRef{id, num})
	p := r.t.EndPort(e)
	if p.GUID = cmp.Or(p.GUID, guid); guid != 0 && guid != p.GUID {
		textio.Failf("an earlier line gives this port of node %v the GUID %v, not %v", n.GUID, p.GUID, guid)
	}
	if p.LID = cmp.Or(p.LID, lid); lid != 0 && lid != p.LID {
		textio.Failf("an earlier line gives this port of node %v the LID %v, not %v", n.GUID, p.LID, lid)
	}
	return e
}

// readLink takes what follows the ends.
func (r *listReader) readLink(c *textio.Cursor) (rate, mad.PortState) {
	value := func(name string) string {
		if c.Expect(name + "="); c.AtEnd() {
			c.Want("the value of " + name)
		}
		return strings.ToUpper(c.Word())
	}
	widthText, stateText, speedText := value("PHY"), value("LOG"), "??"
	// A lone row that ends here without a line end is more likely cut than old.
	if r.speedsSeen = r.speedsSeen || !c.AtEnd() || r.in.Open && len(r.halves) == 0; r.speedsSeen {
		speedText = value("SPD")
	}
	width, widthOK := valueNamed(allWidths, widthText, unknownWidth)
	state, stateOK := listStates[stateText]
	speed, speedOK := listSpeeds[speedText]
	switch {
	case !widthOK || !stateOK || !speedOK:
		textio.Failf("the width %.20q, state %.20q or speed %.20q is unknown, or the line is cut short", widthText, stateText, speedText)
	case r.in.Open && c.AtEnd() && (speedText == "5" || speedText == "10"):
		textio.Failf("the last line has no line end, so its speed may be cut short from 50 or 100")
	}
	return rate{width, speed}, state
}
