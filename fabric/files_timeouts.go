package fabric

import (
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/internal/textio"
	"github.com/ibwire/ibwire/smp"
)

// failedRequest matches ibnetdiscover's message about what did not answer, which shows that its output is partial.
// A recent version and an old one write:
//
//	src/query_smp.c:197; umad (DR path slid 0; dlid 0; 0,1,3 Attr 0x11:0) bad status 110; Connection timed out
//	ibwarn: [4711] mad_rpc: _do_madrpc failed; dport (DR path slid 0; dlid 0; 0,1,3)
var failedRequest = textio.Pattern(`^(?:\S+\.c:\d+;|ibwarn:).*DR path (?:slid \d+; dlid \d+; )?(0(?:,\d+)*)`)

func (r *textReader) readTimeout(text string) {
	match := failedRequest().FindStringSubmatch(text)
	text = strings.Join(strings.Fields(text), " ")
	refused := strings.Contains(text, "bad status 0x") || strings.Contains(text, "error status")
	if match == nil || refused && strings.Contains(text, "Attr 0xff90") { // it goes on without NVIDIA's attribute
		return
	}
	route, _ := smp.ParseRoute(match[1]) // one that is garbled is a failure all the same
	failure := Failure{Fault: Silent, Route: route, Err: fmt.Errorf("ibnetdiscover reported %.200q", text)}
	if refused {
		failure.Fault = Unreadable
	}
	r.timeouts = append(r.timeouts, failure)
	textio.Check(checkSize(0, len(r.timeouts)))
}

// placeTimeouts puts each failure where its route leaves the known fabric. If the file does not say where
// routes start, the first node stands in.
func (r *textReader) placeTimeouts() {
	for start, p := range r.t.ports() {
		if p.GUID == r.startGUID && p.GUID != 0 {
			for i, f := range r.timeouts {
				r.timeouts[i].At = r.t.endOfRoute(start.Node, f.Route)
			}
			break
		}
	}
	r.t.Failures = append(r.t.Failures, r.timeouts...)
}

// endOfRoute returns the port at which a route leaves t, or else port 0 of the last node on it.
func (t *Topology) endOfRoute(node NodeID, route smp.Route) End {
	for _, port := range route.Ports() {
		at := End{node, port}
		if !t.has(at) {
			break
		}
		if !t.Port(at).Linked() {
			return at
		}
		node = t.Port(at).Peer.Node
	}
	return End{Node: node}
}
