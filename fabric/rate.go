package fabric

import (
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// In ascending order.
var (
	allWidths = []mad.Width{mad.Width1x, mad.Width2x, mad.Width4x, mad.Width8x, mad.Width12x}
	allSpeeds = []mad.Speed{
		mad.SpeedSDR, mad.SpeedDDR, mad.SpeedQDR, mad.SpeedFDR10, mad.SpeedFDR,
		mad.SpeedEDR, mad.SpeedHDR, mad.SpeedNDR, mad.SpeedXDR,
	}
)

// How ibnetdiscover prints what it does not know.
const (
	unknownWidth = "??"
	unknownSpeed = "???"
)

// A rate is a width and a speed, or a set of each.
type rate struct {
	Width mad.Width `json:",omitzero"`
	Speed mad.Speed `json:",omitzero"`
}

func rateOf(p *Port) rate { return rate{p.Width, p.Speed} }

func (r rate) intersect(s rate) rate { return rate{r.Width & s.Width, r.Speed & s.Speed} }

// lower returns the lesser of two rates in each respect, or what is known of them.
func (r rate) lower(s rate) rate {
	if r.Width == 0 || s.Width.Lanes() != 0 && s.Width.Lanes() < r.Width.Lanes() {
		r.Width = s.Width
	}
	if r.Speed == 0 || s.Speed != 0 && s.Speed < r.Speed {
		r.Speed = s.Speed
	}
	return r
}

// andBelow returns the sets of widths and speeds that do not exceed r.
func (r rate) andBelow() (set rate) {
	for _, w := range allWidths {
		if w.Lanes() <= r.Width.Lanes() {
			set.Width |= w
		}
	}
	for _, s := range allSpeeds {
		if s <= r.Speed {
			set.Speed |= s
		}
	}
	return set
}

// String returns ibnetdiscover's form, such as "4xEDR".
func (r rate) String() string {
	width, speed := r.names()
	return width + speed
}

func (r rate) names() (width, speed string) {
	width, speed = unknownWidth, unknownSpeed
	if r.Width.Lanes() != 0 {
		width = r.Width.String()
	}
	if r.Speed.Gbps() != 0 {
		speed = r.Speed.String()
	}
	return width, speed
}

func valueNamed[T fmt.Stringer](known []T, name, unknown string) (v T, ok bool) {
	for _, k := range known {
		if strings.EqualFold(k.String(), name) {
			return k, true
		}
	}
	return v, name == unknown
}

func parseRate(s string) (rate, error) {
	split := strings.IndexAny(s, "xX") + 1
	if strings.HasPrefix(s, unknownWidth) {
		split = len(unknownWidth)
	}
	width, widthOK := valueNamed(allWidths, s[:split], unknownWidth)
	speed, speedOK := valueNamed(allSpeeds, s[split:], unknownSpeed)
	if !widthOK || !speedOK {
		return rate{}, fmt.Errorf("%.40q is not one of the widths %v followed by one of the speeds %v", s, allWidths, allSpeeds)
	}
	return rate{width, speed}, nil
}
