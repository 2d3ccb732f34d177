package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/inventory"
)

func newInventoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "List the CAs that are trusted, or who trusts one",
		Long: `List each CA beyond today's public roots that a bundle, a team, an image or a node has, and how many
workloads trust it. The last lines say what could not be seen.

With --ca, list each container, node and output that trusts that CA, another with its key, or a
certificate that it has issued. A program that started before the CA was removed counts. The exit
status is 1 if there is any, and 3 if there is none but a permission is missing, an agent is down or
a store could not be read.`,
		Example: `  trustloom inventory -o csv > cas.csv
  trustloom inventory --ca stolen.pem`,
		Args: cobra.NoArgs,
	}
	cluster, format := addScopeFlags(cmd), addOutputFlag(cmd, string(inventory.CSV))
	ca := cmd.Flags().String("ca", "", "a certificate file, or a SHA-256 fingerprint")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		console := consoleOf(cmd)
		var wanted *inventory.Wanted
		// An empty value, as from a variable that is not set, must not pass for a proof.
		if cmd.Flags().Changed("ca") {
			if wanted, err = inventory.ReadWanted(console, *ca); err != nil {
				return err
			}
		}
		c, options, err := cluster.survey(false)
		if err != nil {
			return err
		}
		collectSooner(25)
		if wanted == nil {
			list, err := inventory.ListCAs(cmd.Context(), c, options, time.Now())
			if err != nil {
				return cli.CouldNotLook(err)
			}
			return inventory.Write(console, *format, list)
		}
		search, err := inventory.FindHolders(cmd.Context(), c, options, wanted)
		if err == nil {
			err = inventory.Write(console, *format, search)
		}
		switch {
		case err != nil:
			return cli.CouldNotLook(err)
		case len(search.Holders) > 0:
			return cli.ErrReported
		case !search.Proven:
			return cli.CouldNotLook(errors.New("this is no proof that nothing trusts it, because of what is listed as not seen"))
		}
		return nil
	}
	return cmd
}
