//go:build record

package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var release = flag.String("release", "", "the `name` of the release that this code is")

// TestRecord is run by the script named record, inside a copy of the release.
func TestRecord(t *testing.T) {
	if *release == "" {
		t.Fatal("run this through internal/lab/compat/record")
	}
	ibwire, folder := buildProgram(t), filepath.Join(releasesFolder, *release)
	files := filepath.Join(folder, "files")
	must(0, os.MkdirAll(files, 0o777))
	writeSamples(t, files)
	for _, line := range readScript("testdata/stores.txt") {
		result, stderr := ibwire.run(t, files, line)
		if status := result.facts[0]; status != "status=0" && status != "status=3" {
			t.Fatalf("%s: %s\n%s", line, status, stderr)
		}
	}

	flags, lines := ibwire.flags(t, "ibwire"), readScript("testdata/commands.txt")
	scratch := copyFiles(t, folder)
	var commands []section
	for _, line := range lines {
		result, _ := ibwire.run(t, scratch, line)
		commands = append(commands, result)
	}
	requireAllTried(t, flags, commands)
	for name, sections := range map[string][]section{
		"flags.txt": flags, "commands.txt": commands, "json.txt": libraryJSON(), "files.txt": openFiles(t, files),
	} {
		must(0, os.WriteFile(filepath.Join(folder, name), formatSections(sections), 0o666))
	}
}

func readScript(name string) (lines []string) {
	for line := range strings.Lines(string(must(os.ReadFile(name)))) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}

// withoutJSON are the commands that print none, with those under them.
var withoutJSON = []string{"completion", "help", "sim"}

// requireAllTried wants each command to have printed JSON, and each flag to have
// been accepted, so that nothing new in a release goes unguarded.
func requireAllTried(t *testing.T, flags, commands []section) {
	tried := func(wantJSON bool, words ...string) bool {
		return slices.ContainsFunc(commands, func(c section) bool {
			given := strings.Fields(c.subject)
			hasKeys := slices.ContainsFunc(c.facts, func(fact string) bool { return strings.Contains(fact, ":") })
			return c.facts[0] != "status=2" && (hasKeys || !wantJSON) &&
				!slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(given, word) })
		})
	}
	global := flags[0].facts
	for i, command := range flags {
		path := strings.Fields(command.subject)[1:]
		if i > 0 && !tried(!slices.Contains(withoutJSON, path[0]), path...) {
			t.Errorf("testdata/commands.txt needs a line that runs %q, with --json if it prints any", command.subject)
		}
		for _, fact := range command.facts {
			name := strings.TrimSuffix(fact, "=")
			if strings.HasPrefix(name, "--") && (i == 0 || !slices.Contains(global, fact)) && !tried(false, append(path, name)...) {
				t.Errorf("testdata/commands.txt needs a line that runs %q with %s", command.subject, name)
			}
		}
	}
}
