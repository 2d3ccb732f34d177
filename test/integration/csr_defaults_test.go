package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/csrtest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// awaitRefusal waits until the webhook refuses a request, since its caches may not have the newest objects yet.
func (s csrSuite) awaitRefusal(t *testing.T, request testcsr.Request, parts ...string) (refusal string) {
	t.Helper()
	requester := csrtest.As(t, s.API, request.User, request.Groups...)
	kubetest.Eventually(t, func() error {
		refusal = fmt.Sprint(requester.Create(t.Context(), request.Object(), client.DryRunAll))
		return kubetest.Contains(refusal, parts...)
	})
	return refusal
}

func (s csrSuite) kubeletsWithNoPolicy(t *testing.T) {
	s.Kubectl(t, "create", "service", "clusterip", "web", "--tcp=443")
	clusterIP := s.Kubectl(t, "get", "service", "web", "-o=jsonpath={.spec.clusterIP}")
	own := []string{"web", "web.corp.example", "10.2.0.1", "ip-10-2-0-1.ec2.internal"}
	csrtest.AddNode(t, s.API, "web", append(own, "web.default", clusterIP, "login.corp.example")...)
	csrtest.AwaitFate(t, s.API, csrtest.Submit(t, s.API, testcsr.Serving("web", own...)), "Approved")
	bad := map[string]testcsr.Request{
		"ReservedAddress": testcsr.Serving("web", "web.default", clusterIP),
		"NameNotAllowed":  testcsr.Serving("web", "login.corp.example"),
		"NodeIsReady":     testcsr.Bootstrap("web"),
	}
	s.awaitRefusal(t, bad["ReservedAddress"], `"web.default"`, clusterIP, "a Service's name or cluster IP")
	s.awaitRefusal(t, bad["NodeIsReady"], "which is Ready")
	_, suggested, _ := strings.Cut(s.awaitRefusal(t, bad["NameNotAllowed"], "neither the name nor"), "allows it: ")
	s.withoutRole(t, "webhook", func() {
		for code, request := range bad {
			csrtest.AwaitFate(t, s.API, csrtest.Submit(t, s.API, request), "Denied:"+code)
		}
	})

	s.ApplyYAML(t, csrtest.Policy("suggested", suggested[1:strings.LastIndex(suggested, "}")]))
	s.ApplyYAML(t, csrtest.Policy("rejoin", "signerName: kubernetes.io/kube-apiserver-client-kubelet", "protectReadyNodes: false"))
	csrtest.AwaitFate(t, s.API, csrtest.Submit(t, s.API, bad["NameNotAllowed"]), "Approved")
	csrtest.AwaitFate(t, s.API, csrtest.Submit(t, s.API, bad["NodeIsReady"]), "Approved")
	s.Kubectl(t, "delete", "csrpolicy", "suggested", "rejoin")
}

