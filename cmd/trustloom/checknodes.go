package main

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/nodecheck"
)

func newCheckNodesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check-nodes",
		Short:   "Try the target image on the nodes, before an install",
		Example: `  trustloom check-nodes --pod "$(cat probe.json)"`,
		Args:    cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd.Flags())
	podJSON := cmd.Flags().String("pod", "", "as JSON, a pod that fails on a node which cannot merge")
	advice := cmd.Flags().String("advice", "", "what to print after the obstacles, if there are any")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var probe corev1.Pod
		if err := json.Unmarshal([]byte(*podJSON), &probe); err != nil {
			return cli.Usagef("--pod must be a pod as JSON: %v", err)
		}
		c, err := cluster.client()
		if err != nil {
			return err
		}
		obstacles, err := nodecheck.Run(cmd.Context(), c, &probe)
		if err != nil || len(obstacles) == 0 {
			return err
		}
		for _, obstacle := range obstacles {
			cli.Linef(cmd.OutOrStdout(), "%s", obstacle)
		}
		fmt.Fprintln(cmd.OutOrStdout(), *advice)
		return cli.ErrReported
	}
	return cmd
}
