// Package servingcert keeps the webhook's serving certificate: the controller issues and renews it,
// and each replica of the webhook loads it.
package servingcert

import (
	"context"
	"crypto/tls"
	"errors"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
)

// Loader holds the last good pair of the serving Secret. It watches the API, since the kubelet takes
// over a minute to refresh a mounted Secret.
type Loader struct {
	*kube.Latest[tls.Certificate]
}

// Load starts following the serving Secret in namespace.
func Load(ctx context.Context, mgr manager.Manager, namespace string) (*Loader, error) {
	secrets, err := kube.NewNamedCache(mgr, namespace, install.ServingSecret)
	if err != nil {
		return nil, err
	}
	informer, err := secrets.GetInformer(ctx, &corev1.Secret{})
	if err != nil {
		return nil, err
	}
	errUnread := errors.New("no serving certificate yet: waiting for Secret " + install.ServingSecret)
	loader := &Loader{kube.NewLatest[tls.Certificate](errUnread)}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    loader.load,
		UpdateFunc: func(_, secret any) { loader.load(secret) },
	})
	return loader, err
}

func (l *Loader) load(secret any) {
	pair, err := readPair(secret.(*corev1.Secret))
	if err != nil {
		log.Log.Error(err, "the serving Secret is unusable, so the last good pair stays", "secret", install.ServingSecret)
		return
	}
	l.Store(&pair)
	log.Log.Info("loaded the serving certificate", "notAfter", pair.Leaf.NotAfter)
}

func readPair(secret *corev1.Secret) (tls.Certificate, error) {
	return tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
}

// GetCertificate fits tls.Config.
func (l *Loader) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	err := l.Ready(nil)
	return l.Current(), err
}
