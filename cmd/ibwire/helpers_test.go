package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A setup is the surroundings of a command line.
type setup struct {
	env       map[string]string
	stdin     io.Reader
	stdout    io.Writer
	sysDir    string
	interrupt time.Duration          // when Ctrl-C is pressed
	edit      func(*fabric.Topology) // changes the --sim fabric before it is built
	config    func(*sim.Config)
	scenario  func(*sim.Fabric) // and after
}

type result struct {
	t              *testing.T
	line           string
	stdout, stderr string
	status         int
}

// run runs a command line in fake time, which also proves that it leaves no
// goroutine behind. The line is split at spaces, and more follows it.
func (s setup) run(t *testing.T, line string, more ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	p := process{
		args: append(strings.Fields(line), more...), getenv: func(name string) string { return s.env[name] },
		stdin: s.stdin, stdout: cmp.Or[io.Writer](s.stdout, &stdout), stderr: &stderr,
		sysDir: cmp.Or(s.sysDir, "testdata/none"), devDir: "testdata/none", simulate: s.simulate,
	}
	r := result{t: t, line: strings.Join(p.args, " ")}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(cmp.Or(s.interrupt, time.Hour), cancel).Stop()
		r.status = run(ctx, p)
	})
	r.stdout, r.stderr = stdout.String(), stderr.String()
	return r
}

func (s setup) simulate(t *fabric.Topology, cfg *sim.Config) (*sim.Fabric, error) {
	if s.edit != nil {
		s.edit(t)
	}
	if s.config != nil {
		s.config(cfg)
	}
	f, err := sim.New(t, cfg)
	if err == nil && s.scenario != nil {
		s.scenario(f)
	}
	return f, err
}

func ibwire(t *testing.T, line string, more ...string) result {
	t.Helper()
	return setup{}.run(t, line, more...)
}

// small starts a command line on a fat tree of host0-7 (LIDs 1-8), leaf0-3
// (9-12) and spine0-1 (13, 14).
const small = "--sim fattree:4 "

func (r result) exits(status int) result {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("ibwire %s: exit status %d, want %d\n%.500s%s", r.line, r.status, status, r.stdout, r.stderr)
	}
	return r
}

func (r result) prints(texts ...string) result {
	r.t.Helper()
	return r.holds(r.stdout, texts)
}

func (r result) says(texts ...string) result {
	r.t.Helper()
	return r.holds(r.stderr, texts)
}

func (r result) holds(stream string, texts []string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(stream, text) {
			r.t.Errorf("ibwire %s: no %q in\n%.2000s", r.line, text, stream)
		}
	}
	return r
}

func (r result) lines(want int) result {
	r.t.Helper()
	if got := strings.Count(r.stdout, "\n"); got != want {
		r.t.Errorf("ibwire %s: %d lines, want %d\n%.2000s", r.line, got, want, r.stdout)
	}
	return r
}

type object map[string]json.RawMessage

func (r result) objects() (all []object) {
	r.t.Helper()
	for line := range strings.Lines(r.stdout) {
		var o object
		if err := json.Unmarshal([]byte(line), &o); err != nil {
			r.t.Fatalf("ibwire %s: %v in %s", r.line, err, line)
		}
		all = append(all, o)
	}
	return all
}

// keys wants exactly these keys, in any order, in the object on the given line.
func (r result) keys(index int, want string) result {
	r.t.Helper()
	all := r.objects()
	if index >= len(all) {
		r.t.Fatalf("ibwire %s: only %d objects\n%s", r.line, len(all), r.stderr)
	}
	if got := slices.Sorted(maps.Keys(all[index])); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(want))) {
		r.t.Errorf("ibwire %s: object %d has the keys %s\nwant %s", r.line, index, got, want)
	}
	return r
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func silence(node string) func(*sim.Fabric) {
	return func(f *sim.Fabric) { must(0, must(f.Port(node, 0)).SetSilent(true)) }
}
