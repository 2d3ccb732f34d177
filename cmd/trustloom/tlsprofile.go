package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/profile"
	"github.com/trustloom/trustloom/policy/tlsprofile"
)

func newTLSProfileCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tls-profile (NAME | -f FILE) [--probe HOST:PORT]",
		Short: "Print a TLS profile's settings for a Go server, or compare a server with it",
		Long: `Print a TLS profile's effective settings for a Go server: the minimum version, the IANA names of
its ciphers in the profile's order, without TLS 1.3 suites or those that Go lacks, and any groups.

NAME is Old, Intermediate or Modern, or a TLSProfile in the cluster. FILE holds one TLSProfile,
APIServer, KubeletConfig or IngressController. Whether a cluster allows the profile is for check
to say.

With --probe, list the versions, ciphers and groups that a server accepts, and exit with 1 if the
profile forbids any. That takes a few dozen unfinished handshakes, which the server may log.`,
		Example: `  trustloom tls-profile Intermediate -o flags
  oc get apiserver cluster -o yaml | trustloom tls-profile -f - -o kubelet
  trustloom tls-profile Modern --probe node1:10250`,
		Args: cobra.MaximumNArgs(1),
	}
	files := cmd.Flags().StringArrayP("filename", "f", nil, "a manifest, or - for standard input")
	output := cmd.Flags().StringP("output", "o", "json", "json, kubelet (a drop-in file) or flags; --probe prints a table unless this is set to json")
	probe := cmd.Flags().String("probe", "", "the HOST:PORT of a server to compare with the profile")
	completeFlag(cmd, "output", oneOf(profile.Formats...))
	cluster := addConnectionFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		probing := cmd.Flags().Changed("probe")
		var found tlsprofile.Effective
		switch {
		case !slices.Contains(profile.Formats, *output):
			return cli.Usagef("--output is %q, and must be json, kubelet or flags", *output)
		case probing && *output != "json":
			return cli.Usagef("--probe prints a table, or JSON with -o json, and not %s", *output)
		case len(args)+len(*files) != 1:
			return cli.Usagef("give either a profile's name or one -f FILE")
		case len(args) == 1:
			found, err = profile.Named(cmd.Context(), consoleOf(cmd), args[0], cluster.client)
		default:
			found, err = profile.InFile(consoleOf(cmd), (*files)[0])
		}
		if err != nil {
			return err
		}
		if probing {
			return profile.Probe(cmd.Context(), consoleOf(cmd), found, *probe, cmd.Flags().Changed("output"))
		}
		return profile.Write(consoleOf(cmd), *output, found.TLSSettings)
	}
	return cmd
}
