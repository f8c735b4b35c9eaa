//go:build !man

package main

import "github.com/spf13/cobra"

// buildCommands are those that only make packages. The shipped binary has none.
func buildCommands() []*cobra.Command { return nil }
