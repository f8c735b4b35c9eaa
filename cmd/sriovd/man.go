//go:build man

package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// buildCommands are those that only make packages: go run -tags man ./cmd/sriovd man DIR.
func buildCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:    "man DIR",
		Short:  "Write the man pages, dated $SOURCE_DATE_EPOCH",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			if err := os.Setenv("TZ", "UTC"); err != nil { // cobra gives the month in local time
				return err
			}
			forMarkdown(cmd.Root())
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "8", Source: "sriovd", Manual: "System Administration"}, args[0])
		},
	}}
}

// forMarkdown keeps help text as it is written, since cobra takes it for Markdown.
func forMarkdown(cmd *cobra.Command) {
	literal := strings.NewReplacer("<", `\<`, "*", `\*`, "_", `\_`)
	cmd.DisableAutoGenTag = true
	lines := strings.Split(cmd.Long, "\n")
	for i, line := range lines {
		if !strings.HasPrefix(line, "\t") {
			lines[i] = literal.Replace(line)
		}
	}
	cmd.Long = strings.Join(lines, "\n")
	for _, sub := range cmd.Commands() {
		forMarkdown(sub)
	}
}
