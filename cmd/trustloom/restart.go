package main

import (
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/restart"
	"github.com/trustloom/trustloom/internal/cli/survey"
)

func newRestartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart [KIND/NAME...]",
		Short: "Roll the workloads whose pods are not what admission would give now",
		Long: `Roll the Deployments, StatefulSets and DaemonSets that have a pod from before the CAs changed, or
one with less or more than admission would give it now. After an uninstall, that is every pod that
still has the CAs. It stops at the first that does not come back.

A workload with the annotation trustloom.dev/restart=never is left alone. So is one that a restart
would take down, unless you name it or give --allow-downtime. What is left is listed with what to
do, and the exit status is then 1.`,
		Example: `  trustloom restart --dry-run
  trustloom restart -n shop -l app=web
  trustloom restart statefulset/db -n shop`,
	}
	kinds := []string{"Deployment", "StatefulSet", "DaemonSet"}
	flags, cluster := cmd.Flags(), addScopeFlags(cmd)
	cmd.ValidArgsFunction = cluster.completeObjects(kinds...)
	var options restart.Options
	flags.BoolVar(&options.DryRun, "dry-run", false, "say what would be restarted, and restart nothing")
	flags.BoolVar(&options.AllowDowntime, "allow-downtime", false, "also restart the workloads that would be down for a moment")
	selector := flags.StringP("selector", "l", "", "only workloads whose labels, with those of their pod template, match this")
	flags.IntVar(&options.Parallel, "parallel", 3, "how many workloads roll at a time")
	flags.DurationVar(&options.Timeout, "timeout", 5*time.Minute, "how long a rollout may go without progress")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if options.Parallel < 1 || options.Timeout <= 0 {
			return cli.Usagef("--parallel and --timeout must be above zero")
		}
		if len(args) > 0 && *selector != "" {
			return cli.Usagef("give either names or --selector")
		}
		if options.Selector, err = labels.Parse(*selector); err != nil {
			return cli.Usagef("--selector: %v; write it as for kubectl, such as app=web,tier!=db", err)
		}
		for _, arg := range args {
			object, err := survey.ParseObject(arg, kinds...)
			if err != nil {
				return err
			}
			options.Named = append(options.Named, object)
		}
		c, scope, err := cluster.survey(len(args) > 0)
		if err != nil {
			return err
		}
		options.Survey, options.Out = scope, cmd.OutOrStdout()
		return restart.Run(cmd.Context(), c, options)
	}
	return cmd
}
