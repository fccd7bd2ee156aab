package fabric

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
)

const (
	// tableHeadStart is how long the table of paths may take before they are also asked for one by one.
	tableHeadStart = 400 * time.Millisecond
	pathsAtOnce    = 12
)

// findMany asks for the table of all paths from the local port. An SM may be set to drop that query
// without a word, which looks just like a long table on its way. So after a while findMany also asks for
// each path, and takes whichever is complete first.
func (f *pathFinder) findMany(ctx context.Context, c *sa.Client, lids []mad.LID) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		table           []sa.PathRecord
		tableErr        error
		whole, oneByOne sync.WaitGroup
		next, answered  atomic.Int64
	)
	headStart, endHeadStart := context.WithTimeout(ctx, tableHeadStart)
	whole.Go(func() {
		defer endHeadStart() // a table that has failed needs no more time
		if table, tableErr = sa.GetTable(ctx, c, f.query(nil)); tableErr == nil {
			stop()
		}
	})
	singles := make([]sa.PathRecord, len(lids))
	for n := range time.Duration(pathsAtOnce) {
		oneByOne.Go(func() {
			if <-headStart.Done(); ctx.Err() == nil {
				time.Sleep(n + 1) // one after another, so that a simulated run can be repeated
			}
			for i := int(next.Add(1)) - 1; i < len(lids) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				var err error
				singles[i], err = sa.Get(ctx, c, f.query(&lids[i]))
				if _, refused := errors.AsType[mad.StatusError](err); err != nil && !refused {
					return
				}
				answered.Add(1)
			}
		})
	}
	oneByOne.Wait()
	complete := int(answered.Load()) == len(lids)
	if complete {
		stop()
	}
	whole.Wait()
	for i, lid := range lids {
		f.paths[lid] = path{} // one that has no path is not asked for again
		f.keep(&singles[i])
	}
	for i := range table {
		f.keep(&table[i])
	}
	if complete {
		return nil
	}
	return tableErr
}
