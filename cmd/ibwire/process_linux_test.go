package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// These tests run the program as a process, for what only a process has:
// signals, pipes, terminals and sockets. The test binary stands in for it.

const asProgram = "IBWIRE_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

func program(t *testing.T, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), strings.Fields(line)...)
	cmd.Env = []string{asProgram + "=1", "GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + t.TempDir(), fmt.Sprintf("IBSIM_SOCKNAME=ibwire-cli-%d-%s", os.Getpid(), t.Name())}
	return cmd
}

func runProgram(t *testing.T, line string) result {
	var stdout, stderr bytes.Buffer
	cmd := program(t, line)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run() // the status tells
	return result{t, line, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// A daemon is a program in the background, with both its streams in one.
type daemon struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

func start(t *testing.T, line string) daemon {
	d := daemon{t: t, cmd: program(t, line)}
	d.lines = bufio.NewScanner(must(d.cmd.StdoutPipe()))
	d.cmd.Stderr = d.cmd.Stdout
	must(0, d.cmd.Start())
	t.Cleanup(func() { _ = d.cmd.Wait() })
	return d
}

// await returns once a line holds text.
func (d daemon) await(text string) daemon {
	d.t.Helper()
	var seen string
	for d.lines.Scan() {
		if seen += d.lines.Text() + "\n"; strings.Contains(seen, text) {
			return d
		}
	}
	d.t.Fatalf("%v ended without %q:\n%s", d.cmd.Args[1:], text, seen)
	return d
}

func (d daemon) stop(signal os.Signal) {
	d.t.Helper()
	must(0, d.cmd.Process.Signal(signal))
	if err := d.cmd.Wait(); err != nil {
		d.t.Errorf("%v after %v: %v", d.cmd.Args[1:], signal, err)
	}
}

func TestSharedFabric(t *testing.T) {
	runProgram(t, "--ibsim sa NR").exits(1)
	server := start(t, small+"sim serve").await("ready\n")
	runProgram(t, small+"sim serve").exits(1)
	runProgram(t, "--ibsim sa NR --json").exits(0).prints(ibwire(t, small+"sa NR --json").stdout)
	runProgram(t, "--ibsim --from nobody ports").exits(1).says("nobody")

	echo := start(t, "--ibsim --from host3 ping --serve").await("answering pings")
	runProgram(t, "--ibsim ping host3 --count 1 --size 5000").exits(0).prints("5000 bytes from LID 4")
	echo.stop(os.Interrupt)
	server.stop(unix.SIGTERM)
}

func TestUnconfiguredFabric(t *testing.T) {
	server := start(t, small+"sim serve --no-sm").await("ready\n")
	runProgram(t, "--ibsim discover --json").exits(0).lines(14 + 16)
	runProgram(t, "--ibsim sa NR").exits(1).says("subnet manager")
	runProgram(t, "--ibsim perf host1").exits(1).says("has no LID")
	server.stop(os.Interrupt)
}

func TestClosedPipe(t *testing.T) {
	var stderr bytes.Buffer
	cmd := program(t, small+"ping 2 --count 0 --interval 0")
	cmd.Stderr = &stderr
	stdout := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	must(stdout.Read(make([]byte, 1)))
	must(0, stdout.Close())
	if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
		t.Errorf("%v: %s", err, &stderr)
	}
}

// endsWith signals a program once, and wants it to exit by itself. One that does not hangs the test.
func endsWith(t *testing.T, cmd *exec.Cmd, signal os.Signal, status int) {
	t.Helper()
	must(0, cmd.Process.Signal(signal))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != status {
		t.Errorf("%v after %v: %v, want status %d", cmd.Args[1:], signal, cmd.ProcessState, status)
	}
}

func newFIFO(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "fifo")
	must(0, unix.Mkfifo(path, 0o600))
	return path
}

// smallPipe opens a FIFO for reading, and makes it hold one page.
func smallPipe(t *testing.T, path string) *os.File {
	pipe := must(os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0))
	t.Cleanup(func() { pipe.Close() })
	must(unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, 1))
	return pipe
}

// awaitBytes returns once a pipe holds that many.
func awaitBytes(pipe *os.File, n int) {
	for must(unix.IoctlGetInt(int(pipe.Fd()), unix.TIOCINQ)) < n {
		time.Sleep(time.Millisecond)
	}
}

func TestSignalWhileAPipeIsStalled(t *testing.T) {
	for _, input := range []string{"check --sim", small + "discover --diff", small + "links --node-name-map", small + "check --since", "decode"} {
		t.Run(input, func(t *testing.T) {
			t.Parallel()
			fifo := newFIFO(t)
			cmd := program(t, input)
			cmd.Args = append(cmd.Args, fifo)
			must(0, cmd.Start())
			defer must(os.OpenFile(fifo, os.O_WRONLY, 0)).Close() // opens when the program does
			endsWith(t, cmd, unix.SIGTERM, 1)
		})
	}
	t.Run("sent twice, as by timeout", func(t *testing.T) {
		t.Parallel()
		fifo := newFIFO(t)
		cmd := program(t, "check --sim "+fifo)
		must(0, cmd.Start())
		defer must(os.OpenFile(fifo, os.O_WRONLY, 0)).Close()
		must(0, cmd.Process.Signal(unix.SIGTERM))
		time.Sleep(20 * time.Millisecond) // or the kernel merges the two
		endsWith(t, cmd, unix.SIGTERM, 1)
	})
	t.Run("output", func(t *testing.T) {
		t.Parallel()
		fifo, pcap := newFIFO(t), filepath.Join(t.TempDir(), "x.pcap")
		pipe, cmd := smallPipe(t, fifo), program(t, "--sim fattree:8 sa PR --json --pcap "+pcap)
		out := must(os.OpenFile(fifo, os.O_WRONLY, 0))
		defer out.Close()
		cmd.Stdout, cmd.Stderr = out, out
		must(0, cmd.Start())
		awaitBytes(pipe, os.Getpagesize())
		endsWith(t, cmd, os.Interrupt, 1)
		ibwire(t, "decode", pcap).exits(0).prints("GetTableResp")
	})
	t.Run("capture", func(t *testing.T) {
		t.Parallel()
		fifo := newFIFO(t)
		pipe, cmd := smallPipe(t, fifo), program(t, "--sim fattree:8 discover --pcap "+fifo)
		must(0, cmd.Start())
		awaitBytes(pipe, os.Getpagesize()-512) // no room for two more frames
		endsWith(t, cmd, unix.SIGTERM, 1)
		setup{stdin: bytes.NewReader(must(io.ReadAll(pipe)))}.run(t, "decode -").exits(0).prints("NodeInfo")
	})
}

func TestProgressOnATerminal(t *testing.T) {
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	defer master.Close()
	must(0, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number := must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))
	terminal := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0))

	cmd := program(t, small+"--faults delay=1h sa NR --timeout 1h")
	cmd.Stderr = terminal
	must(0, cmd.Start())
	must(0, terminal.Close())
	screen := bufio.NewReader(master)
	progress := must(screen.ReadString('K'))
	must(0, cmd.Process.Signal(os.Interrupt))
	rest, _ := io.ReadAll(screen) // it ends in EIO
	_ = cmd.Wait()
	want := "\rwaiting for the table of NodeRecord\x1b[K\r\x1b[Kibwire: interrupted\r\n"
	if got := progress + string(rest); got != want || cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("%v, and the terminal got %q", cmd.ProcessState, got)
	}
}
