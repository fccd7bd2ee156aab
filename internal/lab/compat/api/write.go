package main

import (
	"bytes"
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A surface is all that a user's program can depend on: the exported objects,
// and the unexported or internal types that their declarations mention.
type surface struct {
	*library
	objects map[types.Object]bool
	sealing map[string]bool // the unexported methods of interfaces
}

func writeStubs(folder string, l *library) error {
	s := surface{l, map[types.Object]bool{}, map[string]bool{}}
	for _, p := range l.public() {
		for _, object := range exported(p) {
			s.add(object)
		}
	}
	for _, p := range l.module().Packages {
		if source := s.stub(p); source != nil {
			if err := writeGo(stubFile(folder, l, p.Path()), source); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeGo(name string, source []byte) error {
	formatted, err := format.Source(source)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return os.WriteFile(name, formatted, 0o666)
}

func (s surface) add(object types.Object) {
	if object.Pkg() == nil || !s.owns(object.Pkg().Path()) || s.objects[object] {
		return
	}
	s.objects[object] = true
	if _, isType := object.(*types.TypeName); !isType {
		s.visit(object.Type())
		return
	}
	switch t := object.Type().(type) {
	case *types.Alias:
		s.visitConstraints(t.TypeParams())
		s.visit(t.Rhs())
	case *types.Named:
		s.visitConstraints(t.TypeParams())
		s.visit(t.Underlying())
		for method := range t.Methods() {
			if method.Exported() {
				s.visit(method.Type())
			}
		}
	}
}

func (s surface) visitConstraints(list *types.TypeParamList) {
	for parameter := range list.TypeParams() {
		s.visit(parameter.Constraint())
	}
}

// visit adds the declared types that t mentions.
func (s surface) visit(t types.Type) {
	switch t := t.(type) {
	case *types.Named, *types.Alias:
		declared := t.(interface {
			Obj() *types.TypeName
			TypeArgs() *types.TypeList
		})
		s.add(declared.Obj())
		for argument := range declared.TypeArgs().Types() {
			s.visit(argument)
		}
	case *types.Map:
		s.visit(t.Key())
		s.visit(t.Elem())
	case interface{ Elem() types.Type }:
		s.visit(t.Elem())
	case *types.Signature:
		s.visitConstraints(t.TypeParams())
		s.visit(t.Params())
		s.visit(t.Results())
	case *types.Tuple:
		for v := range t.Variables() {
			s.visit(v.Type())
		}
	case *types.Struct:
		for field := range t.Fields() {
			if isVisible(field) {
				s.visit(field.Type())
			}
		}
	case *types.Union:
		for term := range t.Terms() {
			s.visit(term.Type())
		}
	case *types.Interface:
		for embedded := range t.EmbeddedTypes() {
			s.visit(embedded)
		}
		for method := range t.ExplicitMethods() {
			s.sealing[method.Name()] = !method.Exported()
			s.visit(method.Type())
		}
	}
}

// isVisible counts an unexported embedded field, which may promote exported names.
func isVisible(field *types.Var) bool { return field.Exported() || field.Embedded() }

// stub returns the declarations of p that are on the surface, or nil if there are none.
func (s surface) stub(p *types.Package) []byte {
	w := stubWriter{surface: s, imports: imports{self: p, paths: map[string]bool{}}}
	for _, name := range p.Scope().Names() {
		if object := p.Scope().Lookup(name); s.objects[object] {
			w.declare(object)
		}
	}
	if w.Len() == 0 {
		return nil
	}
	return fmt.Appendf(nil, "package %s\n%s\n%s", p.Name(), w.imports, w.Bytes())
}

// imports collects the packages that one file names.
type imports struct {
	self  *types.Package
	paths map[string]bool
}

func (i imports) qualify(p *types.Package) string {
	if p == i.self {
		return ""
	}
	i.paths[p.Path()] = true
	return p.Name()
}

func (i imports) String() string {
	if len(i.paths) == 0 {
		return ""
	}
	return "import (\n\"" + strings.Join(slices.Sorted(maps.Keys(i.paths)), "\"\n\"") + "\"\n)"
}

type stubWriter struct {
	bytes.Buffer
	surface surface
	imports imports
}

func (w *stubWriter) text(t types.Type) string { return types.TypeString(t, w.imports.qualify) }

func (w *stubWriter) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		w.declareConstant(object)
	case *types.Var:
		fmt.Fprintf(w, "var %s %s\n", object.Name(), w.text(object.Type()))
	case *types.Func:
		w.declareFunction(object)
	case *types.TypeName:
		w.declareType(object)
	}
}

func (w *stubWriter) declareConstant(c *types.Const) {
	typeName, value := w.text(c.Type()), c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		value = fmt.Sprintf("%v.0 / %v", constant.Num(c.Val()), constant.Denom(c.Val()))
	}
	if strings.HasPrefix(typeName, "untyped ") {
		typeName = ""
	}
	fmt.Fprintf(w, "const %s %s = %s\n", c.Name(), typeName, value)
}

func (w *stubWriter) declareFunction(f *types.Func) {
	w.WriteString("func ")
	if receiver := f.Signature().Recv(); receiver != nil {
		fmt.Fprintf(w, "(%s) ", w.text(receiver.Type()))
	}
	w.WriteString(f.Name())
	types.WriteSignature(&w.Buffer, f.Signature(), w.imports.qualify)
	if f.Signature().TypeParams() != nil {
		w.WriteString(" {}") // the type checker wants a body here
	}
	w.WriteString("\n")
}

func (w *stubWriter) declareType(name *types.TypeName) {
	if alias, ok := name.Type().(*types.Alias); ok {
		fmt.Fprintf(w, "type %s = %s\n", w.text(alias), w.text(alias.Rhs()))
		return
	}
	named := name.Type().(*types.Named)
	fmt.Fprintf(w, "\ntype %s ", w.text(named))
	switch t := named.Underlying().(type) {
	case *types.Struct:
		w.writeStruct(t)
	default:
		fmt.Fprintln(w, w.text(t))
	}
	for method := range named.Methods() {
		if method.Exported() || w.surface.sealing[method.Name()] {
			w.declareFunction(method)
		}
	}
}

// writeStruct keeps one thing of the unexported fields: whether they let the struct be compared.
func (w *stubWriter) writeStruct(t *types.Struct) {
	w.WriteString("struct {\n")
	canCompare := true
	for field := range t.Fields() {
		switch {
		case field.Embedded():
			fmt.Fprintln(w, w.text(field.Type()))
		case field.Exported():
			fmt.Fprintln(w, field.Name(), w.text(field.Type()))
		case !types.Comparable(field.Type()):
			canCompare = false
		}
	}
	if !canCompare {
		w.WriteString("_ func() // not comparable\n")
	}
	w.WriteString("}\n")
}
