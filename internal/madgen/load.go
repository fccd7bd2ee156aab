package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// A loader parses the packages of one module.
type loader struct {
	root, module string
	packages     map[string]*pkg // imported ones, by path
}

// load parses the package in dir and resolves its directives.
func load(dir string) (*pkg, error) {
	l, err := newLoader(dir)
	if err != nil {
		return nil, err
	}
	p, err := l.parse(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range p.typeOrder {
		switch directive := p.types[name].directive; directive {
		case "":
		case "attribute":
			var a *attribute
			a, err = p.attribute(name)
			p.attributes = append(p.attributes, a)
		case "enum", "flags":
			var f field
			if err = p.resolveNamed(&f, name); err == nil && f.enum == nil {
				err = errors.New("not an unsigned integer type")
			}
			p.enums = append(p.enums, f.enum)
		default:
			err = fmt.Errorf("unknown directive mad:%s", directive)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return p, nil
}

func newLoader(dir string) (*loader, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for ; root != filepath.Dir(root); root = filepath.Dir(root) {
		mod, _ := os.ReadFile(filepath.Join(root, "go.mod"))
		for line := range strings.Lines(string(mod)) {
			if module, ok := strings.CutPrefix(line, "module "); ok {
				return &loader{root: root, module: strings.TrimSpace(module), packages: map[string]*pkg{}}, nil
			}
		}
	}
	return nil, fmt.Errorf("no go.mod above %s", dir)
}

// imported returns the package of this module that p imports as name.
func (p *pkg) imported(name string) (*pkg, error) {
	l, importPath := p.loader, p.imports[name]
	if q := l.packages[importPath]; q != nil {
		return q, nil
	}
	dir, ok := strings.CutPrefix(importPath, l.module+"/")
	if !ok {
		return nil, fmt.Errorf("package %s is not in this module", name)
	}
	q, err := l.parse(filepath.Join(l.root, dir))
	l.packages[importPath] = q
	return q, err
}

func (l *loader) parse(dir string) (*pkg, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	p := &pkg{loader: l, types: map[string]*typeDecl{}, constants: map[string][]constant{}, imports: map[string]string{}}
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "_gen.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		p.name = file.Name.Name
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				p.declare(decl)
			}
		}
	}
	return p, nil
}

func (p *pkg) declare(decl *ast.GenDecl) {
	var constType string // carried down an iota block
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.ImportSpec:
			importPath, _ := strconv.Unquote(spec.Path.Value)
			p.imports[path.Base(importPath)] = importPath
		case *ast.TypeSpec:
			t := &typeDecl{spec: spec}
			if decl.Doc != nil {
				for _, comment := range decl.Doc.List {
					if text, ok := strings.CutPrefix(comment.Text, "//mad:"); ok && text != "" {
						words := strings.Fields(text)
						t.directive, t.args = words[0], words[1:]
					}
				}
			}
			p.types[spec.Name.Name] = t
			p.typeOrder = append(p.typeOrder, spec.Name.Name)
		case *ast.ValueSpec:
			if ident, ok := spec.Type.(*ast.Ident); ok {
				constType = ident.Name
			} else if spec.Values != nil {
				constType = ""
			}
			if decl.Tok != token.CONST || !spec.Names[0].IsExported() {
				continue
			}
			c := constant{goName: spec.Names[0].Name, name: strings.TrimSpace(spec.Comment.Text())}
			if c.name == "" {
				c.name = c.goName
			}
			p.constants[constType] = append(p.constants[constType], c)
		}
	}
}
