//go:build linux

// Command demo starts an API server, installs trustloom, and shows each thing that it does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/controlplane"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

type demo struct {
	*controlplane.ControlPlane
	corp *testca.CA
}

func main() {
	stay := flag.Bool("stay", false, "keep the cluster up until Ctrl-C")
	flag.Parse()
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *stay)
	release()
	if err != nil {
		fmt.Fprintf(os.Stderr, "demo: %v\nThe logs are in .build/logs/demo.\n", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, stay bool) (err error) {
	fmt.Println("Building trustloom, and starting etcd and kube-apiserver...")
	d := demo{corp: testca.New("Example Corp Root")}
	if d.ControlPlane, err = controlplane.Start("demo"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Stop()) }()

	fmt.Println("Installing the chart with a new CA, Example Corp Root...")
	if err := d.Install(ctx, kubetest.DefaultTargets, "--set-literal=ca="+string(d.corp.CertPEM), "--set=approver.signerNames={"+signerName+"}"); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{d.showTrust, d.showToleration, d.showRefusedProfile, d.showRefusedSigningFile, d.showSignedRequest} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if !stay {
		fmt.Println("\nTo try kubectl on this cluster, run: make demo STAY=1")
		return nil
	}
	fmt.Printf("\nThe cluster stays up until Ctrl-C. It has no kubelet, so pods do not run. In another terminal:\n\n"+
		"  export KUBECONFIG=%s PATH=%s:$PATH\n  kubectl get pod shop -o yaml\n  kubectl get trustloom\n", d.Kubeconfig, os.Getenv("KUBEBUILDER_ASSETS"))
	<-ctx.Done()
	return nil
}
