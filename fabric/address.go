package fabric

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/sa"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// The SA only improves an address, so a dead or slow one must not hold a job up for long.
const (
	recordPatience = time.Second      // for one record, unless Config.Agent.Timeout is longer
	tablePatience  = 10 * time.Second // for all paths from the local port, once one record has come
	// mostSinglePaths is how many paths are asked for one by one, rather than as a table.
	mostSinglePaths = 16
)

// ResolveAddr returns where to send a target's performance and vendor requests: its LID, and the P_Key and
// SL of the SA's path to it. If the SA has no path, or does not answer within a second, the SL is 0 and the
// P_Key is [Config.PKey]. Where there are no LIDs, as on RoCE, a GID gives an address with a GRH.
//
// A LID needs no SMPs. For any other target, an SMP checks who answers to its LID. If that is another
// port with the same LID, the error wraps [ErrAmbiguous].
//
// A GUID or GID is looked up at the SA, which also knows the alias GUIDs of virtual ports. A port that cannot
// send SMPs, or lacks the M_Key, takes the SA's word. If the SA is no help, the target is found as by [Client.Resolve].
func (c *Client) ResolveAddr(ctx context.Context, target Target) (umad.Addr, error) {
	call := c.newCall(ctx)
	defer call.end()
	finder := call.pathFinder()
	if !target.GID.IsZero() && finder.local.LID == 0 && finder.local.State == mad.PortActive {
		return umad.Addr{GRH: umad.GRH{RemoteGID: target.GID, HopLimit: 64}, PKey: c.cfg.PKey}, nil
	}
	lid := target.LID
	if target.needsDiscovery() {
		if lid = call.lidOf(target); lid != 0 && !finder.confirms(lid, target.guid()) {
			lid = 0
		}
	}
	if lid == 0 {
		at, err := call.resolveAddressed(target)
		if err != nil {
			return umad.Addr{}, err
		}
		lid = at.Endpoint.LID
	}
	finder.find([]mad.LID{lid})
	if err := context.Cause(call.ctx); err != nil {
		return umad.Addr{}, err
	}
	if err := finder.local.Below(mad.PortActive); err != nil && lid != finder.local.LID {
		return umad.Addr{}, target.explain(err)
	}
	return finder.addr(lid), nil
}

// resolveAddressed resolves a target that will be sent requests by LID.
func (c *call) resolveAddressed(target Target) (stop, error) {
	at, err := c.resolve(target)
	if err != nil || target.LID != 0 {
		return at, err
	}
	return at, target.explain(c.checkLID(at.Endpoint))
}

// A pathFinder asks the SA for paths from the local port, for one call.
type pathFinder struct {
	*call
	local *localport.Reading
	// gaveUp says that there is no SA to ask, or that it failed to answer.
	gaveUp bool
	paths  map[mad.LID]path
}

type path struct {
	pkey mad.PKey
	sl   mad.SL
	rate mad.Rate
}

func (c *call) pathFinder() *pathFinder {
	if c.finder != nil {
		return c.finder
	}
	hasSA := func(r *localport.Reading) bool { return r.Err == nil && r.State == mad.PortActive && r.SM.LID != 0 }
	local := c.client.port.Recent(c.ctx, hasSA) // with a stale LID, the SA would give another port's paths
	c.finder = &pathFinder{call: c, local: local, gaveUp: !hasSA(local), paths: map[mad.LID]path{}}
	return c.finder
}

func (f *pathFinder) addr(lid mad.LID) umad.Addr {
	p := f.paths[lid]
	return umad.Addr{LID: lid, SL: p.sl, PKey: cmp.Or(f.client.cfg.PKey, p.pkey)}
}

var errNoSA = errors.New("the local port knows of no SA")

// ask puts one query to the SA. After any failure but a refusal, the call asks no more.
func (f *pathFinder) ask(patience time.Duration, query func(context.Context, *sa.Client) error) error {
	if f.gaveUp {
		return errNoSA
	}
	ctx, cancel := context.WithTimeout(f.ctx, max(patience, f.client.cfg.Agent.Timeout))
	defer cancel()
	admin, err := f.client.sa(ctx)
	if err == nil {
		err = query(ctx, admin)
	}
	_, refused := errors.AsType[mad.StatusError](err)
	if f.gaveUp = err != nil && (!refused || ctx.Err() != nil); f.gaveUp {
		f.local = f.client.port.Since(f.ctx, f.local) // the cause may be on this side
	}
	return err
}

