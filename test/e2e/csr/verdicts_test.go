//go:build e2e

package csr

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// trial is a request and what must come of it. One with neither refusal nor wait is issued.
type trial struct {
	name    string
	request testcsr.Request
	// refusal is the reason for the denial, and words are from its message.
	refusal, words string
	// wait is the reason of the Event with which it stays pending.
	wait string
}

func trials(t *testing.T) []trial {
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	kubetest.Must(t, err)
	strong, err := rsa.GenerateKey(rand.Reader, 2048)
	kubetest.Must(t, err)
	_, edwards, err := ed25519.GenerateKey(rand.Reader)
	kubetest.Must(t, err)
	serving, worker, web := testcsr.Serving, testcsr.Serving("worker", "worker.example.com", "10.1.0.1"), testcsr.Workload(shopSigner, "shop", "web.shop.svc")
	alice := testcsr.Request{Signer: peopleSigner, User: "alice", CommonName: "alice"}.Using("client auth")
	corporate := web.WithAttribute(6, "DE").WithAttribute(8, "Bavaria").WithAttribute(7, "Munich").WithAttribute(11, "Shop")
	return []trial{
		{name: "a node's own addresses", request: worker},
		{name: "IP only", request: serving("worker", "10.1.0.1")},
		{name: "other spellings", request: serving("worker", "WORKER.example.com", "2001:db8::1")},
		{name: "RSA with key encipherment", request: worker.WithKey(strong).Using("digital signature", "key encipherment", "server auth")},
		{name: "the API server's node", request: serving(node.Name, node.Name, node.Address)},
		{name: "a joining node", request: testcsr.Bootstrap("newcomer")},
		{name: "a renewal", request: testcsr.Renewal("worker")},
		{name: "a workload", request: web.WithKey(edwards).Lasting(3600)},

		{name: "a young control-plane node", request: serving("control", "10.1.0.3")},
		{name: "a shared address", request: serving("edge-2", "edge-2.example.com", "203.0.113.9")},
		{name: "a loopback name that is listed in full", request: serving("edge-2", "localhost")},
		{name: "an account's own name", request: testcsr.Workload(shopSigner, "shop", "default.shop.example.com")},
		{name: "a corporate subject", request: corporate},
		{name: "a person who sets expirationSeconds", request: alice.Lasting(3600)},

		{name: "a node not yet registered", request: serving("ghost", "10.1.0.9"), wait: "NodeNotSeen"},
		{name: "a node with no addresses yet", request: serving("bare", "10.1.0.8"), wait: "NodeNotInitialized"},
		{name: "a join that RBAC does not grant", request: testcsr.Bootstrap("newcomer").By("mallory"), wait: "NotAuthorized"},

		{"a foreign name", serving("worker", "bank.example.com"), "ForeignAddress", "bank.example.com", ""},
		{"an older node's address", serving("liar", "10.1.0.1"), "AddressHeld", `older node "worker"`, ""},
		{"a control-plane node's address", serving("worker", "10.1.0.3"), "AddressHeld", `control-plane node "control"`, ""},
		{"an address shared in another pool", serving("liar", "203.0.113.9"), "AddressHeld", "allow.sharedAddresses", ""},
		{"localhost", serving("liar", "localhost"), "ReservedAddress", "localhost", ""},
		{"a loopback address", serving("liar", "127.0.0.1"), "ReservedAddress", "127.0.0.1", ""},
		{"another Service's name", serving("liar", "metrics-server.kube-system.svc"), "ReservedAddress", "metrics-server", ""},
		{"another node's name in the pool", serving("edge-2", "edge-3.example.com"), "NameNotAllowed", "$(NODE)", ""},
		{"a node that no policy selects", serving("stray", "10.1.0.4"), "NoMatchingPolicy", "node stray", ""},
		{"another account's name", testcsr.Workload(shopSigner, "shop", "web.shop.example.com"), "NameNotAllowed", "$(SERVICEACCOUNT)", ""},
		{"a subject within a common name", web.Named("admin,O=admins,CN=x.shop.svc"), "NameNotAllowed", "matches no comma", ""},
		{"another country", web.WithAttribute(6, "FR"), "BadSubject", "allow.countries", ""},
		{"a person with no expirationSeconds", alice, "DurationTooLong", "set spec.expirationSeconds to 3600", ""},
		{"no extended usage", alice.Using("digital signature").Lasting(600), "AnyPurpose", "good for any purpose", ""},
		{"too much", testcsr.Workload(shopSigner, "shop", slices.Repeat([]string{"web.shop.svc"}, 5000)...), "TooLarge", "64 KiB", ""},
		{"the Service's IP", serving("liar", "10.96.0.1"), "APIServerAddress", "10.96.0.1", ""},
		{"the Service's name", serving("liar", "kubernetes.default.svc"), "APIServerAddress", "kubernetes.default.svc", ""},
		{"someone else's request", worker.By("mallory"), "WrongRequester", "mallory", ""},
		{"client auth too", worker.Using("digital signature", "server auth", "client auth"), "UsageNotAllowed", "client auth", ""},
		{"a CA", worker.AsCA(), "CARequested", "powers of a CA", ""},
		{"a weak key", worker.WithKey(weak), "BadKey", "RSA 1024", ""},
		{"a hidden SAN", worker.WithRegisteredID(), "BadName", "registeredID", ""},
		{"two common names", worker.WithAttribute(3, "admin", "system:node:worker"), "BadSubject", "2 common names", ""},
		{"an admin group", testcsr.Bootstrap("newcomer").Named("system:node:newcomer", "system:nodes", "kubeadm:cluster-admins"), "BadSubject", "kubeadm:cluster-admins", ""},
		{"a Ready node's name", testcsr.Bootstrap("worker"), "NodeIsReady", "which is Ready", ""},
		{"another namespace's name", testcsr.Workload(shopSigner, "shop", "web.bank.svc"), "NameNotAllowed", "web.bank.svc", ""},
		{"a stranger", testcsr.Workload(shopSigner, "bank", "web.bank.svc"), "NoMatchingPolicy", "system:serviceaccount:bank:default", ""},
		{"system:masters", web.Named("", "system:masters"), "BadSubject", "listed in full", ""},
		{"a CA by annotation", web.Annotated("experimental.cert-manager.io/request-is-ca", "true"), "CARequested", "powers of a CA", ""},
		{"too long a life", web.Lasting(90000), "DurationTooLong", "25h", ""},
	}
}

