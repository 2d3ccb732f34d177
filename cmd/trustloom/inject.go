package main

import (
	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/offline"
	"github.com/trustloom/trustloom/policy"
)

func newInjectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Print manifests with what admission would add, with no cluster",
		Example: `  trustloom inject -f app.yaml --ca corp-root.pem | kubectl apply --server-side -f -
  trustloom inject -f agent.yaml --annotation tolerations=match --nodes nodes.yaml`,
		Args: cobra.NoArgs,
	}
	var options offline.InjectOptions
	flags := cmd.Flags()
	// The manifests may go to a cluster with no node agent.
	settings := addOfflineFlags(flags, &options.Cluster, policy.TargetEnv)
	paths := flags.StringArrayP("filename", "f", nil, "the manifest file, or - for standard input")
	flags.StringArrayVar(&options.CAPaths, "ca", nil, "a certificate file; also prints the ConfigMap that the pods mount")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if len(*paths) != 1 {
			return cli.Usagef("give one manifest with -f FILE, or -f - for standard input")
		}
		options.Path = (*paths)[0]
		if options.Settings, err = settings.Resolve(); err != nil {
			return err
		}
		return offline.Inject(cmd.Context(), consoleOf(cmd), options)
	}
	return cmd
}
