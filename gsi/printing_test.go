package gsi_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/ibwire/ibwire/congestion"
	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/gsi"
	"github.com/ibwire/ibwire/mellanox"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// Package fmt does not call the Format method of an unexported field, so a
// mad.Key in one would print as its number.
func TestClientsNeverPrintTheirKeys(t *testing.T) {
	const key = 0x1122334455667788
	f := must(sim.New(must(fabric.FatTree(4, nil)), &sim.Config{MKey: key, SMKey: key}))
	defer f.Close()
	ctx, port := t.Context(), must(f.Open(0, nil))
	for _, client := range []interface{ Close() error }{
		must(smp.NewClient(ctx, port, &smp.Config{MKey: key})),
		must(smp.NewClient(ctx, port, nil)).WithMKey(key),
		must(gsi.NewClient(ctx, port, umad.Binding{Class: mellanox.Class}, &gsi.Config{Key: key})),
		must(mellanox.NewClient(ctx, port, &mellanox.Config{VendorKey: key})),
		must(congestion.NewClient(ctx, port, &congestion.Config{CCKey: key})),
		must(fabric.NewClient(ctx, port, &fabric.Config{MKey: key})),
	} {
		text := fmt.Sprintf("%v %+[1]v %#[1]v %[1]x %[1]d", client)
		if strings.Contains(text, strconv.FormatUint(key, 10)) || strings.Contains(text, strconv.FormatUint(key, 16)) {
			t.Errorf("a %T prints its key", client)
		}
		must(0, client.Close())
	}
}
