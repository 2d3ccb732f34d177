package main

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/certfiles"
	"github.com/trustloom/trustloom/internal/node/machine/bootstrap"
	"github.com/trustloom/trustloom/internal/node/machine/certsd"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func newBootstrapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap --ca FILE",
		Short: "Print first-boot configuration that makes a new node trust CAs",
		Long: "Print first-boot configuration that makes a new Linux node trust CAs before its first image pull.\n" +
			"It writes the files that the node agent keeps, and the agent adopts them.",
		Example: "  trustloom bootstrap --ca corp-root.pem > user-data\n" +
			"  trustloom bootstrap --ca corp-root.pem --format kubeadmconfig --registries registry.corp:5000",
		Args: cobra.NoArgs,
	}
	var config bootstrap.Config
	flags := cmd.Flags()
	files := flags.StringArray("ca", nil, "a certificate file in any format, a folder, or - for standard input; may be repeated")
	format := flags.String("format", bootstrap.Formats[0], "one of "+strings.Join(bootstrap.Formats, ", "))
	flags.StringSliceVar(&config.Registries, "registries", []string{v1alpha1.AllRegistries}, "registries whose pulls trust the CAs, or * for all")
	flags.BoolVar(&config.SystemStore, "system-store", true, "add the CAs to the operating system's store too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		checked := nodes.CheckBundle(&v1alpha1.BundleNodes{Selector: &metav1.LabelSelector{}, Registries: config.Registries, SystemStore: true})
		switch {
		case len(*files) == 0:
			return cli.Usagef("give the CAs with --ca FILE")
		case !slices.Contains(bootstrap.Formats, *format):
			return cli.Usagef("--format is %q, and must be one of %s", *format, strings.Join(bootstrap.Formats, ", "))
		case checked.Refused():
			return cli.Usagef("--registries: %s", checked)
		case len(config.Registries) == 0 && !config.SystemStore:
			return cli.Usagef("with no --registries and no --system-store there is nothing to install")
		}
		cas, err := certfiles.Read(consoleOf(cmd), certfiles.BundleOptions{Files: *files}, time.Now())
		if err != nil {
			return err
		}
		if config.CAs = certs.NewBundle(cas); len(config.CAs.Certificates()) == 0 {
			return errors.New("each certificate is marked as rejected in one of the files; give a CA that is trusted")
		}
		_, unloadable := certsd.Loadable(config.CAs.Certificates())
		for _, warning := range unloadable {
			consoleOf(cmd).Notef("warning: %s", warning)
		}
		output, err := config.Render(*format)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(output)
		}
		return err
	}
	return cmd
}
