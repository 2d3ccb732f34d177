package bundle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// identify looks for the certificate of each bare fingerprint, so that other certificates with its key are distrusted too.
// A key that was found once stays known, since the stored bundle keeps it.
func (r *Resolver) identify(ctx context.Context, list certs.Distrust) (_ certs.Distrust, err error) {
	for _, search := range []func(context.Context, certs.Distrust) (certs.Distrust, error){r.searchBundles, r.searchInventory, r.searchTeams} {
		if err == nil && len(list.Unidentified()) > 0 {
			list, err = search(ctx, list)
		}
	}
	return list, err
}

func (r *Resolver) searchBundles(ctx context.Context, list certs.Distrust) (certs.Distrust, error) {
	var copies corev1.ConfigMapList
	err := r.Client.List(ctx, &copies, client.HasLabels{install.LabelBundle}, client.UnsafeDisableDeepCopy)
	for _, stored := range copies.Items {
		if bundle, _ := r.Load(ctx, stored.Labels[install.LabelBundle]); bundle != nil {
			list = list.Identify(bundle.Content.Distrust...).IdentifyIn(bundle.Content.Own)
		}
	}
	return list, err
}

// searchInventory believes no node: a certificate counts only if it has the fingerprint.
func (r *Resolver) searchInventory(ctx context.Context, list certs.Distrust) (certs.Distrust, error) {
	for _, fingerprint := range list.Unidentified() {
		found, err := kube.Find[v1alpha1.CACertificate](ctx, r.Live, "", inventory.IDOf(fingerprint).String())
		if err != nil && !meta.IsNoMatchError(err) {
			return list, fmt.Errorf("looking for %s in the inventory: %w", fingerprint, err)
		} else if found != nil {
			list = list.IdentifyIn(certs.Survey(found.Spec.DER, nil))
		}
	}
	return list, nil
}

// searchTeams reads the CAs that were delivered to a namespace, which is cheaper than parsing what its team wrote.
func (r *Resolver) searchTeams(ctx context.Context, list certs.Distrust) (certs.Distrust, error) {
	delivered := kube.MetadataList("ConfigMap")
	if err := r.Live.List(ctx, delivered, client.MatchingFields{metav1.ObjectNameField: v1alpha1.ConfigMapName}); err != nil {
		return list, err
	}
	for _, candidate := range delivered.Items {
		isTheTeams := func(fingerprint string) bool {
			return strings.Contains(candidate.Annotations[install.AnnotationTeamCAs], fingerprint[:16])
		}
		if !slices.ContainsFunc(list.Unidentified(), isTheTeams) {
			continue
		}
		files, err := kube.Find[corev1.ConfigMap](ctx, r.Live, candidate.Namespace, candidate.Name)
		if err != nil {
			return list, err
		} else if files != nil {
			list = list.IdentifyIn(certs.Survey([]byte(files.Data[v1alpha1.KeyPrivate]), nil))
		}
	}
	return list, nil
}
