package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/approver"
	"github.com/trustloom/trustloom/internal/approver/signer"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/telemetry/gauges"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
)

func newApproverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "approver",
		Short:   "Approve, deny and sign certificate requests",
		Example: "  trustloom approver --namespace trustloom --signer-names kubernetes.io/kubelet-serving",
		Args:    cobra.NoArgs,
	}
	service := addServiceFlags(cmd.Flags())
	signerNames := cmd.Flags().StringSlice("signer-names", nil, "the signers to approve for")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(*signerNames) == 0 {
			return cli.Usagef("give --signer-names, such as kubernetes.io/kubelet-serving")
		}
		if findings := csr.CheckSignerNames(*signerNames); findings.Refused() {
			return cli.Usagef("--signer-names: %s", findings)
		}
		return service.serve(cmd, func(ctx context.Context, config *rest.Config) error {
			return runApprover(ctx, config, service, *signerNames)
		})
	}
	return cmd
}

func runApprover(ctx context.Context, config *rest.Config, service *serviceFlags, signerNames []string) error {
	mgr, err := kube.NewManager(config, service.healthAddress, service.metricsAddress, manager.Options{
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&corev1.Secret{}:  {Namespaces: kube.Only(service.namespace)},
			&corev1.Service{}: review.ServiceCache(),
		}},
		NewCache: func(config *rest.Config, options cache.Options) (cache.Cache, error) {
			options.DefaultTransform = approver.Slim
			return cache.New(config, options)
		},
	})
	if err != nil {
		return err
	}
	reviewer := &review.Reviewer{
		Settings: policy.Settings{ReleaseNamespace: service.namespace}, SignerNames: signerNames, Cache: mgr.GetCache(), Live: mgr.GetAPIReader(),
	}
	if err := reviewer.WatchCSRFacts(ctx, mgr); err != nil {
		return err
	}
	if err := errors.Join(
		gauges.Signers(mgr.GetCache()),
		gauges.Requests(mgr.GetCache(), signerNames),
		approver.Setup(mgr, reviewer),
		signer.Setup(mgr, reviewer),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
