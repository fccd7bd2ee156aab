package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const releasesFolder = "testdata/releases"

// A section is what is known about one subject, such as a command line or a
// node in a file. A fact is a word without spaces, such as "status=3" or
// "LID:number". In a file, the subject has a line to itself and the facts
// follow, indented.
type section struct {
	subject string
	facts   []string
}

// optional ends the fact of a JSON key that only some objects have.
const optional = "?"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// eachRelease runs a subtest with the folder of each release.
func eachRelease(t *testing.T, test func(t *testing.T, folder string)) {
	releases := must(os.ReadDir(releasesFolder))
	if len(releases) == 0 {
		t.Fatal("no release is recorded")
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join(releasesFolder, release.Name())) })
	}
}

func readSections(t *testing.T, folder, name string) (sections []section) {
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(folder, name))))) {
		if strings.HasPrefix(line, "\t") {
			last := &sections[len(sections)-1]
			last.facts = append(last.facts, strings.Fields(line)...)
		} else {
			sections = append(sections, section{subject: strings.TrimSpace(line)})
		}
	}
	if len(sections) == 0 {
		t.Fatalf("%s in %s is empty", name, folder)
	}
	return sections
}

func formatSections(sections []section) (text []byte) {
	const lineWidth = 140
	for _, s := range sections {
		text = append(text, s.subject...)
		width := lineWidth
		for _, fact := range s.facts {
			separator := " "
			if width += 1 + len(fact); width > lineWidth {
				separator, width = "\n\t", len(fact)
			}
			text = append(text, separator+fact...)
		}
		text = append(text, '\n')
	}
	return text
}

// breaks describes each released section that has lost a fact.
func breaks(released, current []section) (found []string) {
	for _, then := range released {
		i := slices.IndexFunc(current, func(s section) bool { return s.subject == then.subject })
		if i < 0 {
			found = append(found, then.subject+": is gone")
			continue
		}
		now := current[i].facts
		lost := slices.DeleteFunc(slices.Clone(then.facts), func(fact string) bool {
			return slices.Contains(now, fact) || slices.Contains(now, strings.TrimSuffix(fact, optional))
		})
		if len(lost) > 0 {
			added := slices.DeleteFunc(slices.Clone(now), func(fact string) bool { return slices.Contains(then.facts, fact) })
			found = append(found, fmt.Sprintf("%s: lost %v, gained %v", then.subject, lost, added))
		}
	}
	return found
}

func requireKept(t *testing.T, released, current []section) {
	t.Helper()
	for _, found := range breaks(released, current) {
		t.Error(found)
	}
}

func TestWhatCountsAsABreak(t *testing.T) {
	const released = `{"Kind":"A","N":1,"In":{"GUID":"0x0002c90300000020"},"List":[{"X":true}],"Rare":""}
{"Kind":"A","N":2,"In":{"GUID":"0x0002c90300000021"},"List":[]}
{"Kind":"B","N":3}
`
	describe := func(lines string) []section { return []section{{"output", must(jsonKeys([]byte(lines)))}} }
	folder := t.TempDir()
	must(0, os.WriteFile(filepath.Join(folder, "facts"), formatSections(describe(released)), 0o600))
	stored := readSections(t, folder, "facts")
	for _, c := range []struct{ change, old, new, lost string }{
		{"another value", `"N":1`, `"N":7`, ""},
		{"a new key", `"N":1`, `"N":1,"New":1`, ""},
		{"a new kind", `{"Kind":"B"`, `{"Kind":"C"}{"Kind":"B"`, ""},
		{"an optional key always there", `"List":[]`, `"List":[],"Rare":""`, ""},
		{"a lost key", `,"N":3`, ``, "B/N:number"},
		{"a key left out at times", `"N":2,`, ``, "A/N:number"},
		{"a lost optional key", `,"Rare":""`, ``, "A/Rare:string?"},
		{"a retyped key", `"N":3`, `"N":"3"`, "B/N:number"},
		{"a GUID in another form", `"0x0002c90300000020"`, `"0x2c90300000020"`, "A/In.GUID:hex64"},
		{"a renamed key in an array", `"X"`, `"Y"`, "A/List[].X:bool?"},
		{"null for an empty array", `[]`, `null`, "A/List:array"},
		{"a renamed kind", `"B"`, `"C"`, "B/Kind:string"},
	} {
		found := strings.Join(breaks(stored, describe(strings.Replace(released, c.old, c.new, 1))), "")
		if (found == "") != (c.lost == "") || c.lost != "" && !strings.Contains(found, "lost ["+c.lost) {
			t.Errorf("%s: got %q, want %q lost", c.change, found, c.lost)
		}
	}
	if len(breaks(stored, nil)) != 1 {
		t.Error("a lost subject passes")
	}
}