func (s csrSuite) unsafePolicies(t *testing.T) {
	const serving = "signerName: kubernetes.io/kubelet-serving"
	apply := func(manifest string) error { return s.Try(manifest, "kubectl", "apply", "-f", "-").Err }
	daily := csrtest.Policy("daily", serving, "maxDuration: 24h")
	loose := csrtest.Policy("loose", serving, "maxDuration: 24h", "nodeSelector: {matchLabels: {pool: loose}}", `allow: {dnsNames: ["*.corp.example"]}`)
	anyPurpose := csrtest.Policy("any", "signerName: example.com/any", "requesters: {users: [alice]}", "allow: {commonNames: [alice], usages: [digital signature]}")
	kubetest.Refused(t, apply(daily), "nothing holds kubelets", "--cluster-signing-duration")
	kubetest.Refused(t, apply(loose), "a node can set for itself", "node-restriction.kubernetes.io/")
	kubetest.Refused(t, apply(anyPurpose), "good for any purpose", "usages: [digital signature, key encipherment, server auth]")
	kubetest.Must(t, s.Create(t.Context(), csrtest.Signer("kubelets", "kubernetes.io/kubelet-serving", "none")))
	s.ApplyYAML(t, daily, "--dry-run=server")
	s.Kubectl(t, "delete", "signer", "kubelets")

	// A release that took these policies is played by a registration that passes over them.
	const selector = `{"webhooks": [{"name": "csrpolicies.trustloom.dev", "objectSelector": {"matchLabels": %s}}]}`
	s.Kubectl(t, "patch", "validatingwebhookconfiguration", "trustloom", "-p", fmt.Sprintf(selector, `{"never": "set"}`))
	kubetest.Eventually(t, func() error { return apply(loose + "---\n" + anyPurpose) })
	s.Kubectl(t, "patch", "validatingwebhookconfiguration", "trustloom", "-p", fmt.Sprintf(selector, "null"))

	csrtest.AddNode(t, s.API, "mover", "10.2.0.2", "mover.corp.example", "mail.corp.example")
	s.Kubectl(t, "label", "node", "mover", "pool=loose", "--as=system:node:mover", "--as-group=system:masters")
	s.awaitRefusal(t, testcsr.Serving("mover", "mail.corp.example"), "neither the name nor")
	honest := csrtest.Submit(t, s.API, testcsr.Serving("mover", "mover.corp.example"))
	csrtest.AwaitFate(t, s.API, honest, "Approved")
	csrtest.AwaitEvent(t, s.API, honest.Name, "DurationNotLimited")
	s.awaitRefusal(t, testcsr.Request{Signer: "example.com/any", User: "alice", CommonName: "alice"}.Using("digital signature"), "good for any purpose")
	s.Kubectl(t, "delete", "csrpolicy", "loose", "any")
}

// startPod stores an injected pod, and says in its status that it runs. There is no kubelet to do so.
func (s csrSuite) startPod(t *testing.T, namespace string) *corev1.Pod {
	t.Helper()
	kubetest.Eventually(t, func() error {
		pod := kubetest.NewPod(namespace)
		if warnings := s.CreateWithWarnings(t, pod, client.DryRunAll); !kubetest.Injected(&pod.Spec) {
			return fmt.Errorf("the pod is not injected: %s", warnings)
		}
		return nil
	})
	pod := kubetest.NewPod(namespace)
	pod.Spec.NodeName, pod.Spec.TerminationGracePeriodSeconds = "no-agent", new(int64(0))
	kubetest.Must(t, s.Create(t.Context(), pod))
	// The controller may annotate the pod meanwhile.
	created := client.MergeFrom(pod.DeepCopy())
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: running}}
	kubetest.Must(t, s.Status().Patch(t.Context(), pod, created))
	return pod
}

