//go:build peers

package cm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ibwire/ibwire/cm"
	"github.com/ibwire/ibwire/internal/lab"
)

func linuxHeader(t *testing.T, name string) string {
	folder := strings.TrimSpace(lab.Output(t, lab.Command(t, "../internal/lab/bin/rdma-headers")))
	text, err := os.ReadFile(filepath.Join(folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\\\n", "")
}

// fold leaves of a name what Linux's spelling and ours share.
func fold(name string) string {
	return strings.NewReplacer("_", "", ".", "").Replace(strings.ToUpper(name))
}

// ourWords turns the folded names of Linux into ours, where they differ.
var ourWords = strings.NewReplacer(
	"LAPALTERNATELOCALPORT", "LAPLOCAL", "LAPALTERNATEREMOTEPORT", "LAPREMOTE", "LAPALTERNATE", "LAP",
	"PORTLID", "LID", "PORTGID", "GID", "PARTITIONKEY", "PKEY", "QPNEECN", "QPN", "EECONTEXTNUMBER", "EECN",
	"REJECTEDINFO", "REJECTINFO", "APRARSTATUS", "APRSTATUS",
)

func TestLayoutsAreThoseOfLinux(t *testing.T) {
	type place struct{ Bit, Width int }
	want, got := map[string]place{}, map[string]place{}
	definition := regexp.MustCompile(`(?m)^#define CM_(\w+)\s+CM_FIELD(\d*_[BM]?)LOC\(struct \w+,([^)]*)\)`)
	for _, m := range definition.FindAllStringSubmatch(linuxHeader(t, "ibta_vol1_c12.h"), -1) {
		var n [3]int
		for i, argument := range strings.Split(m[3], ",") {
			n[i], _ = strconv.Atoi(strings.TrimSpace(argument)) // the last of a memory field is its C type
		}
		p := place{8 * n[0], n[1]}
		switch m[2] {
		case "_B":
			p = place{8*n[0] + n[1], n[2]}
		case "64_":
			p.Width = 64
		}
		want[ourWords.Replace(fold(m[1]))] = p
	}
	for _, s := range cm.Schemas() {
		for f := range s.Leaves() {
			got[fold(s.Name+f.Name)] = place{f.Offset, f.Width}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-Linux +ours:\n%s", diff)
	}
}

func TestValuesAreThoseOfLinux(t *testing.T) {
	header := linuxHeader(t, "ib_cm.h")
	words := strings.NewReplacer("ALT", "ALTERNATE", "STALECONN", "STALECONNECTION", "RDCNOT", "RDCDOESNOT", "PORTCM", "PORTANDCM",
		"RESPRESOURCES", "RESPONDERRESOURCES", "QPNEECN", "QPN", "TCLASS", "TRAFFICCLASS")
	compare := func(enum, prefix string, name func(int) fmt.Stringer) {
		_, body, _ := strings.Cut(header, "enum "+enum+" {")
		body, _, _ = strings.Cut(body, "}")
		want, got, value := map[int]string{}, map[int]string{}, -1
		for _, m := range regexp.MustCompile(prefix+`(\w+)(?:\s*= (\d+))?`).FindAllStringSubmatch(body, -1) {
			if value++; m[2] != "" {
				value, _ = strconv.Atoi(m[2])
			}
			want[value] = words.Replace(fold(m[1]))
		}
		for value := range 256 {
			if text := name(value).String(); text[0] > '9' {
				got[value] = fold(text)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-Linux +ours):\n%s", enum, diff)
		}
	}
	compare("ib_cm_rej_reason", "IB_CM_REJ_", func(n int) fmt.Stringer { return cm.Reason(n) })
	compare("ib_cm_apr_status", "IB_CM_APR_", func(n int) fmt.Stringer { return cm.APRStatus(n) })
	compare("ib_cm_sidr_status", "IB_SIDR_", func(n int) fmt.Stringer { return cm.SIDRStatus(n) })
}
