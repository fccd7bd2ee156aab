package wire

import (
	"fmt"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

// Enabled returns the widths and speeds that the port may train to.
func (p *Port) Enabled() (mad.Width, mad.Speed) {
	return p.Widths &^ p.OffWidths, p.Speeds &^ p.OffSpeeds
}

// usable returns the enabled widths and speeds that the port's cable can carry.
func (p *Port) usable() (mad.Width, mad.Speed) {
	widths, speeds := p.Enabled()
	for p.CableWidth != 0 && widths.Widest().Lanes() > p.CableWidth.Lanes() {
		widths &^= widths.Widest()
	}
	if p.CableSpeed != 0 {
		speeds &= p.CableSpeed | (p.CableSpeed - 1)
	}
	return widths, speeds
}

// negotiate gives both ends the best width and speed that they share, and reports whether the link
// can come up.
func (p *Port) negotiate() bool {
	q := p.Peer
	if q == nil || p.Unplugged || p.Disabled || q.Disabled {
		return false
	}
	pWidths, pSpeeds := p.usable()
	qWidths, qSpeeds := q.usable()
	width, speed := (pWidths & qWidths).Widest(), (pSpeeds & qSpeeds).Fastest()
	if width == 0 || speed == 0 {
		return false
	}
	p.Width, p.Speed, q.Width, q.Speed = width, speed, width, speed
	return true
}

func (p *Port) PhysState() smp.PhysState {
	switch {
	case p.Disabled:
		return smp.PhysDisabled
	case p.State == mad.PortDown:
		return smp.PhysPolling
	}
	return smp.PhysLinkUp
}

// SetState raises the event that goes with the change. A port is active while any of its planes is.
func (p *Port) SetState(state mad.PortState) {
	was := p.BestPlane().State
	p.State = state
	switch now := p.BestPlane().State; {
	case now == was:
	case now == mad.PortActive:
		p.Lead().Notify(umad.EventPortActive)
	case was == mad.PortActive:
		p.Lead().Notify(umad.EventPortError)
	}
}

// Retrain takes the link of p down if it is up, and brings it back to Initialize if it can come up.
func (f *Fabric) Retrain(p *Port) {
	wasUp := p.State != mad.PortDown
	state := mad.PortDown
	if p.negotiate() {
		state = mad.PortInit
	} else if !wasUp {
		return
	}
	for _, end := range [...]*Port{p, p.Peer} {
		end.SetState(state)
		end.LinkInfoGiven = false
		if wasUp {
			end.count(Counter(pma.LinkDownedCounter))
		}
	}
	f.Revise()
	f.Observer.LinkChanged(p)
}

// CheckFree says why p cannot be given a new cable, if it cannot.
func (p *Port) CheckFree() error {
	switch {
	case p.Num == 0:
		return fmt.Errorf("sim: %v takes no cable", p)
	case p.Peer != nil && !p.Unplugged:
		return fmt.Errorf("sim: %v is cabled to %v", p, p.Peer)
	}
	return nil
}

// Connect joins two free ports with a new cable, and throws away their unplugged ones.
func (f *Fabric) Connect(a, b *Port) {
	for _, end := range [...]*Port{a, b} {
		if old := end.Peer; old != nil {
			old.Peer, old.Unplugged = nil, false
		}
		end.Unplugged, end.CableWidth, end.CableSpeed = false, 0, 0
	}
	a.Peer, b.Peer = b, a
	f.Retrain(a)
}
