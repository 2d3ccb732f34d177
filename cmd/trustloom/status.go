package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/policyflags"
	"github.com/trustloom/trustloom/internal/cli/status"
	"github.com/trustloom/trustloom/internal/survey"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which namespaces, pods and nodes lack the current CAs",
		Long: `Show how far the CAs have got: the install's health, the bundles, the namespaces, nodes and pods that
are current or behind, Signers and pending requests. The exit status is 1 while something needs attention.`,
		Example: `  trustloom status
  trustloom status -n shop --wait --timeout 10m`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	cluster, options := addSurveyFlags(flags)
	output := flags.StringP("output", "o", "text", "text or json")
	wait := flags.Bool("wait", false, "show progress until nothing needs attention")
	timeout := flags.Duration("timeout", 0, "with --wait, give up after this long (default never)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		asJSON, err := wantsJSON(*output)
		if err != nil {
			return err
		}
		if *timeout < 0 || *timeout > 0 && !*wait {
			return cli.Usagef("--timeout takes a positive time, and goes with --wait")
		}
		c, err := cluster.client()
		if err != nil {
			return err
		}
		collectSooner()
		options.OnPods = consoleOf(cmd).Counter("reading pods")
		var report *survey.Report
		if *wait {
			report, err = status.Await(cmd.Context(), consoleOf(cmd), c, *options, *timeout)
		} else {
			report, err = survey.Gather(cmd.Context(), c, *options)
		}
		if err != nil {
			return err
		}
		if asJSON {
			err = consoleOf(cmd).WriteJSON(report)
		} else {
			_, err = fmt.Fprint(cmd.OutOrStdout(), status.Screen(report, time.Now()))
		}
		if err == nil && !report.OK {
			return cli.ErrReported
		}
		return err
	}
	return cmd
}

// addSurveyFlags adds -n and the rest of kubectl's flags for reaching a cluster.
func addSurveyFlags(flags *pflag.FlagSet) (*clusterFlags, *survey.Options) {
	cluster, options := addClusterFlags(flags), &survey.Options{ParseArgs: policyflags.ParseWebhookArgs}
	flags.StringVarP(&options.Namespace, "namespace", "n", "", "look at this namespace alone (default all)")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext, names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	// explain has a --server of its own.
	if flags.Lookup(clientcmd.FlagAPIServer) != nil {
		names.ClusterOverrideFlags.APIServer = clientcmd.FlagInfo{}
	}
	clientcmd.BindOverrideFlags(&cluster.overrides, flags, names)
	return cluster, options
}
