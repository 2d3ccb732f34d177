package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/policyflags"
	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/controller/agents"
	"github.com/trustloom/trustloom/internal/controller/bundle"
	"github.com/trustloom/trustloom/internal/controller/podscan"
	"github.com/trustloom/trustloom/internal/controller/progress"
	"github.com/trustloom/trustloom/internal/controller/readiness"
	"github.com/trustloom/trustloom/internal/controller/restart"
	"github.com/trustloom/trustloom/internal/controller/sync"
	"github.com/trustloom/trustloom/internal/controller/tlsprofiles"
	"github.com/trustloom/trustloom/internal/controller/tolerations"
	"github.com/trustloom/trustloom/internal/controller/unmerged"
	"github.com/trustloom/trustloom/internal/controller/wake"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/servingcert"
	"github.com/trustloom/trustloom/internal/telemetry/gauges"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const shortestServingLifetime = 30 * time.Second

type controllerFlags struct {
	service            *serviceFlags
	settings           policy.Settings
	sourceSecrets      []string
	sync               sync.Options
	wakeRate           uint
	keepServingCert    bool
	approveServingCert bool
	servingLifetime    time.Duration
	follow             bool
	evictionPolicy     string
	readiness          readiness.Options
}

func newControllerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "controller",
		Short:   "Deliver bundles and keep the serving certificate",
		Example: "  trustloom controller --namespace trustloom --restart-policy missed",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	f := &controllerFlags{service: addServiceFlags(flags)}
	settings := policyflags.Add(flags)
	flags.StringSliceVar(&f.sourceSecrets, "source-secrets", nil, "Secrets that bundles may read, as NAME or NAMESPACE/NAME")
	flags.StringSliceVar(&f.sync.OutputConfigMaps, "output-configmaps", nil, "names of the ConfigMaps that bundles may write as outputs, or * for any")
	flags.StringSliceVar(&f.sync.OutputSecrets, "output-secrets", nil, "names of the Secrets that bundles may write as outputs")
	writeBudget := resource.QuantityValue{Quantity: resource.MustParse("800M")}
	flags.Var(&writeBudget, "write-budget", "bytes that rollouts may write to namespaces in ten minutes, or 0 for no limit")
	flags.UintVar(&f.wakeRate, "wake-rate", 50, "pods whose kubelets are prompted each second to refresh their files after a change, or 0 for none")
	flags.BoolVar(&f.keepServingCert, "serving-cert", true, "issue and renew the webhook's serving certificate")
	flags.BoolVar(&f.approveServingCert, "approve-serving-cert", false, "approve cert-manager's requests for the webhook's serving certificate")
	flags.DurationVar(&f.servingLifetime, "serving-cert-lifetime", 365*24*time.Hour, "lifetime of the serving certificate and its CA")
	flags.BoolVar(&f.follow, "tolerations-follow", false, "keep DaemonSets that ask for match up with new taints")
	flags.StringVar(&f.evictionPolicy, "eviction-policy", "", "evict young pods that trustloom missed; never or missed is for namespaces that name no restart policy")
	flags.BoolVar(&f.readiness.Webhook, "await-webhook", true, "report ready only once the API server reaches the webhook")
	flags.StringVar(&f.readiness.SettingsHash, "await-settings-hash", "", "report ready only once every pod of the webhook has this trustloom.dev/settings-hash")
	flags.StringVar(&f.readiness.Bundle, "await-bundle", "", "a TrustBundle that must be delivered before the controller reports ready")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if f.servingLifetime < shortestServingLifetime {
			return cli.Usagef("--serving-cert-lifetime must be at least %s", shortestServingLifetime)
		}
		if f.sync.WriteBudget = writeBudget.Value(); f.sync.WriteBudget < 0 {
			return cli.Usagef("--write-budget is negative; give a size such as 800M, or 0 for no limit")
		}
		if !slices.Contains([]string{"", policy.RestartNever, policy.RestartMissed}, f.evictionPolicy) {
			return cli.Usagef("--eviction-policy is %q; use never or missed", f.evictionPolicy)
		}
		if f.settings, err = settings.Resolve(); err != nil {
			return err
		}
		f.settings.ReleaseNamespace = f.service.namespace
		collectSooner(40)
		return f.service.serve(cmd, f.run)
	}
	return cmd
}

func (f *controllerFlags) run(ctx context.Context, config *rest.Config) error {
	namespace := f.service.namespace
	mgr, err := kube.NewManager(config, f.service.healthAddress, f.service.metricsAddress, manager.Options{
		Cache:                   controller.CacheOptions(namespace),
		LeaderElection:          true,
		LeaderElectionID:        install.Lease,
		LeaderElectionNamespace: namespace,
		// The webhook reads the Lease to know whether a missing ConfigMap will come.
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	// Without these options the nodes are not worth their memory.
	cluster, err := controller.NewCluster(mgr, f.settings, f.follow || f.settings.Restart != "" || f.settings.MergeImages)
	if err != nil {
		return err
	}
	err = errors.Join(
		gauges.Bundles(mgr.GetCache()),
		agents.Setup(mgr, cluster),
		mgr.AddReadyzCheck("install", readiness.Check(mgr, namespace, f.readiness)),
		f.setUpDelivery(ctx, mgr, cluster),
		podscan.Setup(mgr, cluster),
	)
	if f.keepServingCert {
		err = errors.Join(err, servingcert.Keep(mgr, namespace, f.servingLifetime))
	}
	if f.settings.MergeImages {
		err = errors.Join(err, unmerged.Setup(mgr, cluster))
	}
	if f.approveServingCert {
		err = errors.Join(err, servingcert.ApproveRequests(mgr, namespace))
	}
	if f.settings.Restart != "" {
		err = errors.Join(err, restart.Setup(ctx, mgr, cluster))
	}
	if f.evictionPolicy != "" {
		err = errors.Join(err, restart.SetupEvictor(mgr, cluster, f.evictionPolicy))
	}
	if f.follow {
		err = errors.Join(err, tolerations.Setup(mgr, cluster))
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// setUpDelivery adds the controllers that take bundles and TLS profiles to namespaces.
func (f *controllerFlags) setUpDelivery(ctx context.Context, mgr manager.Manager, cluster *controller.Cluster) error {
	profiles, err := clustertls.Watch(ctx, mgr)
	if err != nil {
		return err
	}
	tlsConfigMaps, err := kube.NewNamedCache(mgr, "", v1alpha1.TLSConfigMapName)
	if err != nil {
		return err
	}
	resolver := bundle.NewResolver(cluster)
	syncer := sync.NewSyncer(resolver, tlsConfigMaps, f.sync)
	return errors.Join(
		resolver.Watch(ctx, mgr, f.sourceSecrets),
		syncer.Watch(mgr, profiles),
		wake.Setup(mgr, syncer, f.wakeRate),
		progress.Setup(mgr, resolver, syncer),
		tlsprofiles.Setup(mgr, profiles, f.settings.TLS),
	)
}
