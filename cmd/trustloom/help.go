package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const helpWidth = 100

// connectionFlag is the annotation of a flag that only trustloom options lists.
const connectionFlag = "connection"

// shortenHelp wraps the flags in each command's help, and leaves out the connection flags.
func shortenHelp(root *cobra.Command) {
	cobra.AddTemplateFunc("ownFlags", ownFlagUsages)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), ".LocalFlags.FlagUsages", "ownFlags .", 1))
}

func ownFlagUsages(cmd *cobra.Command) string {
	var own pflag.FlagSet
	own.SortFlags = true
	footer := ""
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if _, isConnection := flag.Annotations[connectionFlag]; isConnection {
			footer = "\nUse \"trustloom options\" for the flags that choose a cluster."
		} else {
			own.AddFlag(flag)
		}
	})
	return own.FlagUsagesWrapped(helpWidth) + footer
}

func newOptionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "options",
		Short:   "List the flags that choose a cluster, which are kubectl's",
		Example: "  trustloom options",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			example := &cobra.Command{}
			addConnectionFlags(example)
			_, err := fmt.Fprint(cmd.OutOrStdout(), "Every command that reads a cluster takes these. explain has a --server of its own.\n\n",
				example.Flags().FlagUsagesWrapped(helpWidth))
			return err
		},
	}
}
