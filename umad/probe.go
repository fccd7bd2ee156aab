package umad

import (
	"errors"
	"fmt"
	"time"

	"github.com/ibwire/ibwire/internal/rawmad"
	"github.com/ibwire/ibwire/mad"
)

// classPortInfo is the attribute that every class but the SM's must answer.
const classPortInfo mad.AttributeID = 0x0001

// planProbe arranges to ask the peer of c for its ClassPortInfo, if c is still
// unanswered after its Timeout. While the peer works out an answer, or the Conn
// reassembles it, we see nothing. Only another request can tell a slow peer from a dead one.
func (r *requester) planProbe(c *call, now time.Duration) {
	class := c.header.Class
	p := &call{progress: progress{ctx: r.ctx, kind: probe, probed: c}}
	m := Message{
		Addr:        c.addr,
		Header:      mad.Header{Method: mad.MethodGet, AttributeID: classPortInfo},
		ClassHeader: c.request.Data[rawmad.ClassHeaderOffset(class):class.DataOffset()], // for its key
	}
	if !class.HasRMPP() || p.prepare(r.link, &m) != nil {
		return
	}
	p.Tries = Tries{Timeout: c.Timeout, MaxTimeout: c.MaxTimeout, Retries: c.Retries}
	c.probe, p.state, p.spread = p, pausing, c.spread
	r.setDeadline(p, now, c.Timeout)
}

// giveWayToProbe has the next try of c queue behind its probe, which a window
// full of long tries would otherwise keep out until they have all ended.
func (r *requester) giveWayToProbe(c *call) {
	r.forgetEarlierTries(c)
	r.pending.remove(c.tid)
	r.stats.InFlight--
	c.tid, c.hasPlace, c.state = 0, false, queued
	r.queued.push(c)
	r.admitQueued()
}

func (r *requester) dropProbe(c *call) {
	if p := c.probe; p != nil {
		c.probe, p.probed = nil, nil
		r.withdraw(p, nil)
	}
}

func (r *requester) probeEnded(p *call) {
	c := p.probed
	if c == nil {
		return
	}
	c.probe, c.peerIsAlive = nil, p.err == nil
	if errors.Is(p.err, ErrTimeout) && p.addr == c.addr {
		r.withdraw(c, fmt.Errorf("%w for its ClassPortInfo, nor to the request itself", p.err))
	}
}
