package main

import (
	"github.com/spf13/cobra"

	"github.com/sriovd/sriovd/daemon/doctor"
)

type diagnosis struct {
	Healthy  bool             `json:"healthy"`
	Findings []doctor.Finding `json:"findings"`
}

func newDoctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what sriovd needs of this host and the cluster",
		Long: `Check the config, the daemon and its journal, the cards, the IOMMU, the bootloader,
the order of units, kubelet's credential and RBAC, and give the remedy for each
fault. It changes nothing: its writes to the API server are dry runs.

It exits 1 if it finds an error. Warnings do not count.`,
		Example: "  sriovd doctor\n  sriovd doctor -o json | jq '.findings[] | select(.result == \"error\")'",
		Args:    noArgs,
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.needRoot("doctor"); err != nil {
			return err
		}
		findings := doctor.Run(cmd.Context(), doctor.Options{Options: a.options(), Units: a.system, IsDaemon: a.isDaemon})
		d := diagnosis{doctor.Healthy(findings), findings}
		if err := report(a, *output, d, printDiagnosis); err != nil || d.Healthy {
			return err
		}
		return exitWith(exitFailed)
	}
	return cmd
}

func printDiagnosis(out *printer, d diagnosis) {
	colours := map[doctor.Result]colour{doctor.OK: green, doctor.Skipped: dim, doctor.Warning: yellow, doctor.Error: red}
	tally := map[doctor.Result]int{}
	var rows [][]span
	for _, f := range d.Findings {
		tally[f.Result]++
		rows = append(rows, []span{colours[f.Result].of(string(f.Result)), plain(f.Check), plain(f.Detail)})
		if f.Remedy != "" {
			rows = append(rows, []span{{}, {}, bold.of("-> " + f.Remedy)})
		}
	}
	out.table(nil, rows)
	out.line()
	out.linef("%s, %s.", count(tally[doctor.Error], "error"), count(tally[doctor.Warning], "warning"))
}
