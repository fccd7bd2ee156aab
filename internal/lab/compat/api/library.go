package main

import (
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// A library is the module as it is now, type-checked for one operating system.
type library struct {
	path     string
	config   *packages.Config
	packages map[string]*types.Package // by import path, with all that they import
}

func loadLibrary(root, system string) (*library, error) {
	l := &library{packages: map[string]*types.Package{}, config: &packages.Config{
		// Types come from source, since compiling for another system takes far longer.
		Mode: packages.NeedName | packages.NeedModule | packages.NeedImports | packages.NeedDeps | packages.NeedSyntax | packages.NeedTypes,
		Dir:  root,
		Env:  append(os.Environ(), "GOOS="+system, "GOARCH=amd64", "CGO_ENABLED=0"),
	}}
	return l, l.load("./...")
}

func (l *library) load(pattern string) error {
	loaded, err := packages.Load(l.config, pattern)
	if err != nil {
		return err
	}
	var errs []error
	for p := range packages.Postorder(loaded) {
		for _, err := range p.Errors {
			errs = append(errs, err)
		}
		if p.Module != nil && p.Module.Main {
			l.path = p.Module.Path
		}
		if l.packages[p.PkgPath] == nil {
			l.packages[p.PkgPath] = p.Types
		}
	}
	return errors.Join(errs...)
}

// foreign returns another module's package, even one that the library has ceased to import.
func (l *library) foreign(path string) (*types.Package, error) {
	if l.packages[path] == nil {
		if err := l.load(path); err != nil {
			return nil, fmt.Errorf("the release's API needs %s: %w", path, err)
		}
	}
	return l.packages[path], nil
}

func (l *library) owns(path string) bool { return strings.HasPrefix(path+"/", l.path+"/") }

func (l *library) module() *apidiff.Module {
	m := &apidiff.Module{Path: l.path}
	for _, path := range slices.Sorted(maps.Keys(l.packages)) {
		if l.owns(path) {
			m.Packages = append(m.Packages, l.packages[path])
		}
	}
	return m
}

// public returns the packages that users can import.
func (l *library) public() []*types.Package { return slices.DeleteFunc(l.module().Packages, isHidden) }

func isHidden(p *types.Package) bool {
	return p.Name() == "main" || slices.Contains(strings.Split(p.Path(), "/"), "internal")
}

// exported returns a package's exported objects, sorted by name.
func exported(p *types.Package) (objects []types.Object) {
	for _, name := range p.Scope().Names() {
		if token.IsExported(name) {
			objects = append(objects, p.Scope().Lookup(name))
		}
	}
	return objects
}
