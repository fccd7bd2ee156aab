package sim

import (
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/pma"
	"github.com/ibwire/ibwire/smp"
	"github.com/ibwire/ibwire/umad"
)

func (p *port) enabled() (mad.Width, mad.Speed) {
	if p.detail == nil {
		return p.widths, p.speeds
	}
	return p.widths &^ p.detail.offWidths, p.speeds &^ p.detail.offSpeeds
}

// usable returns the enabled widths and speeds that the port's cable can carry.
func (p *port) usable() (mad.Width, mad.Speed) {
	widths, speeds := p.enabled()
	for p.cableWidth != 0 && widths.Widest().Lanes() > p.cableWidth.Lanes() {
		widths &^= widths.Widest()
	}
	if p.cableSpeed != 0 {
		speeds &= p.cableSpeed | (p.cableSpeed - 1)
	}
	return widths, speeds
}

// negotiate gives both ends the best width and speed that they share, and reports whether the link
// can come up.
func (p *port) negotiate() bool {
	q := p.peer
	if q == nil || p.unplugged || p.disabled || q.disabled {
		return false
	}
	pWidths, pSpeeds := p.usable()
	qWidths, qSpeeds := q.usable()
	width, speed := (pWidths & qWidths).Widest(), (pSpeeds & qSpeeds).Fastest()
	if width == 0 || speed == 0 {
		return false
	}
	p.width, p.speed, q.width, q.speed = width, speed, width, speed
	return true
}

func (p *port) physState() smp.PhysState {
	switch {
	case p.disabled:
		return smp.PhysDisabled
	case p.state == mad.PortDown:
		return smp.PhysPolling
	}
	return smp.PhysLinkUp
}

func (p *port) setState(state mad.PortState) {
	was := p.state
	p.state = state
	switch {
	case state == was:
	case state == mad.PortActive:
		p.notify(umad.EventPortActive)
	case was == mad.PortActive:
		p.notify(umad.EventPortError)
	}
}

// retrain takes the link of p down if it is up, and brings it back to Initialize if it can come up.
func (f *Fabric) retrain(p *port) {
	wasUp := p.state != mad.PortDown
	state := mad.PortDown
	if p.negotiate() {
		state = mad.PortInit
	} else if !wasUp {
		return
	}
	ends := [...]*port{p, p.peer}
	for _, end := range ends {
		end.setState(state)
		if wasUp {
			end.count(counter(pma.LinkDownedCounter))
		}
	}
	for _, end := range ends {
		if sw := end.node.sw; sw != nil {
			sw.info.PortStateChange = true
			f.trap(end.endPort(), smp.TrapLinkStateChange, &smp.LinkStateDetails{LID: end.endPort().lid})
		}
	}
	f.subnetChanged()
}
