package holders

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// AgentReports names, in Gaps.Forbidden, what a user cannot see who may not read NodeTrusts or the inventory.
const AgentReports = "the stores of images and nodes"

// ownStores is a CAInventory with only the wanted CAs.
type ownStores struct {
	stores []Store
	// unread says, for each store that the agent could not read, which and why.
	unread     []string
	incomplete string
}

// ReadInventory lists the whole inventory, which is faster for a whole cluster than asking for each object.
func (f *Finder) ReadInventory(ctx context.Context) error {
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
	return f.Gaps.IgnoreForbidden(err, AgentReports)
}

func (f *Finder) learnStored(object *v1alpha1.CACertificate) {
	if inventory.IsGenuineCertificate(object) {
		f.Learn(certs.Survey(object.Spec.DER, nil))
	}
}

func (f *Finder) fetchCertificate(ctx context.Context, id inventory.ID) error {
	if known := f.known[id]; known != nil && known.Certificate != nil || f.NodeTrusts == nil {
		return nil
	}
	object, err := kube.Find[v1alpha1.CACertificate](ctx, f.scan.Client, "", id.String())
	if object != nil {
		f.learnStored(object)
	}
	return f.Gaps.IgnoreForbidden(err, AgentReports)
}

// addInventory passes over an object whose name is not its checksum, so that what names it counts as not seen.
func (f *Finder) addInventory(object *v1alpha1.CAInventory) {
	if !inventory.IsGenuine(object) {
		return
	}
	own := &ownStores{incomplete: object.Spec.Incomplete}
	for _, store := range inventory.StoresOf(object.Spec, f.wants) {
		path := cli.Printable(store.Path)
		own.stores = appendStore(own.stores, Store{Path: path, State: Trusts, CAs: store.Holds, Merged: store.Merged})
		own.stores = appendStore(own.stores, Store{Path: path, State: UntilRestart, CAs: store.HeldUntilRestart})
		if store.Unread != "" {
			own.unread = append(own.unread, store.Path+": "+store.Unread)
		}
	}
	f.inventories[object.Name] = own
}

// ownStoresNamed returns nil if there is no such inventory yet.
func (f *Finder) ownStoresNamed(ctx context.Context, name string) (*ownStores, error) {
	if f.inventories[name] != nil || !kube.MayBeAName(name) || slices.Contains(f.Gaps.Forbidden, AgentReports) {
		return f.inventories[name], nil
	}
	object, err := kube.Find[v1alpha1.CAInventory](ctx, f.scan.Client, "", name)
	if object == nil {
		return nil, f.Gaps.IgnoreForbidden(err, AgentReports)
	}
	for _, id := range inventory.CAsOf(object.Spec) {
		if err := f.fetchCertificate(ctx, id); err != nil {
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

// OfNode returns a node's own stores. Of a node whose agent is dead, it returns what that last reported.
func (f *Finder) OfNode(ctx context.Context, name string) ([]Store, error) {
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