func (s csrSuite) aSwitchWaitsForPods(t *testing.T) {
	ctx, old, next := t.Context(), testca.New("old in pods"), testca.New("next in pods")
	setCAs := func(pem string) error {
		const bundle = "apiVersion: trustloom.dev/v1alpha1\nkind: TrustBundle\nmetadata: {name: pods}\nspec: {publicRoots: true, sources: [{inline: %q}]}"
		return s.Try(fmt.Sprintf(bundle, pem), "kubectl", "apply", "-f", "-").Err
	}
	signer := csrtest.Signer("pods", "example.com/pods", "pods-old")
	trySwitch := func(secret string) error {
		return s.Patch(ctx, signer.DeepCopy(), client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, `{"spec": {"secretName": %q}}`, secret)), client.DryRunAll)
	}
	awaitRefusal := func(parts ...string) {
		t.Helper()
		kubetest.Eventually(t, func() error { return kubetest.Contains(fmt.Sprint(trySwitch("pods-next")), parts...) })
	}
	kubetest.Must(t, setCAs(string(old.CertPEM)))
	first, second := s.NewNamespace(t, "bundles=pods"), s.NewNamespace(t, "bundles=pods")
	stale, tenants := s.startPod(t, first), s.startPod(t, second)
	issuing := testca.New("issuing in pods", testca.IssuedBy(old))
	for name, ca := range map[string]*testca.CA{"pods-old": old, "pods-next": next, "pods-issuing": issuing} {
		kubetest.Must(t, s.Create(ctx, csrtest.SigningSecret(name, ca.CertPEM, ca.KeyPEM)))
	}
	kubetest.Must(t, s.Create(ctx, signer))
	awaitRefusal(`TrustBundle pods holds neither "CN=next in pods"`)
	kubetest.Refused(t, s.Update(ctx, csrtest.SigningSecret("pods-old", next.CertPEM, next.KeyPEM)), "would switch too early")
	kubetest.Refused(t, setCAs(string(next.CertPEM)), `Signer pods signs with "CN=old in pods"`)

	t.Log("stale pods hold up a new root, and not a new CA under the same one")
	kubetest.Must(t, setCAs(string(old.CertPEM)+string(next.CertPEM)))
	awaitRefusal("is stale", v1alpha1.LabelPassOver)
	kubetest.Must(t, trySwitch("pods-issuing"))
	// The health check in docs/operating.md would hold up a sync for either of these.
	conditions := s.Kubectl(t, "get", "trustbundle/pods", `-o=jsonpath={.status.conditions[?(@.type=="PodsCurrent")]}`)
	if conditions == "" || strings.Contains(conditions, `"False"`) || strings.Contains(conditions, "CANotDelivered") {
		t.Errorf("a stale pod gives the bundle the condition %q", conditions)
	}
	kubetest.Must(t, s.Delete(ctx, stale))
	awaitRefusal("pod " + second + "/" + tenants.Name + " is stale")

	t.Log("a container whose stores lack the CA holds it up too")
	unmerged := s.startPod(t, s.NewNamespace(t, "bundles=pods", "targets=image"))
	s.Kubectl(t, "label", "namespace", second, v1alpha1.LabelPassOver+"=true")
	awaitRefusal("pod " + unmerged.Namespace + "/" + unmerged.Name + " is unmerged")
	kubetest.Must(t, s.Delete(ctx, unmerged))
	kubetest.Eventually(t, func() error { return trySwitch("pods-next") })

	t.Log("a pod that started with a lone intermediate holds up a new CA under its root")
	root := testca.New("root in pods")
	lone, sibling := testca.New("lone in pods", testca.IssuedBy(root)), testca.New("sibling in pods", testca.IssuedBy(root))
	kubetest.Must(t, s.Delete(ctx, signer))
	kubetest.Must(t, setCAs(string(lone.CertPEM)))
	s.AwaitStatus(t, "pods", "CN=lone in pods")
	third := s.NewNamespace(t, "bundles=pods")
	s.AwaitCAs(t, third, lone)
	stale = s.startPod(t, third)
	for name, ca := range map[string]*testca.CA{"pods-lone": lone, "pods-sibling": sibling} {
		kubetest.Must(t, s.Create(ctx, csrtest.SigningSecret(name, ca.CertPEM, ca.KeyPEM)))
	}
	signer = csrtest.Signer("pods", "example.com/pods", "pods-lone")
	kubetest.Must(t, s.Create(ctx, signer))
	kubetest.Eventually(t, func() error { return kubetest.Contains(fmt.Sprint(trySwitch("pods-sibling")), "holds neither") })
	s.AwaitStatus(t, "pods", `"type":"PodsCurrent","status":"True"`)
	kubetest.Must(t, setCAs(string(root.CertPEM)))
	kubetest.Eventually(t, func() error { return kubetest.Contains(fmt.Sprint(trySwitch("pods-sibling")), stale.Name+" is stale") })
	kubetest.Must(t, s.Delete(ctx, stale))
	kubetest.Eventually(t, func() error {
		if conditions := s.Kubectl(t, "get", "trustbundle/pods", "-o=jsonpath={.status.conditions[*].type}"); strings.Contains(conditions, "AnchorReplaced") {
			return fmt.Errorf("a bundle whose pods are current has the conditions %s", conditions)
		}
		return trySwitch("pods-sibling")
	})

	kubetest.Must(t, s.Delete(ctx, signer))
	kubetest.Eventually(t, func() error {
		if conditions := s.Kubectl(t, "get", "trustbundle/pods", "-o=jsonpath={.status.conditions[*].type}"); strings.Contains(conditions, "PodsCurrent") {
			return fmt.Errorf("a bundle that guards no Signer has the conditions %s", conditions)
		}
		return nil
	})
}
