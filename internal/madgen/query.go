package main

import (
	"fmt"
	"slices"
	"strings"
)

func init() { emitters = append(emitters, emitter{file: "query_gen.go", emit: emitQueries}) }

// A term is one field of a query: a record's field that has mask bits.
type term struct {
	*field
	expr     string // from the record, as in ".NodeInfo.NodeType"
	selector *term  // the field that says how this one compares
}

// emitQueries writes XQuery for each XRecord that has mask bits, unless the
// package declares one itself.
func emitQueries(w *writer, p *pkg) {
	for _, a := range p.attributes {
		base, isRecord := strings.CutSuffix(a.goName, "Record")
		name, terms := base+"Query", queryTerms(a.fields, "")
		if !isRecord || a.class != "ClassSA" || terms == nil || p.types[name] != nil {
			continue
		}
		emitQueryStruct(w, name, a, terms)
		emitTemplate(w, name, a, terms)
		emitSetTemplate(w, name, a, terms)
	}
}

// queryTerms flattens fields, and folds each XSelector into the X after it.
func queryTerms(fields []*field, prefix string) []term {
	var terms []term
	for _, f := range fields {
		t := term{field: f, expr: prefix + "." + f.goName}
		switch last := len(terms) - 1; {
		case f.mask == 0:
		case slices.ContainsFunc(f.fields, func(sub *field) bool { return sub.mask != 0 }):
			terms = append(terms, queryTerms(f.fields, t.expr)...)
		case last >= 0 && terms[last].goName == f.goName+"Selector":
			t.selector = new(terms[last])
			terms[last] = t
		default:
			terms = append(terms, t)
		}
	}
	return terms
}

func emitQueryStruct(w *writer, name string, a *attribute, terms []term) {
	w.line("// %s is a [Query] for [%s].\n// A nil field matches anything.", name, a.goName)
	w.line("type %s struct {", name)
	for _, t := range terms {
		switch element := w.goType(t.field); {
		case t.selector != nil:
			w.line("%s *Selection[%s]", t.goName, element)
		case t.each:
			w.line("%s [%d]*%s", t.goName, t.count, element)
		case t.count != 0:
			w.line("%s *[%d]%s", t.goName, t.count, element)
		default:
			w.line("%s *%s", t.goName, element)
		}
	}
	w.line("}\n")
}

// forEachBit calls visit with the index and the mask bits of t, inside a loop
// if each element has its own.
func (t term) forEachBit(w *writer, visit func(index, mask string)) {
	if !t.each {
		visit("", fmt.Sprintf("%#x", t.mask))
		return
	}
	w.line("for i := range q.%s {", t.goName)
	visit("[i]", fmt.Sprintf("%#x<<i", t.mask&-t.mask))
	w.line("}")
}

func emitTemplate(w *writer, name string, a *attribute, terms []term) {
	w.line("// Template returns the record and component mask that q stands for.")
	w.line("func (q %s) Template() Masked[%s] {\nvar m Masked[%[2]s]", name, a.goName)
	for _, t := range terms {
		if s := t.selector; s != nil {
			w.line("m.Mask |= q.%s.put(&m.Record%s, &m.Record%s, %#x)", t.goName, s.expr, t.expr, s.mask|t.mask)
			continue
		}
		t.forEachBit(w, func(index, mask string) {
			w.line("m.Mask |= put(q.%s%s, &m.Record%s%[2]s, %[4]s)", t.goName, index, t.expr, mask)
		})
	}
	w.line("m.Modifier = queryModifier(m.Record.Schema(), m.Mask)\nreturn m\n}\n")
}

func emitSetTemplate(w *writer, name string, a *attribute, terms []term) {
	w.line("// SetTemplate is the reverse of Template: it shows a [Source] what m asks for.")
	w.line("func (q *%s) SetTemplate(m Masked[%s]) {", name, a.goName)
	for _, t := range terms {
		if s := t.selector; s != nil {
			w.line("q.%s = takeSelection(m.Record%s, m.Record%s, m.Mask, %#x)", t.goName, s.expr, t.expr, s.mask|t.mask)
			continue
		}
		t.forEachBit(w, func(index, mask string) {
			w.line("q.%s%s = take(m.Record%s%[2]s, m.Mask, %[4]s)", t.goName, index, t.expr, mask)
		})
	}
	w.line("}\n")
}
