package main

import (
	"runtime"

	"github.com/spf13/cobra"
)

type versionReport struct {
	Version string `json:"version"`
	Go      string `json:"go"`
	Arch    string `json:"arch"`
}

func newVersionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  sriovd version -o json", Args: noArgs}
	output := outputFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return report(a, *output, versionReport{version, runtime.Version(), runtime.GOARCH}, func(out *printer, v versionReport) {
			out.linef("sriovd %s", v.Version)
		})
	}
	return cmd
}
