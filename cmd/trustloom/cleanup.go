package main

import (
	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli/cleanup"
)

func newCleanupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove what helm uninstall leaves",
		Long: `Remove what helm uninstall leaves: additions to DaemonSets, which starts their rollouts, the
node agent's files, by a pod on each node, then trustloom's ConfigMaps, Secret, Lease and CRDs.
What a pod or a template still names is kept and listed, and the exit status is 1: replace those
pods and run it again.`,
		Example: "  trustloom cleanup --dry-run",
		Args:    cobra.NoArgs,
	}
	cluster := addConnectionFlags(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would be removed, and remove nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.client()
		if err != nil {
			return err
		}
		return cleanup.Run(cmd.Context(), c, *dryRun, cmd.OutOrStdout())
	}
	return cmd
}
