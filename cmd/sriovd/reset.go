package main

import (
	"github.com/spf13/cobra"

	"github.com/sriovd/sriovd/daemon"
)

func newResetCommand(a *app) *cobra.Command {
	var keepHost bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Give back slot, cordon and marks, and undo sriovd's changes to this host",
		Long: `Give back this node's slot, lift sriovd's cordon, take its marks off the Node,
and return VFs, sysctls and kernel arguments to what they were before sriovd.
Stop the daemon first.

It evicts no pod and never reboots. VFs that are in use stay, and it exits 1; run
it again once they are free. Kernel arguments go at the next boot.`,
		Example: `  systemctl disable --now sriovd.service sriovd-wait.service
  sriovd reset               # before removing sriovd
  sriovd reset --keep-host   # leave VFs and kernel parameters as they are`,
		Args: noArgs,
	}
	cmd.Flags().BoolVar(&keepHost, "keep-host", false, "leave VFs and kernel parameters as they are")
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.needRoot("reset"); err != nil {
			return err
		}
		result, err := daemon.Reset(cmd.Context(), a.options(), keepHost)
		err = explainRunning(err, "stop it first, with `systemctl stop sriovd`")
		return a.reportResult(*output, result, err, "The host is as it was, and sriovd holds no slot or cordon.")
	}
	return cmd
}
