package fabric

import (
	"fmt"
	"strings"

	"github.com/ibwire/ibwire/mad"
)

// In ascending order.
var (
	widths = []mad.Width{mad.Width1x, mad.Width2x, mad.Width4x, mad.Width8x, mad.Width12x}
	speeds = []mad.Speed{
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
	width mad.Width
	speed mad.Speed
}

// lower returns the lesser of two rates in each respect, or what is known of them.
func (r rate) lower(s rate) rate {
	if r.width == 0 || s.width.Lanes() != 0 && s.width.Lanes() < r.width.Lanes() {
		r.width = s.width
	}
	if r.speed == 0 || s.speed != 0 && s.speed < r.speed {
		r.speed = s.speed
	}
	return r
}

func (r rate) intersect(s rate) rate { return rate{r.width & s.width, r.speed & s.speed} }

// andBelow returns the sets of widths and speeds that do not exceed r.
func (r rate) andBelow() (set rate) {
	for _, w := range widths {
		if w.Lanes() <= r.width.Lanes() {
			set.width |= w
		}
	}
	for _, s := range speeds {
		if s <= r.speed {
			set.speed |= s
		}
	}
	return set
}

// String returns ibnetdiscover's form, such as "4xEDR".
func (r rate) String() string {
	width, speed := unknownWidth, unknownSpeed
	if r.width.Lanes() != 0 {
		width = r.width.String()
	}
	if r.speed.Gbps() != 0 {
		speed = r.speed.String()
	}
	return width + speed
}

func byName[T fmt.Stringer](known []T, name, unknown string) (v T, ok bool) {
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
	width, widthOK := byName(widths, s[:split], unknownWidth)
	speed, speedOK := byName(speeds, s[split:], unknownSpeed)
	if !widthOK || !speedOK {
		return rate{}, fmt.Errorf("%.40q is not one of the widths %v followed by one of the speeds %v", s, widths, speeds)
	}
	return rate{width, speed}, nil
}
