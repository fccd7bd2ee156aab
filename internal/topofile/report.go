package topofile

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// reportReader reads the ports report of "ibnetdiscover -p": one row a port, with port GUIDs only.
type reportReader struct {
	rows []reportRow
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
	rate Rate
	text string // the description, or "own' - 'peer's"
}

var reportSeparator = pattern(`^'[\s\p{Zs}]*-[\s\p{Zs}]*'`)

var reportTypes = map[string]smp.NodeType{"SW": smp.Switch, "CA": smp.CA, "RT": smp.Router}

func isReportRow(s string) bool {
	c := cursor{rest: s}
	return reportTypes[c.word()] != 0 && c.span(isDigit) != "" && (c.atEnd() || c.span(isDigit) != "" && (c.atEnd() || c.at("0")))
}

func readReportPort(c *cursor) (p reportPort, lid mad.LID) {
	before := *c
	if p.typ = reportTypes[c.word()]; p.typ == 0 {
		*c = before
		c.want("SW, CA or RT")
	}
	lid, p.port, p.guid = c.lid(), c.portNum(), c.guid()
	return p, lid
}

func (r *reportReader) read(l line) (err error) {
	c := &cursor{rest: l.text}
	row := reportRow{line: l.number}
	row.reportPort, row.lid = readReportPort(c)
	rateText := c.word() + c.span(func(r rune) bool { return !IsBlank(r) && r != '\'' })
	if c.accept("-") {
		row.peer, _ = readReportPort(c)
		c.expect("(")
		c.expect("'")
		row.text = c.untilLast("'")
		c.expect(")")
		row.rate, err = parseRate(rateText) // an unconnected port shows any rate
	} else {
		c.expect("'")
		row.text = c.untilLast("'")
	}
	if c.err == nil && (row.port == 0 || row.peer.typ != 0 && row.peer.port == 0) {
		return errors.New("port 0 takes no cable")
	}
	r.rows = append(r.rows, row)
	return cmp.Or(c.err, err, CheckSize(0, len(r.rows)))
}

// ownDescription splits a row's text. A description may hold the separator, but only one split is the
// mirror image of the peer's row.
func ownDescription(text, peerText string) (string, bool) {
	for own, other := range splits(text) {
		rest, starts := strings.CutPrefix(peerText, other)
		rest, ends := strings.CutSuffix(rest, own)
		if starts && ends && rest != "" && reportSeparator().FindString(rest) == rest {
			return own, true
		}
	}
	return "", false
}

func splits(text string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for i := range min(len(text), MaxText+1) {
			if text[i] != '\'' {
				continue
			}
			if separator := reportSeparator().FindString(text[i:]); separator != "" && !yield(text[:i], text[i+len(separator):]) {
				return
			}
		}
	}
}

func (p reportPort) String() string { return fmt.Sprintf("%v port %d", p.guid, p.port) }

func (r *reportReader) addTo(d *draft) error {
	index := make(map[reportPort]int, len(r.rows))
	rowsOf := map[mad.GUID]int{}
	for i, row := range r.rows {
		if first, ok := index[row.reportPort]; ok {
			return errorAt(row.line, "%v was already listed on line %d", row.reportPort, r.rows[first].line)
		}
		index[row.reportPort] = i
		rowsOf[row.guid]++
	}

	// An adapter's rows are one node if they agree in description, and their GUIDs either count up with the
	// ports or are one, as on the planes of a port.
	type nodeKey struct {
		typ         smp.NodeType
		base        mad.GUID
		planes      bool
		description string
	}
	var order []nodeKey
	nodes := map[nodeKey][]int{}
	for i, row := range r.rows {
		key := nodeKey{row.typ, row.guid, rowsOf[row.guid] > 1, row.text}
		if row.typ != smp.Switch && !key.planes {
			key.base -= mad.GUID(row.port)
		}
		if row.peer.typ != 0 {
			peer, ok := index[row.peer]
			if !ok {
				return errorAt(row.line, "%v is named here but has no row: the file is cut short or incomplete", row.peer)
			}
			if key.description, ok = ownDescription(row.text, r.rows[peer].text); !ok {
				return errorAt(row.line, "the descriptions do not match those on line %d, the other end's row", r.rows[peer].line)
			}
		}
		if nodes[key] == nil {
			order = append(order, key)
		}
		nodes[key] = append(nodes[key], i)
	}

	refs := make([]portRef, len(r.rows))
	for _, key := range order {
		rows := nodes[key]
		slices.SortFunc(rows, func(a, b int) int { return cmp.Compare(r.rows[a].port, r.rows[b].port) })
		first, last := r.rows[rows[0]], r.rows[rows[len(rows)-1]]
		n := Node{Type: key.typ, GUID: first.guid, Description: key.description}
		node, err := d.addNode(first.line, n.id(), n, int(last.port))
		if err != nil {
			return err
		}
		for _, i := range rows {
			e := End{node, r.rows[i].port}
			p := d.t.endPort(e)
			refs[i], p.GUID, p.LID = d.ref(e), r.rows[i].guid, r.rows[i].lid
		}
	}
	for i, row := range r.rows {
		if row.peer.typ != 0 {
			d.halves = append(d.halves, halfLink{line: row.line, from: refs[i], to: refs[index[row.peer]], rate: row.rate})
		}
	}
	return nil
}
