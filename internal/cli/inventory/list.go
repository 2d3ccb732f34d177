// Package inventory is the verb that lists which CAs a cluster trusts, and who trusts one of them.
package inventory

import (
	"cmp"
	"context"
	"math/big"
	"math/bits"
	"slices"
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
	CAs          []CA `json:"cas"`
	holders.Gaps `json:",inline"`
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
	// listed is what a bundle's status says of the CA. forNodes is true if such a bundle is for nodes too.
	listed   v1alpha1.CAStatus
	forNodes bool
	// isDelivered is false if only images and nodes have the CA, in their own stores.
	isDelivered bool
}

// ListCAs counts who trusts each CA that is no public root.
func ListCAs(ctx context.Context, c client.Client, options survey.Options, now time.Time) (*List, error) {
	finder, scan, err := survey.OpenFinder(ctx, c, options)
	if err != nil {
		return nil, err
	}
	finder.Wanted = func(ca *holders.CA) bool { return !ca.IsPublic }
	tallies := map[inventory.ID]*tally{}
	tallyOf := func(id inventory.ID) *tally {
		if tallies[id] == nil {
			tallies[id] = &tally{from: sets.New[string](), nodes: sets.New[string]()}
		}
		return tallies[id]
	}
	numbers := map[holders.Holder]int{}
	// The pods of a workload are listed together, and most have the same stores as the one before.
	var latest holders.Holder
	counted := map[holders.Holder][]holders.Store{}
	err = finder.Each(ctx, func(h holders.Holder, stores []holders.Store) {
		workload, own := holders.Holder{Kind: h.Kind, Namespace: h.Namespace, Name: h.Name}, "image/"+h.Image
		if workload != latest {
			latest, counted = workload, map[holders.Holder][]holders.Store{}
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
				t := tallyOf(id)
				t.isDelivered = t.isDelivered || store.From != ""
				if h.Container != "" {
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
	for _, bundle := range scan.Bundles {
		n := scan.Namespaces[options.Namespace]
		for _, ca := range bundle.Status.CAs {
			if id := inventory.IDOf(ca.SHA256); !finder.CA(id).IsPublic && (n == nil || slices.Contains(n.Delivery.Bundles, bundle.Name)) {
				t := tallyOf(id)
				t.from.Insert("bundle/" + bundle.Name)
				t.listed, t.isDelivered = ca, true
				t.forNodes = t.forNodes || bundle.Spec.Nodes != nil
			}
		}
	}
	// An image brings dozens of former public roots, which would bury the CAs that the cluster's users have added.
	byDelivered := map[bool][]CA{}
	for id, t := range tallies {
		byDelivered[t.isDelivered] = append(byDelivered[t.isDelivered], t.row(finder.CA(id), now))
	}
	list := &List{CAs: []CA{}, Gaps: finder.Gaps}
	for _, rows := range [][]CA{byDelivered[true], byDelivered[false]} {
		slices.SortFunc(rows, func(a, b CA) int {
			endOfA, endOfB := ptr.Deref(a.NotAfter, metav1.Time{}), ptr.Deref(b.NotAfter, metav1.Time{})
			return cmp.Or(endOfA.Compare(endOfB.Time), cmp.Compare(a.SHA256, b.SHA256))
		})
		list.CAs = append(list.CAs, rows...)
	}
	return list, nil
}

// row describes the CA by its certificate, or else by what a bundle's status says of it.
func (t *tally) row(ca *holders.CA, now time.Time) CA {
	row := CA{Subject: cmp.Or(ca.Subject, t.listed.Subject), SHA256: cmp.Or(t.listed.SHA256, ca.SHA256), Nodes: len(t.nodes)}
	if len(t.nodes) > 0 && !t.forNodes {
		t.from.Insert("node")
	}
	for _, origin := range sets.List(t.from) {
		row.From = append(row.From, cli.Printable(origin))
	}
	for _, word := range t.workloads.Bits() {
		row.Workloads += bits.OnesCount(uint(word))
	}
	end := t.listed.NotAfter
	if ca.Certificate != nil {
		end = metav1.NewTime(ca.Certificate.NotAfter)
	}
	if !end.IsZero() {
		if row.NotAfter = &end; end.Time.Before(now) {
			row.Expiry = "expired"
		} else if end.Time.Before(now.Add(soon)) {
			row.Expiry = "soon"
		}
	}
	return row
}
