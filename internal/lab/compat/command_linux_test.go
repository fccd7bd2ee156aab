package compat

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCommand(t *testing.T) {
	ibwire := buildProgram(t)
	eachRelease(t, func(t *testing.T, folder string) {
		t.Run("flags", func(t *testing.T) { requireKept(t, readSections(t, folder, "flags.txt"), ibwire.flags(t, "ibwire")) })
		files := copyFiles(t, folder)
		for i, released := range readSections(t, folder, "commands.txt") {
			t.Run(fmt.Sprint(i+1), func(t *testing.T) {
				t.Parallel()
				current, stderr := ibwire.run(t, files, released.subject)
				if requireKept(t, []section{released}, []section{current}); t.Failed() {
					t.Log(stderr)
				}
			})
		}
	})
}

// copyFiles returns a copy of a release's files, for commands to run in.
func copyFiles(t *testing.T, folder string) string {
	files := t.TempDir()
	must(0, os.CopyFS(files, os.DirFS(filepath.Join(folder, "files"))))
	return files
}

// A program is the path of the ibwire command.
type program string

// buildProgram builds cmd/ibwire with testdata/scenario.go added to it.
func buildProgram(t *testing.T) program {
	root, scratch := must(filepath.Abs("../../..")), t.TempDir()
	// The go command caches a test's result until a file or folder that it opened changes.
	must(0, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	}))
	overlay, binary := filepath.Join(scratch, "overlay.json"), filepath.Join(scratch, "ibwire")
	must(0, os.WriteFile(overlay, must(json.Marshal(struct{ Replace map[string]string }{map[string]string{
		// The name sorts last, so that its init function runs last.
		filepath.Join(root, "cmd/ibwire/zz_scenario.go"): must(filepath.Abs("testdata/scenario.go")),
	}})), 0o600))
	build := exec.CommandContext(t.Context(), "go", "build", "-C", root, "-buildvcs=false", "-ldflags=-s", "-overlay", overlay, "-o", binary, "./cmd/ibwire")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building cmd/ibwire with internal/lab/compat/testdata/scenario.go: %v\n%s", err, out)
	}
	return program(binary)
}

var flagLine = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?`)

// flags describes a command and those under it. A flag is "--json", or "--sim="
// if it needs a value; a shorthand is "-v:--verbose".
func (p program) flags(t *testing.T, command string) []section {
	output := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), string(p), args...).Output()
		if err != nil {
			t.Fatalf("ibwire %q: %v", args, err)
		}
		return string(out)
	}
	path := strings.Fields(command)[1:]
	help := output(append(path, "--help")...)
	own := section{subject: command}
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		shorthand, name, value := match[1], match[2], match[3]
		if shorthand != "" {
			own.facts = append(own.facts, shorthand+":"+name)
		}
		if value != "" && !strings.Contains(value, "[=") {
			name += "="
		}
		own.facts = append(own.facts, name)
	}
	sections := []section{own}
	_, list, _ := strings.Cut(help, "\nAvailable Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		sections = append(sections, p.flags(t, command+" "+strings.Fields(line)[0])...)
	}
	return sections
}

// run runs a line of testdata/commands.txt in a folder, and returns its exit
// statuses and JSON keys, and its standard error.
func (p program) run(t *testing.T, folder, line string) (section, string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	env := []string{"IBSIM_SOCKNAME=compat-" + rand.Text(), "TMPDIR=" + t.TempDir()}
	commands := strings.Split(line, " & ")
	var servers []*exec.Cmd
	for _, command := range commands[:len(commands)-1] {
		servers = append(servers, startServer(t, p.command(ctx, t, folder, env, command)))
	}

	var stdout, stderr bytes.Buffer
	cmd := p.command(ctx, t, folder, env, commands[len(commands)-1])
	if cmd.Stderr = &stderr; cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatalf("%s: %v", line, err)
	}
	result := section{line, []string{fmt.Sprint("status=", cmd.ProcessState.ExitCode())}}
	for i, server := range slices.Backward(servers) {
		_ = server.Process.Signal(os.Interrupt)
		_ = server.Wait() // the status tells
		result.facts = append(result.facts, fmt.Sprintf("status%d=%d", i+1, server.ProcessState.ExitCode()))
	}
	if slices.Contains(cmd.Args, "--json") {
		for object := range bytes.Lines(stdout.Bytes()) {
			if !json.Valid(object) {
				t.Fatalf("%s: the output is not one JSON object a line: %q", line, object)
			}
		}
		result.facts = append(result.facts, must(jsonKeys(stdout.Bytes()))...)
	}
	return result, stderr.String()
}

// command parses "VARIABLE=VALUE... ibwire ARGUMENT... <INPUT >OUTPUT". Nothing
// of the test's own environment is passed on.
func (p program) command(ctx context.Context, t *testing.T, folder string, env []string, text string) *exec.Cmd {
	words := strings.Fields(text)
	start := slices.Index(words, "ibwire")
	cmd := exec.CommandContext(ctx, string(p))
	cmd.Dir, cmd.Env = folder, slices.Concat(env, words[:start])
	for _, word := range words[start+1:] {
		switch word[0] {
		case '<':
			cmd.Stdin = bytes.NewReader(must(os.ReadFile(filepath.Join(folder, word[1:]))))
		case '>':
			file := must(os.Create(filepath.Join(folder, word[1:])))
			t.Cleanup(func() { file.Close() })
			cmd.Stdout = file
		default:
			cmd.Args = append(cmd.Args, word)
		}
	}
	return cmd
}

// startServer returns once the command has printed something, as a server does when it is ready.
func startServer(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	output := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	must(0, cmd.Start())
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Errorf("%q ended without a word", cmd.Args[1:])
	}
	return cmd
}
