package fabric

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// textReader reads the format of ibnetdiscover, with the additions of ibdiagnet and ibsim.
type textReader struct {
	*builder
	next    nextNode
	current NodeID // owns the port lines; -1 for none

	// As in ibsim, these carry over from node to node.
	vendor             mad.OUI
	device             uint16
	baseGUID, nextGUID [len(nodeWords)]mad.GUID // by type, for nodes whose id holds no GUID
	defaults           rateMasks
	module             string
	aliases            map[string]portRef

	// What shows that the file is wrapped or cut.
	lastRecord int // the last node or port line
	unclosed   int // the line of a format annotation that has had no end
	ratesGiven bool
	cutLine    int

	last      annotation // which may yet be continued
	startGUID mad.GUID   // of the port on which ibnetdiscover ran, if the file says
	timeouts  []Failure
}

// A nextNode is what id lines and annotations have said about the node whose line is to come.
type nextNode struct {
	idLine            int // the first
	systemGUID, port0 mad.GUID
	guidGiven         smp.NodeType
	description       *string
	name              string
}

// rateMasks are ibsim's masks of enabled widths and speeds.
type rateMasks struct{ width, speed, extSpeed uint64 }

func (m rateMasks) rate() rate {
	base, extended := mad.Speed(m.speed&0x7), mad.Speed(m.extSpeed&0xf)*mad.SpeedFDR
	return rate{mad.Width(m.width).Widest(), (base | extended).Fastest()}
}

func newTextReader(b *builder) *textReader {
	first := [...]mad.GUID{smp.CA: 0x100000, smp.Switch: 0x200000, smp.Router: 0x300000} // where ibsim starts counting
	return &textReader{builder: b, current: -1, baseGUID: first, nextGUID: first, aliases: map[string]portRef{}}
}

var (
	nodeKeywords = map[string]smp.NodeType{"switch": smp.Switch, "ca": smp.CA, "hca": smp.CA, "rt": smp.Router}
	guidKeywords = map[string]smp.NodeType{"switchguid": smp.Switch, "caguid": smp.CA, "hcaguids": smp.CA, "rtguid": smp.Router}
	// recordTail matches the end of a node or port line.
	recordTail = textio.Pattern(`(?i)(\blmc( )?\d+|\dx(.DR|FDR10))$`)
)

func (r *textReader) read(c *textio.Cursor) {
	if c.Accept("#") {
		r.comment(c)
		return
	}
	r.endAnnotation()
	alias := c.Accept("@")
	if probe := *c; probe.Accept("[") && probe.Digits() != "" && probe.Accept("]") && strings.ContainsAny(probe.Rest, `"“`) {
		r.portLine(c, alias)
		return
	}
	keyword := strings.ToLower(c.Span(unicode.IsLetter))
	switch typ := nodeKeywords[keyword]; {
	case typ != 0 && c.AtDigit() && (r.next.idLine != 0 || strings.ContainsAny(c.Rest, `"“`)):
		r.nodeLine(c, typ)
	case keyword == "include" && c.At(`"`):
		textio.Failf("include is never followed: put the text of that file in its place")
	case c.At("=") || c.At("+") && guidKeywords[keyword] != 0:
		r.setting(c, keyword)
	case r.lastRecord > 0 && r.in.Number == r.lastRecord+1 && recordTail().MatchString(r.in.Text):
		textio.Failf("this looks like the end of the line above: the file's long lines were wrapped")
	default:
		r.readTimeout(r.in.Text) // or else a heading, "do", or a terminal's noise
	}
}

func (r *textReader) comment(c *textio.Cursor) {
	if c.Accept("Initiated") && c.Accept("from") && c.Accept("node") && c.Word() != "" && c.Accept("port") {
		r.startGUID = parenGUID(c.Word())
	} else if c.Word() == annotationMark {
		r.readAnnotation(c)
	}
}

