package sa

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// PathRecord is a way from one port to another, with the values that packets
// on it must carry.
//
//mad:attribute class=ClassSA id=0x35 size=64
type PathRecord struct {
	ServiceID              uint64   `mad:"0,mask=0+1,hex"`
	DGID                   mad.GID  `mad:"8,mask=2"`
	SGID                   mad.GID  `mad:"24,mask=3"`
	DLID                   mad.LID  `mad:"40,mask=4"`
	SLID                   mad.LID  `mad:"42,mask=5"`
	RawTraffic             bool     `mad:"44,mask=6"`
	FlowLabel              uint32   `mad:"44.4,20,mask=8"`
	HopLimit               uint8    `mad:"47,mask=9"`
	TClass                 uint8    `mad:"48,mask=10"`
	Reversible             bool     `mad:"49,mask=11"`     // in a query, false accepts either
	NumbPath               uint8    `mad:"49.1,7,mask=12"` // in a query, the most paths for each pair of ports
	PKey                   mad.PKey `mad:"50,mask=13,name=P_Key"`
	QoSClass               uint16   `mad:"52,12,mask=14"`
	SL                     mad.SL   `mad:"53.4,4,mask=15"`
	MTUSelector            Selector `mad:"54,2,mask=16"`
	MTU                    mad.MTU  `mad:"54.2,6,mask=17"`
	RateSelector           Selector `mad:"55,2,mask=18"`
	Rate                   mad.Rate `mad:"55.2,6,mask=19"`
	PacketLifeTimeSelector Selector `mad:"56,2,mask=20"`
	PacketLifeTime         LifeTime `mad:"56.2,6,mask=21"`
	Preference             uint8    `mad:"57"` // 0 is the best
	Unknown                mad.Unknown
}

// TraceRecord is one node along a path.
//
//mad:attribute class=ClassSA id=0x39 size=46
type TraceRecord struct {
	GIDPrefix    uint64       `mad:"0,hex"`
	IDGeneration uint16       `mad:"8"`
	NodeType     smp.NodeType `mad:"11"`
	NodeID       uint64       `mad:"12,hex"` // this and the IDs below may be GUIDs
	ChassisID    uint64       `mad:"20,hex"`
	EntryPortID  uint64       `mad:"28,hex"`
	ExitPortID   uint64       `mad:"36,hex"`
	EntryPort    mad.PortNum  `mad:"44"`
	ExitPort     mad.PortNum  `mad:"45"`
	Unknown      mad.Unknown
}

// ResolvePath returns one path that matches q, which must name a destination.
// Unless q says otherwise, the path starts at the local port and is reversible.
// With no such path the error is [ErrNoRecords].
func (c *Client) ResolvePath(ctx context.Context, q PathQuery) (PathRecord, error) {
	if q.DGID == nil && q.DLID == nil {
		return PathRecord{}, errors.New("resolve a path: the query has neither DGID nor DLID")
	}
	if q.SGID == nil && q.SLID == nil {
		gid, err := c.localGID(ctx)
		if err != nil {
			return PathRecord{}, fmt.Errorf("resolve a path: %w", err)
		}
		q.SGID = &gid
	}
	if q.Reversible == nil {
		q.Reversible = new(true)
	}
	q.NumbPath = new(uint8(1))
	return Get(ctx, c, q)
}

// PathAddr returns the address of QP1 at the end of p, which must start at the
// local port. It has a GRH if the path leaves the subnet or is multicast.
func (c *Client) PathAddr(ctx context.Context, p PathRecord) (umad.Addr, error) {
	port, err := c.sm.localPort(ctx, portMaxAge)
	if err == nil && p.SLID>>port.LMC != port.LID>>port.LMC { // the LID may just have changed
		port, err = c.sm.localPort(ctx, 0)
	}
	if err != nil {
		return umad.Addr{}, err
	}
	pathBits := mad.LID(1)<<port.LMC - 1
	if p.SLID&^pathBits != port.LID&^pathBits {
		return umad.Addr{}, fmt.Errorf("the path starts at LID %v, but the local port has LID %v with LMC %d", p.SLID, port.LID, port.LMC)
	}
	addr := umad.Addr{LID: p.DLID, QP: 1, QKey: mad.DefaultQKey, SL: p.SL, PathBits: uint8(p.SLID & pathBits), PKey: p.PKey}
	if p.HopLimit > 0 || p.DLID == 0 || p.DGID.IsMulticast() {
		addr.GRH = umad.GRH{RemoteGID: p.DGID, LocalGID: p.SGID, HopLimit: p.HopLimit, TrafficClass: p.TClass, FlowLabel: p.FlowLabel}
	}
	return addr, nil
}

// GetTraceTable returns the nodes along the one path that matches q. OpenSM
// does not answer it.
func (c *Client) GetTraceTable(ctx context.Context, q Query[PathRecord]) ([]TraceRecord, error) {
	req, err := newRequest(mad.MethodGetTraceTable, q)
	if err != nil {
		return nil, err
	}
	req.answer = &schemaTraceRecord
	return collect[TraceRecord](c.getTable(ctx, req))
}
