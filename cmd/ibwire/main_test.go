package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/transport/sim"
)

func TestWrongUsage(t *testing.T) {
	for line, want := range map[string]string{
		"nonsense":                         "unknown command",
		"help nonsense":                    "unknown command",
		"completion nonsense":              "unknown command",
		"sa NR --nonsense":                 "unknown flag",
		"sa":                               "too few arguments",
		"check 1 extra":                    `unexpected argument "extra"`,
		"sim":                              "serve",
		"sim serve":                        "needs --sim",
		"sa Nodes":                         "NodeRecord (NR)",
		"sa NR Colour=red":                 "NodeGUID",
		"sa NR NodeType=hub":               "CA, Switch, Router",
		"sa NR LID=70000":                  "from 0 to 65535",
		"sa NR --fields Colour":            "NodeDescription",
		"sa NR --fields LID --json":        "--fields",
		"smp Nodes 1":                      "NodeInfo, ",
		"smp NI 0":                         "LID 0",
		"smp NI 0,1,300":                   "300",
		"smp PI 1 x":                       "MODIFIER",
		"perf 1 256":                       "from 0 to 255",
		"trace 1 70000":                    "70000",
		"links 1 2":                        "unexpected argument",
		"routes":                           "too few arguments",
		"port 9 0 reset":                   "from 1 to 254",
		"port 9 one reset":                 "from 1 to 254",
		"port 9 1 off":                     "enable, disable or reset",
		"port 9 1 reset --wait -1s":        "--wait",
		"ping":                             "either a TARGET or --serve",
		"ping 1 --serve":                   "either a TARGET or --serve",
		"ping 1 --size -1":                 "--size",
		"ping 1 --count -1":                "--count",
		"watch --flap host1":               "needs --sim",
		"discover --dot --json":            "--dot",
		"discover --diff=":                 "--diff is empty",
		"check --tolerate Symbols=1":       "SymbolErrorCounter",
		"check --tolerate PortXmitData=1":  "counts no errors",
		"check --tolerate VL15Dropped":     "the limit of VL15Dropped",
		"decode x --pcap y":                "--pcap",
		"check --sim=":                     "--sim is empty",
		"check --sim fattree:four":         "fattree:RADIX",
		"check --sim fattree:4x0":          "fattree:RADIX",
		"check --sim fattree:4x9":          "levels",
		"check --sim fattree:254x3":        "LID",
		"check --faults loss=1":            "--faults needs --sim",
		"check --from host1":               "--from needs",
		"check --rmpp both":                "kernel or user",
		"check --timeout 0s":               "--timeout",
		"check --timeout 100":              "missing unit",
		"check --retries -1":               "--retries",
		"check --window 0":                 "--window",
		"check -P 300":                     "--port",
		small + "check --ibsim":            "give one of them",
		small + "check -C mlx5_0":          "give one of them",
		small + "check -P 2":               "needs --from",
		small + "check --faults loss=2":    "from 0 to 1",
		small + "check --faults jitter=1s": "loss, dup, reorder",
		small + "ping --serve":             "sim serve",
	} {
		ibwire(t, line).exits(2).lines(0).says(want, "--help")
	}
	ibwire(t, "").exits(2).prints("Available Commands")
}

func TestFailures(t *testing.T) {
	for line, want := range map[string]string{
		"sa NR":                                 "--sim fattree:8",
		"ports":                                 "--sim fattree:8",
		"--sim testdata/none sa NR":             "testdata/none",
		"decode testdata/none":                  "testdata/none",
		"decode main.go":                        "line 1: column 1",
		small + "--node-name-map none sa NR":    "--node-name-map",
		small + "--node-name-map main.go sa NR": "main.go: ",
		small + "--pcap testdata/none/x sa NR":  "--pcap",
		small + "--from nobody sa NR":           "nobody",
		small + "smp NI nobody":                 "no such node",
		small + "smp NI 99":                     "timed out",
		small + "links 99":                      "no such node",
		small + "routes host1":                  "no switch",
		small + "routes host1 --multicast":      "no switch",
		small + "port leaf0 5 reset":            "ports 1 to 4",
		small + "port leaf0 1 disable":          "--force",
		small + "perf leaf0 9":                  "port 9",
		small + "sa PKTR":                       "SM_Key",
		small + "watch --flap leaf0":            "has no cable",
	} {
		ibwire(t, line).exits(1).lines(0).says(want)
	}
}

