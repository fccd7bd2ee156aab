package ibsim

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/ibwire/ibwire/internal/localport"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// owner gives the clients one view of the port, without an exported field.
type owner = localport.Owner

const watchInterval = 200 * time.Millisecond

// Info implements [umad.Transport]. Device is the node's name, and PKeys holds
// at most 32 entries.
func (t *Transport) Info(ctx context.Context) (umad.LocalPort, error) {
	localport.Announce(ctx, t.events.Changes)
	// One at a time, so that an older reading is never compared with a newer.
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
	case <-ctx.Done():
		return umad.LocalPort{}, ctx.Err()
	}
	if t.life.Err() != nil {
		return umad.LocalPort{}, context.Cause(t.life)
	}
	before := t.port.Load()
	now, err := t.main.readPort(ctx, *before)
	if err != nil {
		return umad.LocalPort{}, fmt.Errorf("ibsim: read the port's state: %w", t.check(err))
	}
	t.port.Store(new(now))
	for _, kind := range changes(before, &now) {
		t.events.Publish(kind, uint64(now.Port))
	}
	now.PKeys, now.GIDs = slices.Clone(now.PKeys), slices.Clone(now.GIDs)
	return now, nil
}

// Events implements [umad.Transport]. It yields changes of the port's state,
// LID, SM, P_Keys and GID, and EventDeviceFatal when the simulator goes away.
func (t *Transport) Events(ctx context.Context) iter.Seq2[umad.Event, error] {
	return t.events.Events(ctx)
}

// watch polls even when nobody listens, because nothing else tells a waiting
// Recv that the simulator is gone.
func (t *Transport) watch() {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			if _, err := t.Info(t.life); err != nil && t.life.Err() == nil {
				t.log.Warn("ibsim: events may be late", "error", err)
			}
		case <-t.life.Done():
			return
		}
	}
}

func changes(a, b *umad.LocalPort) (kinds []umad.EventKind) {
	note := func(changed bool, kind umad.EventKind) {
		if changed {
			kinds = append(kinds, kind)
		}
	}
	was, is := a.State == mad.PortActive, b.State == mad.PortActive
	note(was && !is, umad.EventPortError)
	note(a.LID != b.LID || a.LMC != b.LMC, umad.EventLIDChange)
	note(a.SM != b.SM, umad.EventSMChange)
	note(!slices.Equal(a.PKeys, b.PKeys), umad.EventPKeyChange)
	note(!slices.Equal(a.GIDs, b.GIDs), umad.EventGIDChange)
	note(!was && is, umad.EventPortActive)
	return kinds
}

// get reads an attribute of the attached port.
func (a *attachment) get(ctx context.Context, kind controlType, attribute mad.Attribute) error {
	data, err := a.call(ctx, kind, controlData{})
	if err != nil {
		return err
	}
	return attribute.UnmarshalBinary(data[:attribute.Schema().Size])
}

// identify reads the attached port for the first time.
func (a *attachment) identify(ctx context.Context) (umad.LocalPort, error) {
	var node smp.NodeInfo
	if err := a.get(ctx, controlNodeInfo, &node); err != nil {
		return umad.LocalPort{}, err
	}
	return a.readPort(ctx, umad.LocalPort{Device: a.node, NodeGUID: node.NodeGUID, GUID: node.PortGUID})
}

// readPort returns p with the fields that can change brought up to date.
func (a *attachment) readPort(ctx context.Context, p umad.LocalPort) (umad.LocalPort, error) {
	var port smp.PortInfo
	if err := a.get(ctx, controlPortInfo, &port); err != nil {
		return p, err
	}
	keys, err := a.call(ctx, controlPKeys, controlData{})
	if err != nil {
		return p, err
	}
	p.Port, p.State, p.LID, p.LMC = port.LocalPortNum, port.PortState, port.LID, port.LMC
	if !a.extended {
		p.GUID = p.NodeGUID + mad.GUID(p.Port) // ibsim's rule; its NodeInfo has the node's GUID twice
	}
	p.GIDs = []mad.GID{mad.NewGID(port.GIDPrefix, p.GUID)}
	p.SM = umad.Addr{}
	if port.MasterSMLID.IsUnicast() {
		p.SM = address(port.MasterSMLID, 1)
		p.SM.SL = port.MasterSMSL
	}
	p.PKeys = nil
	for key := range slices.Chunk(keys[:], 2) {
		p.PKeys = append(p.PKeys, mad.PKey(binary.BigEndian.Uint16(key)))
	}
	for len(p.PKeys) > 0 && p.PKeys[len(p.PKeys)-1].Partition() == 0 {
		p.PKeys = p.PKeys[:len(p.PKeys)-1]
	}
	return p, nil
}
