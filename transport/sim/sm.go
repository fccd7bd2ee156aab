package sim

import (
	"errors"

	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim/internal/subnet"
	"github.com/ibwire/ibwire/transport/sim/internal/wire"
	"github.com/ibwire/ibwire/umad"
)

var errNoSM = errors.New("sim: the fabric has no built-in SM")

// A Partition is a P_Key and the ports that the built-in SM gives it to.
type Partition struct {
	// PKey names the partition. Its membership bit is ignored.
	PKey mad.PKey
	// Full and Limited list the members, by port or node GUID as in [Fabric.Open]. Two limited
	// members cannot reach each other.
	Full, Limited []mad.GUID
}

func (f *Fabric) startSM(cfg *Config) (err error) {
	settings := subnet.Config{
		SM: cfg.SM, SweepDelay: cfg.SweepDelay, LMC: cfg.LMC, SubnetPrefix: cfg.SubnetPrefix, MKey: cfg.MKey, SMKey: cfg.SMKey,
		Open: func(p *wire.Port) umad.Transport { return f.hosts.Open(p, umad.Features{}) },
	}
	for _, part := range cfg.Partitions {
		settings.Partitions = append(settings.Partitions, subnet.Partition(part))
	}
	f.sm, err = subnet.New(f.wire, f.agents, &settings)
	return err
}

// checkSMPort says why the built-in SM or SA cannot be put on p, if it cannot.
func (f *Fabric) checkSMPort(p Port) error {
	switch {
	case f.sm == nil:
		return errNoSM
	case p.f != f:
		return errForeignPort
	}
	return nil
}

// MoveSM moves the built-in SM and SA to the end port that stands for p, as if a standby there had
// taken over. It keeps the LIDs, forgets all subscriptions, multicast memberships and services,
// and raises umad.EventSMChange and umad.EventClientReregister on the ports. The old SA stops
// answering. Moving the SM to where it is restarts it.
func (f *Fabric) MoveSM(p Port) error {
	if err := f.checkSMPort(p); err != nil {
		return err
	}
	return f.sm.Move(p.p.EndPort())
}

// RedirectSA starts a second SA with the same records at the end port that stands for p. The one at
// the SM then answers every request with a redirect to it. Redirecting to the SM's port ends that.
func (f *Fabric) RedirectSA(p Port) error {
	if err := f.checkSMPort(p); err != nil {
		return err
	}
	return f.sm.Redirect(p.p.EndPort())
}

// SetSABusy makes the built-in SA answer its next requests, as many as given, with the busy status.
func (f *Fabric) SetSABusy(requests int) error {
	if f.sm == nil {
		return errNoSM
	}
	if requests < 0 {
		return errors.New("sim: the number of requests is negative")
	}
	return f.wire.Change(func() error {
		f.sm.SetBusy(requests)
		return nil
	})
}
