package delivery

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

func TestAnOutputLosesWhatAnotherBundleDistrustsInItsNamespace(t *testing.T) {
	gateway, security, kept := newGroup(), newGroup(), testca.New("kept")
	reached, beyondReach := cluster.NewNamespace(t), cluster.NewNamespace(t)
	cluster.Kubectl(t, "label", "namespace", reached, beyondReach, gateway.name+"=member")
	cluster.Kubectl(t, "label", "namespace", reached, security.name+"=member")
	kubetest.Must(t, gateway.try(t, fmt.Sprintf("sources: [{inline: $CA}, {inline: %q}]", kept.CertPEM), "outputs: [{configMap: "+outputName+", namespaceSelector: $GROUP}]"))
	expect := func(namespace string, hasStolen bool) {
		t.Helper()
		kubetest.Eventually(t, func() error {
			var output corev1.ConfigMap
			err := cluster.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: outputName}, &output)
			if file := output.Data["ca.crt"]; strings.Contains(file, string(gateway.ca.CertPEM)) != hasStolen || !strings.Contains(file, string(kept.CertPEM)) {
				return errors.Join(err, fmt.Errorf("the output in %s is %q", namespace, file))
			}
			return nil
		})
	}
	expect(reached, true)
	stolen := kubetest.WriteFile(t, "stolen.pem", gateway.ca.CertPEM)
	holders := func() process.Result {
		return cluster.Try("", cluster.Binary, "inventory", "--namespace", reached, "--ca", stolen)
	}
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(holders().Stdout, "ConfigMap", reached+"/"+outputName, "ca.crt")
	})

	kubetest.Must(t, security.try(t, "namespaceSelector: $GROUP", fmt.Sprintf("distrust: [{inline: %q}]", gateway.ca.CertPEM)))
	expect(reached, false)
	expect(beyondReach, true)
	cluster.AwaitStatus(t, gateway.name, delivered, `"outputs":{"current":2,"pending":0,"failed":0}`)
	kubetest.Must(t, holders().Err)

	kubetest.Must(t, security.try(t, "namespaceSelector: $GROUP"))
	expect(reached, true)
}
