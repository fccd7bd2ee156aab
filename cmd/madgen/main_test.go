package main

import (
	"bytes"
	"fmt"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	files, _ := filepath.Glob("../../*/" + outputName)
	if len(files) < 4 {
		t.Fatalf("found only %q", files)
	}
	for _, name := range append(files, "../../internal/lab/sample/"+outputName) {
		want, err := generate(filepath.Dir(name))
		if got, _ := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is stale, so run go generate: %v", name, err)
		}
	}
}

// resolveSource reads a file whose declarations start in line 3. It names the packages
// itself, to spare each case a run of the go command.
func resolveSource(mad *pkg, declarations string) (*pkg, *model, error) {
	p := &pkg{loader: mad.loader, path: "example.com/p", names: map[string]token.Pos{}}
	if err := p.addFile("p.go", []byte("package p\nimport \""+madPath+"\"\n"+strings.ReplaceAll(declarations, "'", "`"))); err != nil {
		return nil, nil, err
	}
	m, err := resolvePackage(p)
	return p, m, err
}

func TestMistakesHaveFileAndLine(t *testing.T) {
	mad, err := newLoader(".").load(madPath)
	if err != nil {
		t.Fatal(err)
	}
	check := func(source, line, cause string) {
		t.Helper()
		_, _, err := resolveSource(mad, source)
		if err == nil || !strings.Contains(err.Error(), "p.go:"+line+":") || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngave %v\nwant line %s and %q", source, err, line, cause)
		}
	}
	const end = "\nUnknown mad.Unknown}\n"
	for fields, cause := range map[string]string{
		`A uint16 'mad:"0"'; B uint8 'mad:"1.7,1"'`:                 "B: overlaps A at byte 1",
		`A [5]uint32 'mad:"0"'`:                                     "A: ends past the 16 bytes of T",
		`A struct{ B uint16 'mad:"0"' } 'mad:"0,8"'`:                "B: ends past the 8 bits of A",
		`A struct{ B uint16 'mad:"0"' } 'mad:"0"'`:                  "needs its width",
		`A [2]struct{ B [1]byte 'mad:"0"' } 'mad:"0,9"'`:            "start on a byte",
		`A uint8 'mad:"0,9"'`:                                       "cannot hold 9 bits",
		`A uint8 'mad:"0,0"'`:                                       "bad width",
		`A bool 'mad:"0,8"'`:                                        "has 1 bits, not 8",
		`A uint64 'mad:"0.1"'`:                                      "more than 8 bytes",
		`A [2]byte 'mad:"0.4"'`:                                     "start on a byte",
		`A uint8 'mad:"0.8"'`:                                       "bad place",
		`A uint8 'mad:""'`:                                          "bad place",
		`A uint8 'mad:"0,mask=64"'`:                                 "bad mask bit",
		`A [2]uint8 'mad:"0,mask=63,each"'`:                         "past bit 63",
		`A uint8 'mad:"0,mask=1,each"'`:                             "each needs an array",
		`A uint8 'mad:"0, hex"'`:                                    "unknown",
		`A uint8 'mad:"0,hex,4"'`:                                   "right after the place",
		`A uint8 'mad:"0,hex,hex"'`:                                 "twice",
		`A bool 'mad:"0,hex"'`:                                      "needs an integer",
		`A [2]uint8 'mad:"0,text"'`:                                 "array of byte",
		`A uint8 'mad:"0,name=a.b"'`:                                "letters",
		`A_B uint8 'mad:"0"'; Ab uint8 'mad:"1"'`:                   "cannot be told",
		`A [2]uint8 'mad:"0,mask=1,each"'; B bool 'mad:"2,mask=2"'`: "B: shares a mask bit with A",
		`A uint8 'mad:"010"'`:                                       "leading zero",
		`A uint8 'mad:"0.01"'`:                                      "leading zero",
		`A uint8 'mad:"0,mask=1+1"'`:                                "twice",
		`A mad.GID 'mad:"0,text"'`:                                  "no GID",
		`A uint8 'mad:"0,name=_"'`:                                  "starts with a letter",
		`A uint8 'mad:"0" json:"a"'`:                                "use name=",
		`A int16 'mad:"0"'`:                                         "unsupported type int16",
		`A []uint8 'mad:"0"'`:                                       "unsupported type []uint8",
		`A [0]uint8 'mad:"0"'`:                                      "empty",
		`A [n]uint8 'mad:"0"'`:                                      "no constant n",
		`A mad.Guid 'mad:"0"'`:                                      "mad has no type Guid",
		`A smp.VL 'mad:"0"'`:                                        "does not import",
		`A T 'mad:"0"'`:                                             "contains itself",
		`A uint8`:                                                   "needs a tag",
		`A uint8 'mad: "0"'`:                                        "needs a tag",
		`a uint8 'mad:"0"'`:                                         "exported",
		`A, B uint8 'mad:"0"'`:                                      "line of its own",
		`Schema uint8 'mad:"0"'`:                                    "name of a method",
	} {
		check("//mad:attribute size=16\ntype T struct{\n"+fields+end, "5", cause)
	}
	for directive, cause := range map[string]string{
		"//mad:attribute":                                   "needs size=",
		"//mad:attribute size=1 size=2":                     "twice",
		"//mad:attribute size=1 min=2":                      "more than size",
		"//mad:attribute size=1 Id=2":                       "unknown argument",
		"//mad:attribute size=1 id=0x10000":                 "from 0 to 65535",
		"//mad:attribute size=1 class=ClassX":               "no constant ClassX",
		"//mad:attribute size=1 id=1 class=0x30":            "needs oui=",
		"//mad:attribute size=1 id=1 class=9 oui=1":         "has no OUI",
		"//mad:attribute size=1 id=0 class=9":               "reserved",
		"//mad:attribute size=1 id=1 class=4 offset=24":     "cannot start at byte 24",
		"//mad:attribute size=65 id=1 class=mad.ClassSM":    "the 64 bytes",
		"//mad:attribute size=225 id=1 class=0x0a":          "the 224 bytes",
		"//mad:attribute size=1 id=1 class=ClassSMDirected": "use class=ClassSM",
		"//mad:attribute size=1 id=0010":                    "starts with a zero",
		"//mad:attribute size=1 class=4 offset=64":          "need id=",
		"//mad:attribute size=1 id=9 version=2":             "needs class=",
		"//mad: attribute size=1":                           "no space",
		"// mad: attribute size=1":                          "no space",
		"//MAD:attribute size=1":                            "lower case",
		"//mad:atribute size=1":                             "unknown directive",
		"// mad:attribute size=1":                           "no space",
		"//mad:attribute size=1\n":                          "right above a type",
	} {
		check(directive+"\ntype T struct{"+end, "3", cause)
	}
	check("//mad:attribute size=1\ntype T struct{A uint8 'mad:\"0\"'}", "4", "last field is Unknown")
	check("//mad:attribute size=1\ntype T struct{"+end+"func (*T) Schema() {}", "6", "madgen declares this name")
	const first = "//mad:attribute size=1 class=4 id=9\ntype T struct{" + end
	check(first+"//mad:attribute size=1 class=4 id=9\ntype U struct{"+end, "6", "T has id=0x9 too")
	check(first+"//mad:attribute size=1 class=4 id=8 name=t\ntype U struct{"+end, "6", "cannot be told")
	check("//mad:enum\ntype E bool", "3", "unsigned integer")
	check("//mad:enum\ntype E uint8\nconst A E = 1 // x\nconst B E = 2 // X", "6", `another E is named "X"`)
	check("//mad:flags\ntype E uint8\nconst A E = 1 // x|y", "5", "could not be read back")
}

func TestConstantsAreNamedInAnyOrder(t *testing.T) {
	_, m, err := resolveSource(&pkg{loader: newLoader(".")}, `//mad:flags
type E uint8
const (Both = A | B; Rest = ^Both; Loop = Loop; Plain = 4; A = (E)(1); B E = 2)`)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(m.enums[0].constants); got != "[{Both Both} {Rest Rest} {A A} {B B}]" {
		t.Error(got)
	}
}

func TestAnotherGeneratorsFileIsKept(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{"go.mod": "module m\n", "p.go": "package p\n//mad:enum\ntype E uint8\n", outputName: "package p\n"}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	err := run(dir)
	if kept, _ := os.ReadFile(filepath.Join(dir, outputName)); err == nil || !strings.Contains(err.Error(), "overwrite") || string(kept) != files[outputName] {
		t.Errorf("%v, and the file holds %q", err, kept)
	}
}
