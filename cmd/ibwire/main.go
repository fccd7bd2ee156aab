// Command ibwire queries, checks and simulates InfiniBand fabrics. It is a thin
// front on the library: flags and printing only.
//
//	ibwire --sim fattree:8 sa NodeRecord
//
// Run "ibwire help" for the commands, and see docs/cli.md for what scripts may
// rely on.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/transport/sim"
)

// The exit statuses.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitPartial = 3 // also: check or --diff found something
)

// A statusError is an error that ends the program with a status other than
// exitFailed.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

func usage(err error) error {
	if err == nil {
		return nil
	}
	return statusError{exitUsage, err}
}

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

func partialf(format string, args ...any) error {
	return statusError{exitPartial, fmt.Errorf(format, args...)}
}

// A process is all that the commands know of their surroundings.
type process struct {
	args           []string
	getenv         func(string) string
	stdin          io.Reader
	stdout, stderr io.Writer
	sysDir, devDir string // empty for the real ones
	simulate       func(*fabric.Topology, *sim.Config) (*sim.Fabric, error)
}

func main() {
	// Dying of a signal would leave subscriptions and ibsim slots behind.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the program at once, unless it is an echo: timeout(1) sends each twice.
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, stop) })
	os.Exit(run(ctx, process{args: os.Args[1:], getenv: os.Getenv, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, simulate: sim.New}))
}

// run runs one command line and returns its exit status. The end of interrupt
// stands for Ctrl-C, and run then returns soon, whatever the command waits for.
func run(interrupt context.Context, p process) int {
	ctx, cancel := context.WithCancel(interrupt)
	defer cancel()
	a := &app{process: p, diag: newDiagnostics(p.stderr)}
	a.diag.w = impatient(interrupt, p.stderr)
	a.out = newOutput(ctx, impatient(interrupt, p.stdout), a.diag, cancel)

	var status int
	done := make(chan struct{})
	go func() {
		defer close(done)
		status = a.execute(ctx)
	}()
	select {
	case <-done:
		return status
	case <-interrupt.Done():
	}
	if a.awaitEnd(done) {
		return status
	}
	if a.endless.Load() {
		return exitDone
	}
	a.diag.printf("%v", errInterrupted)
	return exitFailed
}

// awaitEnd reports whether an interrupted command ends in time. If it is slow
// to, its port and capture are closed for it, which may also be what frees it.
func (a *app) awaitEnd(done <-chan struct{}) bool {
	switch {
	case closesWithin(done, loadPatience):
		return true
	case !a.closers.wasUsed():
		return false
	case closesWithin(done, commandPatience-loadPatience):
		return true
	}
	go func() { _ = a.close() }() // the result is lost already
	a.diag.printf("warning: not waiting any longer, so a subscription at the SA, if any, may be left behind")
	return closesWithin(done, closePatience)
}

func (a *app) execute(ctx context.Context) int {
	cmd, err := a.rootCommand().ExecuteContextC(ctx)
	if !a.started {
		err = usage(err) // cobra refused the command line
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = errInterrupted
	}
	switch writeErr := a.out.flush(); {
	case errors.Is(writeErr, syscall.EPIPE): // the reader has all it wants
		if errors.Is(err, errInterrupted) {
			err = nil
		}
	case errors.Is(writeErr, errInterrupted) && a.endless.Load(): // it has no result to cut short
	case writeErr != nil:
		err = fmt.Errorf("writing the result: %w", writeErr)
	}
	if errors.Is(err, errInterrupted) && a.endless.Load() {
		err = nil
	}
	if closeErr := a.close(); closeErr != nil {
		if err != nil {
			a.diag.printf("%v", err)
		}
		err = closeErr
	}
	if err == nil {
		return exitDone
	}
	a.diag.printf("%v", err)
	special, ok := errors.AsType[statusError](err)
	if !ok {
		return exitFailed
	}
	if special.status == exitUsage {
		a.diag.printf("see '%s --help'", cmd.CommandPath())
	}
	return special.status
}
