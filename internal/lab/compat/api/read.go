package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/exp/apidiff"
)

// A stub is the declarations of one package. Its file is named for the package's
// folder, and does not end in .go, so that no tool takes it for code.
const stubSuffix = ".txt"

// A stubImporter finds the library's packages among the stubs of one release.
type stubImporter struct {
	folder  string
	now     *library
	files   *token.FileSet
	checked map[string]*types.Package
}

func readStubs(folder string, now *library) (*apidiff.Module, error) {
	importer := &stubImporter{folder, now, token.NewFileSet(), map[string]*types.Package{}}
	module := &apidiff.Module{Path: now.path}
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, _ fs.DirEntry, err error) error {
		name, isStub := strings.CutSuffix(name, stubSuffix)
		if err != nil || !isStub {
			return err
		}
		p, err := importer.Import(now.path + "/" + name)
		module.Packages = append(module.Packages, p)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	if len(module.Packages) == 0 {
		return nil, fmt.Errorf("%s holds no package", folder)
	}
	return module, nil
}

func stubFile(folder string, l *library, path string) string {
	return filepath.Join(folder, strings.TrimPrefix(path, l.path)+stubSuffix)
}

func (s *stubImporter) Import(path string) (*types.Package, error) {
	if !s.now.owns(path) {
		return s.now.foreign(path)
	}
	if p := s.checked[path]; p != nil {
		return p, nil
	}
	file, err := parser.ParseFile(s.files, stubFile(s.folder, s.now, path), nil, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: s, IgnoreFuncBodies: true}
	s.checked[path], err = config.Check(path, s.files, []*ast.File{file}, nil)
	return s.checked[path], err
}