func runTrials(t *testing.T, webhookUp bool) {
	all := trials(t)
	for _, trial := range all {
		t.Run(trial.name, func(t *testing.T) {
			csr, err := csrtest.Try(t, cluster.API, trial.request)
			if trial.refusal != "" && webhookUp {
				kubetest.Refused(t, err, "csrs.trustloom.dev", trial.words)
				awaitNodeEvent(t, trial, "trustloom-webhook")
				return
			}
			kubetest.Must(t, err)
			switch {
			case trial.refusal != "":
				csrtest.AwaitFate(t, cluster.API, csr, "Denied:"+trial.refusal)
				kubetest.Must(t, kubetest.Contains(csr.Status.Conditions[0].Message, trial.words))
				csrtest.AwaitEvent(t, cluster.API, csr.Name, "Denied")
				awaitNodeEvent(t, trial, "trustloom-approver")
			case trial.wait != "":
				csrtest.AwaitEvent(t, cluster.API, csr.Name, trial.wait)
				csrtest.AwaitFate(t, cluster.API, csr, "Pending")
			case trial.request.Signer == peopleSigner:
				// Nothing in this cluster signs for people.
				csrtest.AwaitFate(t, cluster.API, csr, "Approved")
			default:
				if csrtest.Issued(t, cluster.API, csr, cluster.CA).IsCA {
					t.Error("the certificate is a CA")
				}
			}
		})
	}
	t.Logf("%d requests", len(all))
}

// awaitNodeEvent waits until a role has put a kubelet's refusal on its Node.
func awaitNodeEvent(t *testing.T, refused trial, role string) {
	t.Helper()
	name, byNode := strings.CutPrefix(refused.request.User, "system:node:")
	if !byNode {
		return
	}
	kubetest.Eventually(t, func() error {
		var events corev1.EventList
		about := client.MatchingFields{"involvedObject.kind": "Node", "involvedObject.name": name, "reason": refused.refusal, "reportingComponent": role}
		if err := cluster.List(t.Context(), &events, about); err != nil || len(events.Items) > 0 {
			return err
		}
		return fmt.Errorf("node %s has no Event %s from %s", name, refused.refusal, role)
	})
}

// addPools gives kubelet-serving a policy for the pool edge, and one for the nodes that are in no pool.
func addPools(t *testing.T) {
	const pool = "node-restriction.kubernetes.io/pool"
	edge := csrtest.Policy("edge", "signerName: "+servingSigner, "nodeSelector: {matchLabels: {"+pool+": edge}}",
		`allow: {dnsNames: ["$(NODE).example.com", localhost], sharedAddresses: [203.0.113.9]}`)
	kubetest.Must(t, kubetest.Contains(cluster.ApplyYAML(t, edge), "selects none of the existing nodes", "will be refused"))
	cluster.ApplyYAML(t, csrtest.Policy("others", "signerName: "+servingSigner, "maxDuration: 1h", "nodeSelector: {matchExpressions: [{key: "+pool+", operator: DoesNotExist}]}"))
	csrtest.AddNode(t, cluster.API, "edge-1", "203.0.113.9")
	csrtest.AddNode(t, cluster.API, "edge-2", "203.0.113.9", "edge-2.example.com", "edge-3.example.com", "localhost")
	csrtest.AddNode(t, cluster.API, "stray", "10.1.0.4")
	cluster.Kubectl(t, "label", "node", "edge-1", "edge-2", pool+"=edge")
	cluster.Kubectl(t, "label", "node", "stray", pool+"=forgotten")
}

