package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/umad"
)

// Config sets up a [Fabric]. A nil Config is a fabric without faults, configured by its own SM.
type Config struct {
	Faults Faults
	// Logger is told at the debug level of each packet that is dropped, and why.
	Logger *slog.Logger

	// NoSM leaves out the built-in SM and SA. The fabric then starts as hardware does: no LIDs, no
	// routes, and every link in Initialize. The fields below must be left zero.
	NoSM bool

	// SM is the port of the SM and SA, by port or node GUID as in [Fabric.Open]. The default is the
	// switch that the first adapter is cabled to, or else that adapter.
	SM mad.GUID
	// SweepDelay is how long the SM takes to react to a change. Until then the old routes stand. By
	// default it has reacted before the call that made the change returns.
	SweepDelay time.Duration
	// LMC, up to 7, gives each port of an adapter or router 1<<LMC LIDs. 0 keeps the topology's.
	LMC uint8
	// SubnetPrefix defaults to [mad.DefaultSubnetPrefix].
	SubnetPrefix uint64
	// MKey, if set, is needed in every SMP.
	MKey mad.Key
	// SMKey makes a request to the SA trusted. The default is 1, as in OpenSM.
	SMKey mad.Key
	// Partitions are added to the default partition, of which every port is a full member. If one
	// of them is the default partition, only the SM and the ports in its Full list are.
	Partitions []Partition
}

const defaultSMKey = 1

func (c *Config) validate() error {
	switch {
	case c.LMC > maxLMC:
		return fmt.Errorf("sim: LMC %d is above %d", c.LMC, maxLMC)
	case c.SweepDelay < 0:
		return fmt.Errorf("sim: SweepDelay %v is negative", c.SweepDelay)
	case c.NoSM && (c.SM != 0 || c.SweepDelay != 0 || c.LMC != 0 || c.SubnetPrefix != 0 || c.MKey != 0 || c.SMKey != 0 || len(c.Partitions) > 0):
		return errors.New("sim: the Config has NoSM together with a setting of the built-in SM")
	}
	return c.Faults.validate()
}

// A Fabric is a simulated subnet. It is safe for concurrent use.
type Fabric struct {
	log     *slog.Logger // may be nil
	life    context.Context
	endLife context.CancelFunc
	running sync.WaitGroup
	closing sync.Once

	// mu guards everything below, and all that it points to. One lock costs less than handing a
	// packet from node to node would.
	mu     sync.Mutex
	closed bool
	clock  clock

	nodes    []*node
	switches []*node
	byGUID   map[mad.GUID]*port // see guidIndex
	sm       *manager           // nil under NoSM

	transports map[*Transport]struct{}
	connsBound uint32
	traps      map[trapKey]*pendingTrap
	trapsSent  uint32

	arrivals queue[*frame]
	delayed  int
	frames   pool[frame]
	sends    pool[send]

	faults      Faults
	history     history
	rules       []*rule
	rulesAdded  uint64
	chanceRules int     // rules that have a Probability
	crossed     []*port // the ports that the present frame left by, if there are rules
}

var (
	errClosed = fmt.Errorf("sim: the fabric is %w", umad.ErrClosed)
	errNoSM   = errors.New("sim: the fabric has no built-in SM")
)

// New builds the fabric that topology describes, and does not retain it. A link whose width or speed
// is not given is 4x EDR. Unless cfg.NoSM is set, the subnet is up when New returns: the SM keeps
// the topology's LIDs where they are valid, and numbers the other ports from 1.
//
// A topology that needs more than the 49,151 unicast LIDs is refused. Under testing/synctest, call
// New and [Fabric.Close] inside the bubble.
func New(topology *fabric.Topology, cfg *Config) (*Fabric, error) {
	if cfg == nil {
		cfg = new(Config)
	}
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	if err := checkTopology(topology, cfg); err != nil {
		return nil, err
	}
	f := &Fabric{
		log: cfg.Logger, faults: cfg.Faults, clock: newClock(),
		transports: map[*Transport]struct{}{}, traps: map[trapKey]*pendingTrap{},
	}
	f.build(topology, !cfg.NoSM)
	if !cfg.NoSM {
		var err error
		if f.sm, err = newManager(f, cfg); err != nil {
			return nil, err
		}
	}
	f.life, f.endLife = context.WithCancel(context.Background())
	f.running.Go(f.runTimers)
	if f.sm != nil {
		if err := f.MoveSM(Port{f, f.sm.port}); err != nil {
			f.Close()
			return nil, err
		}
	}
	return f, nil
}

// Close stops the fabric and closes its Transports. No goroutine of its own outlives it.
func (f *Fabric) Close() error {
	f.closing.Do(func() {
		if m := f.sm; m != nil {
			m.moving.Lock()
			defer m.moving.Unlock()
		}
		f.mu.Lock()
		f.closed = true
		transports := slices.Collect(maps.Keys(f.transports))
		f.mu.Unlock()

		f.endLife()
		if m := f.sm; m != nil {
			m.sa.stop()
			m.redirected.stop()
		}
		for _, t := range transports {
			t.Close()
		}
		f.running.Wait()
		f.clock.alarm.Stop()
	})
	return nil
}

// change runs fn with the fabric locked, and delivers the packets that it causes.
func (f *Fabric) change(fn func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errClosed
	}
	err := fn()
	f.flush()
	return err
}
