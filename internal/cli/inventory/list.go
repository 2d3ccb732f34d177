package inventory

import (
	"cmp"
	"context"
	"math/big"
	"math/bits"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// soon is how close to its end a CA stands out.
const soon = 30 * 24 * time.Hour

// List is what inventory -o json prints, so fields may only be added.
type List struct {
	// CAs has each one beyond today's public roots. Those of bundles and teams come first, and in each group the first to expire.
	CAs    []CA `json:"cas"`
	Unseen `json:",inline"`
}

// CA is one row of a List.
type CA struct {
	// Subject is empty and NotAfter nil if the certificate is no longer in the cluster.
	Subject  string       `json:"subject"`
	SHA256   string       `json:"sha256"`
	NotAfter *metav1.Time `json:"notAfter,omitempty"`
	// Expiry is "expired", "soon" or empty.
	Expiry string `json:"expiry,omitempty"`
	// From has entries such as bundle/NAME, team/NAMESPACE, image/REFERENCE and node.
	From      []string `json:"from"`
	Workloads int      `json:"workloads"`
	Nodes     int      `json:"nodes"`
}

// tally is a row while it is being counted.
type tally struct {
	from sets.Set[string]
	// workloads has a bit for each, by its number.
	workloads big.Int
	nodes     sets.Set[string]
}

// ListCAs counts who trusts each CA that is no public root.
func ListCAs(ctx context.Context, c client.Client, options survey.Options, now time.Time) (*List, error) {
	p, err := newCensus(ctx, c, options)
	if err != nil {
		return nil, err
	}
	p.Wanted = func(ca *holders.CA) bool { return !ca.IsPublic }
	tallies := map[inventory.ID]*tally{}
	tallyOf := func(id inventory.ID) *tally {
		if tallies[id] == nil {
			tallies[id] = &tally{from: sets.New[string](), nodes: sets.New[string]()}
		}
		return tallies[id]
	}
	numbers := map[holder]int{}
	// The pods of a workload are listed together, and most have the same stores as the one before.
	var latest holder
	counted := map[holder][]holders.Store{}
	err = p.each(ctx, func(h holder, stores []holders.Store) {
		workload, own := holder{Kind: h.Kind, Namespace: h.Namespace, Name: h.Name}, "image/"+h.Image
		if workload != latest {
			latest, counted = workload, map[holder][]holders.Store{}
		}
		if slices.EqualFunc(counted[h], stores, func(a, b holders.Store) bool { return a.From == b.From && slices.Equal(a.CAs, b.CAs) }) {
			return
		}
		counted[h] = stores
		if _, known := numbers[workload]; !known {
			numbers[workload] = len(numbers)
		}
		for _, store := range stores {
			for _, id := range store.CAs {
				if t := tallyOf(id); h.Container != "" {
					t.from.Insert(cmp.Or(store.From, own))
					t.workloads.SetBit(&t.workloads, numbers[workload], 1)
				} else if h.Kind == "Node" {
					t.nodes.Insert(h.Name)
				} else {
					t.from.Insert(store.From)
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	// A bundle's CA has a row even if no pod has it yet.
	described, forNodes := map[inventory.ID]v1alpha1.CAStatus{}, sets.New[inventory.ID]()
	for _, bundle := range p.scan.Bundles {
		n := p.scan.Namespaces[options.Namespace]
		for _, ca := range bundle.Status.CAs {
			if id := inventory.IDOf(ca.SHA256); !p.CA(id).IsPublic && (n == nil || slices.Contains(n.Delivery.Bundles, bundle.Name)) {
				tallyOf(id).from.Insert("bundle/" + bundle.Name)
				if described[id] = ca; bundle.Spec.Nodes != nil {
					forNodes.Insert(id)
				}
			}
		}
	}
	list := &List{CAs: []CA{}, Unseen: p.unseen()}
	for id, t := range tallies {
		if len(t.nodes) > 0 && !forNodes.Has(id) {
			t.from.Insert("node")
		}
		list.CAs = append(list.CAs, t.row(p.CA(id), described[id], now))
	}
	// An image brings dozens of former public roots, which would bury the CAs that the cluster's users have added.
	rank := func(ca CA) int {
		if slices.ContainsFunc(ca.From, func(origin string) bool { return !strings.HasPrefix(origin, "image/") && origin != "node" }) {
			return 0
		}
		return 1
	}
	slices.SortFunc(list.CAs, func(a, b CA) int {
		return cmp.Or(rank(a)-rank(b), ptr.Deref(a.NotAfter, metav1.Time{}).Compare(ptr.Deref(b.NotAfter, metav1.Time{}).Time), cmp.Compare(a.SHA256, b.SHA256))
	})
	return list, nil
}

// row describes the CA by its certificate, or else by what a bundle's status says of it.
func (t *tally) row(ca *holders.CA, listed v1alpha1.CAStatus, now time.Time) CA {
	row := CA{Subject: cmp.Or(ca.Subject, listed.Subject), SHA256: cmp.Or(listed.SHA256, ca.SHA256), Nodes: len(t.nodes)}
	for _, origin := range sets.List(t.from) {
		row.From = append(row.From, cli.Printable(origin))
	}
	for _, word := range t.workloads.Bits() {
		row.Workloads += bits.OnesCount(uint(word))
	}
	if ca.Certificate != nil {
		listed.NotAfter = metav1.NewTime(ca.Certificate.NotAfter)
	}
	if end := listed.NotAfter; !end.IsZero() {
		if row.NotAfter = &end; end.Time.Before(now) {
			row.Expiry = "expired"
		} else if end.Time.Before(now.Add(soon)) {
			row.Expiry = "soon"
		}
	}
	return row
}
