// Package holders finds out which containers, nodes and outputs trust which CAs.
// It joins what trustloom delivers with what the node agents have read. The verbs inventory, status and explain use it.
package holders

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// CA is a certificate that something trusts.
type CA struct {
	// Identity has only the start of the fingerprint if no more is known.
	certs.Identity
	// Certificate is nil if it is no longer, or not yet, to be found in the cluster.
	Certificate *certs.Certificate
	IsPublic    bool

	// issuer is what issuerOf has returned, if issuerSought is set.
	issuer       *CA
	issuerSought bool
	// issuerHash is all that is known of the issuer of one that has left a volume.
	issuerHash string
}

// State says in which way a store counts.
type State string

// The states.
const (
	// Trusts is for a store that has the CA now.
	Trusts State = "trusts"
	// UntilRestart is for one that had it while a program that still runs may have read it.
	UntilRestart State = "untilRestart"
	// MayUntilRestart is for one that has lost CAs since then, when it is not known which.
	MayUntilRestart State = "mayUntilRestart"
)

// Store is a place that has, or had, some of the wanted CAs.
type Store struct {
	Path  string
	State State
	CAs   []inventory.ID
	// From says where the CAs come from, as in bundle/NAME. It is empty for an image's or a node's own store.
	From string
	// Merged is true for an image's store that also has the pod's own CAs.
	Merged bool
}

// Holder is a container of a workload, a namespace, an output or a node. Its JSON is part of what inventory prints.
type Holder struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Container string `json:"container,omitempty"`
	Image     string `json:"image,omitempty"`
}

// Finder makes one pass over a cluster, or over one namespace.
type Finder struct {
	// Wanted picks the CAs to look for. It must not change once a holder has been asked for.
	Wanted func(*CA) bool
	// NodeTrusts are the agents' reports, by node. It is nil if the user may not read them.
	NodeTrusts map[string]*v1alpha1.NodeTrust
	// Gaps collects what could not be seen.
	Gaps Gaps

	scan  *rollout.Scanner
	known map[inventory.ID]*CA
	// volumes holds each namespace's trustloom-ca, and parts each of the controller's ClusterTrustBundles.
	volumes, parts map[string]*volume
	// mountedIn has the namespaces in which a pod was seen to mount one of them.
	mountedIn   sets.Set[string]
	inventories map[string]*ownStores
}

// NewFinder reads the CAs that trustloom delivers. The scanner must have read the namespaces and the bundles.
func NewFinder(ctx context.Context, scan *rollout.Scanner) (*Finder, error) {
	f := &Finder{scan: scan, mountedIn: sets.New[string](), known: map[inventory.ID]*CA{}, inventories: map[string]*ownStores{}}
	f.Gaps = Gaps{NotSeen: []Gap{}, Forbidden: []string{}}
	for _, id := range f.Learn(certs.MozillaRoots()) {
		f.known[id].IsPublic = true
	}
	for _, bundle := range scan.Bundles {
		for _, listed := range bundle.Status.Distrusted {
			f.learnName(certs.Identity(listed))
		}
	}
	return f, errors.Join(f.readVolumes(ctx), f.readParts(ctx))
}

// Learn makes whole certificates known, so that their keys and signatures count.
func (f *Finder) Learn(certificates []certs.Certificate) (ids []inventory.ID) {
	for _, certificate := range certificates {
		id := f.learnName(certificate.Identity())
		if ca := f.known[id]; ca.Certificate == nil {
			ca.Identity, ca.Certificate = certificate.Identity(), &certificate
		}
		ids = append(ids, id)
	}
	return ids
}

func (f *Finder) learnName(name certs.Identity) inventory.ID {
	id := inventory.IDOf(name.SHA256)
	if known := f.known[id]; known == nil {
		f.known[id] = &CA{Identity: name}
	}
	return id
}

// CA returns what is known of one that a Store names.
func (f *Finder) CA(id inventory.ID) *CA {
	return f.known[f.learnName(certs.Identity{SHA256: id.String()})]
}

// IsCoveredBy is Distrust.Covers for a CA of which only the start of the fingerprint may be known.
func (ca *CA) IsCoveredBy(list certs.Distrust) bool {
	return list.Covers(ca.Identity) || slices.ContainsFunc(list, func(listed certs.Identity) bool {
		return inventory.IDOf(listed.SHA256) == inventory.IDOf(ca.SHA256)
	})
}

func (f *Finder) wants(id inventory.ID) bool { return f.Wanted(f.CA(id)) }

// Each visits every store that has a wanted CA: those of pods, of namespaces that have no pod yet,
// of outputs and of nodes.
func (f *Finder) Each(ctx context.Context, visit func(Holder, []Store)) error {
	if err := f.ReadInventory(ctx); err != nil {
		return err
	}
	if err := f.eachContainer(ctx, visit); err != nil {
		return fmt.Errorf("reading the pods: %w", err)
	}
	for _, namespace := range slices.Sorted(maps.Keys(f.scan.Namespaces)) {
		visit(Holder{Kind: "Namespace", Name: namespace}, f.ofNewPods(namespace))
	}
	if err := f.EachOutput(ctx, func(output Holder, _ string, held Store) { visit(output, []Store{held}) }); err != nil {
		return err
	}
	return f.Gaps.IgnoreForbidden(f.EachNode(ctx, func(node metav1.Object, stores []Store) {
		visit(Holder{Kind: "Node", Name: node.GetName()}, stores)
	}), "the nodes")
}
