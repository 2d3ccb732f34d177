package containers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy/inventory"
)

func TestNodeDropsItsCompiledRootsOnlyWhenOneIsDistrusted(t *testing.T) {
	roots := certs.PublicRoots()
	others, public := string(certs.NewBundle(roots[1:]).PEM()), certs.DistrustOf(roots[0]).Header()
	const usual, switched = "/etc/trustloom/private.crt ", "/etc/trustloom/ca-certificates.crt "
	for name, test := range map[string]struct{ file, env, want string }{
		"nothing is distrusted":         {others, "", usual},
		"a private CA is":               {"# distrusted: 00 00\n" + others, "", usual},
		"a public root is":              {public + others, "", switched + "--use-openssl-ca"},
		"with options of its own":       {public + others, "NODE_OPTIONS=--trace-warnings", switched + "--trace-warnings --use-openssl-ca"},
		"it asks for the compiled ones": {public + others, "NODE_OPTIONS=--use-bundled-ca", usual},
		"the file has no public roots":  {public, "", usual},
		"it names a file of its own":    {public + others, "NODE_EXTRA_CA_CERTS=/own.crt", " "},
	} {
		set := map[string]string{}
		for _, variable := range variablesFor(nil, &api.Container{Env: []string{test.env}}, []byte(test.file)) {
			set[variable.GetKey()] = variable.GetValue()
		}
		if got := set[nodeVariable] + " " + set[nodeOptions]; got != test.want {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestNodeKeepsTheRootsThatItsCommandLineAsksFor(t *testing.T) {
	roots := certs.PublicRoots()
	file := certs.DistrustOf(roots[0]).Header() + string(roots[1].PEM())
	if variables := variablesFor(nil, &api.Container{Args: []string{"sh", "-c", "node --use-bundled-ca app.js"}}, []byte(file)); strings.Contains(fmt.Sprint(variables), nodeOptions) {
		t.Errorf("it gets %v", variables)
	}
}

func TestANamespaceCannotFillTheInventory(t *testing.T) {
	budget, now := &inventoryBudget{}, time.Now()
	withOwnCAs := func(n int) *inventory.Inventory {
		var survey inventory.Survey
		for i := range 200 {
			survey.AddCertificate(fmt.Append(make([]byte, 2000), n, " ", i))
		}
		return survey.Encode()
	}
	stored := 0
	for stored < 100 && budget.take("shop", withOwnCAs(stored), now) {
		stored++
	}
	if stored < 2 || stored > 10 || !budget.take("shop", withOwnCAs(0), now) || !budget.take("shop", withOwnCAs(stored), now.Add(25*time.Hour)) {
		t.Errorf("%d inventories of 400 KB were stored, or a known one or the next day's was not", stored)
	}
}

func TestAnEmptiedVariableIsNoSignOfAnAbsentAgent(t *testing.T) {
	for env, want := range map[string]bool{
		"SSL_CERT_FILE=/own": true, "SSL_CERT_FILE=/own NODE_EXTRA_CA_CERTS=": false, "NODE_EXTRA_CA_CERTS=": true,
	} {
		if got := lacksVariables(&api.PodSandbox{}, &api.Container{Env: strings.Fields(env)}); got != want {
			t.Errorf("with %s, lacksVariables is %t", env, got)
		}
	}
}
