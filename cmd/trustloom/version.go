package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

// version is the chart's appVersion; a build may replace it with -ldflags "-X main.version=...".
var version = "0.3.0"

func versionLine() string {
	return fmt.Sprintf("trustloom %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  trustloom version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}
