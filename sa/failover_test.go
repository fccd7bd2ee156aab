package sa_test

import (
	"sync"
	"testing"
	"time"

	"github.com/ibwire/ibwire/sa"
)

func TestRequestsShareOneReadOfThePort(t *testing.T) {
	inBubble(t, "paths", func(t *testing.T, n *subnet) {
		path := sa.PathRecord{SGID: gidOf(clientLID), SLID: clientLID, DLID: 3, Reversible: true}
		n.serve(smLID, sa.HandleGet(sa.SliceSource([]sa.PathRecord{path})))
		local := n.port(clientLID)
		local.infoTakes = 20 * time.Millisecond
		c := n.client(nil)
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				p, err := c.ResolvePath(t.Context(), sa.PathQuery{DLID: &path.DLID})
				if err == nil {
					_, err = c.PathAddr(t.Context(), p)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		if wg.Wait(); local.infoReads != 1 {
			t.Errorf("the port was read %d times", local.infoReads)
		}
	})
}
