package fuzz_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/fuzz"
)

func TestManualListsEveryTargetAndMisbehavior(t *testing.T) {
	module := os.DirFS("..")
	manual := string(must(fs.ReadFile(module, "docs/fuzzing.md"))(t))
	listed := regexp.MustCompile("(?m)^\\| `\\./.*?` \\| `Fuzz\\w+`").FindAllString(manual, -1)
	declaration := regexp.MustCompile(`(?m)^func (Fuzz\w+)\(`)
	var rows []string
	must(0, fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && entry.Name()[0] == '.' {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, "_test.go") {
			for _, target := range declaration.FindAllSubmatch(must(fs.ReadFile(module, name))(t), -1) {
				rows = append(rows, fmt.Sprintf("| `./%s` | `%s`", path.Dir(name), target[1]))
			}
		}
		return err
	}))(t)
	for _, row := range slices.Concat(rows, listed) {
		if !slices.Contains(listed, row) || !slices.Contains(rows, row) {
			t.Errorf("docs/fuzzing.md and the code disagree about %s", row)
		}
	}
	for _, m := range fuzz.AllMisbehaviors() {
		if !strings.Contains(manual, "`"+m.String()+"`") {
			t.Errorf("docs/fuzzing.md lacks %v", m)
		}
	}
}
