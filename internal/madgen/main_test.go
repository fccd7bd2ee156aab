package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	for _, dir := range []string{"mad", "smp", "pma", "sa"} {
		files, err := generate(filepath.Join("..", "..", dir))
		if err != nil || len(files) < 2 {
			t.Fatalf("%s: %d files, %v", dir, len(files), err)
		}
		for name, want := range files {
			if got, _ := os.ReadFile(name); !bytes.Equal(got, want) {
				t.Errorf("%s is stale: run go generate", name)
			}
		}
	}
}

func TestBadLayoutsAreRefused(t *testing.T) {
	for fields, want := range map[string]string{
		"A uint16 'mad:\"0\"'; B uint8 'mad:\"1.7,1\"'":                 "B overlaps",
		"A [5]uint32 'mad:\"0\"'":                                       "A ends past byte 16",
		"A uint8 'mad:\"0,9\"'":                                         "cannot hold 9 bits",
		"A uint64 'mad:\"0.1\"'":                                        "more than 8 bytes",
		"A [2]byte 'mad:\"0.4\"'":                                       "start on a byte",
		"A uint8 'mad:\"0.8\"'":                                         "bad offset",
		"A uint8 'mad:\"0,mask=64\"'":                                   "bad mask bit",
		"A uint8 'mad:\"0,hexx\"'":                                      "unknown option",
		"A [2]uint8 'mad:\"0,mask=1,each\"'; B bool 'mad:\"2,mask=2\"'": "B shares a mask bit",
		"A int 'mad:\"0\"'":                                             "unsupported type int",
		"A []uint8 'mad:\"0\"'":                                         "unsupported type []uint8",
		"A uint8":                                                       "needs one name and a tag",
	} {
		dir := t.TempDir()
		source := "package p\n//mad:attribute size=16\ntype T struct{" + strings.ReplaceAll(fields, "'", "`") + "; Unknown U}"
		for name, text := range map[string]string{"go.mod": "module m\n", "p.go": source} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := generate(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
