package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	modulePath = "github.com/ibwire/ibwire"
	madPath    = modulePath + "/mad"
	saPath     = modulePath + "/sa"
)

// A loader parses a package and those that its types come from. It does not check
// types, since a package does not compile until its code has been generated.
type loader struct {
	dir      string // of the package to generate, from whose module imports are found
	files    *token.FileSet
	packages map[string]*pkg // by import path
}

// A pkg is one parsed package.
type pkg struct {
	name, path string
	dir        string
	loader     *loader
	types      []*typeDecl // in source order
	constants  []*constDecl
	names      map[string]token.Pos // all that it declares; a method is "Type.Method"
	misplaced  []error              // about directives that belong to no type
}

// A scope is where a name in the source is looked up.
type scope struct {
	*pkg
	file *ast.File
}

type typeDecl struct {
	scope
	spec      *ast.TypeSpec
	directive *directive // or nil
	resolving bool       // to catch a type that contains itself
}

// A directive is a comment such as "//mad:attribute size=4".
type directive struct {
	pos  token.Pos
	verb string
	args []string
}

type constDecl struct {
	name     *ast.Ident
	value    ast.Expr // that of a line above, if it has none
	typeName string   // as declared, until pkg.typeOf has worked it out
	isTyped  bool
	comment  string
}

func newLoader(dir string) *loader {
	return &loader{dir: dir, files: token.NewFileSet(), packages: map[string]*pkg{}}
}

// A placedError starts with the file and line of a mistake.
type placedError struct{ error }

// at gives err a position, unless it has a more exact one already.
func (l *loader) at(pos token.Pos, subject string, err error) error {
	if _, ok := errors.AsType[placedError](err); ok || err == nil {
		return err
	}
	return placedError{fmt.Errorf("%v: %s: %w", l.files.Position(pos), subject, err)}
}

// list asks the go command for one fact about a package.
func (l *loader) list(importPath, fact string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", "list", "-e", "-find", "-f", "{{."+fact+"}}\n{{.Error}}", "--", importPath)
	cmd.Dir, cmd.Stderr = l.dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go list %s: %w: %s", importPath, err, bytes.TrimSpace(stderr.Bytes()))
	}
	value, problem, _ := strings.Cut(string(out), "\n")
	if value == "" {
		return "", fmt.Errorf("cannot find package %s: %s", importPath, strings.TrimSpace(problem))
	}
	return value, nil
}

func (l *loader) load(importPath string) (*pkg, error) {
	if p := l.packages[importPath]; p != nil {
		return p, nil
	}
	dir, err := l.list(importPath, "Dir")
	if err != nil {
		return nil, err
	}
	return l.parse(dir, importPath)
}

// parse reads the package in dir. An empty importPath is looked up.
func (l *loader) parse(dir, importPath string) (*pkg, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	p := &pkg{loader: l, path: importPath, dir: dir, names: map[string]token.Pos{}}
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".go") || name == outputName || strings.HasSuffix(name, "_test.go") {
			continue
		}
		// A file that cannot be matched is left for the parser to explain.
		if built, err := build.Default.MatchFile(dir, name); err == nil && !built {
			continue
		}
		source, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			err = p.addFile(filepath.Join(dir, name), source)
		}
		if err != nil {
			return nil, err
		}
	}
	if p.name == "" {
		return nil, fmt.Errorf("%s has no Go files", dir)
	}
	if p.path == "" {
		if p.path, err = l.list(".", "ImportPath"); err != nil {
			return nil, err
		}
	}
	l.packages[p.path] = p
	return p, nil
}

func (p *pkg) addFile(name string, source []byte) error {
	file, err := parser.ParseFile(p.loader.files, name, source, parser.ParseComments|parser.SkipObjectResolution)
	if err == nil {
		p.name = file.Name.Name
		scope{p, file}.declareAll()
	}
	return err
}

func (s scope) declareAll() {
	attached := map[token.Pos]bool{}
	for _, decl := range s.file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			s.names[receiverPrefix(decl)+decl.Name.Name] = decl.Name.Pos()
		case *ast.GenDecl:
			s.declareValues(decl)
			for _, t := range s.declareTypes(decl) {
				if t.directive != nil {
					attached[t.directive.pos] = true
				}
			}
		}
	}
	for _, group := range s.file.Comments {
		for _, c := range group.List {
			if problem := misplacement(c.Text); problem != "" && !attached[c.Pos()] {
				s.misplaced = append(s.misplaced, s.loader.at(c.Pos(), strings.TrimSpace(c.Text), errors.New(problem)))
			}
		}
	}
}

// misplacement says what is wrong with a comment that is no type's directive, if it
// was meant to be one.
func misplacement(comment string) string {
	switch {
	case directivePattern.MatchString(comment):
		return "a directive must stand right above a type at the top level, one to a type"
	case nearDirectivePattern.MatchString(comment):
		return "a directive starts as \"//mad:attribute\" does, in lower case and with no space"
	}
	return ""
}

var (
	directivePattern     = regexp.MustCompile(`^//mad:\S`)
	nearDirectivePattern = regexp.MustCompile(`(?i)^/[/*] ?mad ?: ?(attribute|enum|flags)\b`)
)

func receiverPrefix(decl *ast.FuncDecl) string {
	if decl.Recv == nil || len(decl.Recv.List) == 0 {
		return ""
	}
	return strings.TrimPrefix(types.ExprString(decl.Recv.List[0].Type), "*") + "."
}

