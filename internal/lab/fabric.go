package lab

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

//go:embed bin/fattree
var fatTreeScript string

// FatTree returns the text of a full fat tree, whose first node is host0. It
// comes from bin/fattree, which shares no code with package fabric.
func FatTree(t TB, radix, levels int) string {
	t.Helper()
	return Output(t, Command(t, "python3", "-c", fatTreeScript, "--radix", strconv.Itoa(radix), "--levels", strconv.Itoa(levels)))
}

// A Fabric is a private set of ibsim sockets and the programs that use it.
//
// Its methods take a node: a node id or description, or "" for the
// simulator's default, which is the first node of the topology.
type Fabric struct {
	// Socket is the value of IBSIM_SOCKNAME.
	Socket string
	// Simulator is the ibsim process, or nil in a Fabric from [New].
	Simulator *Process

	t       TB
	dir     string
	console io.Writer
	marks   int
}

// New reserves a socket name for a simulator that the caller starts.
func New(t TB) *Fabric {
	return &Fabric{Socket: "ibwire-lab-" + rand.Text(), t: t, dir: t.TempDir()}
}

var nodeLine = regexp.MustCompile(`(?m)^(Switch|Ca|Hca|Rt)\s*(\d+)`)

// Start runs ibsim on the text of a topology. The fabric stays unconfigured
// until [Fabric.StartSM].
func Start(t TB, topology string) *Fabric {
	t.Helper()
	f := New(t)
	file := filepath.Join(f.dir, "topology")
	if err := os.WriteFile(file, []byte(topology), 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	// ibsim's tables have fixed sizes.
	nodes, switches, ports, lids := 1, 1, 1, 30720
	for _, m := range nodeLine.FindAllStringSubmatch(topology, -1) {
		n, _ := strconv.Atoi(m[2]) // ibsim refuses a count that overflows
		nodes, ports = nodes+1, ports+n+1
		if m[1] == "Switch" {
			switches++
		}
	}
	if nodes >= lids {
		lids = 49152
	}
	cmd := Command(t, "ibsim", "-s", "-N", strconv.Itoa(nodes), "-S", strconv.Itoa(switches),
		"-P", strconv.Itoa(ports), "-L", strconv.Itoa(lids), file)
	cmd.Env = f.Env("")
	var err error
	if f.console, err = cmd.StdinPipe(); err != nil {
		t.Fatalf("%v", err)
	}
	f.Simulator = Spawn(t, cmd)
	// The "ready" banner precedes the sockets, but the console follows them.
	f.awaitConsole()
	return f
}

// Env returns the environment in which a program finds this fabric, and no
// other, and attaches to node.
func (f *Fabric) Env(node string) []string {
	env := []string{"IBSIM_SOCKNAME=" + f.Socket}
	if node != "" {
		env = append(env, "SIM_HOST="+node)
	}
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "IBSIM_") && !strings.HasPrefix(v, "SIM_") && !strings.HasPrefix(v, "LD_PRELOAD=") {
			env = append(env, v)
		}
	}
	return env
}

// Command prepares a C tool, preloaded to attach to node. ibsim has ten client
// slots, and a tool that is killed keeps its slot.
func (f *Fabric) Command(node, tool string, args ...string) *exec.Cmd {
	f.t.Helper()
	cmd := Command(f.t, tool, args...)
	cmd.Dir = f.dir // the library writes ./sys-PID
	cmd.Env = append(f.Env(node), "LD_PRELOAD="+umad2sim(f.t))
	return cmd
}

// Run runs a C tool on node and returns its standard output. It must succeed.
func (f *Fabric) Run(node, tool string, args ...string) string {
	f.t.Helper()
	return Output(f.t, f.Command(node, tool, args...))
}

var consoleError = regexp.MustCompile(`(?m)^(sim> )*(# .*|command .* unknown.*)`)

// Console gives ibsim one console command and returns once it has taken
// effect. Commands name nodes by id, never by description:
//
//	Unlink "S-0002c90200000001"[3]
//	ReLink "S-0002c90200000001"[3]
//	Error "S-0002c90200000001" 20
//	PerformanceSet "S-0002c90200000001"[3] PortCounters.SymbolErrorCounter=5
func (f *Fabric) Console(command string) {
	f.t.Helper()
	before := len(f.Simulator.Log())
	fmt.Fprintln(f.console, command)
	f.awaitConsole()
	if complaint := consoleError.FindString(f.Simulator.Log()[before:]); complaint != "" {
		f.t.Fatalf("ibsim console: %s: %s", command, complaint)
	}
}

// awaitConsole waits for the echo of a comment: ibsim acknowledges nothing else.
func (f *Fabric) awaitConsole() {
	f.t.Helper()
	f.marks++
	mark := fmt.Sprintf("#mark%d.", f.marks)
	fmt.Fprintln(f.console, mark)
	f.Simulator.Await(mark)
}

// SpawnSM starts OpenSM on node and returns at once. Its log is the process's.
func (f *Fabric) SpawnSM(node string, args ...string) *Process {
	f.t.Helper()
	return Spawn(f.t, f.smCommand(node, args))
}

// StartSM starts OpenSM on node and returns when the subnet is up.
func (f *Fabric) StartSM(node string, args ...string) *Process {
	f.t.Helper()
	sm := f.SpawnSM(node, args...)
	sm.Await(subnetUp)
	return sm
}

const subnetUp = "SUBNET UP"

func (f *Fabric) smCommand(node string, args []string) *exec.Cmd {
	f.t.Helper()
	// -d2 flushes the log after every line.
	cmd := f.Command(node, "opensm", append([]string{"--config", os.DevNull, "--log_file", "stdout", "-d2"}, args...)...)
	state := f.t.TempDir()
	cmd.Env = append(cmd.Env, "OSM_CACHE_DIR="+state, "OSM_TMP_DIR="+state)
	return cmd
}

//go:embed bin/tabletap.c
var tableTapSource string

// A TableTap gets OpenSM's whole tables past ibsim's 256-byte limit, one query
// at a time.
type TableTap struct {
	f       *Fabric
	library string
}

// A Table is one GetTable exchange between saquery and OpenSM.
type Table struct {
	Request  []byte // the MAD that saquery sent
	Response []byte // 56 bytes of headers, then every record
	Printed  string // saquery's reading of the response
}

// StartTappedSM is StartSM for an OpenSM whose tables can be read whole.
func (f *Fabric) StartTappedSM(node string, args ...string) *TableTap {
	f.t.Helper()
	tap := &TableTap{f, CompileC(f.t, tableTapSource, "-shared", "-fPIC", "-libumad", "-ldl")}
	Spawn(f.t, tap.preload(f.smCommand(node, args))).Await(subnetUp)
	return tap
}

// Table runs saquery on node and returns the last GetTable exchange it made.
func (tap *TableTap) Table(node string, saqueryArgs ...string) Table {
	t := tap.f.t
	t.Helper()
	request, response := filepath.Join(tap.f.dir, "request"), filepath.Join(tap.f.dir, "response")
	os.Remove(request)
	os.Remove(response)
	printed := Output(t, tap.preload(tap.f.Command(node, "saquery", saqueryArgs...)))
	return Table{readFile(t, request), readFile(t, response), printed}
}

func (tap *TableTap) preload(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, "TABLE_TAP="+tap.f.dir, "LD_PRELOAD="+tap.library+":"+umad2sim(tap.f.t))
	return cmd
}

func umad2sim(t TB) string {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so") // the pattern is valid
	if len(found) == 0 {
		t.Fatalf("libumad2sim0 is not installed")
	}
	return found[0]
}