func verdictsWithWebhookUp(t *testing.T) {
	cluster.ApplyYAML(t, csrtest.Policy("shop", "signerName: "+shopSigner, `requesters: {groups: ["system:serviceaccounts:shop"]}`, "maxDuration: 24h",
		`allow: {commonNames: ["*.shop.svc"], dnsNames: ["*.$(NAMESPACE).svc", "$(SERVICEACCOUNT).$(NAMESPACE).example.com"], organizations: ["*"],`+
			`countries: [DE], provinces: [Bavaria], localities: [Munich], organizationalUnits: [Shop], usages: [digital signature, server auth]}`))
	people := func(usages string) string {
		return csrtest.Policy("people", "signerName: "+peopleSigner, "requesters: {users: [alice]}", "maxDuration: 1h", "allow: {commonNames: [alice], usages: ["+usages+"]}")
	}
	kubetest.Refused(t, cluster.Try(people("digital signature"), "kubectl", "apply", "-f", "-").Err, "good for any purpose")
	cluster.ApplyYAML(t, people("digital signature, client auth"))
	addPools(t)
	csrtest.AddNode(t, cluster.API, "worker", "worker.example.com.", "10.1.0.1", "2001:DB8:0::1", "10.1.0.3")
	csrtest.AddNode(t, cluster.API, "bare")
	time.Sleep(time.Second) // Creation times are in whole seconds.
	csrtest.AddNode(t, cluster.API, "liar", "10.1.0.1", "10.96.0.1", "kubernetes.default.svc", "203.0.113.9", "localhost", "127.0.0.1", "metrics-server.kube-system.svc")
	csrtest.AddNode(t, cluster.API, "control", "10.1.0.3")
	cluster.Kubectl(t, "label", "node", "control", "node-role.kubernetes.io/control-plane=")
	runTrials(t, true)
}

func scale(t *testing.T, role string, replicas int) {
	t.Helper()
	deployment := "deployment/trustloom-" + role
	cluster.Kubectl(t, "scale", deployment, "--namespace", kubetest.Release, fmt.Sprint("--replicas=", replicas))
	if replicas == 0 {
		cluster.AwaitNoPods(t, kubetest.Release, client.MatchingLabels{"app.kubernetes.io/component": role})
	}
}

func verdictsWithWebhookDown(t *testing.T) {
	scale(t, "webhook", 0)
	runTrials(t, false)
	kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "describe", "node", "stray"), "NoMatchingPolicy"))

	// With nobody watching, a person approves one bad request and leaves another.
	scale(t, "approver", 0)
	bad := testcsr.Serving("worker", "bank.example.com")
	approved, left := csrtest.Submit(t, cluster.API, bad), csrtest.Submit(t, cluster.API, bad)
	kubetest.Must(t, csrtest.Approve(cluster.API, approved))

	scale(t, "webhook", 1)
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(csrtest.As(t, cluster.API, bad.User, bad.Groups...).Create(t.Context(), bad.Object(), client.DryRunAll)), "bank.example.com")
	})
	kubetest.Refused(t, csrtest.Approve(cluster.API, left), "csrs.trustloom.dev", "bank.example.com")

	scale(t, "approver", 1)
	csrtest.AwaitFate(t, cluster.API, approved, "Approved Failed:ForeignAddress")
	csrtest.AwaitFate(t, cluster.API, left, "Denied:ForeignAddress")
}

func webhookHasNoPower(t *testing.T) {
	ctx := t.Context()
	account := func(role string) client.Client {
		return csrtest.As(t, cluster.API, "system:serviceaccount:"+kubetest.Release+":trustloom-"+role)
	}
	webhook, approver, key := account("webhook"), account("approver"), client.ObjectKey{Namespace: kubetest.Release, Name: "cluster-ca"}
	kubetest.Must(t, approver.Get(ctx, key, &corev1.Secret{}))

	approve := func(as client.Client, csr csrtest.CSR) error {
		csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue}}
		return as.SubResource("approval").Update(ctx, &csr)
	}
	sign := func(as client.Client, csr csrtest.CSR) error {
		csr.Status.Certificate = cluster.CA.CertPEM
		return as.Status().Update(ctx, &csr)
	}
	ours := *csrtest.Submit(t, cluster.API, testcsr.Bootstrap("unclaimed").By("mallory"))
	others := *csrtest.Submit(t, cluster.API, testcsr.Workload("example.com/other", "shop", "web"))
	for action, err := range map[string]error{
		"webhook gets the key":          webhook.Get(ctx, key, &corev1.Secret{}),
		"webhook lists it by name":      webhook.List(ctx, &corev1.SecretList{}, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}),
		"webhook lists its own Secrets": webhook.List(ctx, &corev1.SecretList{}, client.InNamespace(key.Namespace)),
		"webhook approves":              approve(webhook, ours),
		"webhook signs":                 sign(webhook, ours),
		"approver lists other Secrets":  approver.List(ctx, &corev1.SecretList{}, client.InNamespace("kube-system")),
		"approver approves for others":  approve(approver, others),
		"approver signs for others":     sign(approver, others),
	} {
		if !apierrors.IsForbidden(err) {
			t.Errorf("%s: got %v, want Forbidden", action, err)
		}
	}
}