// setting reads an id line, or one of ibsim's variables. Any other name is noise.
func (r *textReader) setting(c *textio.Cursor, keyword string) {
	const maxModule = 64
	relative := c.Accept("+")
	c.Accept("=")
	typ, isID := guidKeywords[keyword], true
	switch keyword {
	case "vendid":
		r.vendor = mad.OUI(c.Number("vendor ID", 1<<24-1))
	case "devid":
		r.device = uint16(c.Number("device ID", 1<<16-1))
	case "sysimgguid":
		r.next.systemGUID = mad.GUID(c.Number("GUID", 1<<64-1))
	case "width":
		r.defaults.width, isID = c.Number("width mask", 0xff), false
	case "speed":
		r.defaults.speed, isID = c.Number("speed mask", 0xff), false
	case "extspeed":
		r.defaults.extSpeed, isID = c.Number("speed mask", 0xff), false
	case "module":
		if r.module, isID = c.Quoted(), false; len(r.module) > maxModule {
			textio.Failf("the module name is above the limit of %d bytes", maxModule)
		}
	default:
		if typ == 0 {
			return
		}
		guid := mad.GUID(c.Number("GUID", 1<<64-1))
		if relative {
			guid += r.baseGUID[typ]
		} else {
			r.baseGUID[typ] = guid
		}
		r.nextGUID[typ], r.next.guidGiven = guid, typ
		if c.Accept("(") {
			r.next.port0 = c.GUID()
			c.Expect(")")
		}
	}
	// Like ibsim, ignore what follows the value, unless it shows that the number is mistyped.
	taken := strings.TrimSuffix(r.in.Text, c.Rest)
	if strings.TrimRightFunc(taken, textio.IsBlank) == taken && restOfNumber().MatchString(c.Rest) {
		c.EndOfLine()
	}
	if isID {
		r.next.idLine, r.current = cmp.Or(r.next.idLine, r.in.Number), -1
	}
}

// restOfNumber matches what is left of a hex number that lacks its "0x", or has the letter O for a zero.
var restOfNumber = textio.Pattern(`(?i)^[a-fo][0-9a-fo]*\b`)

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
	if len(id) != 18 || id[:2] != nodeWords[typ].idPrefix {
		return 0, false
	}
	v, err := strconv.ParseUint(id[2:], 16, 64)
	return mad.GUID(v), err == nil
}

func (r *textReader) nodeLine(c *textio.Cursor, typ smp.NodeType) {
	next, ports, id := r.next, uint8(c.Number("port count", maxNodePorts)), r.qualify(c.Quoted())
	c.Span(func(r rune) bool { return r != '#' }) // ibsim ignores it
	n := Node{
		Type: typ, GUID: r.nextGUID[typ], SystemImageGUID: next.systemGUID, Description: id, Name: next.name,
		VendorID: r.vendor, DeviceID: r.device,
	}
	if c.Accept("#") {
		readDescription(c, &n)
	}
	if next.description != nil {
		n.Description = *next.description
	}
	// For a chip of a director, ibdiagnet writes switchguid=0xCHASSIS(NODE), and the id shows it.
	if guid, ok := guidInID(id, typ); ok && (next.guidGiven != typ || guid == next.port0 && guid != n.GUID && guid != 0) {
		n.GUID = guid
	} else if r.nextGUID[typ]++; typ != smp.Switch {
		r.nextGUID[typ] += mad.GUID(ports)
	}
	r.setFormat(formatText)
	r.current, r.next, r.lastRecord = r.addNode(r.in.Number, id, n, ports), nextNode{}, r.in.Number
	if typ == smp.Switch {
		switchTail(c, &r.t.Nodes[r.current], cmp.Or(next.port0, n.GUID))
	}
}

// readDescription reads what follows the "#" of a node line. Old versions of ibnetdiscover left out the quotes.
func readDescription(c *textio.Cursor, n *Node) {
	if c.Accept(`"`) {
		n.Description = c.UntilLast(`"`)
		return
	}
	end := len(c.Rest)
	if tail := unquotedTail().FindStringIndex(c.Rest); tail != nil {
		end = tail[0]
	}
	n.Description, c.Rest = cmp.Or(strings.TrimFunc(c.Rest[:end], textio.IsBlank), n.Description), c.Rest[end:]
}

var unquotedTail = textio.Pattern(`\b((base|enhanced) port 0 )?lid \d+( lmc \d+)?$`)

// switchTail reads what follows a switch's description, which is about its port 0.
func switchTail(c *textio.Cursor, n *Node, guid mad.GUID) {
	probe := *c
	if enhanced := probe.Accept("enhanced"); (enhanced || probe.Accept("base")) && (probe.AtEnd() || probe.At("p")) {
		*c, n.EnhancedPort0 = probe, enhanced
		c.Expect("port")
		c.Expect("0")
	}
	n.Ports[0].GUID = guid
	ownLID(c, &n.Ports[0])
}

func ownLID(c *textio.Cursor, p *Port) {
	if c.Accept("lid") {
		p.LID = c.LID()
	}
	if c.Accept("lmc") {
		p.LMC = uint8(c.Number("LMC", maxLMC))
	}
}

