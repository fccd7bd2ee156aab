package sa

import (
	"cmp"
	"context"
	"time"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// withTries adds the SA's defaults to what ctx and the Config say. Each set of
// them but the first gives a silent SA about 10 s.
func (c *Client) withTries(ctx context.Context, req request) context.Context {
	cfg, own := &c.config.Agent, umad.TriesFrom(ctx)
	if cfg.Timeout != 0 {
		return ctx
	}
	large := own.Timeout == 0 && req.mayBeLarge()
	var t umad.Tries
	switch {
	case large && req.wantsAllPaths(): // they grow with the square of the subnet, and each is worked out
		t = umad.Tries{Timeout: 4 * time.Second, MaxTimeout: 16 * time.Second, Retries: 2, TransferTimeout: 40 * time.Second}
	case c.agent.Features().RMPP: // a try must cover the whole answer
		t = umad.Tries{Timeout: 625 * time.Millisecond, MaxTimeout: 5 * time.Second, Retries: 3}
	case large: // a retry makes the SA work the table out twice
		t = umad.Tries{Timeout: time.Second, MaxTimeout: 2 * time.Second, Retries: 4}
	default:
		t = umad.Tries{Timeout: 250 * time.Millisecond, MaxTimeout: 2 * time.Second, Retries: 6}
	}
	if large {
		t.TransferTimeout = cmp.Or(t.TransferTimeout, 8*time.Second)
	}
	t.MaxTimeout, t.Retries = cmp.Or(cfg.MaxTimeout, t.MaxTimeout), cmp.Or(cfg.Retries, t.Retries)
	return umad.WithTries(umad.WithTries(ctx, t), own)
}

var (
	maskPathSource      = PathQuery{SGID: new(mad.GID), SLID: new(mad.LID)}.Template().Mask
	maskPathDestination = PathQuery{DGID: new(mad.GID), DLID: new(mad.LID)}.Template().Mask
	maskOneNode         = NodeQuery{LID: new(mad.LID), NodeGUID: new(mad.GUID), PortGUID: new(mad.GUID)}.Template().Mask
	maskLinkEnds        = LinkQuery{FromLID: new(mad.LID), ToLID: new(mad.LID)}.Template().Mask
)

func (r *request) wantsAllPaths() bool {
	return r.asked == &schemaPathRecord && r.query.Mask&(maskPathSource|maskPathDestination) == 0
}

// mayBeLarge reports whether the answer grows with the subnet.
func (r *request) mayBeLarge() bool {
	mask := r.query.Mask
	switch {
	case r.method != mad.MethodGetTable:
		return r.method == mad.MethodGetMulti
	case r.asked == &schemaPathRecord:
		return mask&maskPathSource == 0 || mask&maskPathDestination == 0
	case r.asked == &schemaNodeRecord:
		return mask&maskOneNode == 0
	case r.asked == &schemaLinkRecord:
		return mask&maskLinkEnds == 0
	case r.asked == &schemaSMInfoRecord:
		return false
	case r.asked == &schemaMCMemberRecord, r.asked == &schemaServiceRecord, shortNames[r.asked] == "":
		return true
	}
	return mask&maskLID == 0 // the others start with the address of one port
}
