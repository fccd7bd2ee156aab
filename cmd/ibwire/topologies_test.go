//go:build topologies

package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestRealCluster(t *testing.T) {
	dir := os.Getenv("IBWIRE_TOPOLOGIES")
	if dir == "" {
		t.Fatal("IBWIRE_TOPOLOGIES must name the folder of topology files")
	}
	file := filepath.Join(dir, "topograph-example.topo")
	const line = "sa NodeRecord --json --sim"
	whole := ibwire(t, line, file).exits(0).lines(622)
	// The interrupt, in simulated time, is the deadline.
	setup{interrupt: 3 * time.Second}.run(t, lossy+line, file).exits(0).lines(622).prints(whole.stdout)
	ibwire(t, "--faults loss=1 "+line, file).exits(1).lines(0).says("GetTable NodeRecord", "timed out")

	ibwire(t, "discover --diff", file, "--sim", file).exits(0).lines(0)
	ibwire(t, line, filepath.Join(dir, "ufm-hdr-putty-head.topo")).exits(1).lines(0).says("line ")
}
