package topofile

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// textReader reads the format of ibnetdiscover, with the additions of ibdiagnet and ibsim.
type textReader struct {
	*draft
	notes annotations

	// What id lines have said about the next node. As in ibsim, vendor and device carry over.
	vendor              mad.OUI
	device              uint16
	systemGUID, port0   mad.GUID
	guidGiven           smp.NodeType
	idLine              int                       // the first id line that no node has followed yet
	baseGUID, nextGUID  map[smp.NodeType]mad.GUID // for nodes whose id holds no GUID
	current             NodeID                    // owns the port lines; -1 for none
	lastRecord, cutLine int
	ratesGiven          bool
	defaults            rateMasks
	module              string
	aliases             map[string]portRef
}

// rateMasks are ibsim's masks of enabled widths and speeds.
type rateMasks struct{ width, speed, extSpeed uint64 }

func (m rateMasks) rate() Rate {
	base, extended := mad.Speed(m.speed&0x7), mad.Speed(m.extSpeed&0xf)*mad.SpeedFDR
	return Rate{mad.Width(m.width).Widest(), (base | extended).Fastest()}
}

func newTextReader(d *draft) *textReader {
	first := func() map[smp.NodeType]mad.GUID { // where ibsim starts counting
		return map[smp.NodeType]mad.GUID{smp.CA: 0x100000, smp.Switch: 0x200000, smp.Router: 0x300000}
	}
	return &textReader{draft: d, current: -1, baseGUID: first(), nextGUID: first(), aliases: map[string]portRef{}}
}

var (
	nodeKeywords = map[string]smp.NodeType{"switch": smp.Switch, "ca": smp.CA, "hca": smp.CA, "rt": smp.Router}
	guidKeywords = map[string]smp.NodeType{"switchguid": smp.Switch, "caguid": smp.CA, "hcaguids": smp.CA, "rtguid": smp.Router}
	// recordTail matches the end of a node or port line.
	recordTail = pattern(`(?i)(\blmc\s*\d+|\dx(.DR|FDR10))$`)
)

func (r *textReader) read(l line) error {
	c := &cursor{rest: l.text}
	if c.accept("#") {
		return r.notes.read(l.number, c, r.draft)
	}
	if err := r.notes.flush(r.draft); err != nil {
		return err
	}
	alias := c.accept("@")
	if probe := *c; probe.accept("[") && probe.span(isDigit) != "" && probe.accept("]") && strings.ContainsAny(probe.rest, `"“`) {
		r.lastRecord = l.number
		return r.portLine(l, c, alias)
	}
	keyword := strings.ToLower(c.span(unicode.IsLetter))
	switch typ := nodeKeywords[keyword]; {
	case typ != 0 && c.atDigit() && (r.idLine != 0 || strings.ContainsAny(c.rest, `"“`)):
		r.lastRecord = l.number
		return r.nodeLine(l, c, typ)
	case keyword == "include" && c.at(`"`):
		return errors.New("include is never followed: put the text of that file in its place")
	case c.at("=") || c.at("+") && guidKeywords[keyword] != 0:
		r.setting(l, c, keyword)
		return c.err
	case r.lastRecord > 0 && l.number == r.lastRecord+1 && recordTail().MatchString(l.text):
		return errors.New("this looks like the end of the line above: the file's long lines were wrapped")
	}
	return nil // a heading, "do", or a terminal's noise
}

// setting reads an id line, or one of ibsim's variables. Any other name is noise.
func (r *textReader) setting(l line, c *cursor, keyword string) {
	relative := c.accept("+")
	c.accept("=")
	typ, isID := guidKeywords[keyword], true
	switch keyword {
	case "vendid":
		r.vendor = mad.OUI(c.number("vendor ID", 1<<24-1))
	case "devid":
		r.device = uint16(c.number("device ID", 1<<16-1))
	case "sysimgguid":
		r.systemGUID = mad.GUID(c.number("GUID", 1<<64-1))
	case "width":
		r.defaults.width, isID = c.number("width mask", 0xff), false
	case "speed":
		r.defaults.speed, isID = c.number("speed mask", 0xff), false
	case "extspeed":
		r.defaults.extSpeed, isID = c.number("speed mask", 0xff), false
	case "module":
		c.expect(`"`)
		if r.module, isID = c.until(`"`), false; len(r.module) > maxModule {
			c.fail(fmt.Errorf("the module name is above the limit of %d bytes", maxModule))
		}
	default:
		if typ == 0 {
			return
		}
		guid := mad.GUID(c.number("GUID", 1<<64-1))
		if relative {
			guid += r.baseGUID[typ]
		} else {
			r.baseGUID[typ] = guid
		}
		r.nextGUID[typ], r.guidGiven = guid, typ
		if c.accept("(") {
			r.port0 = c.guid()
			c.expect(")")
		}
	}
	// Like ibsim, ignore what follows the value, unless it shows that the number is mistyped.
	if taken := strings.TrimSuffix(l.text, c.rest); strings.TrimRightFunc(taken, IsBlank) == taken && strings.IndexFunc(c.rest, unicode.IsLetter) == 0 {
		c.endOfLine()
	}
	if isID {
		r.idLine, r.current = cmp.Or(r.idLine, l.number), -1
	}
}

