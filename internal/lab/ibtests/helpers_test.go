//go:build softib

package ibtests

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ibwire/ibwire/internal/lab"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/transport/ibumad"
	"github.com/ibwire/ibwire/umad"
)

// The adapters, in the order in which a test attaches them.
const (
	first  = "softib0"
	second = "softib1"
	third  = "softib2"
)

// patience bounds each wait for something that must happen.
const patience = 2 * time.Minute

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closing[C io.Closer](t testing.TB, c C) C {
	t.Cleanup(func() { c.Close() })
	return c
}

func soon(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// until polls, for what a peer does in its own time and does not announce.
func until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("waited %v until %s", patience, what)
		}
	}
}

type result struct {
	stdout, stderr string
	status         int
}

// try runs a command line, whose words are parted by spaces.
func try(t testing.TB, format string, args ...any) result {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	var stdout, stderr bytes.Buffer
	cmd := lab.Command(t, words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// run is try for a command that must succeed. It returns the output.
func run(t testing.TB, format string, args ...any) string {
	t.Helper()
	r := try(t, format, args...)
	if r.status != 0 {
		t.Fatalf("%s: status %d\n%.2000s\n%.2000s", fmt.Sprintf(format, args...), r.status, r.stdout, r.stderr)
	}
	return r.stdout
}

func spawn(t testing.TB, format string, args ...any) *lab.Process {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	return lab.Spawn(t, lab.Command(t, words[0], words[1:]...))
}

// startFabric replaces the guest's fabric. It takes softib's flags, then the nodes to attach.
func startFabric(t testing.TB, arguments string) {
	t.Helper()
	run(t, "softib reset %s", arguments)
}

// queries counts what the kernel has asked a node's firmware about its ports.
func queries(t testing.TB, node string) int {
	t.Helper()
	return must(strconv.Atoi(strings.TrimSpace(run(t, "softib queries %s", node))))(t)
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func open(t testing.TB, cfg ibumad.Config) *ibumad.Transport {
	t.Helper()
	return closing(t, must(ibumad.Open(t.Context(), &cfg))(t))
}

func info(t testing.TB, device string) umad.LocalPort {
	t.Helper()
	port := open(t, ibumad.Config{Device: device, SysfsEvents: true})
	defer port.Close()
	return must(port.Info(t.Context()))(t)
}

func saClient(t testing.TB, cfg ibumad.Config, saConfig *sa.Config) *sa.Client {
	t.Helper()
	return closing(t, must(sa.NewClient(t.Context(), open(t, cfg), saConfig))(t))
}

// trusted has OpenSM's default SM_Key.
var trusted = &sa.Config{SMKey: 1}

func eachRMPP(t *testing.T, f func(t *testing.T, user bool, name string)) {
	for _, name := range []string{"kernel", "user"} {
		t.Run(name, func(t *testing.T) { f(t, name == "user", name) })
	}
}

// spawnOpenSM starts OpenSM on an adapter, with the given lines in its configuration file.
func spawnOpenSM(t testing.TB, device string, options ...string) *lab.Process {
	t.Helper()
	dir := t.TempDir()
	// The emulated processor is slow, and a timeout would start another sweep.
	options = append([]string{"transaction_timeout 5000", "sweep_interval 0", "force_log_flush TRUE", "dump_files_dir " + dir}, options...)
	cmd := lab.Command(t, "opensm", "-F", writeFile(t, strings.Join(options, "\n")+"\n"), "-f", "stdout", "-g", info(t, device).GUID.String())
	cmd.Env = append(os.Environ(), "OSM_CACHE_DIR="+dir)
	return lab.Spawn(t, cmd)
}

// startOpenSM returns once OpenSM has configured the fabric, and Linux knows it.
func startOpenSM(t testing.TB, device string, options ...string) *lab.Process {
	t.Helper()
	sm := spawnOpenSM(t, device, options...)
	sm.Await("SUBNET UP")
	awaitActive(t, first)
	return sm
}

func awaitActive(t testing.TB, device string) {
	t.Helper()
	until(t, device+" is active", func() bool { return info(t, device).State == mad.PortActive })
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.2000s", part, text)
		}
	}
}
