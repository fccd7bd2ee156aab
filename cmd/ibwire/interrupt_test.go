package main

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
)

// A fullPipe takes nothing until the test is over.
type fullPipe chan struct{}

func (p fullPipe) Write([]byte) (int, error) {
	<-p
	return 0, io.ErrClosedPipe
}

// interruptAt runs a command line, presses Ctrl-C after 2.5 s, and returns the status and how long the rest
// took. prepare gets a channel that is closed only after that.
func interruptAt(t *testing.T, line string, prepare func(p *process, later chan struct{})) (status int, took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		const after = 2500 * time.Millisecond
		later := make(chan struct{})
		p := process{args: strings.Fields(line), getenv: func(string) string { return "" }, stdout: io.Discard, stderr: io.Discard, simulate: sim.New}
		prepare(&p, later)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(after, cancel)
		start := time.Now()
		status = run(ctx, p)
		took = time.Since(start) - after
		close(later)
		time.Sleep(time.Minute)
	})
	return status, took
}

func TestInterruptWhileOutputIsBlocked(t *testing.T) {
	for line, want := range map[string]int{
		"sa PR --json": 1, "discover": 1, "links": 1, "snapshot": 1, "ping 2 --count 0": 1, "watch --flap host5": 0,
	} {
		for _, both := range []bool{false, true} {
			pcap := filepath.Join(t.TempDir(), "x.pcap")
			var stderr bytes.Buffer
			status, took := interruptAt(t, small+line+" --pcap "+pcap, func(p *process, later chan struct{}) {
				if p.stdout, p.stderr = fullPipe(later), &stderr; both {
					p.args, p.stderr = append(p.args, "-v"), p.stdout
				}
			})
			if status != want || took < 0 || took > 2*writePatience || !both && strings.Contains(stderr.String(), "interrupted") != (want == 1) {
				t.Errorf("%s (standard error too: %t) ended with %d after %v: %s", line, both, status, took, &stderr)
			}
			decoded := ibwire(t, "decode", pcap).exits(0)
			// One Set subscribes, and the other cancels that.
			if sets := strings.Count(decoded.stdout, " Set "); want == 0 && !both && (sets == 0 || sets%2 != 0) {
				t.Errorf("%s left its subscription:\n%s", line, decoded.stdout)
			}
		}
	}
}

func TestInterruptWhileLoading(t *testing.T) {
	for line, want := range map[string]int{"check": 1, "ping 2": 1, "watch": 0, "sim serve": 0} {
		status, took := interruptAt(t, small+line, func(p *process, later chan struct{}) {
			p.simulate = func(*fabric.Topology, *sim.Config) (*sim.Fabric, error) {
				<-later
				return nil, io.ErrUnexpectedEOF
			}
		})
		if status != want || took != loadPatience {
			t.Errorf("%s ended with %d after %v", line, status, took)
		}
	}
}

func TestInterruptWhileTheSAIsDead(t *testing.T) {
	pcap := filepath.Join(t.TempDir(), "x.pcap")
	var stderr bytes.Buffer
	status, took := interruptAt(t, small+"watch --pcap "+pcap, func(p *process, _ chan struct{}) {
		p.stderr, p.simulate = &stderr, setup{scenario: func(f *sim.Fabric) {
			time.AfterFunc(time.Second, func() { must(f.AddRule(sim.Rule{Class: mad.ClassSA, Drop: true})) })
		}}.simulate
	})
	if status != 0 || took != commandPatience || !strings.Contains(stderr.String(), "warning") {
		t.Errorf("watch ended with %d after %v: %s", status, took, &stderr)
	}
	ibwire(t, "decode", pcap).exits(0).prints("InformInfo")
}
