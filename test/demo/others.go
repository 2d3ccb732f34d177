//go:build linux

package main

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

const signerName = "example.com/internal"

func (d demo) applyExample(name string) error {
	return d.Try("", "kubectl", "apply", "-f", process.InRepo("docs", "examples", name, "manifests.yaml")).Err
}

func (d demo) showToleration(ctx context.Context) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "gpu1", Labels: map[string]string{"pool": "gpu"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule}}},
	}
	if err := errors.Join(d.Create(ctx, node), d.applyExample("gpu-pool")); err != nil {
		return err
	}
	stored := d.Try("", "kubectl", "get", "daemonset/exporter", "-n=gpu-monitoring", "-o=jsonpath={range .spec.template.spec.tolerations[*]}{.key}={.value}:{.effect}{end}")
	if stored.Stdout == "" {
		return errors.Join(errors.New("the DaemonSet got no toleration"), stored.Err)
	}
	fmt.Println("A DaemonSet for a tainted pool tolerates:", stored.Stdout)
	return nil
}

// showRefusal prints the webhook's own words, without kubectl's and the API server's around them.
func showRefusal(what string, err error) error {
	_, words, refused := strings.Cut(fmt.Sprint(err), "denied the request: ")
	if !refused {
		return errors.Join(fmt.Errorf("%s was not refused", what), err)
	}
	fmt.Printf("%s is refused: %s\n", what, strings.TrimSpace(words))
	return nil
}

func (d demo) showRefusedProfile(context.Context) error {
	const profile = `{apiVersion: trustloom.dev/v1alpha1, kind: TLSProfile, metadata: {name: edge},
  spec: {type: Custom, custom: {minTLSVersion: VersionTLS12, ciphers: [ECDHE-RSA-AES128-GCM-SHA265]}}}`
	return showRefusal("A TLS profile with a typo", d.Try(profile, "kubectl", "create", "-f", "-").Err)
}

func (d demo) showRefusedSigningFile(ctx context.Context) error {
	two := slices.Concat(d.corp.CertPEM, testca.New("Another Root").CertPEM)
	return showRefusal("A signing file with two CAs", d.Create(ctx, csrtest.SigningSecret("internal-ca", two, d.corp.KeyPEM)))
}

func (d demo) showSignedRequest(ctx context.Context) error {
	request := testcsr.Workload(signerName, "shop", "web.shop.svc")
	config := rest.CopyConfig(d.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: request.User, Groups: request.Groups}
	workload, err := client.New(config, client.Options{Scheme: d.Scheme(), Mapper: d.RESTMapper()})
	if err := errors.Join(err, d.Create(ctx, csrtest.SigningSecret("internal-ca", d.corp.CertPEM, d.corp.KeyPEM)), d.applyExample("internal-ca")); err != nil {
		return err
	}
	csr := request.Object()
	// The new role and policy take a moment to reach the API server and the webhook.
	if err := kubetest.Await(func() error { return workload.Create(ctx, csr) }); err != nil {
		return err
	}
	return kubetest.Await(func() error {
		err := d.Get(ctx, client.ObjectKeyFromObject(csr), csr)
		block, _ := pem.Decode(csr.Status.Certificate)
		if block == nil {
			return errors.Join(errors.New("the request was not signed"), err)
		}
		issued, err := x509.ParseCertificate(block.Bytes)
		if err == nil {
			fmt.Printf("A workload's request is approved and signed: %s, by %s\n", issued.DNSNames[0], issued.Issuer)
		}
		return err
	})
}
