package wire

import (
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
)

// A Rule is a sim.Rule, which explains its fields. Skip and Count run down as it acts.
type Rule struct {
	Link        *Port
	Class       mad.Class
	Method      mad.Method
	AttributeID mad.AttributeID
	Segment     uint32
	Match       func(mad []byte) bool

	Skip, Count int
	Probability float64

	Drop, Duplicate bool
	Delay           time.Duration
	Corrupt         func(mad []byte)

	id    uint64
	spent bool
}

// AddRule puts r in force, after the rules added before it.
func (f *Fabric) AddRule(r *Rule) {
	f.rulesAdded++
	r.id = f.rulesAdded
	f.setRules(append(f.rules, r))
}

// RemoveRule ends r, if it is in force.
func (f *Fabric) RemoveRule(r *Rule) {
	f.setRules(slices.DeleteFunc(f.rules, func(other *Rule) bool { return other == r }))
}

func (f *Fabric) setRules(rules []*Rule) {
	f.rules, f.chanceRules = rules, 0
	for _, r := range rules {
		if r.Probability > 0 {
			f.chanceRules++
		}
	}
}

func (f *Fabric) applyRules(fr *Frame, luck hash, ft *fate) {
	for _, r := range f.rules {
		if r.spent || !r.matches(&fr.Data, f.crossed) {
			continue
		}
		if r.Skip > 0 {
			r.Skip--
			continue
		}
		if r.Probability > 0 && !luck.mix(r.id<<8).below(r.Probability) {
			continue
		}
		if r.Count > 0 {
			r.Count--
			r.spent = r.Count == 0
		}
		ft.drop = ft.drop || r.Drop
		ft.duplicate = ft.duplicate || r.Duplicate
		ft.delay = addDelays(ft.delay, r.Delay)
		if r.Corrupt != nil {
			r.Corrupt(fr.Data[:])
		}
	}
}

func (r *Rule) matches(m *MAD, crossed []*Port) bool {
	onLink := func(out *Port) bool { return out == r.Link || out.Peer == r.Link }
	return (r.Class == 0 || r.Class == m.Class()) &&
		(r.Method == 0 || r.Method == m.Method()) &&
		(r.AttributeID == 0 || r.AttributeID == m.View().AttributeID()) &&
		(r.Segment == 0 || r.Segment == m.Segment()) &&
		(r.Link == nil || slices.ContainsFunc(crossed, onLink)) &&
		(r.Match == nil || r.Match(m[:]))
}