// portEnd reads "[n]", and then any "[ext n]" and parentheses. The last of those may hold the port's GUID.
func portEnd(c *textio.Cursor) (port mad.PortNum, guid mad.GUID) {
	c.Expect("[")
	port = c.PortNum()
	c.Expect("]")
	for {
		switch {
		case c.Accept("[ext"):
			c.Until("]")
		case !c.At("(scp)") && c.Accept("("):
			guid = parenGUID(c.Until(")"))
		default:
			return port, guid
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

func (r *textReader) portLine(c *textio.Cursor, declaresAlias bool) {
	if r.current < 0 {
		textio.Failf("a port line comes before its node's Switch, Ca or Rt line")
	}
	r.lastRecord = r.in.Number
	port, guid := portEnd(c)
	peer := c.Quoted()
	h := halfLink{line: r.in.Number, from: r.ref(End{r.current, port}), to: portRef{r.qualify(peer), 1}}
	if c.At("[") {
		h.to.port, h.toGUID = portEnd(c)
	}
	own, masks := Port{GUID: guid}, r.defaults
	typed, hasTyped := portTail(c, &masks, r.in.Open)
	noted, rated := portNote(c, &own, &masks)
	switch h.rate = masks.rate(); {
	case rated:
		h.rate, r.ratesGiven = noted, true
	case hasTyped:
		h.rate = typed
	case r.in.Open && r.ratesGiven:
		r.cutLine = r.in.Number
	}
	if e := r.find(h.line, h.from); r.t.Nodes[e.Node].Type != smp.Switch {
		*r.t.Port(e) = own
	}
	if !declaresAlias {
		r.addHalf(h)
		return
	}
	name := r.module + "@" + peer
	if _, taken := r.aliases[name]; taken || len(name) > maxText || len(r.aliases) >= r.ports {
		textio.Failf("alias %.80q is too long, is declared twice, or shares a port with another", name)
	}
	r.aliases[name] = h.from
}

// portOption takes one option, if one is next.
func portOption(c *textio.Cursor, m *rateMasks) bool {
	switch {
	case c.Accept("w="):
		m.width = c.Number("width mask", 0xff)
	case c.Accept("s="):
		m.speed = c.Number("speed mask", 0xff)
	case c.Accept("e="):
		m.extSpeed = c.Number("speed mask", 0xff)
	case c.Accept("v="):
		c.Number("VL capability", 0xff)
	case c.Accept("slot"):
		c.Digits()
	default:
		return c.Accept("(scp)")
	}
	return true
}

// portTail reads from a port line's peer up to its comment. It takes options and a rate, and like ibsim
// ignores other words, unless the file ends in one that could be the start of either.
func portTail(c *textio.Cursor, m *rateMasks, open bool) (r rate, rated bool) {
	for !c.AtEnd() && !c.At("#") {
		if portOption(c, m) {
			continue
		}
		word := c.Span(func(r rune) bool { return !textio.IsBlank(r) && r != '#' })
		if found, err := parseRate(word); err == nil {
			r, rated = found, true
		} else if open && c.AtEnd() && startOfRate().MatchString(word) {
			textio.Failf("the file ends in %.40q, with no line end: it is cut short", word)
		}
	}
	return r, rated
}

var startOfRate = textio.Pattern(`(?i)^([wse]|\d+(x\w*)?)$`)

// portNote reads the comment of a port line, which in a hand-typed file may be free text.
func portNote(c *textio.Cursor, own *Port, m *rateMasks) (r rate, rated bool) {
	if !c.Accept("#") {
		return r, false
	}
	if probe := *c; probe.Accept("lid") && probe.AtDigit() {
		ownLID(c, own)
	}
	generated := false
	if c.Accept(`"`) {
		c.UntilLast(`"`)
		if generated = c.Accept("lid"); generated {
			c.LID()
		}
	}
	for !c.AtEnd() {
		if portOption(c, m) {
			continue
		}
		word := c.Word()
		if _, isWidth := valueNamed(allWidths, word, unknownWidth); isWidth {
			word += c.Word()
		}
		if found, err := parseRate(word); err == nil {
			r, rated = found, true
		} else if generated && !rated {
			textio.Check(err)
		}
	}
	return r, rated
}

// resolveAliases completes the cables that lead to an alias, which only one end lists.
func (r *textReader) resolveAliases() {
	for i, h := range r.halves {
		if to, ok := r.aliases[h.to.id]; ok {
			r.halves[i].to = to
			r.halves = append(r.halves, halfLink{line: h.line, from: to, to: h.from})
		}
	}
	r.endAnnotation()
}

func (r *textReader) checkEnd() {
	switch {
	case r.next.idLine != 0:
		failAt(r.next.idLine, "the record that starts here has no Switch, Ca or Rt line: the file is cut short")
	case r.cutLine != 0:
		failAt(r.cutLine, "the last line has no width and speed and no line end: the file is cut short")
	}
	r.checkClosed()
}
