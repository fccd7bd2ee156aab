package wire

import (
	"time"
)

// Faults has the fields of sim.Faults, which explains them.
type Faults struct {
	Seed                     uint64
	Loss, Duplicate, Reorder float64
	Delay                    time.Duration
}

// SetFaults replaces the faults. Packets that are on their way keep their fates.
func (f *Fabric) SetFaults(faults Faults) { f.faults = faults }

func (f *Faults) active() bool { return f.byChance() || f.Delay > 0 }

func (f *Faults) byChance() bool { return f.Loss > 0 || f.Duplicate > 0 || f.Reorder > 0 }

const minReorderDelay = 100 * time.Microsecond

// maxDelayed bounds the packets that are held back at one time. More are dropped.
const maxDelayed = 1 << 18

// A fate is what happens to one packet.
type fate struct {
	drop, duplicate bool
	delay           time.Duration
}

// disturb applies the faults and rules to a frame whose route has been walked.
func (f *Fabric) disturb(fr *Frame) {
	var luck hash
	if f.faults.byChance() || f.chanceRules > 0 {
		luck = f.history.identify(fr, f.Clock.Now()).mix(f.faults.Seed)
	}
	ft := fate{
		drop:      luck.mix(1).below(f.faults.Loss),
		duplicate: luck.mix(2).below(f.faults.Duplicate),
		delay:     f.faults.Delay,
	}
	if luck.mix(3).below(f.faults.Reorder) {
		hold := min(max(f.faults.Delay, minReorderDelay), longestDelay)
		ft.delay = addDelays(ft.delay, hold+time.Duration(float64(hold)*luck.mix(4).fraction()))
	}
	f.applyRules(fr, luck, &ft)
	if ft.drop {
		f.Discard(fr, "injected loss")
		return
	}
	if ft.duplicate {
		original := f.Frames.Get()
		*original, fr.IsDuplicate = *fr, true
		f.arriveAfter(original, ft.delay)
	}
	f.arriveAfter(fr, ft.delay)
}

func addDelays(a, b time.Duration) time.Duration { return min(a, longestDelay) + min(b, longestDelay) }

func (f *Fabric) arriveAfter(fr *Frame, delay time.Duration) {
	switch {
	case delay == 0:
		f.arrivals.Push(fr)
	case f.delayed >= maxDelayed:
		f.Discard(fr, "too many packets are delayed")
	default:
		f.delayed++
		fr.fabric, fr.timer.Owner, fr.timer.Rank = f, fr, fr.Rank
		f.Clock.After(&fr.timer, delay)
	}
}
