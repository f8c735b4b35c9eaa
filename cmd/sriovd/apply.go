package main

import (
	"github.com/spf13/cobra"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/config"
)

func newApplyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Program this host once, without the daemon",
		Long: `Program this host once, without the daemon. It takes no slot, evicts no pod and
never reboots: on a cluster member it refuses the steps that need a drain, and
on a host with no cluster it stages boot settings and says that a reboot is due.

It exits 1 if a step failed or was refused, or the config has a problem here.`,
		Example: "  sriovd plan && sriovd apply\n  sriovd apply -o json | jq .reboot_due",
		Args:    noArgs,
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.needRoot("apply"); err != nil {
			return err
		}
		// The daemon may later run on what is recorded here, so its rule about owners holds.
		settings, sources, err := a.loadConfig(config.ReadOptions{RequireOwner: true})
		if err != nil {
			return err
		}
		result, err := daemon.Apply(cmd.Context(), a.options(), settings, sources)
		err = explainRunning(err, "the daemon applies the config by itself, and `sriovd status --wait` follows it")
		if err := a.reportResult(*output, result, err, "Nothing to change."); err != nil {
			return err
		}
		if len(result.Refused)+len(result.Problems) > 0 {
			return exitWith(exitFailed)
		}
		return nil
	}
	return cmd
}
