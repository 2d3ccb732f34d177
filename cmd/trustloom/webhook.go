package main

import (
	"context"
	"crypto/x509"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/policyflags"
	"github.com/trustloom/trustloom/webhook"
)

// gcHeadroom is never touched, so it takes no memory itself. It counts as live all the same, so a heap
// as small as the webhook's is collected far less often.
const gcHeadroom = 6 << 20

func newWebhookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "webhook",
		Short:   "Serve the admission webhooks",
		Example: "  trustloom webhook --namespace trustloom --injection-targets env,java",
		Args:    cobra.NoArgs,
	}
	service, settings := addServiceFlags(cmd.Flags()), policyflags.Add(cmd.Flags())
	var options webhook.Options
	cmd.Flags().StringVar(&options.Host, "host", "", "address to serve HTTPS on (default all)")
	cmd.Flags().IntVar(&options.Port, "port", 9443, "port to serve HTTPS on")
	cmd.Flags().StringSliceVar(&options.SignerNames, "signer-names", nil, "the signers whose requests are judged")
	clientCA := cmd.Flags().String("client-ca", "", "PEM, or the base64 of a certificate file: serve only callers with a certificate from one of its CAs")
	drain := cmd.Flags().Duration("shutdown-delay", 5*time.Second, "how long to keep serving after SIGTERM, while API servers learn that this replica is going")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if options.Settings, err = settings.Resolve(); err != nil {
			return err
		}
		if *clientCA != "" {
			cas, err := certs.Read("--client-ca", []byte(*clientCA))
			if err != nil {
				return cli.Usagef("%v", err)
			}
			options.ClientCAs = x509.NewCertPool()
			options.ClientCAs.AppendCertsFromPEM(certs.NewBundle(cas).PEM())
		}
		options.Namespace, options.HealthAddress, options.MetricsAddress = service.namespace, service.healthAddress, service.metricsAddress
		return service.serve(cmd, func(signalled context.Context, config *rest.Config) error {
			ctx, cancel := context.WithCancel(context.WithoutCancel(signalled))
			defer cancel()
			options.Leaving = signalled.Done()
			context.AfterFunc(signalled, func() { time.AfterFunc(*drain, cancel) })
			defer runtime.KeepAlive(make([]byte, gcHeadroom))
			return webhook.Run(ctx, config, options)
		})
	}
	return cmd
}
