//go:build kernel && linux

package ibumad_test

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibwire/ibwire/umad"
)

// BenchmarkKernelRoundTrips puts Agent.Do and a libibumad client in turn against
// one libibumad server. It prints the JSON lines of kernel-tests --bench.
func BenchmarkKernelRoundTrips(b *testing.B) {
	const count, rounds = 1024, 5
	server := exec.Command("umadpeer", "serve", "rxe1")
	out := must(server.StdoutPipe())(b)
	check(b, server.Start())
	defer func() { _, _ = server.Process.Kill(), server.Wait() }()
	must(bufio.NewReader(out).ReadString('\n'))(b)
	port := device(b, "rxe0")

	for _, work := range []struct {
		name   string
		window int
	}{{"singly", 1}, {"pipelined", 16}} {
		agent := newAgent(b, port, vendor, umad.Config{Timeout: patience, Window: work.window})
		var ours, peers []float64
		for range rounds {
			start := time.Now()
			var callers sync.WaitGroup
			for range work.window {
				callers.Go(func() {
					req, resp := get(nil), new(umad.Message)
					for range count / work.window {
						if err := agent.Do(b.Context(), req, resp); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			callers.Wait()
			ours = append(ours, count/time.Since(start).Seconds())
			rate := shell(b, fmt.Sprintf("umadpeer rate rxe0 %v %d %d", serverGID, count, work.window))
			peers = append(peers, must(strconv.ParseFloat(strings.TrimSpace(rate), 64))(b))
		}
		slices.Sort(ours)
		slices.Sort(peers)
		fmt.Printf(`{"Work":"kernel round trips, %s","Ours":%.0f,"Peer":%.0f,"Ratio":%.2f}`+"\n",
			work.name, ours[rounds/2], peers[rounds/2], ours[rounds/2]/peers[rounds/2])
	}
}
