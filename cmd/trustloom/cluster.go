package main

import (
	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/policyflags"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/kube"
)

// clusterFlags find the cluster as kubectl does, or from inside a pod.
type clusterFlags struct {
	loading       *clientcmd.ClientConfigLoadingRules
	overrides     clientcmd.ConfigOverrides
	allNamespaces bool
}

// addClusterFlags adds the two flags that the chart's commands need.
func addClusterFlags(flags *pflag.FlagSet) *clusterFlags {
	f := &clusterFlags{loading: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags.StringVar(&f.loading.ExplicitPath, "kubeconfig", "", "The kubeconfig file (default $KUBECONFIG, ~/.kube/config or the pod's own account)")
	flags.StringVar(&f.overrides.CurrentContext, "context", "", "The name of the kubeconfig context to use")
	return f
}

// addConnectionFlags adds kubectl's flags for reaching a cluster, except for any name that the command has taken.
func addConnectionFlags(cmd *cobra.Command) *clusterFlags {
	var flags pflag.FlagSet
	f := addClusterFlags(&flags)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext, names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&f.overrides, &flags, names)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{connectionFlag: nil} })
	cmd.Flags().AddFlagSet(&flags)
	completeFlag(cmd, "context", f.completeContexts)
	return f
}

// addNamespaceFlag adds the connection flags and -n.
func addNamespaceFlag(cmd *cobra.Command, usage string) *clusterFlags {
	f := addConnectionFlags(cmd)
	cmd.Flags().StringVarP(&f.overrides.Context.Namespace, "namespace", "n", "", usage)
	completeFlag(cmd, "namespace", f.completeNamespaces)
	return f
}

// addScopeFlags adds the connection flags, -n and -A, for a command that looks at the whole cluster by default.
func addScopeFlags(cmd *cobra.Command) *clusterFlags {
	f := addNamespaceFlag(cmd, "look at this namespace alone, which needs only the role edit there")
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look at the whole cluster, as without -n")
	return f
}

func (f *clusterFlags) kubeconfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.loading, &f.overrides)
}

func (f *clusterFlags) config() (*rest.Config, error) {
	config, err := f.kubeconfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = cli.ErrNoCluster
	}
	if err != nil {
		return nil, cli.CouldNotLook(err)
	}
	// The API server's priority and fairness paces us better than a fixed rate could.
	config.QPS = -1
	config.UserAgent = "trustloom/" + version
	return config, nil
}

func (f *clusterFlags) client() (client.Client, error) {
	config, err := f.config()
	if err != nil {
		return nil, err
	}
	config.Wrap(kube.LimitPages(16 << 20))
	// With no logger set, controller-runtime prints a stack trace after half a minute.
	log.SetLogger(logr.Discard())
	c, err := client.New(config, client.Options{Scheme: kube.NewScheme()})
	return c, cli.CouldNotLook(err)
}

// survey returns a client, and the options for a survey of what -n and -A select.
// If the command line names an object, the namespace defaults to the kubeconfig's, as in kubectl.
func (f *clusterFlags) survey(namesObject bool) (client.Client, survey.Options, error) {
	options := survey.Options{ParseArgs: policyflags.ParseWebhookArgs}
	if namesObject && f.allNamespaces {
		return nil, options, cli.Usagef("an object cannot be named across all namespaces; give -n in place of -A")
	}
	c, err := f.client()
	if err == nil && !f.allNamespaces && (namesObject || f.overrides.Context.Namespace != "") {
		options.Namespace, _, err = f.kubeconfig().Namespace()
	}
	return c, options, err
}
