package main

import (
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/explain"
	"github.com/trustloom/trustloom/internal/cli/survey"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain (POD | KIND/NAME)",
		Short: "Show a pod's CAs, and why a client in it may still fail",
		Long: `Say for each container of a pod what it has of the CAs, what was skipped, and which common clients
are not reached. For a workload, explain one of its pods: one that is not current, if there is any.

With --server, shake hands with that server from this machine. Say whether the CAs in the pod's
stores verify it, and which clients refuse it all the same. The exit status is 1 if they do not
verify it, and 3 if the pod or the server could not be looked at.`,
		Example: `  trustloom explain web-6d5f7c9b8-x2k4p -n shop
  trustloom explain deployment/web -n shop --server git.example.com:443`,
		Args: cobra.ExactArgs(1),
	}
	kinds := []string{"Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"}
	server := cmd.Flags().String("server", "", "HOST:PORT of a TLS server that the pod fails to reach")
	cluster, format := addNamespaceFlag(cmd, "the pod's namespace (default from the kubeconfig)"), addOutputFlag(cmd)
	cmd.ValidArgsFunction = cluster.completeObjects(kinds...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		host, port, _ := net.SplitHostPort(*server)
		if *server != "" && (host == "" || port == "" || strings.Contains(*server, "/")) {
			return cli.Usagef("--server is %q; give HOST:PORT, such as git.example.com:443", *server)
		}
		object, err := survey.ParseObject(args[0], kinds...)
		if err != nil {
			return err
		}
		c, options, err := cluster.survey(true)
		if err != nil {
			return err
		}
		explanation, err := explain.Pod(cmd.Context(), c, options, object, *server)
		if err != nil {
			return cli.CouldNotLook(err)
		}
		err = consoleOf(cmd).Write(*format, explanation, func() string { return explanation.Screen(time.Now()) })
		if err == nil && explanation.Server != nil && !explanation.Server.Verified {
			return cli.ErrReported
		}
		return err
	}
	return cmd
}
