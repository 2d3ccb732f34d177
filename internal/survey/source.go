package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// place is what a pod's state depends on in its namespace.
type place struct {
	inject.Facts
	held trust.VolumeState
	// behind is true if what its new pods mount, or its ConfigMap, lacks a revision.
	behind bool
}

// filesOf returns what a pod's volume holds, and whether that lacks a bundle's revision.
func (s *survey) filesOf(pod *corev1.Pod) (held trust.VolumeState, behind bool) {
	p, parts := s.places[pod.Namespace], projection.PartsIn(&pod.Spec)
	if parts == nil {
		return p.held, p.behind
	}
	return s.projections.Volume(parts), p.Delivery != nil && slices.ContainsFunc(parts, p.Delivery.Catalog.ProjectionLags)
}

// readProjections also has the reviewer know which namespaces have CAs of their own, if that matters.
func (s *survey) readProjections(ctx context.Context, reviewer *review.Reviewer, snapshot *review.Snapshot) (err error) {
	if s.served, err = kube.ServedClusterTrustBundles(s.client.RESTMapper()); err != nil {
		return err
	}
	s.projections, err = store.Projections(ctx, s.client, s.served)
	if !s.settings.Project {
		err = s.warnIfForbidden(err, "the ClusterTrustBundles")
	}
	if err != nil || len(s.projections) == 0 && !s.settings.Project {
		return err
	}
	reviewer.Projections = func(context.Context) (trust.Projections, error) { return s.projections, nil }
	reviewer.TeamConfigMaps = snapshot
	teams := kube.MetadataList("ConfigMap")
	if s.settings.TeamCAs {
		err = s.client.List(ctx, teams, client.InNamespace(s.Namespace), client.MatchingFieldsSelector{Selector: kube.Named(v1alpha1.TeamConfigMapName)})
	}
	return errors.Join(err, snapshot.AddLists(teams))
}

// listPlaces makes a place of each namespace, and returns what it read.
func (s *survey) listPlaces(ctx context.Context) (namespaces, configMaps *metav1.PartialObjectMetadataList, err error) {
	namespaces, configMaps = kube.MetadataList("Namespace"), kube.MetadataList("ConfigMap")
	if s.Namespace != "" {
		namespaces.Items = []metav1.PartialObjectMetadata{*kube.Metadata("Namespace")}
		if err := s.client.Get(ctx, client.ObjectKey{Name: s.Namespace}, &namespaces.Items[0]); err != nil {
			return nil, nil, err
		}
	} else if err := s.client.List(ctx, namespaces); err != nil {
		return nil, nil, fmt.Errorf("listing namespaces: %w", err)
	}
	err = s.client.List(ctx, configMaps, client.InNamespace(s.Namespace), client.MatchingFieldsSelector{Selector: kube.Named(v1alpha1.ConfigMapName)})
	for _, namespace := range namespaces.Items {
		s.places[namespace.Name] = &place{Facts: inject.Facts{Settings: s.settings, Namespace: namespace.ObjectMeta}}
	}
	for _, configMap := range configMaps.Items {
		if p := s.places[configMap.Namespace]; p != nil {
			p.held = store.VolumeState(&configMap)
		}
	}
	return namespaces, configMaps, err
}

// readBarePlaces reads none of trustloom's own kinds, which may be gone with the install.
func (s *survey) readBarePlaces(ctx context.Context) error {
	_, _, err := s.listPlaces(ctx)
	return err
}

// readPlaces lists each kind once, where asking for every namespace would take thousands of calls,
// and then gathers each namespace's facts as admission does.
func (s *survey) readPlaces(ctx context.Context) error {
	namespaces, configMaps, err := s.listPlaces(ctx)
	if err != nil {
		return err
	}
	bundles, quotas, alive := &v1alpha1.TrustBundleList{}, &corev1.ResourceQuotaList{}, true
	if !s.inController {
		alive, err = s.controllerAlive(ctx)
		err = errors.Join(err, s.client.List(ctx, quotas, client.InNamespace(s.Namespace)))
	}
	if err := errors.Join(err, s.client.List(ctx, bundles)); err != nil {
		return err
	}
	snapshot := review.NewSnapshot()
	if err := snapshot.AddLists(namespaces, configMaps, bundles, quotas); err != nil {
		return err
	}
	if s.controllerReady && !alive {
		s.problem(reason.ComponentDown, "see kubectl -n "+s.settings.ReleaseNamespace+" logs deployment/"+install.Controller, "no replica of %s holds its Lease", install.Controller)
	}
	s.bundles = bundles.Items
	reviewer := &review.Reviewer{Settings: s.settings, Cache: snapshot, Live: snapshot, Nodes: kube.FixedNodes(nil), ControllerAlive: func() bool { return alive }}
	if err := s.readProjections(ctx, reviewer, snapshot); err != nil {
		return err
	}
	for name, p := range s.places {
		if p.Facts, err = reviewer.WorkloadFacts(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// controllerAlive asks as the webhook does. A Lease that looks old beside a ready pod may only mean
// that the clocks differ, so it then waits for a renewal, which comes every two seconds.
func (s *survey) controllerAlive(ctx context.Context) (bool, error) {
	var leadership kube.Leadership
	for giveUp := time.Now().Add(5 * time.Second); ; time.Sleep(time.Second / 2) {
		err := leadership.Read(ctx, s.client, s.settings.ReleaseNamespace)
		if apierrors.IsForbidden(err) {
			return s.controllerReady, nil
		}
		if err != nil || leadership.Alive() || !s.controllerReady || time.Now().After(giveUp) {
			return leadership.Alive(), err
		}
	}
}

// factsWithNodes adds the nodes for a pod or template that may ask for tolerations. Most clusters have none that does.
func (s *survey) factsWithNodes(ctx context.Context, p *place, annotations map[string]string) (facts inject.Facts, err error) {
	asks := annotations[v1alpha1.AnnotationTolerations]+p.Namespace.Annotations[v1alpha1.AnnotationTolerations] != ""
	if asks && !s.nodesRead {
		s.nodesRead = true
		s.nodes, _, err = kube.ListNodes(func(paging metav1.ListOptions) (*corev1.NodeList, error) {
			page := &corev1.NodeList{}
			return page, s.client.List(ctx, page, client.Limit(paging.Limit), client.Continue(paging.Continue))
		})
	}
	facts = p.Facts
	facts.Nodes = s.nodes
	return facts, s.warnIfForbidden(err, "the nodes' taints")
}
