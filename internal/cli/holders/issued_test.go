package holders

import (
	"testing"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/inventory"
)

func TestWhatAListedCAHasIssuedStandsForIt(t *testing.T) {
	stolen, successor, other := testca.New("corp"), testca.New("corp"), testca.New("other")
	list := certs.DistrustOf(certs.Survey(stolen.DER, nil)...)
	for name, test := range map[string]struct {
		held []byte
		// inCluster has the other certificates that the finder has seen.
		inCluster []*testca.CA
		want      bool
	}{
		"the CA itself":                         {held: stolen.DER, want: true},
		"its server":                            {stolen.Server("web").DER, []*testca.CA{stolen, successor}, true},
		"its intermediate, once it has left":    {held: testca.New("issuing", testca.IssuedBy(stolen)).DER, want: true},
		"a successor with its name":             {held: successor.DER},
		"that successor's server":               {held: successor.Server("web").DER, inCluster: []*testca.CA{successor}},
		"the server of an unknown namesake":     {held: successor.Server("web").DER, inCluster: []*testca.CA{stolen}},
		"another root that it has cross-signed": {held: testca.New("other", testca.WithKey(other.Key), testca.IssuedBy(stolen)).DER, inCluster: []*testca.CA{stolen, other}},
		"another CA's server":                   {held: other.Server("web").DER},
	} {
		f := &Finder{known: map[inventory.ID]*CA{}}
		for _, ca := range test.inCluster {
			f.Learn(certs.Survey(ca.DER, nil))
		}
		if got := f.StandsFor(f.CA(f.Learn(certs.Survey(test.held, nil))[0]), list); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
