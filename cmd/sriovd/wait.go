package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/sriovd/sriovd/daemon"
)

func newWaitCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "wait",
		Short:  "Hold kubelet back until the host is programmed, as sriovd-wait.service does",
		Hidden: true,
		Args:   noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options := a.options()
			options.Log = slog.New(a.logHandler(slog.LevelInfo))
			return logged(options.Log, daemon.Wait(cmd.Context(), options))
		},
	}
}
