package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"time"
)

// A run is one benchmark under way. It implements lab.TB.
type run struct {
	ctx      context.Context
	out      io.Writer
	small    bool
	name     string
	missed   bool
	cleanups []func()
}

// failure unwinds a benchmark that cannot go on.
type failure string

// do runs b and reports whether it met its targets.
func (r *run) do(b benchmark) (ok bool) {
	r.name = b.name
	defer func() {
		r.cleanUp()
		if p := recover(); p != nil {
			why, isFailure := p.(failure)
			if !isFailure {
				panic(p)
			}
			fmt.Fprintf(r.out, "%-12s FAILED: %s\n", r.name, why)
		}
	}()
	r.check(r.ctx.Err())
	b.run(r)
	return !r.missed
}

// cleanUp ends the programs started so far, so that they take no more of the machine.
func (r *run) cleanUp() {
	for _, f := range slices.Backward(r.cleanups) {
		f()
	}
	r.cleanups = nil
}

func (r *run) Helper()                           {}
func (r *run) Context() context.Context          { return r.ctx }
func (r *run) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }
func (r *run) Fatalf(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (r *run) TempDir() string {
	dir := must(os.MkdirTemp("", "ibwire-bench"))
	r.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func (r *run) check(err error) { must(r, err) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(failure(err.Error()))
	}
	return v
}

// closing closes c when the benchmark ends.
func closing[C io.Closer](r *run, c C) C {
	r.Cleanup(func() { c.Close() })
	return c
}

// size picks the full size or the small one.
func size[T any](r *run, full, small T) T {
	if r.small {
		return small
	}
	return full
}

// A target bounds a result. The zero target only reports.
type target struct {
	relation string
	bound    float64
}

func atLeast(bound float64) target { return target{">=", bound} }
func atMost(bound float64) target  { return target{"<=", bound} }
func under(bound float64) target   { return target{"<", bound} }

func (t target) met(v float64) bool {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return false // something was measured as zero
	}
	switch t.relation {
	case ">=":
		return v >= t.bound
	case "<=":
		return v <= t.bound
	case "<":
		return v < t.bound
	}
	return true
}

const rowFormat = "%-12s %-58s %12s %12s %9s %7s  %s"

var heading = fmt.Sprintf(rowFormat, "name", "measure", "ibwire", "against", "result", "target", "")

func (r *run) row(measure, ours, against string, result float64, t target) {
	verdict, bound := "ok", t.relation+" "+number(t.bound)
	if t == (target{}) {
		verdict, bound = "", ""
	}
	if !t.met(result) {
		verdict, r.missed = "MISS", true
	}
	fmt.Fprintf(r.out, rowFormat+"\n", r.name, measure, ours, against, number(result), bound, verdict)
}

// figure reports a result that stands alone.
func (r *run) figure(measure string, v float64, t target) { r.row(measure, "", "", v, t) }

// ratio reports ours divided by against.
func (r *run) ratio(measure string, ours, against float64, unit string, t target) {
	r.row(measure, number(ours)+unit, number(against)+unit, ours/against, t)
}

// speedup reports how many times less time we take.
func (r *run) speedup(measure string, ours, against float64, unit string, t target) {
	r.row(measure, number(ours)+unit, number(against)+unit, against/ours, t)
}

// number keeps three significant digits, and every digit before the point.
func number(v float64) string {
	if v >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func seconds(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

const rounds = 5

// medians takes the measurements in turn, several times over, so that a change
// in the machine's load falls on all of them.
func medians(measurements ...func() float64) []float64 {
	samples := make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			samples[i] = append(samples[i], measure())
		}
	}
	var out []float64
	for _, s := range samples {
		out = append(out, median(s))
	}
	return out
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
