package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli/certfiles"
)

func newBundleCommand() *cobra.Command {
	var options certfiles.BundleOptions
	cmd := &cobra.Command{
		Use:   "bundle FILE...",
		Short: "Merge certificate files into one bundle",
		Long: `Merge certificate files into one bundle on standard output, with each certificate once.

The same certificates give the same bytes, in any order and from any format.
FILE is PEM, DER, PKCS#7, PKCS#12, JKS, base64 of one of these, a folder, or - for standard
input.`,
		Example: `  trustloom bundle corp-root.cer dod.p7b > ca.pem
  trustloom bundle certs/ --public-roots --format pkcs12 > truststore.p12
  trustloom bundle both.pem --without old-root.pem > new.pem`,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Files = append(options.Files, args...)
			return certfiles.Bundle(consoleOf(cmd), options, time.Now())
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&options.Files, "filename", "f", nil, "a file or folder to read, the same as FILE")
	flags.StringArrayVar(&options.Without, "without", nil, "a file or folder whose certificates to leave out")
	flags.BoolVar(&options.PublicRoots, "public-roots", false, "add Mozilla's public roots")
	flags.BoolVar(&options.DropExpired, "drop-expired", false, "leave out expired certificates")
	flags.StringVar(&options.Format, "format", "pem", "pem, jks or pkcs12")
	completeFlag(cmd, "format", oneOf("pem", "jks", "pkcs12"))
	return cmd
}
