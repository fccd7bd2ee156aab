// Command api fails if the library's API has changed in a way that breaks a
// program written against a release. From the root of the repository:
//
//	go run -C internal/lab/compat/api .
//
// The judge is golang.org/x/exp/apidiff, which is why this is a module of its
// own. The apidiff command stores an API as export data, which is binary and
// can be read for only two Go releases. So a release's API is kept as Go
// declarations instead, and type-checked on each run.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/exp/apidiff"
)

// systems must all offer the same API, although they build different files.
var systems = []string{"linux", "darwin", "windows"}

func main() {
	log.SetFlags(0)
	root := flag.String("root", "../../../..", "the `folder` of the library's module")
	release := flag.String("record", "", "write the API as that of `release`, instead of checking it")
	flag.Parse()
	var err error
	if *release != "" {
		err = record(*root, *release)
	} else {
		err = check(*root)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func apiFolder(root, release string) string {
	return filepath.Join(root, "internal/lab/compat/testdata/releases", release, "api")
}

// check compares the library with every release, and returns all breaks as one error.
func check(root string) error {
	releases, err := os.ReadDir(filepath.Dir(apiFolder(root, "")))
	if err != nil {
		return err
	}
	if len(releases) == 0 {
		return errors.New("no release is recorded")
	}
	var breaks []error
	var seen []string
	for _, system := range systems {
		now, err := loadLibrary(root, system)
		if err != nil {
			return err
		}
		for _, release := range releases {
			then, err := readStubs(apiFolder(root, release.Name()), now)
			if err != nil {
				return err
			}
			for _, change := range apidiff.ModuleChanges(then, now.module()).Changes {
				if key := release.Name() + change.Message; !change.Compatible && !slices.Contains(seen, key) {
					seen = append(seen, key)
					breaks = append(breaks, fmt.Errorf("since release %s, on %s: %s", release.Name(), system, change.Message))
				}
			}
		}
	}
	return errors.Join(breaks...)
}

// record writes the library's API, and proves that nothing was lost in writing it.
func record(root, release string) error {
	now, err := loadLibrary(root, systems[0])
	if err != nil {
		return err
	}
	folder := apiFolder(root, release)
	if err := writeStubs(folder, now); err != nil {
		return err
	}
	written, err := readStubs(folder, now)
	if err != nil {
		return err
	}
	written.Packages = slices.DeleteFunc(written.Packages, isHidden)
	public := &apidiff.Module{Path: now.path, Packages: now.public()}
	if report := apidiff.ModuleChanges(written, public); len(report.Changes) > 0 {
		return fmt.Errorf("the declarations in %s differ from the library:\n%s", folder, report)
	}
	return writeIndex(filepath.Join(root, "internal/lab/compat/index_test.go"), now)
}
