// Package interop holds the tests that run ibwire against the real ibsim,
// OpenSM and infiniband-diags, in both directions: our clients ask their
// daemons, and their programs use our simulator. Run them with
//
//	go test -tags peers ./internal/lab/interop
package interop
