//go:build linux

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/process"
)

// systemBundle is where a Debian image has its CAs.
const systemBundle = "/etc/ssl/certs/ca-certificates.crt"

// showTrust runs a plain Go client with an image's store: as it was built, and once the agent's code has merged it.
func (d demo) showTrust(ctx context.Context) error {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "registry.example/shop:1"}}},
	}
	if err := d.Create(ctx, pod); err != nil {
		return err
	}
	if pod.Annotations[v1alpha1.AnnotationInjected] != policy.TargetImage {
		return errors.New("the pod was not given the target image")
	}
	var files corev1.ConfigMap
	if err := d.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Spec.Volumes[0].ConfigMap.Name}, &files); err != nil {
		return err
	}
	fmt.Printf("\nA pod with no volumes was stored with ConfigMap %s at %s, from which the node agent merges.\n",
		files.Name, pod.Spec.Containers[0].VolumeMounts[0].MountPath)

	image, err := os.MkdirTemp("", "trustloom-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(image) }()
	vendor, probe := testca.New("Example Vendor Root"), filepath.Join(image, "client")
	if err := errors.Join(
		os.MkdirAll(image+filepath.Dir(systemBundle), 0o755), os.WriteFile(image+systemBundle, vendor.CertPEM, 0o644),
		process.Run("", "go", "build", "-o", probe, process.InRepo("test", "e2e", "probe")).Err,
	); err != nil {
		return err
	}

	fmt.Println("A folder stands in for its image, which has Example Vendor Root built in. A TLS client there calls two servers.")
	call := func(ca *testca.CA) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "trusted") }))
		server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{ca.Server("127.0.0.1").TLS()}}, log.New(io.Discard, "", 0)
		server.StartTLS()
		defer server.Close()
		// Without root there is no chroot, so these two show the client the image's store in place of this machine's.
		result := process.Run("", "env", "SSL_CERT_FILE="+image+systemBundle, "SSL_CERT_DIR="+image+filepath.Dir(systemBundle), probe, "get", server.URL)
		if strings.Contains(result.Stderr, "unknown authority") {
			return "unknown authority"
		}
		return result.Stdout + result.Stderr
	}
	show := func(when, wantOfCorp string) error {
		ofCorp, ofVendor := call(d.corp), call(vendor)
		fmt.Printf("  %-17s Example Corp Root: %-19s Example Vendor Root: %s\n", when, ofCorp, ofVendor)
		if ofCorp != wantOfCorp || ofVendor != "trusted" {
			return errors.New("the client should gain the one CA, and keep the other")
		}
		return nil
	}
	defer fmt.Println()
	return errors.Join(show("As it was built:", "unknown authority"), mergeInto(ctx, image, files.Data), show("After the merge:", "trusted"))
}

// mergeInto does to a folder what the node agent does to a container. files are those of the pod's volume.
func mergeInto(ctx context.Context, image string, files map[string]string) error {
	base, err := os.Open("/")
	if err != nil {
		return err
	}
	defer base.Close()
	root, err := rootfs.Open(ctx, base, image)
	if err != nil {
		return err
	}
	defer root.Close()
	own, ownErr := parser.Unconfined(ctx, parser.Request{IsBundle: true, Content: []byte(files[v1alpha1.KeyPrivate])})
	all, allErr := parser.Unconfined(ctx, parser.Request{IsBundle: true, Content: []byte(files[v1alpha1.KeyAll])})
	if err := errors.Join(ownErr, allErr); err != nil {
		return err
	}
	visit := merge.Merge{Ledger: &merge.Ledger{Since: time.Now()}, Root: root, Parse: parser.Unconfined, Save: func() error { return nil }}
	merge.NewPlaces(visit.Ledger, root, nil).AddKnown(merge.Named{})
	return visit.Apply(ctx, merge.CAs{Own: own.Bundle, All: all.Bundle}, time.Now().Add(time.Minute))
}
