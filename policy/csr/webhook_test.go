package csr_test

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
)

func TestOnlyTheChartsTwoRequestsAreForTheWebhook(t *testing.T) {
	const host, byCA, selfSigned = "trustloom-webhook.ours.svc", `"issuerRef": {"name": "trustloom-webhook-ca"}`, `"isCA": true, "issuerRef": {"name": "trustloom-self-signed"}`
	serving, ca := testcsr.Request{SANs: []string{host}}, testcsr.Request{CommonName: "trustloom webhook CA"}.AsCA()
	for name, c := range map[string]struct {
		namespace, spec string
		request         testcsr.Request
		want            bool
	}{
		"the serving certificate": {"ours", byCA, serving, true},
		"its CA":                  {"ours", selfSigned, ca, true},
		"another namespace":       {"shop", byCA, serving, false},
		"another issuer":          {"ours", `"issuerRef": {"name": "corp"}`, serving, false},
		"a ClusterIssuer":         {"ours", `"issuerRef": {"kind": "ClusterIssuer", "name": "ours.trustloom-webhook-ca"}`, serving, false},
		"a further name":          {"ours", byCA, testcsr.Request{SANs: []string{host, "bank.example.com"}}, false},
		"an address":              {"ours", byCA, testcsr.Request{SANs: []string{host, "10.0.0.1"}}, false},
		"a hidden name":           {"ours", byCA, serving.WithRegisteredID(), false},
		"a subject":               {"ours", byCA, serving.Named("", "system:masters"), false},
		"a client's usage":        {"ours", `"usages": ["client auth"], ` + byCA, serving, false},
		"a CA by the spec":        {"ours", `"isCA": true, ` + byCA, serving, false},
		"a CA by extension":       {"ours", byCA, serving.AsCA(), false},
		"another CA":              {"ours", selfSigned, ca.Named("corp root"), false},
	} {
		object := fmt.Sprintf(`{"metadata": {"namespace": %q}, "spec": {"request": %q, %s}}`, c.namespace, base64.StdEncoding.EncodeToString(c.request.PEM()), c.spec)
		if got := certManagerRequest(t, object).IsForWebhook("ours"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