const maxModule = 64

// qualify gives an id or alias the prefix that ibsim's "module" sets.
func (r *textReader) qualify(id string) string {
	switch {
	case r.module == "":
		return id
	case strings.HasPrefix(id, "@"):
		return r.module + id
	case strings.ContainsAny(id, "#@"):
		return id
	}
	return r.module + "#" + id
}

// guidInID returns the GUID in an id that ibnetdiscover made.
func guidInID(id string, typ smp.NodeType) (mad.GUID, bool) {
	if len(id) != 18 || id[0] != IDPrefix(typ) || id[1] != '-' {
		return 0, false
	}
	v, err := strconv.ParseUint(id[2:], 16, 64)
	return mad.GUID(v), err == nil
}

func (r *textReader) nodeLine(l line, c *cursor, typ smp.NodeType) error {
	ports := c.number("port count", MaxNodePorts)
	c.expect(`"`)
	id := r.qualify(c.until(`"`))
	c.span(func(r rune) bool { return r != '#' }) // ibsim ignores it
	n := Node{Type: typ, Description: id, VendorID: r.vendor, DeviceID: r.device, SystemImageGUID: r.systemGUID}
	var port0 Port
	if c.accept("#") {
		description(c, &n)
		if typ == smp.Switch {
			port0 = switchTail(c, &n)
		}
	}
	if c.err != nil {
		return c.err
	}

	n.GUID = r.nextGUID[typ]
	if guid, ok := guidInID(id, typ); ok && r.guidGiven != typ {
		n.GUID = guid
	} else if r.nextGUID[typ]++; typ != smp.Switch {
		r.nextGUID[typ] += mad.GUID(ports)
	}
	r.notes.apply(&n)
	node, err := r.addNode(l.number, id, n, int(ports))
	if err != nil {
		return err
	}
	if typ == smp.Switch {
		port0.GUID = cmp.Or(r.port0, n.GUID)
		r.t.Nodes[node].Ports[0] = port0
	}
	r.current, r.idLine, r.systemGUID, r.port0, r.guidGiven = node, 0, 0, 0, 0
	return nil
}

// description reads what follows the "#" of a node line. Old versions of ibnetdiscover left out the quotes.
func description(c *cursor, n *Node) {
	if c.accept(`"`) {
		n.Description = c.untilLast(`"`)
		return
	}
	end := len(c.rest)
	if tail := unquotedTail().FindStringIndex(c.rest); tail != nil {
		end = tail[0]
	}
	n.Description, c.rest = cmp.Or(strings.TrimFunc(c.rest[:end], IsBlank), n.Description), c.rest[end:]
}

var unquotedTail = pattern(`\b((base|enhanced)\s+port\s+0\s+)?lid\s+\d+(\s+lmc\s+\d+)?$`)

func switchTail(c *cursor, n *Node) (port0 Port) {
	probe := *c
	if enhanced := probe.accept("enhanced"); (enhanced || probe.accept("base")) && (probe.atEnd() || probe.at("p")) {
		*c, n.EnhancedPort0 = probe, enhanced
		c.expect("port")
		c.expect("0")
	}
	ownLID(c, &port0)
	return port0
}

func ownLID(c *cursor, p *Port) {
	if c.accept("lid") {
		p.LID = c.lid()
	}
	if c.accept("lmc") {
		p.LMC = uint8(c.number("LMC", MaxLMC))
	}
}

// portEnd reads "[n]", and then any "[ext n]" and parentheses. It returns the last parenthesis.
func portEnd(c *cursor) (port mad.PortNum, last string) {
	c.expect("[")
	port = c.portNum()
	c.expect("]")
	for {
		switch {
		case c.accept("[ext"):
			c.until("]")
		case !c.at("(scp)") && c.accept("("):
			last = c.until(")")
		default:
			return port, last
		}
	}
}

// parenGUID returns the port GUID in a parenthesis, or 0 if it holds a port label such as "1" or "1/1/1".
func parenGUID(s string) mad.GUID {
	const longestNumericLabel = 3
	if len(s) <= longestNumericLabel {
		return 0
	}
	guid, _ := mad.ParseGUID(strings.TrimSpace(s))
	return guid
}