// query asks for the path to dlid, or with nil to all: in the user's partition; else in the default one, if
// that reaches everyone; else in any.
func (f *pathFinder) query(dlid *mad.LID) sa.PathQuery {
	q := sa.PathQuery{SLID: &f.local.LID, DLID: dlid, NumbPath: new(uint8(1))}
	if pkey := f.client.cfg.PKey; pkey != 0 {
		q.PKey = &pkey
	} else if slices.Contains(f.local.PKeys, mad.DefaultPKey) {
		q.PKey = new(mad.DefaultPKey)
	}
	return q
}

// keep returns the LID that a path leads to, or 0 if it is none to a port.
func (f *pathFinder) keep(r *sa.PathRecord) mad.LID {
	if !r.DLID.IsUnicast() {
		return 0
	}
	// As a full member if the port is one: its table may hold both forms.
	f.paths[r.DLID] = path{r.PKey | 0x8000, r.SL, r.Rate}
	return r.DLID
}

// findOne returns the LID that q leads to, or 0.
func (f *pathFinder) findOne(q sa.PathQuery) mad.LID {
	var r sa.PathRecord
	_ = f.ask(recordPatience, func(ctx context.Context, c *sa.Client) (err error) {
		r, err = sa.Get(ctx, c, q)
		return err
	})
	return f.keep(&r)
}

// find learns the paths to lids, as far as the SA tells them.
func (f *pathFinder) find(lids []mad.LID) {
	isKnown := func(lid mad.LID) bool { _, known := f.paths[lid]; return known }
	lids = slices.DeleteFunc(lids, isKnown)
	for i, lid := range lids {
		if i > 0 && len(lids) > mostSinglePaths { // the first has shown whether the SA is there
			_ = f.ask(tablePatience, func(ctx context.Context, c *sa.Client) error { return f.findMany(ctx, c, lids[i:]) })
			return
		}
		if !isKnown(lid) {
			f.findOne(f.query(&lid))
		}
	}
}

// nodes returns the SA's records that match q, or none. It tries a Get first, as an SA may drop a GetTable.
func (f *pathFinder) nodes(q sa.NodeQuery) (records []sa.NodeRecord) {
	_ = f.ask(recordPatience, func(ctx context.Context, c *sa.Client) error {
		one, err := sa.Get(ctx, c, q)
		if err == nil {
			records = []sa.NodeRecord{one}
		} else if errors.Is(err, sa.ErrTooManyRecords) {
			records, err = sa.GetTable(ctx, c, q)
		}
		return err
	})
	return records
}

// lidOf returns the LID that the SA has for a GUID or GID, or 0.
func (c *call) lidOf(target Target) mad.LID {
	if target.guid() == 0 {
		return 0
	}
	f := c.pathFinder()
	// For a GID of another subnet, the SA would answer with a router's LID.
	if f.gaveUp || len(f.local.GIDs) == 0 || !target.isIn(f.local.GIDs[0].Prefix()) {
		return 0
	}
	var ports []sa.NodeRecord
	if target.GUID != 0 {
		ports = f.nodes(sa.NodeQuery{NodeGUID: &target.GUID})
	}
	if len(ports) == 0 {
		q := f.query(nil)
		q.DGID = new(mad.NewGID(f.local.GIDs[0].Prefix(), target.guid()))
		return f.findOne(q)
	}
	if i := slices.IndexFunc(ports, func(r sa.NodeRecord) bool { return r.NodeInfo.PortGUID == target.GUID }); i >= 0 {
		return ports[i].LID // a port may have the GUID of its node
	}
	return slices.MinFunc(ports, func(a, b sa.NodeRecord) int { return cmp.Compare(a.NodeInfo.LocalPortNum, b.NodeInfo.LocalPortNum) }).LID
}

// confirms reports whether a LID from the SA leads to the port with a GUID, or whether no SMP can tell.
func (f *pathFinder) confirms(lid mad.LID, guid mad.GUID) bool {
	var owner smp.NodeInfo
	if !f.hasKeyOf(lid) || f.getOnce(smp.ByLID(lid), 0, &owner) != nil {
		if f.getOnce(smp.Direct(), 0, &owner) != nil { // nothing is lost on the way to the local node
			return true
		}
		if _, err := f.getSomehow(smp.ByLID(lid), 0, &owner); err != nil {
			return false
		}
	}
	if owner.PortGUID == guid || owner.NodeGUID == guid {
		return true
	}
	// An alias shows in no NodeInfo. It is enough that the SA has the LID for this port alone.
	listed := f.nodes(sa.NodeQuery{LID: &lid})
	return len(listed) > 0 && !slices.ContainsFunc(listed, func(r sa.NodeRecord) bool { return r.NodeInfo.PortGUID != owner.PortGUID })
}
