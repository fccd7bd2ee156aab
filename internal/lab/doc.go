// Package lab runs the programs that ibwire is checked and measured against:
// ibsim, OpenSM, the infiniband-diags tools and small C programs.
//
//	f := lab.Start(t, lab.FatTree(t, 4, 2))
//	f.StartSM("host0")
//	out := f.Run("host3", "smpquery", "nodeinfo", "1")
//
// Every fabric has socket names and a directory of its own, so tests may run
// side by side. Every child process ends with its test, even if the test
// binary is killed. A program that is missing or fails ends the test.
package lab
