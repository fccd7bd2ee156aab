package main

import (
	"strings"
	"testing"
)

func TestVerdicts(t *testing.T) {
	for _, tc := range []struct {
		run  func(*run)
		ok   bool
		want string
	}{
		{func(r *run) { r.speedup("x", 2, 30, " s", atLeast(15)) }, true, "b x 2 s 30 s 15 >= 15 ok"},
		{func(r *run) { r.speedup("x", 2, 29, " s", atLeast(15)) }, false, "b x 2 s 29 s 14.5 >= 15 MISS"},
		{func(r *run) { r.speedup("x", 0, 29, " s", atLeast(15)) }, false, "b x 0 s 29 s +Inf >= 15 MISS"},
		{func(r *run) { r.ratio("x", 25004, 25004, "", under(1)) }, false, "b x 25004 25004 1 < 1 MISS"},
		{func(r *run) { r.figure("x", 1, atMost(0)); r.figure("y", 0, atMost(0)) }, false, "b x 1 <= 0 MISS b y 0 <= 0 ok"},
		{func(r *run) { r.figure("x", 1.234, target{}) }, true, "b x 1.23"},
		{func(*run) { parseMetrics("PASS").median("Gone ns/op") }, false, "b FAILED: go test reported no Gone ns/op"},
	} {
		var out strings.Builder
		ok := (&run{ctx: t.Context(), out: &out}).do(benchmark{"b", tc.run})
		if got := strings.Join(strings.Fields(out.String()), " "); ok != tc.ok || got != tc.want {
			t.Errorf("got %v, %q; want %v, %q", ok, got, tc.ok, tc.want)
		}
	}
}

func TestParseMetrics(t *testing.T) {
	m := parseMetrics(`pkg: example
BenchmarkRecords/4800-2   	      60	   3000 ns/op	         1.500 B/wireB
BenchmarkRecords/4800-2   	      60	   1000 ns/op	         1.500 B/wireB
BenchmarkRecords/4800     	      60	   9000 ns/op	         1.500 B/wireB
`)
	if ns, bytes := m.median("Records/4800 ns/op"), m.median("Records/4800 B/wireB"); ns != 3000 || bytes != 1.5 {
		t.Errorf("got %v and %v from %v", ns, bytes, m)
	}
}
