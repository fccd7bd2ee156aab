package fabric_test

import (
	"context"
	"testing"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/umad"
)

// A foreign transport stands for one from another module: the local port's view cannot count its events.
type foreign struct{ umad.Transport }

func (f foreign) Info(context.Context) (umad.LocalPort, error) {
	return f.Transport.Info(context.Background())
}

// The SA gives the paths from whatever LID it is asked about, so nothing fails if that is a stale one.
func TestPathsStartAtThePresentLocalLID(t *testing.T) {
	const moved = 40
	for name, wrap := range map[string]func(umad.Transport) umad.Transport{
		"wrapped": func(t umad.Transport) umad.Transport { return t },
		"foreign": func(t umad.Transport) umad.Transport { return foreign{t} },
	} {
		inFakeTime(t, name, func(t *testing.T) {
			r := newRig(t, chain(), nil, nil)
			b := r.addr("b").LID
			paths := []sa.PathRecord{
				{SLID: r.addr("a").LID, DLID: b, PKey: mad.DefaultPKey, SL: 1, NumbPath: 1},
				{SLID: moved, DLID: b, PKey: mad.DefaultPKey, SL: 2, NumbPath: 1},
			}
			server := must(sa.NewServer(t.Context(), must(r.Open(r.port("c", 1).GUID(), nil)),
				&sa.ServerConfig{Handlers: []sa.Handler{sa.HandleGet(sa.SliceSource(paths))}}))
			defer server.Close()
			c := newClient(t, ownSA{wrap(must(r.Open(0, nil))), r.addr("c")}, nil)
			for _, path := range paths {
				r.do(r.port("a", 1).SetLID(path.SLID))
				if addr, err := c.ResolveAddr(t.Context(), fabric.Target{LID: b}); addr.SL != path.SL {
					t.Errorf("from LID %v: got %v, %v; want SL %d", path.SLID, addr, err, path.SL)
				}
			}
		})
	}
	inFakeTime(t, "sa", func(t *testing.T) {
		r := newRig(t, chain(), nil, nil)
		admin := must(sa.NewClient(t.Context(), &watched{Transport: must(r.Open(0, nil))}, nil))
		defer admin.Close()
		path := must(admin.ResolvePath(t.Context(), sa.PathQuery{DLID: new(r.addr("b").LID)}))
		r.do(r.port("a", 1).SetLID(moved))
		wantError(t, second(admin.PathAddr(t.Context(), path)), "the local port has LID 40")
	})
}
