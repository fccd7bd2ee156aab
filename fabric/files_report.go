package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// reportReader reads the ports report of "ibnetdiscover -p": one row a port, with port GUIDs only.
type reportReader struct {
	*builder
	rows   []*reportRow
	byPort map[reportPort]*reportRow
	rowsOf map[mad.GUID]int
}

func newReportReader(b *builder) *reportReader {
	return &reportReader{builder: b, byPort: map[reportPort]*reportRow{}, rowsOf: map[mad.GUID]int{}}
}

type reportPort struct {
	guid mad.GUID
	typ  smp.NodeType
	port mad.PortNum
}

type reportRow struct {
	reportPort
	peer reportPort // zero if unconnected
	line int
	lid  mad.LID
	rate rate
	text string  // the description, or "own' - 'peer's"
	ref  portRef // once its node is known
}

var reportSeparator = textio.Pattern(`^'( )?-( )?'`)

func isReportRow(c textio.Cursor) bool {
	return typeCodes[c.Word()] != 0 && c.Digits() != "" && (c.AtEnd() || c.Digits() != "" && (c.AtEnd() || c.At("0")))
}

func readReportPort(c *textio.Cursor) (p reportPort, lid mad.LID) {
	before := *c
	if p.typ = typeCodes[c.Word()]; p.typ == 0 {
		before.Want("SW, CA or RT")
	}
	lid, p.port, p.guid = c.LID(), c.PortNum(), c.GUID()
	if p.port == 0 {
		textio.Failf("port 0 takes no cable")
	}
	return p, lid
}

func (r *reportReader) read(c *textio.Cursor) {
	r.setFormat(formatReport)
	row := &reportRow{line: r.in.Number}
	row.reportPort, row.lid = readReportPort(c)
	rateText := c.Word() + c.Span(func(r rune) bool { return !textio.IsBlank(r) && r != '\'' })
	cabled := c.Accept("-")
	if cabled {
		row.peer, _ = readReportPort(c)
		c.Expect("(")
	}
	c.Expect("'")
	if row.text = c.UntilLast("'"); cabled { // an unconnected port shows any rate
		c.Expect(")")
		rate, err := parseRate(rateText)
		textio.Check(err)
		row.rate = rate
	}
	if first := r.byPort[row.reportPort]; first != nil {
		textio.Failf("%v was already listed on line %d", row.reportPort, first.line)
	}
	r.rows, r.byPort[row.reportPort] = append(r.rows, row), row
	r.rowsOf[row.guid]++
	textio.Check(checkSize(0, len(r.rows)))
}

// description splits a row's text. A description may hold the separator, but only one split is the mirror
// image of the peer's row.
func (r *reportReader) description(row *reportRow) string {
	if row.peer.typ == 0 {
		return row.text
	}
	peer := r.byPort[row.peer]
	if peer == nil {
		failAt(row.line, "%v is named here but has no row: the file is cut short or incomplete", row.peer)
	}
	for i := range min(len(row.text), maxText+1) {
		if row.text[i] != '\'' {
			continue
		}
		separator := reportSeparator().FindString(row.text[i:])
		rest, starts := strings.CutPrefix(peer.text, row.text[i+len(separator):])
		rest, ends := strings.CutSuffix(rest, row.text[:i])
		if separator != "" && starts && ends && rest != "" && reportSeparator().FindString(rest) == rest {
			return row.text[:i]
		}
	}
	failAt(row.line, "the descriptions do not match those on line %d, the other end's row", peer.line)
	return ""
}

func (p reportPort) String() string { return fmt.Sprintf("%v port %d", p.guid, p.port) }

// build tells the builder of the rows, which make sense only together.
func (r *reportReader) build() {
	// An adapter's rows are one node if they agree in description, and their GUIDs either count up with the
	// ports or are one, as on the planes of a port.
	type nodeKey struct {
		typ         smp.NodeType
		base        mad.GUID
		planes      bool
		description string
	}
	var order []nodeKey
	nodes := map[nodeKey][]*reportRow{}
	for _, row := range r.rows {
		key := nodeKey{row.typ, row.guid, r.rowsOf[row.guid] > 1, r.description(row)}
		if row.typ != smp.Switch && !key.planes {
			key.base -= mad.GUID(row.port)
		}
		if nodes[key] == nil {
			order = append(order, key)
		}
		nodes[key] = append(nodes[key], row)
	}
	for _, key := range order {
		rows := nodes[key]
		slices.SortFunc(rows, func(a, b *reportRow) int { return cmp.Compare(a.port, b.port) })
		n := Node{Type: key.typ, GUID: rows[0].guid, Description: key.description}
		node := r.addNode(rows[0].line, n.fileID(), n, uint8(rows[len(rows)-1].port))
		for _, row := range rows {
			e := End{node, row.port}
			row.ref, r.t.EndPort(e).GUID, r.t.EndPort(e).LID = r.ref(e), row.guid, row.lid
		}
	}
	for _, row := range r.rows {
		if row.peer.typ != 0 {
			r.addHalf(halfLink{line: row.line, from: row.ref, to: r.byPort[row.peer].ref, rate: row.rate})
		}
	}
}
