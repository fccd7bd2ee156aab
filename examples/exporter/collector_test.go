package main

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"unicode"
	"unicode/utf8"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, topo *fabric.Topology) (*sim.Fabric, *collector) {
	f := must(sim.New(topo, nil))
	t.Cleanup(func() { f.Close() })
	return f, &collector{open: func(context.Context) (umad.Transport, error) { return f.Open(0, nil) }}
}

// scrape sweeps, and returns the sample lines.
func scrape(t *testing.T, c *collector, wantErr error) []string {
	t.Helper()
	if err := c.sweep(t.Context()); !errors.Is(err, wantErr) {
		t.Fatalf("the sweep gave %v, want %v", err, wantErr)
	}
	w := httptest.NewRecorder()
	handler(c).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if w.Code != http.StatusOK {
		t.Fatalf("status %d: %s", w.Code, w.Body)
	}
	return slices.DeleteFunc(strings.Split(w.Body.String(), "\n"), func(l string) bool { return l == "" || l[0] == '#' })
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("missing: %s", line)
		}
	}
}

func TestMetrics(t *testing.T) {
	f, c := start(t, must(fabric.FatTree(4, nil)))
	host := must(f.Port("host3", 1))
	if err := errors.Join(host.Degrade(mad.Width1x, 0), host.SetCounter(pma.SymbolErrorCounter, 7), host.SetCounter(pma.VL15Dropped, math.MaxUint64)); err != nil {
		t.Fatal(err)
	}
	const port = `guid="0x0002c90300000040",node="host3",port="1"`
	wantLines(t, scrape(t, c, nil),
		`infiniband_up 1`,
		`infiniband_discovery_failures 0`,
		`infiniband_node_info{guid="0x0002c90200000002",node="leaf1",type="Switch"} 1`,
		`infiniband_link_info{guid="0x0002c90300000040",node="host3",peer_guid="0x0002c90200000002",peer_node="leaf1",peer_port="2",port="1",speed="EDR",width="1x"} 1`,
		`infiniband_link_rate_bytes_per_second{`+port+`} 3.125e+09`,
		`infiniband_link_degraded{`+port+`} 1`,
		`infiniband_port_state{`+port+`} 4`,
		`infiniband_port_symbol_error_total{`+port+`} 7`,
		`infiniband_port_counter_saturated{counter="VL15Dropped",`+port+`} 1`,
	)
}

func TestADeadNodeCostsOnlyItsOwnMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := start(t, must(fabric.FatTree(4, nil)))
		series := func(lines []string) (names []string) {
			for _, l := range lines {
				if !strings.Contains(l, `"host3"`) && !strings.Contains(l, `node="leaf1",port="2"`) {
					names = append(names, l[:strings.LastIndexByte(l, ' ')])
				}
			}
			return names
		}
		before := scrape(t, c, nil)
		if err := must(f.Port("host3", 1)).SetSilent(true); err != nil {
			t.Fatal(err)
		}
		after := scrape(t, c, fabric.ErrPartial)
		if !slices.Equal(series(before), series(after)) || strings.Contains(strings.Join(after, ""), "host3") {
			t.Errorf("went from %d other series to %d", len(series(before)), len(series(after)))
		}
		wantLines(t, after, `infiniband_discovery_failures 1`,
			`infiniband_port_symbol_error_total{guid="0x0002c90200000002",node="leaf1",port="2"} 0`)
	})
}

func TestAFailedSweepServesNothingStale(t *testing.T) {
	f, c := start(t, must(fabric.FatTree(4, nil)))
	scrape(t, c, nil)
	f.Close()
	if got := scrape(t, c, umad.ErrClosed); len(got) != 3 || !slices.Contains(got, "infiniband_up 0") {
		t.Errorf("got %q", got)
	}
}

func TestHostileNodesStayText(t *testing.T) {
	topo := must(fabric.FatTree(4, nil))
	_, plain := start(t, topo)
	for i, description := range []string{"x\"} 1\nevil 1", "\xff\xfe", "\x1b[2J\r", `\`, "# HELP", "\u009b", "twin", "twin"} {
		topo.Nodes[i].Description = description
	}
	topo.Nodes[7].GUID = topo.Nodes[6].GUID
	_, c := start(t, topo)
	got := scrape(t, c, fabric.ErrPartial)
	if want := scrape(t, plain, nil); len(got) != len(want) {
		t.Errorf("got %d lines, want %d", len(got), len(want))
	}
	if all := strings.Join(got, ""); !utf8.ValidString(all) || strings.ContainsFunc(all, unicode.IsControl) {
		t.Error("a description got through raw")
	}
	wantLines(t, got, `infiniband_node_info{guid="0x0002c90300000010",node="x\"} 1\\nevil 1",type="CA"} 1`)
}
