package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/offline"
	"github.com/trustloom/trustloom/internal/cli/policyflags"
	"github.com/trustloom/trustloom/policy"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Say what is wrong with certificate files and manifests",
		Long: `Say what is wrong with certificate files and manifests, which are told apart by their content.

Certificates are listed in a table. Manifests get the verdict that admission would give,
under the chart's defaults unless flags such as --injection-targets name your cluster's values.
Certificate requests are judged by the policies and nodes among the files.
FILE may be a folder, or - for standard input. The exit status is 1 if there is an error,
and with --strict also if there is a warning.`,
		Example: `  trustloom check corp-root.cer
  trustloom check --signing-cert ca.crt --key ca.key
  trustloom check web.csr policy.yaml --as system:serviceaccount:shop:web
  helm template ./shop | trustloom check -f - -o json`,
	}
	var options offline.CheckOptions
	flags := cmd.Flags()
	settings := addOfflineFlags(flags, &options.Cluster, policy.TargetImage)
	flags.StringArrayVarP(&options.Files, "filename", "f", nil, "a file or folder to check, the same as FILE")
	format := addOutputFlag(cmd)
	flags.BoolVar(&options.Strict, "strict", false, "exit with status 1 on warnings too")
	flags.StringVar(&options.Signing.CertPath, "signing-cert", "", "a file that must hold exactly one CA that may sign")
	flags.StringVar(&options.Signing.KeyPath, "key", "", "the private key that --signing-cert must match")
	flags.StringVar(&options.Signing.Root, "root", "", "where the host's / is, to follow the signing flags of a kube-controller-manager manifest")
	flags.StringSliceVar(&options.SignerNames, "signer-names", nil, "the chart's approver.signerNames (default every signer)")
	flags.StringVar(&options.Requests.SignerName, "signer-name", "", "the signer of a request in PEM (default a kubelet signer for a node's, else that of the policies)")
	flags.StringSliceVar(&options.Requests.Usages, "usages", nil, `the usages of a request in PEM (default a kubelet's, else "digital signature,server auth")`)
	flags.StringVar(&options.Requests.User, "as", "", "who makes the requests (default their spec.username)")
	flags.StringSliceVar(&options.Requests.Groups, "as-group", nil, "that user's groups, besides those of a node or a ServiceAccount")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		options.Format = *format
		if options.Files = append(options.Files, args...); len(options.Files) == 0 && options.Signing.CertPath == "" {
			return cli.Usagef("name at least one file or folder, or - for standard input")
		}
		if options.Signing.CertPath == "" && options.Signing.KeyPath != "" {
			return cli.Usagef("--key goes with --signing-cert")
		}
		if options.Settings, err = settings.Resolve(); err != nil {
			return err
		}
		return offline.Check(cmd.Context(), consoleOf(cmd), options)
	}
	return cmd
}

// addOfflineFlags adds what stands in for a cluster in check and inject.
func addOfflineFlags(flags *pflag.FlagSet, cluster *offline.Cluster, defaultTarget string) *policyflags.Flags {
	flags.StringArrayVar(&cluster.Annotations, "annotation", nil, "KEY=VALUE, as if the namespace had it; trustloom.dev/ may be left out")
	flags.StringVar(&cluster.NodesPath, "nodes", "", "the output of kubectl get nodes -o yaml, for tolerations that match")
	flags.StringVarP(&cluster.Namespace, "namespace", "n", "", "the namespace of objects that name none")
	return policyflags.AddWithTarget(flags, defaultTarget)
}
