package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const (
	everyRole = "--set=nodeAgent.enabled=true,nodeAgent.kubeletTLS.enabled=true,nodeAgent.startupTaint=trustloom.dev/not-ready,tolerations.follow=true," +
		"approver.signerNames={kubernetes.io/kubelet-serving,kubernetes.io/kube-apiserver-client-kubelet,clusterissuers.cert-manager.io/corp}"
	onOpenShift = "--api-versions=security.openshift.io/v1"
)

// rendered returns the chart's objects of one kind, with every role turned on. There must be so many.
func rendered[T any](t *testing.T, count int, kind string, args ...string) (objects []T) {
	t.Helper()
	result := render(append(args, everyRole)...)
	kubetest.Must(t, result.Err)
	file, err := manifest.Read("the chart", []byte(result.Stdout))
	kubetest.Must(t, err)
	for _, object := range file.Objects {
		if object.Kind == kind {
			objects = append(objects, *new(T))
			kubetest.Must(t, json.Unmarshal(object.JSON, &objects[len(objects)-1]))
		}
	}
	if len(objects) != count {
		t.Fatalf("the chart has %d of kind %s, want %d", len(objects), kind, count)
	}
	return objects
}

func TestTheDeploymentsMeetTheBaseline(t *testing.T) {
	const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	namespace := cluster.NewNamespace(t)
	cluster.Kubectl(t, "label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
	for _, deployment := range rendered[appsv1.Deployment](t, 3, "Deployment", "-n", namespace, "--set=imagePullSecrets[0].name=pull,image.digest="+digest,
		`--set-json=controller.extraVolumes=[{"name":"vault","csi":{"driver":"secrets-store.csi.k8s.io"}}]`,
		`--set-json=controller.extraVolumeMounts=[{"name":"vault","mountPath":"/vault"}]`) {
		if warnings := cluster.CreateWithWarnings(t, &deployment); warnings != "" {
			t.Error(warnings)
		}
		pod := deployment.Spec.Template.Spec
		container := pod.Containers[0]
		for what, holds := range map[string]bool{
			"a read-only root":  *container.SecurityContext.ReadOnlyRootFilesystem,
			"a memory limit":    !container.Resources.Limits.Memory().IsZero(),
			"both probes":       container.ReadinessProbe != nil && container.LivenessProbe != nil,
			"the digest":        strings.HasSuffix(container.Image, "@"+digest),
			"the pull secret":   len(pod.ImagePullSecrets) == 1,
			"priority":          pod.PriorityClassName == "system-cluster-critical",
			"spread":            len(pod.TopologySpreadConstraints) == 2,
			"the right volumes": len(pod.Volumes) == len(container.VolumeMounts) && (len(pod.Volumes) == 1) == (container.Name == "controller"),
			"a starting node":   slices.ContainsFunc(pod.Tolerations, func(t corev1.Toleration) bool { return t.Key == corev1.TaintNodeNotReady }),
		} {
			if !holds {
				t.Errorf("%s lacks %s", deployment.Name, what)
			}
		}
	}
	rendered[policyv1.PodDisruptionBudget](t, 1, "PodDisruptionBudget")
	rendered[policyv1.PodDisruptionBudget](t, 3, "PodDisruptionBudget", "--set=controller.replicas=2,approver.replicas=2")
}

func TestNoRoleHasAWildcardOrCanGrantItselfMore(t *testing.T) {
	for _, role := range slices.Concat(rendered[rbacv1.Role](t, 8, "ClusterRole"), rendered[rbacv1.Role](t, 5, "Role")) {
		for _, rule := range role.Rules {
			for _, word := range slices.Concat(rule.APIGroups, rule.Resources, rule.ResourceNames, rule.Verbs, rule.NonResourceURLs) {
				if strings.Contains(word, "*") || slices.Contains([]string{"escalate", "bind", "impersonate", rbacv1.GroupName}, word) {
					t.Errorf("%s %s has %s", role.Kind, role.Name, rule.String())
				}
			}
		}
	}
}

// No network plugin here enforces them, so this shows what they say and that the API server takes them.
func TestNetworkPolicies(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	rendered[networkingv1.NetworkPolicy](t, 0, "NetworkPolicy", "--set=networkPolicy.enabled=false")
	for _, open := range rendered[networkingv1.NetworkPolicy](t, 3, "NetworkPolicy") {
		if egress := open.Spec.Egress; len(egress) != 1 || len(egress[0].To)+len(egress[0].Ports) > 0 {
			t.Errorf("by default %s must reach any API server, but has %v", open.Name, egress)
		}
	}
	for _, narrow := range rendered[networkingv1.NetworkPolicy](t, 3, "NetworkPolicy", "-n", namespace, "--set=webhook.port=10250",
		"--set=networkPolicy.webhookFrom[0].ipBlock.cidr=10.0.0.0/28,networkPolicy.egress[0].ports[0].port=6443") {
		kubetest.Must(t, cluster.Create(t.Context(), &narrow))
		wantIngress := `[{"ports":[{"protocol":"TCP","port":8080}]}]`
		if narrow.Name == "trustloom-webhook" {
			wantIngress = `[{"ports":[{"protocol":"TCP","port":8080}]},{"ports":[{"protocol":"TCP","port":10250}],"from":[{"ipBlock":{"cidr":"10.0.0.0/28"}}]}]`
		}
		spec, err := json.Marshal(narrow.Spec)
		kubetest.Must(t, err)
		kubetest.Must(t, kubetest.Contains(string(spec), `"ingress":`+wantIngress, `"egress":[{"ports":[{"protocol":"TCP","port":6443}]}]`))
	}
}

func TestOnOpenShift(t *testing.T) {
	for _, deployment := range rendered[appsv1.Deployment](t, 3, "Deployment", onOpenShift) {
		if user := deployment.Spec.Template.Spec.SecurityContext; user.RunAsUser != nil || user.RunAsGroup != nil {
			t.Errorf("%s has a fixed user", deployment.Name)
		}
	}
	type constraints struct {
		Users               []string
		AllowedCapabilities []corev1.Capability
	}
	rendered[constraints](t, 0, "SecurityContextConstraints")
	allowed := rendered[constraints](t, 1, "SecurityContextConstraints", onOpenShift)[0]
	agent := rendered[appsv1.DaemonSet](t, 1, "DaemonSet", onOpenShift)[0].Spec.Template.Spec
	if !slices.Equal(allowed.AllowedCapabilities, agent.Containers[0].SecurityContext.Capabilities.Add) ||
		!slices.Equal(allowed.Users, []string{"system:serviceaccount:trustloom:" + agent.ServiceAccountName}) {
		t.Errorf("the constraints do not fit the agent: %+v", allowed)
	}
}

func TestAPatternIsInTheRegistrationWhereItMatters(t *testing.T) {
	for flag, want := range map[string]bool{
		"--set=webhook.failurePolicy=Ignore": false, "--set=webhook.failurePolicy=Fail": true,
		onOpenShift: true, "--set=injection.excludeNamespaces={cni-*}": true,
	} {
		result := render(flag)
		kubetest.Must(t, result.Err)
		if got := strings.Contains(result.Stdout, "namespace-not-excluded"); got != want {
			t.Errorf("%s: has the condition: %t", flag, got)
		}
	}
}