func TestFlagsGoBeforeOrAfterTheCommand(t *testing.T) {
	before := ibwire(t, small+"--json --from host3 sa NR").exits(0).lines(14)
	ibwire(t, "sa --from=host3 NR --json "+small).exits(0).prints(before.stdout)
}

func TestAgentFlags(t *testing.T) {
	ibwire(t, small+"--faults loss=1 --timeout 2s --retries 4 smp NI 2").exits(1).says("5 tries", "10s")
	ibwire(t, small+"--faults loss=1 --timeout 2s --retries 0 sa NR").exits(1).says("2s")
	whole := ibwire(t, small+"discover").exits(0)
	ibwire(t, small+"--window 1 -v --faults delay=300ms discover").exits(0).prints(whole.stdout).says("msg=attached")
}

func commands(cmd *cobra.Command) (all []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.Name() != "help" && sub.Name() != "completion" {
			all = append(append(all, sub), commands(sub)...)
		}
	}
	return all
}

func TestEveryCommandHasAnExampleThatWorks(t *testing.T) {
	t.Chdir(t.TempDir())
	a := &app{process: process{args: []string{"serve"}}}
	for _, cmd := range commands(a.rootCommand()) { // only those that the arguments name are defined
		a.args = append(a.args, cmd.Name())
	}
	for _, cmd := range commands(a.rootCommand()) {
		ibwire(t, strings.TrimPrefix(cmd.CommandPath(), "ibwire")+" --help").exits(0).prints("Examples:")
		if strings.Contains(cmd.CommandPath(), "sim") {
			continue // it needs sockets: see TestSharedFabric
		}
		ran := 0
		for line := range strings.Lines(cmd.Example) {
			line, _, _ = strings.Cut(strings.ReplaceAll(line, "'", ""), " | ")
			line, file, redirected := strings.Cut(line, " >")
			if !strings.Contains(line, "--sim") {
				continue
			}
			r := ibwire(t, strings.TrimPrefix(line, "  ibwire")).exits(0)
			if ran++; redirected {
				must(0, os.WriteFile(strings.TrimSpace(file), []byte(r.stdout), 0o600))
			}
		}
		if ran == 0 {
			t.Errorf("%s has no example with --sim", cmd.Name())
		}
	}
}

func TestOnlyTheCommandInUseIsDefined(t *testing.T) {
	a := &app{process: process{args: []string{"--json", "links"}}}
	for _, cmd := range commands(a.rootCommand()) {
		if defined := cmd.Example != ""; defined != (cmd.Name() == "links") {
			t.Errorf("%s is defined: %t", cmd.Name(), defined)
		}
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"sa nod":           "NodeRecord\n",
		"sa NR nodet":      "NodeType=\n",
		"sa NR NodeType=s": "NodeType=Switch\n",
		"port 9 1 d":       "disable\n",
		"smp swi":          "SwitchInfo\n",
		"check --rmpp k":   "kernel\n",
		"check --sim fatt": "fattree:\n",
	} {
		ibwire(t, "__complete "+line).exits(0).prints(want)
	}
	ibwire(t, "completion bash").exits(0).prints("__start_ibwire")
}

const hostile = "a\"b#c\n\x1b[2J\x7f\u009b\u202e\xff\\\r<z>"