func (r *textReader) portLine(l line, c *cursor, declaresAlias bool) error {
	if r.current < 0 {
		return errors.New("a port line comes before its node's Switch, Ca or Rt line")
	}
	port, paren := portEnd(c)
	c.expect(`"`)
	peer := c.until(`"`)
	h := halfLink{line: l.number, from: r.ref(End{r.current, port}), to: portRef{r.qualify(peer), 1}}
	if c.at("[") {
		var peerParen string
		h.to.port, peerParen = portEnd(c)
		h.toGUID = parenGUID(peerParen)
	}
	masks := r.defaults
	typed, hasTyped := portTail(c, &masks, l.open)
	own := Port{GUID: parenGUID(paren)}
	noted, rated := portNote(c, &own, &masks)
	switch h.rate = masks.rate(); {
	case c.err != nil:
		return c.err
	case rated:
		h.rate, r.ratesGiven = noted, true
	case hasTyped:
		h.rate = typed
	case l.open && r.ratesGiven:
		r.cutLine = l.number
	}

	e, err := r.find(l.number, h.from)
	if err != nil {
		return err
	}
	if r.t.Nodes[e.Node].Type != smp.Switch {
		*r.t.port(e) = own
	}
	if !declaresAlias {
		return r.addHalf(h)
	}
	name := r.module + "@" + peer
	if _, taken := r.aliases[name]; taken || len(name) > MaxText || len(r.aliases) >= r.ports {
		return fmt.Errorf("alias %.80q is too long, is declared twice, or shares a port with another", name)
	}
	r.aliases[name] = h.from
	return nil
}

// portOption takes one option, if one is next.
func portOption(c *cursor, m *rateMasks) bool {
	switch {
	case c.accept("w="):
		m.width = c.number("width mask", 0xff)
	case c.accept("s="):
		m.speed = c.number("speed mask", 0xff)
	case c.accept("e="):
		m.extSpeed = c.number("speed mask", 0xff)
	case c.accept("v="):
		c.number("VL capability", 0xff)
	case c.at("slot"):
		c.accept("slot")
		c.span(isDigit)
	default:
		return c.accept("(scp)")
	}
	return true
}

// portTail reads from a port line's peer up to its comment. It takes options and a rate, and like ibsim
// ignores other words, unless the file ends in one that could be the start of either.
func portTail(c *cursor, m *rateMasks, open bool) (r Rate, rated bool) {
	for !c.atEnd() && !c.at("#") {
		if portOption(c, m) {
			continue
		}
		word := c.span(func(r rune) bool { return !IsBlank(r) && r != '#' })
		if found, err := parseRate(word); err == nil {
			r, rated = found, true
		} else if open && c.atEnd() && startOfRate().MatchString(word) {
			c.fail(fmt.Errorf("the file ends in %.40q, with no line end: it is cut short", word))
		}
	}
	return r, rated
}

var startOfRate = pattern(`(?i)^([wse]|\d+(x\w*)?)$`)

// portNote reads the comment of a port line, which in a hand-typed file may be free text.
func portNote(c *cursor, own *Port, m *rateMasks) (r Rate, rated bool) {
	if !c.accept("#") {
		return r, false
	}
	if probe := *c; probe.accept("lid") && probe.atDigit() {
		ownLID(c, own)
	}
	generated := false
	if c.accept(`"`) {
		c.untilLast(`"`)
		if generated = c.accept("lid"); generated {
			c.lid()
		}
	}
	for !c.atEnd() {
		if portOption(c, m) {
			continue
		}
		word := c.word()
		if _, isWidth := byName(widths, word, unknownWidth); isWidth {
			word += c.word()
		}
		if found, err := parseRate(word); err == nil {
			r, rated = found, true
		} else if generated && !rated {
			c.fail(err)
		}
	}
	return r, rated
}

// resolveAliases completes the cables that lead to an alias, which only one end lists.
func (r *textReader) resolveAliases() error {
	for i, h := range r.halves {
		if to, ok := r.aliases[h.to.id]; ok {
			r.halves[i].to = to
			r.halves = append(r.halves, halfLink{line: h.line, from: to, to: h.from})
		}
	}
	return r.notes.flush(r.draft)
}

func (r *textReader) checkEnd() error {
	switch {
	case r.idLine != 0:
		return errorAt(r.idLine, "the record that starts here has no Switch, Ca or Rt line: the file is cut short")
	case r.cutLine != 0:
		return errorAt(r.cutLine, "the last line has no width and speed and no line end: the file is cut short")
	}
	return r.notes.checkEnd()
}
