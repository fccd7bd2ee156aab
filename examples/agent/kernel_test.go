//go:build kernel && linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestKernelAgentExample(t *testing.T) {
	server := exec.CommandContext(t.Context(), "agent", "-device", "rxe1", "-serve")
	server.Stderr = t.Output()
	ready, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(ready).ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}

	// The second client is a new process that only reads.
	const gid = "fe80::ff:fe00:2"
	note := strings.Repeat("several segments.", 100)
	for _, arg := range []string{note, ""} {
		out, err := exec.Command("agent", "-device", "rxe0", "-to", gid, arg).CombinedOutput()
		if want := fmt.Sprintf("GID %s holds %q\n", gid, note); err != nil || string(out) != want {
			t.Errorf("the client printed %.100q, %v", out, err)
		}
	}

	if err := server.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := server.Wait(); err != nil {
		t.Errorf("the interrupted server: %v", err)
	}
}
