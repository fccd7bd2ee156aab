package fabric

import "github.com/ibwire/ibwire/internal/topofile"

// A rate is a width and a speed, or a set of each.
type rate topofile.Rate

// lower returns the lesser of two rates in each respect, or what is known of them.
func (r rate) lower(s rate) rate { return rate(topofile.Rate(r).Lower(topofile.Rate(s))) }

func (r rate) intersect(s rate) rate { return rate{r.Width & s.Width, r.Speed & s.Speed} }

// andBelow returns the sets of widths and speeds that do not exceed r.
func (r rate) andBelow() rate { return rate(topofile.Rate(r).AndBelow()) }

func (r rate) String() string { return topofile.Rate(r).String() }