func TestHostileTextStaysTextInEveryOutput(t *testing.T) {
	dir := t.TempDir()
	clean := writeFile(t, "clean.topo", ibwire(t, small+"discover").stdout)
	s := setup{
		edit: func(topo *fabric.Topology) {
			for i := range topo.Nodes {
				topo.Nodes[i].Description = hostile
			}
		},
		scenario: func(f *sim.Fabric) {
			must(0, must(f.Port("0x0002c90300000020", 0)).SetCounter(pma.SymbolErrorCounter, 5))
		},
	}
	check := func(r result) {
		t.Helper()
		all := r.stdout + r.stderr
		if !utf8.ValidString(all) || strings.ContainsFunc(all, func(c rune) bool { return !strconv.IsGraphic(c) && c != '\n' && c != '\t' }) {
			t.Errorf("ibwire %s: raw control characters in %q", r.line, all)
		}
		if !strings.Contains(all, "[2J") || strings.Contains(all, "b#c\n") {
			t.Errorf("ibwire %s: the description is missing or starts a line:\n%s", r.line, all)
		}
		if strings.Contains(r.line, "--json") {
			r.objects()
		}
	}
	pcap := filepath.Join(dir, "x.pcap")
	for _, line := range []string{
		"sa NR --pcap " + pcap, "smp ND 2", "ports", "ports -v", "discover", "discover --diff " + clean, "trace 1 8", "check",
		"smp NI b#c", "sa NR --long", "links", "routes 9", "partitions", "port 10 1 reset", "port 9 1 reset",
	} {
		check(s.run(t, small+line))
		check(s.run(t, small+"--json "+line))
	}
	check(s.run(t, small+"discover --dot"))
	check(s.run(t, small+"smp NI", hostile).exits(1).says("fits several nodes", "0x0002c90300000080"))
	check(s.run(t, small+"ports --from", hostile).exits(1))
	for _, line := range []string{"decode", "decode --long", "decode --json"} {
		check(ibwire(t, line, pcap).exits(0))
	}

	got := s.run(t, small+"smp ND 2 --json").objects()[0]["NodeDescription"]
	if text := must(strconv.Unquote(string(got))); text != strings.ToValidUTF8(hostile, "\ufffd") {
		t.Errorf("JSON changed the description to %q", text)
	}
}

func TestKeysAreUsedAndNeverShown(t *testing.T) {
	const mKey, smKey = 0x1122334455667788, 0x7766554433221109
	pcap := filepath.Join(t.TempDir(), "x.pcap")
	locked := setup{config: func(c *sim.Config) { c.MKey, c.SMKey = mKey, smKey }}
	locked.run(t, small+"smp PI 2").exits(1).says("M_Key")
	locked.run(t, small+"sa PKTR").exits(1)

	locked.env = map[string]string{"IBWIRE_M_KEY": fmt.Sprintf("%#x", uint64(mKey)), "IBWIRE_SM_KEY": fmt.Sprint(uint64(smKey))}
	locked.run(t, small+"smp PI 2 --json").exits(0).prints(`"M_Key":"redacted"`)
	for _, line := range []string{
		"smp PI 2", "smp SMInfo 9", "sa PIR --long", "sa PIR --json", "sa PIR --fields M_Key", "sa SMIR --json", "sa PKTR", "check", "perf leaf0",
		"links", "routes leaf0", "partitions", "port leaf1 1 reset",
	} {
		r := locked.run(t, small+"-v --pcap "+pcap+" "+line).exits(0)
		shown := r.stdout + r.stderr + fmt.Sprintf("%x", must(os.ReadFile(pcap)))
		for _, key := range []uint64{mKey, smKey} {
			if strings.Contains(shown, fmt.Sprintf("%x", key)) || strings.Contains(shown, fmt.Sprint(key)) {
				t.Errorf("%s shows a key", line)
			}
		}
	}

	r := setup{env: map[string]string{"IBWIRE_M_KEY": "0x11223344zz"}}.run(t, small+"smp PI 2").exits(2).says("IBWIRE_M_KEY")
	if strings.Contains(r.stderr, "11223344") {
		t.Errorf("a mistyped key is repeated: %s", r.stderr)
	}
}