func (s scope) declareTypes(decl *ast.GenDecl) []*typeDecl {
	first := len(s.types)
	for _, spec := range decl.Specs {
		spec, ok := spec.(*ast.TypeSpec)
		if !ok {
			continue
		}
		t, doc := &typeDecl{scope: s, spec: spec}, spec.Doc
		if !decl.Lparen.IsValid() {
			doc = decl.Doc
		}
		if doc != nil {
			for _, c := range doc.List {
				words := strings.Fields(strings.TrimPrefix(c.Text, "//mad:"))
				if directivePattern.MatchString(c.Text) && len(words) > 0 && t.directive == nil {
					t.directive = &directive{c.Pos(), words[0], words[1:]}
				}
			}
		}
		s.types, s.names[spec.Name.Name] = append(s.types, t), spec.Name.Pos()
	}
	return s.types[first:]
}

func (s scope) declareValues(decl *ast.GenDecl) {
	var above *ast.ValueSpec // the last with values, which an iota block repeats
	for _, spec := range decl.Specs {
		spec, ok := spec.(*ast.ValueSpec)
		if !ok {
			continue
		}
		if spec.Values != nil {
			above = spec
		}
		for i, name := range spec.Names {
			s.names[name.Name] = name.Pos()
			if decl.Tok != token.CONST || name.Name == "_" || above == nil || i >= len(above.Values) {
				continue
			}
			c := &constDecl{name: name, value: above.Values[i]}
			if above.Type != nil {
				c.typeName = types.ExprString(ast.Unparen(above.Type))
			}
			if len(spec.Names) == 1 {
				c.comment = strings.TrimSpace(spec.Comment.Text())
			}
			s.constants = append(s.constants, c)
		}
	}
}

// typeOf returns the type in "X T = 1", "X = T(1)" and, if A is a T, "X = A | B". It
// returns "" for a constant that has none.
func (p *pkg) typeOf(c *constDecl) string {
	if c == nil {
		return ""
	}
	if !c.isTyped {
		c.isTyped = true // first, in case it refers to itself
		c.typeName = cmp.Or(c.typeName, p.typeOfValue(c.value))
	}
	return c.typeName
}

func (p *pkg) typeOfValue(value ast.Expr) string {
	switch value := ast.Unparen(value).(type) {
	case *ast.CallExpr:
		return types.ExprString(ast.Unparen(value.Fun))
	case *ast.Ident:
		return p.typeOf(p.constant(value.Name))
	case *ast.UnaryExpr:
		return p.typeOfValue(value.X)
	case *ast.BinaryExpr:
		switch left := p.typeOfValue(value.X); value.Op {
		case token.SHL, token.SHR:
			return left
		case token.OR, token.AND, token.AND_NOT, token.XOR, token.ADD, token.SUB, token.MUL, token.QUO, token.REM:
			return cmp.Or(left, p.typeOfValue(value.Y))
		}
	}
	return ""
}

func (p *pkg) declares(name string) bool { return p.names[name].IsValid() }

func (p *pkg) typeNamed(name string) *typeDecl {
	if i := slices.IndexFunc(p.types, func(t *typeDecl) bool { return t.spec.Name.Name == name }); i >= 0 {
		return p.types[i]
	}
	return nil
}

func (p *pkg) constant(name string) *constDecl {
	if i := slices.IndexFunc(p.constants, func(c *constDecl) bool { return c.name.Name == name }); i >= 0 {
		return p.constants[i]
	}
	return nil
}

// isStandard guesses from an import path, as goimports does.
func isStandard(importPath string) bool {
	first, _, _ := strings.Cut(importPath, "/")
	return !strings.Contains(first, ".")
}

// imported returns the package that the file knows as name.
func (s scope) imported(name string) (*pkg, error) {
	var unnamed []string
	for _, spec := range s.file.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value)
		switch {
		case spec.Name != nil && spec.Name.Name == name, spec.Name == nil && path.Base(importPath) == name:
			return s.loader.load(importPath)
		case spec.Name == nil:
			unnamed = append(unnamed, importPath)
		}
	}
	for _, importPath := range unnamed { // a package need not be named after its directory
		if p, err := s.loader.load(importPath); err == nil && p.name == name {
			return p, nil
		}
	}
	return nil, fmt.Errorf("the file does not import a package %s", name)
}

// number reads a number or the name of a constant, as a directive or the length of an
// array gives it.
func (s scope) number(text string, bits int) (uint64, error) {
	qualifier, name, isQualified := strings.Cut(text, ".")
	if !token.IsIdentifier(qualifier) {
		return parseNumber(text, bits)
	}
	p, err := s.pkg, error(nil)
	if isQualified {
		p, err = s.imported(qualifier)
	} else if name = text; !p.declares(name) {
		p, err = s.loader.load(madPath)
	}
	if err != nil {
		return 0, err
	}
	c := p.constant(name)
	if c == nil {
		return 0, fmt.Errorf("there is no constant %s", text)
	}
	literal, ok := c.value.(*ast.BasicLit)
	if !ok {
		return 0, fmt.Errorf("constant %s is not declared as a plain number", text)
	}
	v, err := strconv.ParseUint(literal.Value, 0, bits)
	if err != nil {
		return 0, fmt.Errorf("constant %s is %s, which is not a number of %d bits", text, literal.Value, bits)
	}
	return v, nil
}
