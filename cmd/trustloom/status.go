package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/status"
	"github.com/trustloom/trustloom/internal/cli/survey"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which namespaces, pods and nodes lack the current CAs",
		Long: `Show how far the CAs have got: the install's health, the bundles, the namespaces, nodes and pods
that are current or behind, Signers, pending requests and recent warnings. The last line says what
was not looked at. The exit status is 1 while something needs attention, and 3 if the cluster could
not be read.`,
		Example: `  trustloom status
  trustloom status -n shop --wait --timeout 10m`,
		Args: cobra.NoArgs,
	}
	cluster, format := addScopeFlags(cmd), addOutputFlag(cmd)
	wait := cmd.Flags().Bool("wait", false, "show progress until nothing needs attention")
	timeout := cmd.Flags().Duration("timeout", 0, "with --wait, give up after this long (default never)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout < 0 || *timeout > 0 && !*wait {
			return cli.Usagef("--timeout takes a positive time, and goes with --wait")
		}
		c, options, err := cluster.survey(false)
		if err != nil {
			return err
		}
		collectSooner(40)
		console := consoleOf(cmd)
		options.OnPods = console.Counter("reading pods")
		var report *survey.Report
		if *wait {
			report, err = status.Await(cmd.Context(), console, c, options, *timeout)
		} else {
			report, err = survey.Gather(cmd.Context(), c, options)
		}
		if err != nil {
			return err
		}
		err = console.Write(*format, report, func() string { return status.Screen(report, time.Now()) })
		if err == nil && !report.OK {
			return cli.ErrReported
		}
		return err
	}
	return cmd
}
