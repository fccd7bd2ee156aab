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

var root = os.DirFS("../../..")

// A row is a package's place in the table.
type row struct {
	number  int
	modules []string
}

// readRows reads the quoted names in the first and last column of the table of packages.
func readRows(t *testing.T) map[string]row {
	text, err := fs.ReadFile(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(text), "| Packages | Job | Modules |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	quoted := regexp.MustCompile("`([^`]+)`")
	names := func(cell string) (out []string) {
		for _, match := range quoted.FindAllStringSubmatch(cell, -1) {
			out = append(out, match[1])
		}
		return out
	}
	rows := map[string]row{}
	for number, line := range strings.Split(table, "\n") {
		cells := strings.Split(line, "|")
		for _, name := range names(cells[1]) {
			rows[name] = row{number, names(cells[3])}
		}
	}
	return rows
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
	rows, imports := readRows(t), importsByPackage(t)
	for pkg := range rows {
		if imports[pkg] == nil {
			t.Errorf("the table lists %s, which does not exist", pkg)
		}
	}
	for pkg, paths := range imports {
		own, listed := rows[pkg]
		isExample := strings.HasPrefix(pkg, "examples/")
		if !listed && !isExample && !strings.HasPrefix(pkg+"/", "internal/lab/") {
			t.Errorf("%s has no row", pkg)
		}
		for _, imported := range slices.Compact(slices.Sorted(slices.Values(paths))) {
			name, isOurs := strings.CutPrefix(imported, module)
			host, _, _ := strings.Cut(imported, "/")
			other, otherListed := rows[name]
			switch {
			case imported == "C":
				t.Errorf("%s uses cgo", pkg)
			case isExample && isOurs && strings.HasPrefix(name, "internal/"):
				t.Errorf("%s imports %s, which users cannot", pkg, name)
			case !listed, !strings.Contains(host, "."):
			case isOurs && (!otherListed || other.number >= own.number):
				t.Errorf("%s imports %s, which is in no row above its own", pkg, name)
			case !isOurs && !slices.ContainsFunc(own.modules, func(m string) bool { return strings.HasPrefix(name+"/", m+"/") }):
				t.Errorf("%s imports %s, which its row does not name", pkg, name)
			}
		}
	}
}