func TestRecordingSparesTheInputs(t *testing.T) {
	text := ibwire(t, small+"discover").stdout
	path := writeFile(t, "fabric.topo", text)
	ibwire(t, "check --pcap", path, "--sim", path).exits(2).says("would overwrite")
	ibwire(t, small+"discover --pcap", path, "--diff", path).exits(2).says("would overwrite")
	if string(must(os.ReadFile(path))) != text {
		t.Error("the topology was overwritten")
	}
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestOutputThatFails(t *testing.T) {
	closed := setup{stdout: failingWriter{&os.PathError{Op: "write", Err: syscall.EPIPE}}, interrupt: 24 * time.Hour}
	full := setup{stdout: failingWriter{errors.New("disk full")}}
	for _, line := range []string{"sa PR --json", "discover", "ping 2 --count 0", "smp NI 1"} {
		if r := closed.run(t, small+line).exits(0); r.stderr != "" {
			t.Errorf("%s complains of a closed pipe: %s", line, r.stderr)
		}
		full.run(t, small+line).exits(1).says("disk full")
	}
	closed.run(t, small+"watch --flap host5").exits(0)
	closed.scenario = silence("host5")
	closed.run(t, small+"check").exits(3)
}

// A stalled reader never has anything, like a terminal that nobody types on.
type stalled struct{}

func (stalled) Read([]byte) (int, error) {
	time.Sleep(2 * time.Second)
	return 0, io.EOF
}

type slowTerminal struct{ written int }

func (s *slowTerminal) Write(b []byte) (int, error) {
	time.Sleep(700 * time.Millisecond)
	s.written += len(b)
	return len(b), nil
}

func TestInterruptCutsALongResult(t *testing.T) {
	var screen slowTerminal
	setup{interrupt: time.Second, stdout: &screen}.run(t, "--sim fattree:8 sa PR --json").exits(1).says("interrupted")
	if screen.written != 2*outputBuffer {
		t.Errorf("%d bytes were printed", screen.written)
	}
}

func TestInterrupt(t *testing.T) {
	s := setup{interrupt: time.Second}
	for _, line := range []string{"sa NR", "discover", "check", "trace 1 8", "perf leaf0", "smp NI 3", "ping 3", "links", "routes 9", "partitions", "port 10 1 reset"} {
		s.run(t, small+"--faults delay=600ms "+line).exits(1).lines(0).says("interrupted")
	}
	s.run(t, small+"watch").exits(0)
	s.run(t, small+"ping 3 --count 0 --interval 300ms").exits(0).prints("4 of 4 answered")
	s.run(t, small+"ping 3 --count 9 --interval 300ms").exits(1).prints("4 of 4 answered").says("interrupted")

	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		status := run(ctx, process{args: []string{"decode", "-"}, getenv: func(string) string { return "" }, stdin: stalled{}, stdout: io.Discard, stderr: io.Discard})
		if status != 1 || time.Since(start) != time.Second {
			t.Errorf("decode ended with %d after %v", status, time.Since(start))
		}
		time.Sleep(time.Minute)
	})
}

func TestProgressLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b bytes.Buffer
		d := &diagnostics{w: &b, width: 10}
		d.progressf("too quick")
		d.endProgress()
		time.Sleep(time.Second)
		d.progressf("1 node")
		d.progressf("22 nodes, 3 links")
		time.Sleep(time.Second)
		d.printf("first\nsecond %s", mad.NewText("\a"))
		d.endProgress()
		if want := "\r22 nodes,\x1b[K\r\x1b[Kibwire: first\n  second \\a\n"; b.String() != want {
			t.Errorf("got %q, want %q", b.String(), want)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		var terminal bytes.Buffer
		d := &diagnostics{w: &terminal, width: 80}
		out := newOutput(t.Context(), &terminal, d, func() {})
		d.progressf("1 node")
		time.Sleep(time.Second)
		d.progressf("2 nodes")
		out.linef("result")
		must(0, out.flush())
		time.Sleep(time.Second)
		if want := "\r1 node\x1b[K\r\x1b[Kresult\n"; terminal.String() != want {
			t.Errorf("got %q, want %q", terminal.String(), want)
		}
	})
	if r := ibwire(t, small+"--faults delay=100ms discover"); r.stderr != "" {
		t.Errorf("progress without a terminal: %q", r.stderr)
	}
}
