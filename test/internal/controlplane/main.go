package controlplane

import (
	"errors"
	"fmt"
	"os"
	"testing"
)

// Options change how Main starts a package's control plane.
type Options struct {
	// Name is that of the folder in .build/logs.
	Name string
	// APIServerFlags are NAME=VALUE.
	APIServerFlags []string
	// Prepare, if set, runs before the tests, once the control plane is up.
	Prepare func() error
}

// Main is the TestMain of a package whose tests share a control plane. It sets *cluster before they run.
func Main(m *testing.M, cluster **ControlPlane, options Options) {
	code, err := runTests(m, cluster, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M, cluster **ControlPlane, options Options) (code int, err error) {
	if *cluster, err = Start(options.Name, options.APIServerFlags...); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, (*cluster).Stop()) }()
	if options.Prepare != nil {
		if err := options.Prepare(); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}
