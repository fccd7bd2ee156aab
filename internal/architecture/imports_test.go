// Package architecture_test holds the code to the table in docs/architecture.md.
package architecture_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/ibwire/ibwire/"

var root = os.DirFS("../..")

// allowedImports reads the quoted names in the first and last column of the table of packages.
func allowedImports(t *testing.T) map[string][]string {
	text, err := fs.ReadFile(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(text), "| Package | Job | Imports |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	quoted := regexp.MustCompile("`([^`]+)`")
	names := func(cell string) (out []string) {
		for _, match := range quoted.FindAllStringSubmatch(cell, -1) {
			out = append(out, match[1])
		}
		return out
	}
	allowed := map[string][]string{}
	for row := range strings.Lines(table) {
		cells := strings.Split(row, "|")
		for _, name := range names(cells[1]) {
			allowed[name] = names(cells[3])
		}
	}
	return allowed
}

// importsByPackage parses every file but tests, whatever its build constraints.
func importsByPackage(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testdata/") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			imports[path.Dir(name)] = append(imports[path.Dir(name)], imported)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

func TestImportsFollowTheTable(t *testing.T) {
	allowed, imports := allowedImports(t), importsByPackage(t)
	for pkg := range allowed {
		if imports[pkg] == nil {
			t.Errorf("the table lists %s, which does not exist", pkg)
		}
	}
	for pkg, paths := range imports {
		names, listed := allowed[pkg]
		isExample := strings.HasPrefix(pkg, "examples/")
		for _, imported := range paths {
			name, isOurs := strings.CutPrefix(imported, module)
			first, _, _ := strings.Cut(imported, "/")
			switch {
			case imported == "C":
				t.Errorf("%s uses cgo", pkg)
			case isExample && isOurs && strings.HasPrefix(name, "internal/"):
				t.Errorf("%s imports %s, which users cannot", pkg, name)
			case isExample, !strings.Contains(first, "."):
			case !listed && strings.HasPrefix(pkg, "internal/"): // a tool, since no row may import what has none
			case !slices.ContainsFunc(names, func(n string) bool { return name == n || !isOurs && strings.HasPrefix(name, n+"/") }):
				t.Errorf("%s imports %s, which its row does not list", pkg, name)
			case isOurs && !hasKey(allowed, name):
				t.Errorf("%s imports %s, which has no row", pkg, name)
			}
		}
	}
}

func hasKey(m map[string][]string, key string) bool {
	_, ok := m[key]
	return ok
}
