package smp_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/smp"
)

func TestParseRoute(t *testing.T) {
	for text, want := range map[string]smp.Route{
		"7": smp.ByLID(7), "0x10": smp.ByLID(16), "010": smp.ByLID(10), "dr:0": {}, "0,1,3": smp.Direct(1, 3),
		"DR:0,254": smp.Direct(254), "7:0,2": smp.ByLID(7).Append(2),
	} {
		if got, err := smp.ParseRoute(text); got != want || err != nil {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "0", "65535", "dr", "dr:", "1,2", "0,", "0,256", "0,-1", "0:0,1", "fe80::1", "host0"} {
		if got, err := smp.ParseRoute(text); err == nil {
			t.Errorf("%q parsed as %v", text, got)
		}
	}
	if _, err := smp.ParseRoute("0" + strings.Repeat(",1", 64)); !errors.Is(err, smp.ErrTooManyHops) {
		t.Errorf("64 hops: %v", err)
	}
}

func FuzzParseRoute(f *testing.F) {
	for _, seed := range []string{"7", "dr:0", "0,1,3", "0x7:0,2", "0" + strings.Repeat(",1", 63)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var r, again smp.Route
		if r.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := again.UnmarshalText([]byte(r.String())); again != r || err != nil {
			t.Errorf("%q is %v, which parses as %v: %v", text, r, again, err)
		}
	})
}
