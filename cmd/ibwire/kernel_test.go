//go:build kernel

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The VM has the soft RoCE devices rxe0 and rxe1, cabled together.
const rxe1 = "fe80::ff:fe00:2"

func TestKernelCommandPorts(t *testing.T) {
	runProgram(t, "ports --json").exits(0).lines(2).
		prints(`"Device":"rxe1"`, `"GID":"`+rxe1+`"`, `"LinkLayer":"Ethernet"`, `"PortState":"Active"`, `"Usable":true`)
	t.Log("\n" + runProgram(t, "ports").exits(0).lines(3).stdout)
	runProgram(t, "ports -C rxe9").exits(1).says("rxe9")
	runProgram(t, "sa NR").exits(1).says("only when named", "--sim")
	runProgram(t, "-C rxe0 sa NR").exits(1).says("subnet manager")
	runProgram(t, "-C rxe0 discover").exits(1).says("QP0")
	runProgram(t, "-C rxe0 ping 7 -c 1").exits(1).says("GID")
}

func TestKernelCommandPing(t *testing.T) {
	ping := "-C rxe0 --timeout 30s ping " + rxe1
	runProgram(t, ping+" -c 1").exits(1).says("ping --serve")
	pcap := filepath.Join(t.TempDir(), "ping.pcap")
	for _, serverRMPP := range []string{"kernel", "user"} {
		server := start(t, "-C rxe1 ping --serve --rmpp "+serverRMPP).await(rxe1)
		runProgram(t, "-C rxe1 ping --serve").exits(1)
		runProgram(t, ping+" --json").exits(0).lines(3).keys(0, "Sequence GID Size Seconds")
		for _, clientRMPP := range []string{"kernel", "user"} {
			runProgram(t, ping+" --size 100000 -c 1 --pcap "+pcap+" --rmpp "+clientRMPP).exits(0).prints("100000 bytes from GID " + rxe1)
			runProgram(t, "decode "+pcap).exits(0).prints("fe80::ff:fe00:1 > "+rxe1, rxe1+" > fe80::ff:fe00:1", "100000 bytes in 463 segments")
		}
		server.stop(os.Interrupt)
	}
}

func TestKernelCommandWatch(t *testing.T) {
	watch := start(t, "-C rxe1 watch --json").await("watching port events")
	for _, step := range [][2]string{{"down", "PortError"}, {"up", "PortActive"}} {
		must(exec.Command("/usr/bin/ip", "link", "set", "veth1", step[0]).Output())
		watch.await(`"Kind":"Port","Event":"` + step[1] + `"`)
	}
	watch.stop(os.Interrupt)
}
