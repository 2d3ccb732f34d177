// Package rollout says which pods and DaemonSets lack the current CAs, which workloads a restart would fix, and rolls one.
// The controller and the command line both use it, so they cannot disagree.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Source supplies the facts that the controller has in caches, and that the command line must ask the API server for.
type Source interface {
	// ConfigMaps lists the metadata of trustloom-ca in one namespace or, if that is empty, in all.
	ConfigMaps(ctx context.Context, namespace string) (*metav1.PartialObjectMetadataList, error)
	// Nodes returns nil if they are not known.
	Nodes(context.Context) (*nodes.Snapshot, error)
	// NodeTrusts returns the node agents' reports by node, or nil if they are not known.
	NodeTrusts(context.Context) (map[string]*v1alpha1.NodeTrust, error)
	// IgnoreForbidden returns nil if the scan may go on although reading these objects gave err.
	IgnoreForbidden(err error, objects string) error
}

// Scanner makes one pass over a cluster, or over one namespace.
// Unless it is Interactive, it lists each kind once, so the number of its list calls does not depend on the number of namespaces.
type Scanner struct {
	Client   client.Client
	Source   Source
	Settings policy.Settings
	// Namespace limits the scan, unless it is empty.
	Namespace string
	// Interactive has it spend memory and calls to save time, since a person is waiting.
	Interactive bool

	// Namespaces is filled by ReadNamespaces. The pods of a namespace that is deleted from it are not scanned.
	Namespaces map[string]*Namespace
	// Bundles and Served are filled by ReadBundles. Served is nil if the cluster has no ClusterTrustBundles.
	Bundles []v1alpha1.TrustBundle
	Served  *kube.ClusterTrustBundles
	// NodeTrusts is filled by ReadNodeTrusts. It is nil if they are not known.
	NodeTrusts map[string]*v1alpha1.NodeTrust

	catalog trust.Catalog
	judge   drift.Judge
	// lastOwner saves a call for each pod, since the pods of one owner are listed together.
	lastOwner client.Object
}

// Namespace is what the state of a namespace's pods depends on.
type Namespace struct {
	inject.Facts
	ConfigMap trust.VolumeState
	// State is NotApplicable if the namespace is not meant to have any CAs. Why explains a state that is behind.
	State trust.State
	Why   string
}

// Behind reports whether the namespace lacks a bundle's revision.
func (n *Namespace) Behind() bool { return n.State > trust.Current }

// ReadNamespaces is the first step of a scan. It reads none of trustloom's own kinds, so it works after an uninstall.
func (s *Scanner) ReadNamespaces(ctx context.Context) error {
	namespaces := kube.MetadataList("Namespace")
	if s.Namespace != "" {
		namespaces.Items = []metav1.PartialObjectMetadata{*kube.Metadata("Namespace")}
		if err := s.Client.Get(ctx, client.ObjectKey{Name: s.Namespace}, &namespaces.Items[0]); err != nil {
			return err
		}
	} else if err := s.Client.List(ctx, namespaces); err != nil {
		return fmt.Errorf("listing namespaces: %w", err)
	}
	s.Namespaces = map[string]*Namespace{}
	for _, namespace := range namespaces.Items {
		s.Namespaces[namespace.Name] = &Namespace{Facts: inject.Facts{Settings: s.Settings, Namespace: namespace.ObjectMeta}}
	}
	configMaps, err := s.Source.ConfigMaps(ctx, s.Namespace)
	for _, configMap := range configMaps.Items {
		if namespace := s.Namespaces[configMap.Namespace]; namespace != nil {
			namespace.ConfigMap = store.VolumeState(&configMap)
		}
	}
	return err
}

// ReadBundles works out which bundles each namespace should have, and whether it has them.
// It assumes that the controller is running.
func (s *Scanner) ReadBundles(ctx context.Context) (err error) {
	var bundles v1alpha1.TrustBundleList
	if s.Served, err = kube.ServedClusterTrustBundles(s.Client.RESTMapper()); err != nil {
		return err
	}
	projections, err := store.Projections(ctx, s.Client, s.Served)
	if !s.Settings.Project {
		err = s.Source.IgnoreForbidden(err, "the ClusterTrustBundles")
	}
	if err := errors.Join(err, s.Client.List(ctx, &bundles)); err != nil {
		return err
	}
	return s.planNamespaces(ctx, bundles.Items, projections)
}

// UseView is ReadBundles for a tenant, who may not read bundles.
func (s *Scanner) UseView(ctx context.Context, view *trust.View) (err error) {
	if s.Served, err = kube.ServedClusterTrustBundles(s.Client.RESTMapper()); err != nil {
		return err
	}
	return s.planNamespaces(ctx, view.Bundles, view.Projections)
}

func (s *Scanner) planNamespaces(ctx context.Context, bundles []v1alpha1.TrustBundle, projections trust.Projections) error {
	// A team's own CAs matter here only because they rule out a projection.
	teams := kube.MetadataList("ConfigMap")
	if s.Settings.TeamCAs && (s.Settings.Project || len(projections) > 0) {
		named := client.MatchingFields{metav1.ObjectNameField: v1alpha1.TeamConfigMapName}
		if err := s.Client.List(ctx, teams, client.InNamespace(s.Namespace), named); err != nil {
			return err
		}
	}
	s.judge = drift.Judge{}
	hasTeamCAs := map[string]bool{}
	for _, team := range teams.Items {
		hasTeamCAs[team.Namespace] = true
	}
	s.Bundles, s.catalog = bundles, trust.NewCatalog(bundles, projections, s.Settings)
	for name, n := range s.Namespaces {
		plan := s.catalog.Plan(trust.Namespace{Meta: n.Namespace, ConfigMap: n.ConfigMap, HasTeamCAs: hasTeamCAs[name]})
		n.Delivery = &inject.Delivery{Plan: plan, ControllerAlive: true}
		if plan.Served && !hasNoBundle(&plan) {
			n.State, n.Why = plan.Lag()
		}
	}
	return nil
}

// hasNoBundle is true for a namespace that names no bundle, in an install that has no default one.
// Such an install may be there for other purposes, so this is no problem.
func hasNoBundle(plan *trust.Plan) bool {
	if plan.ConfigMap.ByController || plan.Meta.Annotations[v1alpha1.AnnotationBundles] != "" || len(plan.Bundles) != 1 {
		return false
	}
	return !plan.Catalog.Bundle(plan.Bundles[0]).Exists()
}

// Projections describes the controller's ClusterTrustBundles, once the bundles have been read.
func (s *Scanner) Projections() trust.Projections { return s.catalog.Projections }

// Delivering reports whether a change is on its way to the namespace. A restart now would come too early.
func (s *Scanner) Delivering(n *Namespace) bool {
	return n.State == trust.Pending || slices.ContainsFunc(s.Bundles, func(bundle v1alpha1.TrustBundle) bool {
		return slices.Contains(n.Delivery.Bundles, bundle.Name) && Unobserved(&bundle)
	})
}

// Unobserved reports whether the controller has yet to read a bundle's latest spec.
func Unobserved(bundle *v1alpha1.TrustBundle) bool {
	return meta.FindStatusCondition(bundle.Status.Conditions, "Ready") == nil || bundle.Status.ObservedGeneration != bundle.Generation
}

// ReadNodeTrusts reads the node agents' reports on containers with the target image.
func (s *Scanner) ReadNodeTrusts(ctx context.Context) (err error) {
	s.NodeTrusts = map[string]*v1alpha1.NodeTrust{}
	if s.Settings.MergeImages {
		s.NodeTrusts, err = s.Source.NodeTrusts(ctx)
	}
	return err
}
