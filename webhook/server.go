// Package webhook serves trustloom's admission routes over HTTPS. The rules are in the package policy.
package webhook

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/servingcert"
	"github.com/trustloom/trustloom/internal/telemetry/gauges"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Options configure Run.
type Options struct {
	// Namespace is the release's, which holds the serving Secret and the controller's Lease.
	Namespace string
	Settings  policy.Settings
	// SignerNames are the signers whose requests are judged.
	SignerNames []string
	// Host and Port are where HTTPS is served. An empty Host means every address.
	Host string
	Port int
	// ClientCAs, unless it is nil, must have issued each caller's certificate.
	ClientCAs *x509.CertPool
	// Leaving is closed when this replica is about to stop, and API servers should move to the others.
	Leaving <-chan struct{}
	// HealthAddress and MetricsAddress are host:port, or "0" for none.
	HealthAddress  string
	MetricsAddress string
}

// Run serves until ctx ends, and then finishes the requests in flight.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	mgr, err := kube.NewManager(config, options.HealthAddress, options.MetricsAddress, manager.Options{
		// Namespaces that have their ConfigMap must still be injected after one of our CRDs is deleted.
		MapperProvider: kube.MapperKnowingOurKinds,
		Cache: cache.Options{
			NewInformer:                  kube.NewInformerOfOptionalKind,
			DefaultUnsafeDisableDeepCopy: new(true),
			ByObject: map[client.Object]cache.ByObject{
				&corev1.ConfigMap{}:     {Field: kube.Named(v1alpha1.ConfigMapName)},
				&coordinationv1.Lease{}: {Field: kube.Named(install.Lease), Namespaces: kube.Only(options.Namespace)},
				&corev1.Service{}:       review.ServiceCache(),
			},
		},
	})
	if err != nil {
		return err
	}
	profiles, err := clustertls.Watch(ctx, mgr)
	if err != nil {
		return err
	}
	reviewer, err := watchFacts(ctx, mgr, options)
	if err != nil {
		return err
	}
	reviewer.TLSProfiles = profiles.Profiles
	certificate, err := servingcert.Load(ctx, mgr, options.Namespace)
	if err != nil {
		return err
	}
	router, err := newRouter(routes(reviewer, mgr.GetEventRecorder("trustloom-webhook")))
	if err != nil {
		return err
	}

	// Pass our own mux, since the server's Register would add a second set of metrics.
	root := http.NewServeMux()
	if options.ClientCAs != nil {
		router = requireClient(router)
	}
	root.Handle("/", closeWhenLeaving(options.Leaving, router))
	https := ctrlwebhook.NewServer(ctrlwebhook.Options{
		Host: options.Host, Port: options.Port, WebhookMux: root,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.GetCertificate = certificate.GetCertificate
			// API servers speak HTTP/1.1 to webhooks, so HTTP/2 would only add ways to exhaust us.
			config.NextProtos = []string{"http/1.1"}
			if options.ClientCAs != nil {
				// The handshake does not require a certificate, since the readiness probe has none. requireClient does that.
				config.ClientCAs, config.ClientAuth = options.ClientCAs, tls.VerifyClientCertIfGiven
			}
		}, profiles.Govern, (&connections{limit: maxConnections}).bound},
	})
	if err := errors.Join(
		mgr.Add(https),
		gauges.ServingCertificate(certificate.GetCertificate),
		mgr.AddReadyzCheck("certificate", certificate.Ready),
		mgr.AddReadyzCheck("nodes", reviewer.Nodes.Ready),
		mgr.AddReadyzCheck("node-agents", agentsFirst(mgr.GetAPIReader(), options.Namespace, options.Settings)),
		mgr.AddReadyzCheck("https", https.StartedChecker()),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// watchFacts has the manager cache all that the rules read, so that admitting a pod needs no API call.
func watchFacts(ctx context.Context, mgr manager.Manager, options Options) (*review.Reviewer, error) {
	options.Settings.ReleaseNamespace = options.Namespace
	for _, watched := range []client.Object{
		kube.Metadata("Namespace"), kube.Metadata("ConfigMap"), &corev1.ResourceQuota{}, &nodev1.RuntimeClass{}, &v1alpha1.TrustBundle{},
	} {
		if _, err := mgr.GetCache().GetInformer(ctx, watched); err != nil {
			return nil, err
		}
	}
	nodes, nodesErr := kube.WatchNodes(mgr)
	tlsConfigMaps, err := kube.NewNamedCache(mgr, "", v1alpha1.TLSConfigMapName)
	if err := errors.Join(nodesErr, err); err != nil {
		return nil, err
	}
	var leadership kube.Leadership
	reviewer := &review.Reviewer{
		ControllerAlive: leadership.Alive,
		Settings:        options.Settings, SignerNames: options.SignerNames,
		Cache: mgr.GetCache(), Live: kube.ShareLists(mgr.GetAPIReader()), Nodes: nodes, TLSConfigMaps: tlsConfigMaps,
	}
	_, err = tlsConfigMaps.GetInformer(ctx, &corev1.ConfigMap{})
	return reviewer, errors.Join(err, leadership.Watch(ctx, mgr.GetCache()), reviewer.WatchCSRFacts(ctx, mgr), reviewer.WatchProjections(ctx, mgr),
		mgr.AddReadyzCheck("tls-configmaps", kube.Synced(tlsConfigMaps)))
}
