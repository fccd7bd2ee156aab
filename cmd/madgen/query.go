package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A query is the struct that picks records of the SA by their fields.
type query struct {
	name  string
	terms []term
}

// A term is one field of a query: a record's field that has mask bits.
type term struct {
	*field
	expr     string // from the record, as in ".NodeInfo.NodeType"
	selector *term  // the field that says how this one compares
}

// queryOf returns the query to write for a, or nil.
func (t *typeDecl) queryOf(a *attribute) (*query, error) {
	q := &query{strings.TrimSuffix(a.goName, "Record") + "Query", queryTerms(a.fields, "")}
	if a.class != classSA || !a.hasID || q.terms == nil || t.declares(q.name) {
		return nil, nil
	}
	for i, this := range q.terms {
		var err error
		switch {
		case this.typeName == "":
			err = errors.New("a struct with a mask needs a named type, for the query")
		case this.goName == "Template" || this.goName == "SetTemplate":
			err = fmt.Errorf("is the name of a method of %s", q.name)
		case slices.ContainsFunc(q.terms[:i], func(other term) bool { return other.goName == this.goName }):
			err = fmt.Errorf("%s would have two fields of this name; rename one, or declare %[1]s yourself", q.name)
		}
		if err != nil {
			return nil, t.loader.at(this.pos, this.goName, err)
		}
	}
	return q, nil
}

// queryTerms flattens fields, and folds each XSelector into the X after it.
func queryTerms(fields []*field, prefix string) []term {
	var terms []term
	for _, f := range fields {
		t := term{field: f, expr: prefix + "." + f.goName}
		switch last := len(terms) - 1; {
		case f.mask == 0:
		case hasMask(f.fields):
			terms = append(terms, queryTerms(f.fields, t.expr)...)
		case last >= 0 && terms[last].selects(f):
			t.selector = new(terms[last])
			terms[last] = t
		default:
			terms = append(terms, t)
		}
	}
	return terms
}

func (t term) selects(f *field) bool {
	return t.goName == f.goName+"Selector" && t.is(saPath, "Selector") &&
		(f.is(madPath, "MTU") || f.is(madPath, "Rate") || f.is(saPath, "LifeTime"))
}

func (f *field) is(importPath, name string) bool {
	return f.typePath == importPath && f.typeName == name && f.count == 0
}

func emitQuery(w *writer, a *attribute) {
	if a.query != nil {
		emitQueryStruct(w, a)
		emitTemplate(w, a)
		emitSetTemplate(w, a)
	}
}

func emitQueryStruct(w *writer, a *attribute) {
	w.line("// %s is a [%s] for [%s].\n// A nil field matches anything.", a.query.name, w.sa("Query"), a.goName)
	w.line("type %s struct {", a.query.name)
	for _, t := range a.query.terms {
		switch element := w.goType(t.field); {
		case t.selector != nil:
			w.line("%s *%s[%s]", t.goName, w.sa("Selection"), element)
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
	visit("[i]", fmt.Sprintf("(%#x << i)", t.mask&-t.mask))
	w.line("}")
}

func emitTemplate(w *writer, a *attribute) {
	w.line("// Template returns the record and component mask that q stands for.")
	w.line("func (q %s) Template() %s[%s] {\nvar m %[2]s[%[3]s]", a.query.name, w.sa("Masked"), a.goName)
	for _, t := range a.query.terms {
		if s := t.selector; s != nil {
			w.line("if v := q.%s; v != nil {\nm.Record%s, m.Record%s = v.Selector, v.Value\nm.Mask |= %#x\n}", t.goName, s.expr, t.expr, s.mask|t.mask)
			continue
		}
		t.forEachBit(w, func(index, mask string) {
			w.line("if v := q.%s%s; v != nil {\nm.Record%s%[2]s = *v\nm.Mask |= %[4]s\n}", t.goName, index, t.expr, mask)
		})
	}
	if w.pkg.path == saPath { // only its records have a modifier that follows from the mask
		w.line("m.Modifier = queryModifier(m.Record.Schema(), m.Mask)")
	}
	w.line("return m\n}\n")
}

func emitSetTemplate(w *writer, a *attribute) {
	w.line("// SetTemplate is the reverse of Template: it shows a [%s] what m asks for.", w.sa("Source"))
	w.line("func (q *%s) SetTemplate(m %s[%s]) {\n*q = %[1]s{}", a.query.name, w.sa("Masked"), a.goName)
	for _, t := range a.query.terms {
		if s := t.selector; s != nil { // OpenSM too needs the bits of both
			w.line("if m.Mask&%#x == %#[1]x {\nq.%s = &%s[%s]{Selector: m.Record%s, Value: m.Record%s}\n}",
				s.mask|t.mask, t.goName, w.sa("Selection"), w.goType(t.field), s.expr, t.expr)
			continue
		}
		t.forEachBit(w, func(index, mask string) {
			w.line("if m.Mask&%s != 0 {\nq.%s%s = new(m.Record%s%[3]s)\n}", mask, t.goName, index, t.expr)
		})
	}
	w.line("}\n")
}
