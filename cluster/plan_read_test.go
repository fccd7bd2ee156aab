package cluster_test

import (
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ibwire/ibwire/cluster"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

var savedPlans = map[string]string{
	"semicolons":    strings.ReplaceAll(smallPlan, ",", ";"),
	"Excel's text":  must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(smallPlan))),
	"empty column":  strings.NewReplacer(",", "\t", "\n", "\n\t").Replace("\n" + smallPlan),
	"title":         "\ufeffsep=,\nHall 2, 19\" racks; StartDevice is the lower end\n,,,\n" + smallPlan,
	"empty rows":    strings.ReplaceAll(smallPlan, "\n", "\n\n,,,,\n \n# spare\n"),
	"typed by hand": strings.NewReplacer(",", " , ", "Port ", "port\u00a0 0", "mlx5_0", "mlx5_0\x00", "gpu", "GPU", "#Start", "start ").Replace(smallPlan),
	"joined":        smallPlan + "EndDevice,EndPort,StartDevice,StartPort\nrack3-leaf,1,gpu07,mlx5_0\n",
	"other columns": `rack #,"Cable
length",EndPort,#Fields:StartDevice,StartPort,EndDevice,,
#1,3,Port 1,gpu07,gpu07 mlx5_0,rack3-leaf
#1,"2,5",Port 2,gpu08,gpu08 mlx5_0,rack3-leaf,,"a ""note"""
,30,Blade 16_Port 2/20,rack3-leaf,Port 21,core-a,,
,35.5 in all
# ,2,Port 3,gpu09,gpu09 mlx5_0,rack3-leaf
`,
}

func TestPlansAsSpreadsheetsSaveThem(t *testing.T) {
	for name, text := range savedPlans {
		if findings, err := checkPlans(smallSite().Topology, text); err != nil || findings != nil {
			t.Errorf("%s: %v, %v", name, findings, err)
		}
	}
}

var badPlans = map[string]string{
	"":                                   "nor is it a CSV headed StartDevice",
	"From,To\na,b\n":                     "nor is it a CSV headed StartDevice",
	heading:                              "line 1: the plan lists no cable",
	"t\n\nStartDevice;EndDevice;EndPort": "line 3: no column is headed StartPort",
	"EndPort," + heading:                 "line 1: two columns are headed EndPort",
	smallPlan + "gpu09,gpu09 ml":         "line 5: EndDevice is empty",
	smallPlan + "\n\"gpu09,a,b,c\n\n":    `line 6: extraneous or missing "`,

	smallPlan + "gpu09,mlx5_0,rack3-leaf,Port 1":                `line 5: "rack3-leaf" port 1 has another cable in the plan, line 2`,
	smallPlan + "gpu07,mlx5_0,rack3-leaf,Port 9":                "has another cable in the plan, line 2",
	smallPlan + "gpu08,mlx5_0,a,1\ngpu08,mlx5_0,a,2":            "line 6: \"gpu08 mlx5_0\"",
	smallPlan + "a,1,b,1\nA,1,b,2":                              `line 6: "A" port 1 has another cable in the plan, line 5`,
	smallPlan + "rack3-leaf,7,RACK3-LEAF,7":                     "port 7 is cabled to itself",
	smallPlan + "rack3-leaf,Port 42,a,1":                        `line 5: "rack3-leaf" has no port 42`,
	smallPlan + "rack3-leaf,Port 1/2,a,1":                       `line 5: "Port 1/2" is no port of the switch`,
	smallPlan + "core-a,Port 3,a,1":                             `line 5: "core-a" is a director`,
	smallPlan + "twin,mlx5_0,rack3-leaf,Port 9":                 `line 5: "twin mlx5_0" fits 2 nodes`,
	smallPlan + strings.Repeat("x", 1025) + ",1,b,1":            "line 5: StartDevice is above the limit of 1024 bytes",
	smallPlan + "a,1,b,1," + strings.Repeat("x", 64<<10) + "\n": "line 5: the line is above the limit of 64 KiB",
}

func TestBadPlansNameTheCause(t *testing.T) {
	s := smallSite()
	s.Add(smp.CA, "twin mlx5_0", 1)
	s.Add(smp.CA, "TWIN mlx5_0", 1)
	for text, want := range badPlans {
		if _, err := checkPlans(s.Topology, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.300q: got %v, want %s", text, err, want)
		}
	}
}

// endless repeats one byte.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestEndlessPlansAreRefused(t *testing.T) {
	for _, filler := range []endless{'x', '\n', '"', ','} {
		if _, err := cluster.ReadPlan(io.MultiReader(strings.NewReader(smallPlan), filler)); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%q: %v", filler, err)
		}
	}
}

func TestPlanWithTooManyLinesIsRefused(t *testing.T) {
	plan := smallPlan + strings.Repeat(strings.Repeat("\n", 1<<15)+"# a remark\n", 1<<8)
	if _, err := cluster.ReadPlan(strings.NewReader(plan)); err == nil || !strings.Contains(err.Error(), "8388608 lines") {
		t.Error(err)
	}
}

func FuzzPlan(f *testing.F) {
	for _, text := range savedPlans {
		f.Add(text)
	}
	for text := range badPlans {
		f.Add(text[:min(len(text), 500)])
	}
	s := smallSite()
	f.Fuzz(func(t *testing.T, text string) {
		once, err := checkPlans(s.Topology, text)
		if err != nil {
			return
		}
		for _, finding := range once {
			if line := finding.String(); mad.Printable(line) != line {
				t.Errorf("%q is not safe to print", line)
			}
		}
		wantSame(t, briefs(must(checkPlans(s.Topology, text, text))), briefs(once))
	})
}
