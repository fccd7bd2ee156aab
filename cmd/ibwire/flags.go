package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/internal/wire"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// globalFlags are the flags of every command as they were typed, beside those that go straight to app.agent.
type globalFlags struct {
	device, sim, faults, from        string
	port                             uint8
	ibsim, json, verbose             bool
	rmpp, pcap, nameMap, pkey, mKeys string
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	f, set := &a.flags, root.PersistentFlags()
	set.StringVarP(&f.device, "ca", "C", "", "use the local device `NAME` (default: the first with an active port)")
	set.Uint8VarP(&f.port, "port", "P", 0, "use port `N` of the local device or simulated node")
	set.StringVar(&f.sim, "sim", "", "simulate `FABRIC`: a topology file, a snapshot, ibdiagnet's .db_csv, fattree:RADIX or fattree:RADIXxLEVELS")
	set.StringVar(&f.faults, "faults", "", "give --sim these `FAULTS`: loss=0.05,dup=0.02,reorder=0.05,delay=1ms,seed=7")
	set.BoolVar(&f.ibsim, "ibsim", false, "use the running ibsim that IBSIM_SOCKNAME names")
	set.StringVar(&f.from, "from", "", "attach to this simulated `NODE` (default: the first host; SIM_HOST for ibsim)")
	set.BoolVar(&f.json, "json", false, "print one JSON object a line")
	set.DurationVar(&a.agent.Timeout, "timeout", 0, "wait this `DURATION` for each try, as in 500ms (default: by command)")
	set.IntVar(&a.agent.Retries, "retries", 0, "repeat an unanswered request `N` times (default: by command)")
	set.IntVar(&a.agent.Window, "window", 0, "keep up to `N` requests in flight (default: by command)")
	set.StringVar(&f.rmpp, "rmpp", "", "`WHO` segments long messages: user (the default) or kernel")
	set.StringVar(&f.pkey, "pkey", "", "send performance and vendor requests in the partition `PKEY` (default: one that reaches the target)")
	set.StringVar(&f.mKeys, "m-keys", "", "read each port's keys from OpenSM's cache folder `DIR`, as in /var/cache/opensm")
	set.StringVar(&f.pcap, "pcap", "", "record the traffic in `FILE`, with keys zeroed")
	set.StringVar(&f.nameMap, "node-name-map", "", "read the names of nodes from `FILE`")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "log what happens on standard error")
	a.completeGlobalFlags(root)
}

// configure refuses flags that are wrong or would have no effect on the fabric
// chosen: an answer from a fabric other than the one meant is worse than none.
func (a *app) configure(c *command) (err error) {
	for _, name := range []string{"ca", "sim", "from", "pcap", "node-name-map", "m-keys", "since", "diff"} {
		if c.given(name) && c.Flag(name).Value.String() == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	f := &a.flags
	switch simulated := f.sim != "" || f.ibsim; {
	case f.sim != "" && f.ibsim, simulated && f.device != "":
		return errors.New("--ca, --sim and --ibsim each choose a fabric; give one of them")
	case f.ibsim && c.given("port"):
		return errors.New("--port does not apply to --ibsim, which chooses the port itself")
	case f.faults != "" && f.sim == "":
		return errors.New("--faults needs --sim")
	case f.from != "" && !simulated:
		return errors.New("--from needs --sim or --ibsim")
	case f.sim != "" && f.port != 0 && f.from == "":
		return errors.New("with --sim, --port needs --from to name the node")
	case c.given("rmpp") && f.rmpp != "kernel" && f.rmpp != "user":
		return fmt.Errorf("--rmpp is %q; want kernel or user", f.rmpp)
	case c.given("timeout") && a.agent.Timeout <= 0:
		return errors.New("--timeout must be more than 0")
	case a.agent.Retries < 0:
		return errors.New("--retries must not be negative")
	case c.given("window") && (a.agent.Window < 1 || a.agent.Window > 4096):
		return errors.New("--window must be from 1 to 4096")
	case c.given("retries") && a.agent.Retries == 0:
		a.agent.Retries = umad.NoRetries
	}
	if a.faults, err = sim.ParseFaults(f.faults); err != nil {
		return err
	}
	if c.given("pkey") {
		if a.pkey, err = mad.ParsePKey(f.pkey); err != nil {
			return fmt.Errorf("--pkey: %w", err)
		}
		if a.pkey.Partition() == 0 {
			return fmt.Errorf("--pkey %v names no partition: its low 15 bits are 0", a.pkey)
		}
	}
	a.log = slog.New(slog.DiscardHandler)
	if f.verbose {
		a.log = slog.New(slog.NewTextHandler(a.diag, &slog.HandlerOptions{Level: slog.LevelDebug}))
		a.agent.Logger = a.log
	}
	return cmp.Or(a.readKey("IBWIRE_M_KEY", &a.mKey), a.readKey("IBWIRE_SM_KEY", &a.smKey))
}

func (a *app) readKey(variable string, key *mad.Key) (err error) {
	if *key, err = mad.ParseKey(cmp.Or(a.getenv(variable), "0")); err != nil {
		return fmt.Errorf("%s: %w", variable, err)
	}
	return nil
}

func (a *app) readNames() error {
	if a.flags.nameMap == "" {
		return nil
	}
	file, err := os.Open(a.flags.nameMap)
	if err != nil {
		return fmt.Errorf("--node-name-map: %w", err)
	}
	defer file.Close()
	if a.names, err = fabric.ReadNames(file); err != nil {
		return fmt.Errorf("%s: %w", a.flags.nameMap, err)
	}
	return nil
}

// parseNumber reads a number in decimal, or in hex after 0x.
func parseNumber(what, s string, bits int) (uint64, error) {
	n, err := wire.ParseUint(s, bits)
	if err != nil {
		return 0, usagef("%s is %q; want a number from 0 to %d", what, s, uint64(1)<<bits-1)
	}
	return n, nil
}
