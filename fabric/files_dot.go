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

// Graphviz reads backslash escapes and HTML entities in any label.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

func dotText(s string) string { return dotEscaper.Replace(mad.Printable(s)) }

// writeDOT writes a picture for Graphviz.
func writeDOT(b *fileWriter, t *Topology, ids []string) {
	tiers, _ := t.Tiers()
	rows := make([][]NodeID, slices.Max(tiers)+1)
	widest := 0
	for i, tier := range tiers {
		rows[tier] = append(rows[tier], NodeID(i))
		widest = max(widest, len(rows[tier]))
	}
	failed := map[NodeID]bool{}
	for _, f := range t.Failures {
		failed[f.At.Node] = true
	}

	// Tiers move apart as they widen, or the cables between them would lie flat.
	fmt.Fprintf(b, "graph fabric {\n\tgraph [ranksep=%.1f, nodesep=0.1, splines=line, outputorder=edgesfirst];\n", 1+float64(widest)/16)
	fmt.Fprint(b, "\tnode [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontsize=10, width=0.4, height=0.3, margin=0.05];\n")
	fmt.Fprint(b, "\tedge [color=gray50, fontname=Helvetica, fontsize=9];\n")
	if len(t.Failures) > 0 {
		fmt.Fprintf(b, "\tgraph [label=\"PARTIAL: discovery had %s\", labelloc=t, fontcolor=red];\n", prose.Count(len(t.Failures), "failure"))
	}
	for _, row := range slices.Backward(rows) {
		fmt.Fprint(b, "\t{\n\t\trank=same;\n")
		for _, id := range row {
			n := &t.Nodes[id]
			fmt.Fprintf(b, "\t\t\"%s\" [label=\"%s\"", ids[id], dotText(cmp.Or(n.label(), n.GUID.String())))
			switch n.Type {
			case smp.Switch:
				fmt.Fprint(b, ", fillcolor=lightsteelblue, fontsize=16, width=1.2, height=0.5")
			case smp.Router:
				fmt.Fprint(b, ", shape=ellipse, fillcolor=wheat")
			}
			if failed[id] {
				fmt.Fprint(b, ", color=red, penwidth=3")
			}
			fmt.Fprint(b, "];\n")
		}
		fmt.Fprint(b, "\t}\n")
	}
	writeDOTCables(b, t, tiers, ids)
	fmt.Fprint(b, "}\n")
}

// writeDOTCables draws one line for the cables of one rate between two nodes.
func writeDOTCables(b *fileWriter, t *Topology, tiers []int, ids []string) {
	type bundle struct {
		upper, lower NodeID
		rate         rate
		degraded     bool
	}
	var order []bundle
	ports := map[bundle][]string{}
	for l := range t.Links() {
		if tiers[l.A.Node] < tiers[l.B.Node] {
			l.A, l.B = l.B, l.A
		}
		p := t.Port(l.A)
		u := bundle{l.A.Node, l.B.Node, rate{l.Width, l.Speed}, p.BestWidth != 0 || p.BestSpeed != 0}
		if ports[u] == nil {
			order = append(order, u)
		}
		ports[u] = append(ports[u], fmt.Sprintf("%d-%d", l.A.Port, l.B.Port))
	}
	for _, u := range order {
		cables := ports[u]
		fmt.Fprintf(b, "\t\"%s\" -- \"%s\" [tooltip=\"%v, ports %s\"", ids[u.upper], ids[u.lower], u.rate, strings.Join(cables, " "))
		if u.upper != u.lower {
			fmt.Fprint(b, ", tailport=s, headport=n")
		}
		if len(cables) > 1 {
			fmt.Fprintf(b, ", penwidth=%d", min(len(cables), 4))
		}
		if u.degraded {
			fmt.Fprintf(b, ", color=red, fontcolor=red, xlabel=\"%v\"", u.rate)
		}
		fmt.Fprint(b, "];\n")
	}
}
