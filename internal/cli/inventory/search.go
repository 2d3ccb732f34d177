package inventory

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/holders"
	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/policy/inventory"
)

// Search is what inventory --ca -o json prints, so fields may only be added.
type Search struct {
	// CAs are those that were asked for. One that the cluster has no trace of has only its fingerprint.
	CAs []certs.Identity `json:"cas"`
	// Issued has the certificates that they have issued, and that some of the Holders have in their place.
	Issued       []certs.Identity `json:"issued,omitempty"`
	Holders      []Holder         `json:"holders"`
	holders.Gaps `json:",inline"`
	// Proven is false if something that should have been seen was not, so that finding no holder proves nothing.
	Proven bool `json:"proven"`

	// isPublic is true if one of the CAs is a public root.
	isPublic bool
	// holdsIssued is true if a store has one of Issued now.
	holdsIssued bool
}

// Holder is a workload's container, a node or an output that trusts a CA.
type Holder struct {
	holders.Holder `json:",inline"`
	// Pods counts the workload's pods in which this container does.
	Pods  int           `json:"pods,omitempty"`
	State holders.State `json:"state"`
	// SHA256 differs from the one that was asked for if the certificate only has the same key, or is one of Issued.
	// It is empty if it is not known which CAs the container had.
	SHA256 string   `json:"sha256,omitempty"`
	Stores []string `json:"stores"`
}

// Wanted has the CAs to search for.
type Wanted struct {
	list certs.Distrust
	// certificates is empty if only a fingerprint was given.
	certificates []certs.Certificate
}

// ReadWanted takes a fingerprint, or the name of a certificate file.
func ReadWanted(console cli.Console, given string) (*Wanted, error) {
	fingerprint, notAFingerprint := certs.ParseFingerprint(given)
	if notAFingerprint == nil {
		return &Wanted{list: certs.Distrust{{SHA256: fingerprint}}}, nil
	}
	if _, err := os.Stat(given); given != "-" && errors.Is(err, fs.ErrNotExist) {
		return nil, cli.Usagef("--ca is %q, and there is no such file; nor is it a fingerprint: %v", given, notAFingerprint)
	}
	// A file that cannot be read must not end with the status 1, which says that the CA was found.
	name, data, err := console.Read(given)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	found, err := certs.ReadAll(name, data)
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	return &Wanted{certs.DistrustOf(found...), found}, nil
}

// FindHolders returns all that trust one of these CAs, another certificate with its key, or one that it has issued.
func FindHolders(ctx context.Context, c client.Client, options survey.Options, given *Wanted) (*Search, error) {
	finder, _, err := survey.OpenFinder(ctx, c, options)
	if err != nil {
		return nil, err
	}
	finder.Learn(given.certificates)
	search, wanted := &Search{Holders: []Holder{}}, given.list
	for _, asked := range wanted {
		known, err := finder.LookUp(ctx, inventory.IDOf(asked.SHA256))
		if err != nil {
			return nil, err
		} else if known != nil {
			wanted, search.isPublic = wanted.Identify(known.Identity), search.isPublic || known.IsPublic
		}
	}
	finder.Wanted = func(ca *holders.CA) bool { return finder.StandsFor(ca, wanted) }

	type key struct {
		holders.Holder
		state          holders.State
		sha256, stores string
	}
	rows := map[key]int{}
	err = finder.Each(ctx, func(h holders.Holder, stores []holders.Store) {
		for _, row := range rowsOf(finder, h, stores) {
			k := key{h, row.State, row.SHA256, strings.Join(row.Stores, "\n")}
			if _, known := rows[k]; !known {
				rows[k], search.Holders = len(search.Holders), append(search.Holders, row)
			}
			if h.Container != "" {
				search.Holders[rows[k]].Pods++
			}
		}
	})
	var issued certs.Distrust
	for _, h := range search.Holders {
		if ca := finder.CA(inventory.IDOf(h.SHA256)); ca.Certificate != nil && !ca.IsCoveredBy(wanted) {
			issued = append(issued, ca.Identity)
			search.holdsIssued = search.holdsIssued || h.State == holders.Trusts
		}
	}
	search.Issued = issued.With(nil)
	search.CAs, search.Gaps = wanted, finder.Gaps
	search.Proven = len(finder.Gaps.Forbidden) == 0 && !finder.Gaps.Unreported
	return search, err
}

// rowsOf groups one holder's stores by their state and their certificate.
func rowsOf(finder *holders.Finder, h holders.Holder, stores []holders.Store) (rows []Holder) {
	h.Image = cli.Printable(h.Image)
	add := func(store holders.Store, fingerprint string) {
		i := slices.IndexFunc(rows, func(row Holder) bool { return row.State == store.State && row.SHA256 == fingerprint })
		if i < 0 {
			i, rows = len(rows), append(rows, Holder{Holder: h, State: store.State, SHA256: fingerprint})
		}
		if path := cli.Printable(store.Path); !slices.Contains(rows[i].Stores, path) {
			rows[i].Stores = append(rows[i].Stores, path)
		}
	}
	for _, store := range stores {
		if store.State == holders.MayUntilRestart {
			add(store, "")
		}
		for _, id := range store.CAs {
			add(store, finder.CA(id).SHA256)
		}
	}
	return rows
}
