// Command trustloom is the admission webhook, its controllers and the command-line tools in one binary.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/node/containers"
)

const (
	exitFine    = 0
	exitFinding = 1
	exitUsage   = 2
	// exitCouldNotLook lets a pipeline tell a cluster that could not be read from a finding.
	exitCouldNotLook = 3
)

func consoleOf(cmd *cobra.Command) cli.Console {
	return cli.Console{In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()}
}

func main() {
	if program := containers.Programs[filepath.Base(os.Args[0])]; program != nil {
		if err := program(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(exitFinding)
		}
		return
	}
	os.Exit(run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "trustloom",
		Short:         "Make a Kubernetes cluster trust the right certificate authorities",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addGroup := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, verb := range verbs {
			verb.GroupID = title
			root.AddCommand(verb)
		}
	}
	addGroup("Commands for a cluster:", newStatusCommand(), newExplainCommand(), newInventoryCommand(), newRestartCommand(), newCleanupCommand())
	addGroup("Commands for files:", newCheckCommand(), newInjectCommand(), newBundleCommand(), newSplitCommand(), newTLSProfileCommand(), newBootstrapCommand())
	// Only the chart runs these.
	for _, verb := range []*cobra.Command{newWebhookCommand(), newControllerCommand(), newApproverCommand(), newNodeAgentCommand(), newApplyCRDsCommand(), newCheckNodesCommand()} {
		verb.Hidden = true
		root.AddCommand(verb)
	}
	root.AddCommand(newReasonCommand(), newOptionsCommand(), newVersionCommand())
	root.SetVersionTemplate(versionLine())
	shortenHelp(root)
	return root
}

func run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Cobra does not tell its own errors from a verb's, so note whether the verb was reached.
	reachedVerb := false
	root.PersistentPreRun = func(*cobra.Command, []string) { reachedVerb = true }

	cmd, err := root.ExecuteC()
	console := consoleOf(root)
	switch {
	case err == nil:
		return exitFine
	case errors.Is(err, cli.ErrReported):
		return exitFinding
	case !reachedVerb || errors.As(err, &cli.UsageError{}):
		console.Fail(err)
		console.Notef("hint: see '%s --help'", cmd.CommandPath())
		return exitUsage
	case cli.IsCouldNotLook(err):
		console.Fail(err)
		return exitCouldNotLook
	default:
		console.Fail(err)
		return exitFinding
	}
}
