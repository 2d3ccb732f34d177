package holders

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trustloom/trustloom/internal/cli"
)

// Gaps is what a Finder could not see. Its JSON is part of what inventory prints, so fields may only be added.
type Gaps struct {
	// NotSeen is sorted by cause.
	NotSeen []Gap `json:"notSeen"`
	// Forbidden names what the user may not read.
	Forbidden []string `json:"forbidden"`
	// Unreported is true if an agent has not read all that it should have, so that a search is no proof.
	Unreported bool `json:"-"`
}

// Gap is a number of things that were not seen for one cause.
type Gap struct {
	What  string `json:"what"`
	Count int    `json:"count"`
	// Examples names the first few.
	Examples []string `json:"examples"`
}

func (g *Gaps) add(what, example string) {
	const mostExamples = 10
	byCause := func(gap Gap, what string) int { return cmp.Compare(gap.What, what) }
	i, found := slices.BinarySearchFunc(g.NotSeen, what, byCause)
	if !found {
		g.NotSeen = slices.Insert(g.NotSeen, i, Gap{What: what})
	}
	gap := &g.NotSeen[i]
	if gap.Count++; gap.Count <= mostExamples {
		gap.Examples = append(gap.Examples, cli.Printable(example))
	}
}

// IgnoreForbidden notes a lack of permission, and returns any other error.
func (g *Gaps) IgnoreForbidden(err error, what string) error {
	switch {
	case err == nil:
	case !apierrors.IsForbidden(err):
		return fmt.Errorf("reading %s: %w", what, err)
	case !slices.Contains(g.Forbidden, what):
		g.Forbidden = append(g.Forbidden, what)
	}
	return nil
}
