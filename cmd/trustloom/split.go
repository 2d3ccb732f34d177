package main

import (
	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/certfiles"
)

func newSplitCommand() *cobra.Command {
	var key, folder string
	cmd := &cobra.Command{
		Use:   "split FILE --key KEY --out DIR",
		Short: "Split a file of CAs into the one that signs and a trust bundle",
		Long: `Write DIR/signing.crt, the one certificate of FILE that matches KEY, and DIR/bundle.crt, all of
them. If FILE has CAs above the signing one, write those in order to DIR/chain.crt, for a signing
Secret's ca.crt. None holds a key. If one of them exists already, nothing is written.`,
		Example: "  trustloom split pki/ca.crt --key pki/ca.key --out pki/split",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if key == "" || folder == "" {
				return cli.Usagef("give both --key and --out")
			}
			return certfiles.Split(consoleOf(cmd), args[0], key, folder)
		},
	}
	cmd.Flags().StringVar(&key, "key", "", "the private key of the CA that is to sign")
	cmd.Flags().StringVar(&folder, "out", "", "the folder to write to, which is made if need be")
	return cmd
}
