package holders

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// agentReports names, in Gaps.Forbidden, what a user cannot see who may not read NodeTrusts or the inventory.
const agentReports = "the stores of images and nodes"

// ownStores is a CAInventory with only the wanted CAs.
type ownStores struct {
	stores []Store
	// unread says, for each store that the agent could not read, which and why.
	unread     []string
	incomplete string
}

// ListNodeTrusts returns the agents' reports by node.
func ListNodeTrusts(ctx context.Context, c client.Reader) (map[string]*v1alpha1.NodeTrust, error) {
	reports, names := map[string]*v1alpha1.NodeTrust{}, map[string]string{}
	err := kube.Each(ctx, c, &v1alpha1.NodeTrustList{}, func(report *v1alpha1.NodeTrust) error {
		// Decoding leaves spare room in the list, and a copy of an inventory's name for each container.
		report.Status.Containers = slices.Clone(report.Status.Containers)
		for i := range report.Status.Containers {
			name := &report.Status.Containers[i].Inventory
			*name = cmp.Or(names[*name], *name)
			names[*name] = *name
		}
		reports[report.Name] = report
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reports, nil
}

// ReadNodeTrusts sets NodeTrusts, for a caller that has not read them already.
func (f *Finder) ReadNodeTrusts(ctx context.Context) (err error) {
	f.NodeTrusts, err = ListNodeTrusts(ctx, f.scan.Client)
	return f.Gaps.IgnoreForbidden(err, agentReports)
}

// ReadInventory lists the whole inventory, which is faster for a whole cluster than asking for each object.
// It does nothing for one namespace.
func (f *Finder) ReadInventory(ctx context.Context) error {
	if f.scan.Namespace != "" {
		return nil
	}
	err := kube.Each(ctx, f.scan.Client, &v1alpha1.CACertificateList{}, func(object *v1alpha1.CACertificate) error {
		f.learnStored(object)
		return nil
	})
	if err == nil {
		err = kube.Each(ctx, f.scan.Client, &v1alpha1.CAInventoryList{}, func(object *v1alpha1.CAInventory) error {
			f.addInventory(object)
			return nil
		})
	}
	return f.Gaps.IgnoreForbidden(err, agentReports)
}

func (f *Finder) learnStored(object *v1alpha1.CACertificate) {
	if inventory.IsGenuineCertificate(object) {
		f.Learn(certs.Survey(object.Spec.DER, nil))
	}
}

// LookUp returns nil if the cluster has no trace of that certificate.
func (f *Finder) LookUp(ctx context.Context, id inventory.ID) (*CA, error) {
	if known := f.known[id]; known != nil && known.Certificate != nil || f.NodeTrusts == nil {
		return known, nil
	}
	object, err := kube.Find[v1alpha1.CACertificate](ctx, f.scan.Client, "", id.String())
	if object != nil {
		f.learnStored(object)
	}
	return f.known[id], f.Gaps.IgnoreForbidden(err, agentReports)
}

// addInventory passes over an object whose name is not its checksum, so that what names it counts as not seen.
func (f *Finder) addInventory(object *v1alpha1.CAInventory) {
	if !inventory.IsGenuine(object) {
		return
	}
	own := &ownStores{incomplete: object.Spec.Incomplete}
	for _, store := range inventory.StoresOf(object.Spec, f.wants) {
		path := cli.Printable(store.Path)
		own.stores = append(own.stores, Store{Path: path, State: Trusts, CAs: store.Holds, Merged: store.Merged})
		own.stores = append(own.stores, Store{Path: path, State: UntilRestart, CAs: store.HeldUntilRestart})
		if store.Unread != "" {
			own.unread = append(own.unread, store.Path+": "+store.Unread)
		}
	}
	own.stores = slices.DeleteFunc(own.stores, func(store Store) bool { return len(store.CAs) == 0 })
	f.inventories[object.Name] = own
}

// ownStoresNamed returns nil if there is no such inventory yet.
func (f *Finder) ownStoresNamed(ctx context.Context, name string) (*ownStores, error) {
	if f.inventories[name] != nil || !kube.MayBeAName(name) || slices.Contains(f.Gaps.Forbidden, agentReports) {
		return f.inventories[name], nil
	}
	object, err := kube.Find[v1alpha1.CAInventory](ctx, f.scan.Client, "", name)
	if object == nil {
		return nil, f.Gaps.IgnoreForbidden(err, agentReports)
	}
	for _, id := range inventory.CAsOf(object.Spec) {
		if _, err := f.LookUp(ctx, id); err != nil {
			return nil, err
		}
	}
	f.addInventory(object)
	return f.inventories[name], nil
}

func (f *Finder) noteUnread(own *ownStores, holder string) {
	f.Gaps.Unreported = f.Gaps.Unreported || len(own.unread) > 0 || own.incomplete != ""
	for _, store := range own.unread {
		f.Gaps.add("stores that the agent could not read", holder+", "+store)
	}
	if own.incomplete != "" {
		f.Gaps.add("containers or nodes that the agent read only in part", holder+": "+own.incomplete)
	}
}

// hasLiveAgent is false for a nil report.
func hasLiveAgent(report *v1alpha1.NodeTrust) bool {
	return report != nil && !meta.IsStatusConditionPresentAndEqual(report.Status.Conditions, "Ready", metav1.ConditionUnknown)
}

// EachNode visits each node with its own stores. It visits none for one namespace, or without the agents' reports.
func (f *Finder) EachNode(ctx context.Context, visit func(node metav1.Object, stores []Store)) error {
	if f.scan.Namespace != "" || f.NodeTrusts == nil {
		return nil
	}
	return kube.Each(ctx, f.scan.Client, kube.MetadataList("Node"), func(node *metav1.PartialObjectMetadata) error {
		stores, err := f.ofNode(ctx, node.Name)
		visit(node, stores)
		return err
	})
}

// ofNode returns a node's own stores. Of a node whose agent is dead, it returns what that last reported.
func (f *Finder) ofNode(ctx context.Context, name string) ([]Store, error) {
	report := f.NodeTrusts[name]
	if !hasLiveAgent(report) {
		f.Gaps.add("nodes without a running agent", name)
	}
	if report == nil {
		return nil, nil
	}
	f.Gaps.Unreported = f.Gaps.Unreported || !hasLiveAgent(report)
	own, err := f.ownStoresNamed(ctx, report.Status.Inventory)
	if own == nil {
		// An agent on Windows names no inventory.
		f.Gaps.Unreported = f.Gaps.Unreported || report.Status.Inventory != ""
		f.Gaps.add("nodes whose agent has not reported their stores", name)
		return nil, err
	}
	f.noteUnread(own, "node "+name)
	return own.stores, nil
}
