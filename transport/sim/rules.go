package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibwire/ibwire/mad"
)

// A Rule picks packets and does something to them. This one drops the third segment of the next
// SA table:
//
//	sim.Rule{Class: mad.ClassSA, Segment: 3, Count: 1, Drop: true}
//
// A rule sees each packet that has a route, before [Faults] can lose it. Match and Corrupt run with
// the fabric locked, so they must not call into it, and must not retain the MAD.
type Rule struct {
	// The conditions. One that is left zero holds for every packet.

	// Link picks the packets that cross this port's cable, in either direction.
	Link        Port
	Class       mad.Class
	Method      mad.Method
	AttributeID mad.AttributeID
	// Segment picks the RMPP DATA segments with this number, counted from 1.
	Segment uint32
	// Match is given the mad.Size bytes of each MAD that meets the other conditions. A rule with
	// nothing but Match watches traffic.
	Match func(mad []byte) bool

	// Of the packets that meet the conditions, the first Skip are let alone. The rule then acts on
	// each with the given Probability, 0 meaning always, until it has acted Count times, 0 meaning
	// for ever. Probability draws on Faults.Seed.
	Skip, Count int
	Probability float64

	// The actions.

	Drop      bool
	Duplicate bool
	Delay     time.Duration
	// Corrupt may change any of the MAD's bytes. The receiver takes them for good, as it would from
	// a faulty peer.
	Corrupt func(mad []byte)
}

type rule struct {
	Rule
	id    uint64
	spent bool
}

// AddRule puts r in force, after the rules added before it, until remove is called.
func (f *Fabric) AddRule(r Rule) (remove func(), err error) {
	switch {
	case r.Link != Port{} && r.Link.f != f:
		return nil, errors.New("sim: the rule's Link is a port of another fabric")
	case r.Link != Port{} && r.Link.Num() == 0:
		return nil, fmt.Errorf("sim: the rule's Link is %v, which takes no cable", r.Link)
	case r.Skip < 0 || r.Count < 0 || r.Delay < 0:
		return nil, errors.New("sim: the rule's Skip, Count or Delay is negative")
	case !isProbability(r.Probability):
		return nil, fmt.Errorf("sim: the rule's Probability is %v, not from 0 to 1", r.Probability)
	case !r.Drop && !r.Duplicate && r.Delay == 0 && r.Corrupt == nil && r.Match == nil:
		return nil, errors.New("sim: the rule does nothing: set Drop, Duplicate, Delay or Corrupt")
	}
	added := &rule{Rule: r}
	err = f.change(func() error {
		f.rulesAdded++
		added.id = f.rulesAdded
		f.setRules(append(f.rules, added))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.setRules(slices.DeleteFunc(f.rules, func(r *rule) bool { return r == added }))
	}, nil
}

func (f *Fabric) setRules(rules []*rule) {
	f.rules, f.chanceRules = rules, 0
	for _, r := range rules {
		if r.Probability > 0 {
			f.chanceRules++
		}
	}
}

func (f *Fabric) applyRules(fr *frame, luck hash, ft *fate) {
	for _, r := range f.rules {
		if r.spent || !r.matches(&fr.data, f.crossed) {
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
			r.Corrupt(fr.data[:])
		}
	}
}

func (r *Rule) matches(m *wireMAD, crossed []*port) bool {
	onLink := func(out *port) bool { return out == r.Link.p || out.peer == r.Link.p }
	return (r.Class == 0 || r.Class == m.class()) &&
		(r.Method == 0 || r.Method == m.method()) &&
		(r.AttributeID == 0 || r.AttributeID == m.attribute()) &&
		(r.Segment == 0 || r.Segment == m.segment()) &&
		(r.Link.p == nil || slices.ContainsFunc(crossed, onLink)) &&
		(r.Match == nil || r.Match(m[:]))
}
