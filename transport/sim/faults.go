package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ibwire/ibwire/transport/sim/internal/wire"
)

// Faults afflict every packet, once between its sender and its receiver however many links that is,
// and even if it never leaves its node. The zero value is a perfect fabric.
//
// A packet's fate is a hash of the seed, its request's addresses and content, and how often the same
// packet has been seen. Under testing/synctest a seed thus gives one run, as long as each client is used
// by one goroutine and nothing random shapes a request; docs/simulator.md has the rules. Requests
// from one port that are alike in every byte but the TID take their fates in the order sent.
type Faults struct {
	Seed uint64
	// Loss, Duplicate and Reorder are probabilities, from 0 to 1. A reordered packet is held back
	// for one to two times Delay or 100 µs, whichever is longer, so that later ones pass it. The
	// built-in SA drops the duplicate of a request.
	Loss, Duplicate, Reorder float64
	// Delay is the time that each packet takes, one way.
	Delay time.Duration
}

// ParseFaults parses text such as "loss=0.05,dup=0.02,reorder=0.05,delay=1ms,seed=7", in which every
// term is optional.
func ParseFaults(s string) (Faults, error) {
	var f Faults
	if strings.TrimSpace(s) == "" {
		return f, nil
	}
	seen := map[string]bool{}
	for term := range strings.SplitSeq(s, ",") {
		name, value, _ := strings.Cut(term, "=")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
		if seen[name] {
			return Faults{}, fmt.Errorf("sim: fault %q is given twice", name)
		}
		seen[name] = true
		if err := f.parseTerm(name, value); err != nil {
			return Faults{}, fmt.Errorf("sim: invalid fault %q: %w", term, err)
		}
	}
	return f, nil
}

type wantError string

func (e wantError) Error() string { return "want " + string(e) }

func (f *Faults) parseTerm(name, value string) (err error) {
	probability := func(p *float64) error {
		if *p, err = strconv.ParseFloat(value, 64); err != nil || !isProbability(*p) {
			return wantError("a probability from 0 to 1, as in " + name + "=0.05")
		}
		return nil
	}
	switch name {
	case "loss":
		return probability(&f.Loss)
	case "dup":
		return probability(&f.Duplicate)
	case "reorder":
		return probability(&f.Reorder)
	case "delay":
		if f.Delay, err = time.ParseDuration(value); err != nil || f.Delay < 0 {
			return wantError("a duration that is not negative, as in delay=1ms")
		}
	case "seed":
		if f.Seed, err = strconv.ParseUint(value, 10, 64); err != nil {
			return wantError("a whole number that is not negative, as in seed=7")
		}
	default:
		return wantError("one of loss, dup, reorder, delay and seed")
	}
	return nil
}

// String returns the text that [ParseFaults] reads, without the terms that are zero.
func (f Faults) String() string {
	var terms []string
	add := func(present bool, name string, value any) {
		if present {
			terms = append(terms, fmt.Sprint(name, "=", value))
		}
	}
	add(f.Loss != 0, "loss", f.Loss)
	add(f.Duplicate != 0, "dup", f.Duplicate)
	add(f.Reorder != 0, "reorder", f.Reorder)
	add(f.Delay != 0, "delay", f.Delay)
	add(f.Seed != 0, "seed", f.Seed)
	return strings.Join(terms, ",")
}

func isProbability(p float64) bool { return p >= 0 && p <= 1 }

func (f *Faults) validate() error {
	if !isProbability(f.Loss) || !isProbability(f.Duplicate) || !isProbability(f.Reorder) {
		return fmt.Errorf("sim: faults %v: a probability must be from 0 to 1", f)
	}
	if f.Delay < 0 {
		return fmt.Errorf("sim: faults %v: the delay is negative", f)
	}
	return nil
}

// SetFaults replaces the fabric's faults. Packets that are on their way keep their fates.
func (f *Fabric) SetFaults(faults Faults) error {
	if err := faults.validate(); err != nil {
		return err
	}
	return f.wire.Change(func() error {
		f.wire.SetFaults(wire.Faults(faults))
		return nil
	})
}
