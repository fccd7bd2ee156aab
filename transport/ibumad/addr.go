package ibumad

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// A packet that came in by a slot which has since been emptied carries these.
// No table holds them, so a reply fails; zero would send it by the default.
var (
	lostPKey = mad.PKey(0x8000)
	lostGID  = mad.GID{0: 0xff}
)

// endpoint translates between addresses and umad headers for one port.
type endpoint struct {
	*Port
	pkeys *table[mad.PKey]
	gids  *table[mad.GID]
}

func newEndpoint(p *Port, logger *slog.Logger) *endpoint {
	return &endpoint{
		Port:  p,
		pkeys: newTable(filepath.Join(p.dir, "pkeys"), 1<<16, parsePKey, fitPKey, logger),
		gids:  newTable(filepath.Join(p.dir, "gids"), 1<<8, parseGID, fitGID, logger),
	}
}

// parsePKey turns both forms of the invalid partition into an empty slot.
func parsePKey(s string) (mad.PKey, error) {
	key, err := parseNumber[mad.PKey](s)
	if key.Partition() == 0 {
		key = 0
	}
	return key, err
}

// parseGID turns a bare subnet prefix, which is how InfiniBand drivers show an
// unassigned GUID, into an empty slot.
func parseGID(s string) (mad.GID, error) {
	gid, err := mad.ParseGID(s)
	if gid.GUID() == 0 {
		gid = mad.GID{}
	}
	return gid, err
}

func fitPKey(have, want mad.PKey) fitness {
	switch {
	case have == 0 || have.Partition() != want.Partition():
		return unfit
	case have == want:
		return exact
	}
	return acceptable
}

func fitGID(have, want mad.GID) fitness {
	if have == want {
		return exact
	}
	return unfit
}

// address fills in the address vector of h.
func (e *endpoint) address(h *header, a *umad.Addr, isSMP bool) error {
	if err := a.Validate(); err != nil {
		return err
	}
	switch {
	case e.isInfiniBand() && a.LID == 0:
		return fmt.Errorf("%v is an InfiniBand port, so the address needs a LID", e)
	case e.LinkLayer == linkEthernet && !a.HasGRH():
		return fmt.Errorf("%v is a RoCE port, so the address needs a GID", e)
	}
	h.qpn, h.qkey = uint32(a.QP), uint32(a.QKey)
	h.lid, h.sl, h.pathBits = uint16(a.LID), uint8(a.SL), a.PathBits
	// QP0 is in every partition, and must work before the SM has set any.
	if !isSMP {
		key := cmp.Or(a.PKey, mad.DefaultPKey)
		index, err := e.pkeys.indexOf(key)
		if err != nil {
			return fmt.Errorf("look up P_Key %v on %v: %w", key, e, err)
		}
		h.pkeyIndex = uint16(index)
	}
	if !a.HasGRH() {
		return nil
	}
	if local := a.GRH.LocalGID; !local.IsZero() {
		index, err := e.gids.indexOf(local)
		if err != nil {
			return fmt.Errorf("look up local GID %v on %v: %w", local, e, err)
		}
		h.gidIndex = uint8(index)
	}
	h.hasGRH, h.gid = true, a.GRH.RemoteGID
	h.hopLimit, h.trafficClass, h.flowLabel = a.GRH.HopLimit, a.GRH.TrafficClass, a.GRH.FlowLabel
	return nil
}

// remote returns the address vector of h.
func (e *endpoint) remote(h *header, isSMP bool) umad.Addr {
	a := umad.Addr{
		LID:      mad.LID(h.lid),
		QP:       mad.QPN(h.qpn) & mad.MaxQPN,
		QKey:     mad.QKey(h.qkey),
		SL:       mad.SL(h.sl & 0xf),
		PathBits: h.pathBits & 0x7f,
	}
	if e.LinkLayer == linkEthernet {
		a.LID = 0 // drivers leave anything there
	}
	if !isSMP {
		a.PKey = cmp.Or(e.pkeys.valueAt(int(h.pkeyIndex)), lostPKey)
	}
	if h.hasGRH {
		a.GRH = umad.GRH{
			RemoteGID:    h.gid,
			LocalGID:     cmp.Or(e.gids.valueAt(int(h.gidIndex)), lostGID),
			HopLimit:     h.hopLimit,
			TrafficClass: h.trafficClass,
			FlowLabel:    h.flowLabel & (1<<20 - 1),
		}
	}
	return a
}

// info reads the port's present state.
func (e *endpoint) info() (umad.LocalPort, error) {
	info, err := e.addresses()
	if err == nil {
		info.PKeys, info.GIDs = e.pkeys.values(), e.gids.values()
	}
	return info, err
}

// addresses is info without the P_Keys, and with the first GID alone.
func (e *endpoint) addresses() (umad.LocalPort, error) {
	var p Port
	f := &folder{path: e.dir}
	p.readAddressing(f)
	if err := errors.Join(f.faults...); err != nil {
		return umad.LocalPort{}, fmt.Errorf("read %v: %w", e, err)
	}
	return e.describe(&p, e.gids.first()), nil
}

// asScanned is addresses as Open has just read them, or nil if it could not.
func (e *endpoint) asScanned() *umad.LocalPort {
	if len(e.Warnings) > 0 || e.GUID == 0 {
		return nil
	}
	return new(e.describe(e.Port, e.GID))
}

func (e *endpoint) describe(p *Port, gid mad.GID) umad.LocalPort {
	info := umad.LocalPort{
		Device:   e.Device,
		Port:     e.Port.Port,
		NodeGUID: e.nodeGUID,
		State:    p.State,
		LID:      p.LID,
		LMC:      p.LMC,
		SM:       p.smAddr(),
	}
	if !info.LID.IsUnicast() {
		info.LID = 0
	}
	if !gid.IsZero() {
		info.GUID, info.GIDs = gid.GUID(), []mad.GID{gid}
	}
	return info
}

// readSMAndGIDs updates those two fields of info. It spares the firmware the rest.
func (e *endpoint) readSMAndGIDs(info *umad.LocalPort) error {
	var p Port
	f := &folder{path: e.dir}
	p.readSM(f)
	info.SM, info.GIDs = p.smAddr(), e.gids.values()
	return errors.Join(f.faults...)
}

func (p *Port) smAddr() umad.Addr {
	if !p.SMLID.IsUnicast() {
		return umad.Addr{}
	}
	return umad.Addr{LID: p.SMLID, QP: 1, QKey: mad.DefaultQKey, SL: p.SMSL}
}
