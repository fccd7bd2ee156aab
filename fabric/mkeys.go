package fabric

import (
	"context"
	"io/fs"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
)

// An MKeyQuery says which key is needed. It names the port by one of three things that can be known of it.
type MKeyQuery struct {
	// Class is 0 for the M_Key. Otherwise it is a class with a key of its own: [mad.ClassPerf],
	// [mad.ClassCongestion], or package mellanox's for the vendor key.
	Class mad.Class
	// PortGUID is the port's own. On a switch it is that of port 0.
	PortGUID mad.GUID
	// LID is set for a port that is addressed by LID.
	LID mad.LID
	// PeerGUID and PeerPortNum are the port GUID and port number at the other end of its cable. That is
	// all that is known of a port that has yet to say who it is.
	PeerGUID    mad.GUID
	PeerPortNum mad.PortNum
}

// An MKeyFunc returns a key of a port, or false if it does not know it. It must be safe for concurrent use.
//
// It should return false for a Class that it does not know. One that gives the same key whatever the Class is
// taken to have only M_Keys, and a [Client] sends those in no other class.
type MKeyFunc func(MKeyQuery) (mad.Key, bool)

// ReadMKeys reads the keys of each port from OpenSM's cache folder, usually os.DirFS("/var/cache/opensm").
// It needs the files guid2mkey and neighbors, and for targets that are LIDs, guid2lid. Where NVIDIA's OpenSM
// has left guid2vskey, guid2pmkey or guid2cckey, it reads the vendor, performance and congestion keys too.
//
// A bad line gives a [*ParseError], which never shows a key. The limits are those of [Read].
func ReadMKeys(dir fs.FS) (MKeyFunc, error) {
	cache := openSMCache{map[MKeyQuery]mad.Key{}, map[MKeyQuery]mad.GUID{}}
	if err := cache.read(dir); err != nil {
		return nil, err
	}
	return cache.key, nil
}

// key returns the M_Key that the user gives for a port, or else otherwise. No key is ever tried after
// another, as each miss raises a trap.
func (c *Client) key(q MKeyQuery, otherwise mad.Key) mad.Key {
	if c.cfg.MKeys != nil {
		if key, ok := c.cfg.MKeys(q); ok {
			return key
		}
	}
	return otherwise
}

// classKey returns a port's key for a class on QP1, or 0.
func (c *Client) classKey(class mad.Class, port mad.GUID) mad.Key {
	key := c.key(MKeyQuery{Class: class, PortGUID: port}, 0)
	// CM has no key, so a source that has one for it ignores Class. What it gives is the M_Key, which on QP1
	// any program on the peer's host could read.
	if key != 0 && key == c.key(MKeyQuery{Class: mad.ClassCM, PortGUID: port}, 0) {
		return 0
	}
	return key
}

// keyOf returns the M_Key of the port at the end of a route. Where ports have their own, it asks each
// node on the way who it is.
func (c *call) keyOf(ctx context.Context, route smp.Route) (mad.Key, error) {
	if c.client.cfg.MKeys == nil || route.Validate() != nil {
		return c.client.cfg.MKey, nil
	}
	if key, ok := c.keys[route]; ok {
		return key, nil
	}
	var q MKeyQuery
	lid, byLID := route.LID()
	switch ports := route.Ports(); {
	case len(ports) > 0:
		before := smp.Direct()
		if byLID {
			before = smp.ByLID(lid)
		}
		var info smp.NodeInfo
		if err := c.getWithin(ctx, before.Append(ports[:len(ports)-1]...), 0, &info); err != nil {
			return 0, err
		}
		q.PeerGUID, q.PeerPortNum = info.PortGUID, ports[len(ports)-1]
	case byLID:
		q.LID = lid
	default:
		local := c.client.port.Get(ctx, func(r *localport.Reading) bool { return r.Err == nil })
		if q.PortGUID = local.GUID; local.Err != nil {
			return 0, local.Err
		}
	}
	if c.keys == nil {
		c.keys = map[smp.Route]mad.Key{}
	}
	c.keys[route] = c.client.key(q, c.client.cfg.MKey)
	return c.keys[route], nil
}

// wayTo returns the way to a port of a survey.
func (c *call) wayTo(s *Snapshot, e End) *way {
	return &way{s.routeTo(e), c.client.key(MKeyQuery{PortGUID: s.Topology.EndPort(e).GUID}, c.client.cfg.MKey)}
}

// smpTo returns a client that has the M_Key for a route.
func (c *call) smpTo(ctx context.Context, route smp.Route) (*smp.Client, error) {
	sm, err := c.client.smp(ctx)
	if err != nil {
		return nil, err
	}
	key, err := c.keyOf(ctx, route)
	return sm.WithMKey(key), err
}

// get reads one attribute, and waits for it.
func (c *call) get(route smp.Route, modifier uint32, attr mad.Attribute) error {
	return c.getWithin(c.ctx, route, modifier, attr)
}

func (c *call) getWithin(ctx context.Context, route smp.Route, modifier uint32, attr mad.Attribute) error {
	sm, err := c.smpTo(ctx, route)
	if err != nil {
		return err
	}
	c.progress.Requests++
	if info, ok := attr.(*smp.PortInfo); ok { // Get makes sure of its extended speeds
		*info, err = smp.Get[smp.PortInfo](ctx, sm, route, modifier)
		return err
	}
	return sm.Do(ctx, mad.MethodGet, route, modifier, attr)
}
