package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/containerd/nri/pkg/api"

	"github.com/trustloom/trustloom/certs"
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

func TestAnEmptiedVariableIsNoSignOfAnAbsentAgent(t *testing.T) {
	for env, want := range map[string]bool{
		"SSL_CERT_FILE=/own": true, "SSL_CERT_FILE=/own NODE_EXTRA_CA_CERTS=": false, "NODE_EXTRA_CA_CERTS=": true,
	} {
		if got := lacksVariables(&api.PodSandbox{}, &api.Container{Env: strings.Fields(env)}); got != want {
			t.Errorf("with %s, lacksVariables is %t", env, got)
		}
	}
}
