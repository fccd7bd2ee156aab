package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/ibwire/ibwire/fabric"
	"github.com/ibwire/ibwire/mad"
	"github.com/ibwire/ibwire/transport/sim"
	"github.com/ibwire/ibwire/umad"
)

// An app is one run of the program.
type app struct {
	process
	out   *output
	diag  *diagnostics
	flags globalFlags

	// What the command line and the environment come to.
	started     bool        // they were accepted
	endless     atomic.Bool // Ctrl-C is the command's normal end
	targets     []fabric.Target
	agent       umad.Config
	mKey, smKey mad.Key
	pkey        mad.PKey
	faults      sim.Faults
	names       fabric.Names
	log         *slog.Logger

	port         umad.Transport   // once connected
	portKeys     fabric.MKeyFunc  // from --m-keys, once connected
	simulator    *sim.Fabric      // under --sim, once built
	inputs       []string         // files that the command reads, beside those of the global flags
	replaying    bool             // --sim names a snapshot or a .db_csv
	baseline     *fabric.Snapshot // of --since
	partialInput string           // a topology file that says that it is not whole
	closers      closerStack
}

// onClose has f run when the command is over, before what was opened earlier.
func (a *app) onClose(f func() error) { a.closers.push(f) }

func (a *app) close() error { return a.closers.closeAll() }

const targetHelp = `A TARGET is a LID (7, 0x7), a directed route (0,1,3; dr:0 for the local node),
a GUID, a GID, a node's description or mapped name, or a host's name.`

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ibwire",
		Short: "Query, check and simulate InfiniBand fabrics",
		Long: `Query, check and simulate InfiniBand fabrics.

Commands use a local port, unless --sim or --ibsim chooses a simulated fabric.
` + targetHelp + `
Keys are read from IBWIRE_M_KEY, IBWIRE_SM_KEY, IBWIRE_CLASS_KEY and --m-keys,
and are never printed.

Exit status: 0 done; 1 failed; 2 wrong usage; 3 done, but the result is partial,
or check or --diff found something.`,
		Example: `  ibwire --sim fattree:8 sa NodeRecord
  ibwire --sim fattree:8 trace host0 host31
  ibwire -C mlx5_0 check`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(cmd.Help(), errors.New("no command given"))
		},
	}
	root.SetArgs(append([]string{}, a.args...)) // nil would mean os.Args
	root.SetOut(a.out)
	root.SetErr(a.diag)
	a.addGlobalFlags(root)
	root.AddCommand(
		a.command("check [TARGET]", 0, 1, "Find what is wrong with the fabric", a.check),
		a.command("decode FILE", 1, 1, "Decode the MADs in a capture or in hex text", a.decode),
		a.command("discover", 0, 0, "Print the topology of the fabric", a.discover),
		a.command("get CLASS ATTRIBUTE TARGET [MODIFIER] [FIELD=VALUE...]", 3, many, "Get any attribute of any class", a.get),
		a.command("hardware [TARGET]", 0, 1, "Read firmware versions, temperatures, fans and power", a.hardware),
		a.command("hosts", 0, 0, "List hosts and where their ports are cabled", a.hosts),
		a.command("links [TARGET]", 0, 1, "List ports with their peers, states, widths and speeds", a.links),
		a.command("partitions", 0, 0, "List each partition's full and limited members", a.partitions),
		a.command("perf TARGET [PORT]", 1, 2, "Read port counters", a.perf),
		a.command("ping {TARGET | --serve}", 0, 1, "Send bytes to a port and check that they come back", a.ping),
		a.command("port TARGET PORT enable|disable|reset", 3, 3, "Enable, disable or reset a port", a.changePort),
		a.command("ports", 0, 0, "List the local devices and ports", a.ports),
		a.command("routes SWITCH", 1, 1, "Print a switch's forwarding table", a.routes),
		a.command("sa RECORD [FIELD=VALUE...]", 1, many, "Get a table from the subnet administrator", a.sa),
		a.command("sim COMMAND", 0, many, "Share a simulated fabric", a.sim),
		a.command("smp ATTRIBUTE TARGET [MODIFIER]", 2, 4, "Get one subnet management attribute", a.smp),
		a.command("snapshot", 0, 0, "Print the whole state of the fabric", a.snapshot),
		a.command("switches", 0, 0, "List switches with their tiers, uplinks and downlinks", a.switches),
		a.command("top", 0, 0, "List the ports where a counter grows fastest", a.top),
		a.command("trace SOURCE TARGET", 2, 2, "Follow the path between two ports", a.trace),
		a.command("watch", 0, 0, "Print port events and SA traps as they happen", a.watch),
	)
	if slices.Contains(a.args, "help") || slices.Contains(a.args, "completion") {
		refuseUnknownTopics(root)
	}
	return root
}

// refuseUnknownTopics makes "help nonsense" and "completion nonsense" wrong
// usage, which cobra's own commands let pass.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// A command is a subcommand that is being defined.
type command struct{ cobra.Command }

// An action is the work of a command. The arguments that are targets are also in app.targets.
type action func(ctx context.Context, args []string) error

const many = math.MaxInt

// command returns a subcommand that takes from least to most arguments. define adds its help and flags. For a
// quick start, that is done only if the command line names it.
func (a *app) command(use string, least, most int, short string, define func(*command) action) *cobra.Command {
	c := &command{cobra.Command{Use: use, Short: short, ValidArgsFunction: cobra.NoFileCompletions}}
	var do action
	if slices.Contains(a.args, c.Name()) {
		do = define(c)
	}
	c.RunE = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("too few arguments; usage: %s", c.UseLine())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; usage: %s", args[most], c.UseLine())
		}
		if err := cmp.Or(a.configure(c), a.parseTargets(use, args)); err != nil {
			return err
		}
		serves, _ := c.Flags().GetBool("serve") // false where there is no such flag
		a.endless.Store(serves || c.Name() == "serve" || c.Name() == "watch")
		a.started = true
		return a.perform(c.Context(), do, args)
	}
	return &c.Command
}

func (c *command) given(flag string) bool { return c.Flags().Changed(flag) }

// parseTargets reads the arguments that the usage line calls TARGET, SOURCE or SWITCH.
func (a *app) parseTargets(use string, args []string) error {
	words := strings.Fields(use)[1:]
	for i, word := range words[:min(len(words), len(args))] {
		switch strings.Trim(word, "[]{}") {
		case "TARGET", "SOURCE", "SWITCH":
			target, err := fabric.ParseTarget(args[i])
			if err != nil {
				return err
			}
			a.targets = append(a.targets, target)
		}
	}
	return nil
}

// perform runs an action, and adds to its result what the input files mean for it.
func (a *app) perform(ctx context.Context, do action, args []string) error {
	defer a.diag.endProgress()
	if err := a.readNames(); err != nil {
		return err
	}
	switch err := do(ctx, args); {
	case a.replaying && errors.Is(err, mad.StatusError{Status: mad.StatusUnsupportedAttribute}):
		return fmt.Errorf("%w\n%s does not hold all of this, and a replay invents nothing", err, a.flags.sim)
	case err == nil && a.partialInput != "":
		return partialf("the result rests on %s, which is partial", a.partialInput)
	default:
		return err
	}
}
