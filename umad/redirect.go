package umad

import (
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

// redirect points c, and later requests for first, at target.
func (a *Agent) redirect(c *call, first, target Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stats.Redirects++
	a.wasRedirected.Store(true)
	if len(a.redirects) >= maxRedirectsKept {
		clear(a.redirects)
	}
	a.redirects[hostOf(first)], c.request.Addr = target, target
}

func (a *Agent) recallRedirect(addr *Addr) bool {
	if !a.wasRedirected.Load() {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	target, ok := a.redirects[hostOf(*addr)]
	if ok {
		*addr = target
	}
	return ok
}

func (a *Agent) forgetRedirect(first Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.redirects, hostOf(first))
}
