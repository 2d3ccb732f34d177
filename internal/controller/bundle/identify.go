package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// identify looks for the certificate of each bare fingerprint, so that other certificates with its key are distrusted too.
// A key that was found once stays known, since the stored bundle keeps it.
//
// A search that fails is only logged, since the fingerprints must take effect all the same.
func (r *Resolver) identify(ctx context.Context, list certs.Distrust) (certs.Distrust, policy.Findings) {
	if len(list.Unidentified()) == 0 {
		return list, nil
	}
	var copies corev1.ConfigMapList
	err := r.Client.List(ctx, &copies, client.HasLabels{install.LabelBundle}, client.UnsafeDisableDeepCopy)
	var bundled []certs.Certificate
	for _, stored := range copies.Items {
		if bundle, _ := r.Load(ctx, stored.Labels[install.LabelBundle]); bundle != nil {
			list, bundled = list.Identify(bundle.Content.Distrust...), append(bundled, bundle.Content.Own...)
		}
	}
	list = list.IdentifyIn(bundled)
	found, inventoryErr := r.searchInventory(ctx, list)
	found, teamsErr := r.searchTeams(ctx, found)
	if err := errors.Join(err, inventoryErr, teamsErr); err != nil {
		log.FromContext(ctx).Error(err, "looking for the certificates of distrusted fingerprints")
	}
	return trust.LearnFromStrangers(list, found, bundled)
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

// searchTeams reads a team's ConfigMap only if the namespace's trustloom-ca lists the start of a fingerprint as the team's.
func (r *Resolver) searchTeams(ctx context.Context, list certs.Distrust) (certs.Distrust, error) {
	if !r.Settings.TeamCAs || len(list.Unidentified()) == 0 {
		return list, nil
	}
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
		team, err := kube.Find[corev1.ConfigMap](ctx, r.Live, candidate.Namespace, v1alpha1.TeamConfigMapName)
		if err != nil {
			return list, err
		} else if team != nil {
			content, _ := trust.ReadTeamCAs(team)
			list = list.IdentifyIn(content.Own)
		}
	}
	return list, nil
}
