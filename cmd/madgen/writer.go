package main

import (
	"bytes"
	"fmt"
	"go/format"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A writer collects the body of the generated file, and what that needs.
type writer struct {
	pkg     *pkg
	body    bytes.Buffer
	imports map[string]string // the name in the file, by path
	helpers map[string]string // source, by name
}

func newWriter(p *pkg) *writer {
	return &writer{pkg: p, imports: map[string]string{}, helpers: map[string]string{}}
}

// line writes one formatted line.
func (w *writer) line(format string, args ...any) {
	fmt.Fprintf(&w.body, format+"\n", args...)
}

// qualify returns how the file refers to a name in the package at importPath.
func (w *writer) qualify(importPath, name string) string {
	if importPath == "" || importPath == w.pkg.path {
		return name
	}
	if w.imports[importPath] == "" {
		base := path.Base(importPath)
		if p := w.pkg.loader.packages[importPath]; p != nil {
			base = p.name
		}
		local := base
		for n := 2; w.isTaken(local); n++ {
			local = base + strconv.Itoa(n)
		}
		w.imports[importPath] = local
	}
	return w.imports[importPath] + "." + name
}

// isTaken reports whether an import of this name would clash with another, with the
// package's own names, or with the generated code's variables.
func (w *writer) isTaken(name string) bool {
	return w.pkg.declares(name) || len(name) == 1 || slices.Contains([]string{"out", "err", "nested", "whole", "text"}, name) ||
		slices.Contains(slices.Collect(maps.Values(w.imports)), name)
}

func (w *writer) mad(name string) string { return w.qualify(madPath, name) }
func (w *writer) sa(name string) string  { return w.qualify(saPath, name) }
func (w *writer) errorf() string         { return w.qualify("fmt", "Errorf") }
func (w *writer) bigEndian() string      { return w.qualify("encoding/binary", "BigEndian") }
func (w *writer) goType(f *field) string { return w.qualify(f.typePath, f.typeName) }

// helper adds a declaration to the file, once, and returns its name. The file brings
// its own helpers because other modules cannot import ibwire's internal packages.
func (w *writer) helper(name, format string, args ...any) string {
	w.helpers[name] = fmt.Sprintf(format, args...)
	return name
}

func (w *writer) source() ([]byte, error) {
	for _, name := range slices.Sorted(maps.Keys(w.helpers)) {
		w.line("%s\n", w.helpers[name])
	}
	var standard, others strings.Builder
	for importPath, name := range w.imports { // format.Source sorts them
		group := &standard
		if !isStandard(importPath) {
			group = &others
		}
		if name == path.Base(importPath) {
			name = ""
		}
		fmt.Fprintf(group, "%s %q\n", name, importPath)
	}
	return format.Source(fmt.Appendf(nil, "%s\n\npackage %s\n\nimport (\n%s\n%s)\n\n%s",
		outputMark, w.pkg.name, &standard, &others, w.body.Bytes()))
}
