package umad

import (
	"cmp"
	"fmt"

	"github.com/ibwire/ibwire/mad"
)

// maxRedirectsKept has room for every unicast LID. A full memory starts again.
const maxRedirectsKept = 1 << 16

// host is a remote port, by whichever of the two its packets carry.
type host struct {
	lid mad.LID
	gid mad.GID
}

func hostOf(addr Addr) host { return host{lid: addr.LID, gid: addr.GRH.RemoteGID} }

// redirectTarget reads where a ClassPortInfo sends a request that went to from.
func redirectTarget(from Addr, data []byte) (Addr, error) {
	var info mad.ClassPortInfo
	if err := info.UnmarshalBinary(data); err != nil {
		return Addr{}, fmt.Errorf("redirect: %w", err)
	}
	if info.RedirectLID == 0 && info.RedirectGID.IsZero() || info.RedirectLID > mad.MaxUnicastLID {
		return Addr{}, fmt.Errorf("%w: redirect names no port (LID %v, GID %v)", mad.ErrMalformed, info.RedirectLID, info.RedirectGID)
	}
	to := Addr{LID: info.RedirectLID, QP: info.RedirectQP, QKey: info.RedirectQKey, SL: info.RedirectSL, PKey: info.RedirectPKey, PathBits: from.PathBits}
	if !info.RedirectGID.IsZero() {
		// ClassPortInfo has no hop limit, and the target may lie beyond routers.
		to.GRH = GRH{RemoteGID: info.RedirectGID, LocalGID: from.GRH.LocalGID, HopLimit: 255, TrafficClass: info.RedirectTC, FlowLabel: info.RedirectFL}
	}
	return to, nil
}

// A redirectTable remembers where requests were sent on. The requester owns it.
type redirectTable map[destination]Addr

// A destination is what a redirect applies to: one queue pair in one partition.
type destination struct {
	host      host
	qp        mad.QPN
	partition uint16
}

func destinationOf(addr Addr) destination {
	return destination{hostOf(addr), addr.QP, uint16(cmp.Or(addr.PKey, mad.DefaultPKey).Partition())}
}

func (t *redirectTable) remember(asked, target Addr) {
	if *t == nil || len(*t) >= maxRedirectsKept {
		*t = redirectTable{}
	}
	(*t)[destinationOf(asked)] = target
}

// recall replaces addr if it was redirected, but not its choice of the local end.
func (t *redirectTable) recall(addr *Addr) bool {
	if len(*t) == 0 {
		return false
	}
	target, ok := (*t)[destinationOf(*addr)]
	if ok {
		if target.PathBits = addr.PathBits; target.HasGRH() {
			target.GRH.LocalGID = addr.GRH.LocalGID
		}
		*addr = target
	}
	return ok
}

func (t *redirectTable) forget(asked Addr) { delete(*t, destinationOf(asked)) }
