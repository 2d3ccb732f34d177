package holders

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trustloom/trustloom/internal/cli"
)

// Gaps is what a Finder could not see.
type Gaps struct {
	// Forbidden names what the user may not read.
	Forbidden []string
	// Unreported is true if an agent has not read all that it should have, so that a search is no proof.
	Unreported bool
	byCause    map[string]*Gap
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
	if g.byCause == nil {
		g.byCause = map[string]*Gap{}
	}
	gap := cmp.Or(g.byCause[what], &Gap{What: what})
	if g.byCause[what], gap.Count = gap, gap.Count+1; len(gap.Examples) < mostExamples {
		gap.Examples = append(gap.Examples, cli.Printable(example))
	}
}

// List returns the gaps, sorted by their cause.
func (g *Gaps) List() []Gap {
	list := []Gap{}
	for _, what := range slices.Sorted(maps.Keys(g.byCause)) {
		list = append(list, *g.byCause[what])
	}
	return list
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
