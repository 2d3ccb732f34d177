package integration

import (
	"strings"
	"testing"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func TestEachRoleIsHeldToItsJob(t *testing.T) {
	withChart(t, "--set=tolerations.follow=true,approver.signerNames={kubernetes.io/kubelet-serving},nodeAgent.enabled=true")
	namespace := cluster.NewNamespace(t)
	cluster.ApplyYAML(t, agentManifest, "-n", namespace)
	cluster.AwaitCAs(t, namespace, corp)
	const dry, agent = " --dry-run=server", "patch daemonset/agent -n TEAM --dry-run=server --type=merge --patch="
	for _, test := range []struct{ role, command, refusal string }{
		{"webhook", "get secrets -n trustloom", "forbidden"},
		{"webhook", "get configmaps -n TEAM", "forbidden"},
		{"webhook", "create configmap trustloom-ca -n default" + dry, "forbidden"},
		{"approver", "get secrets -n trustloom", ""},
		{"approver", "get secrets -n TEAM", "forbidden"},
		{"approver", "create secret generic other -n trustloom" + dry, "forbidden"},
		{"approver", "create configmap trustloom-ca -n default" + dry, "forbidden"},
		{"node-agent", "get secret trustloom-webhook-tls -n trustloom", "forbidden"},
		{"node-agent", "get configmaps -n TEAM", "forbidden"},
		{"node-agent", "create configmap trustloom-bundle-x -n trustloom" + dry, "forbidden"},
		{"controller", "get secrets -n trustloom", "forbidden"},
		{"controller", "get cronjobs -n TEAM", "forbidden"},
		{"controller", "run other --image=other -n TEAM" + dry, "forbidden"},
		{"controller", "get configmaps -n TEAM", "forbidden"},
		{"controller", "create configmap other -n TEAM" + dry, "only its own ConfigMaps"},
		{"controller", "create configmap trustloom-bundle-x -n TEAM" + dry, "only its own ConfigMaps"},
		{"controller", "create configmap trustloom-bundle-x -n trustloom" + dry, ""},
		{"controller", "create secret generic other -n trustloom" + dry, "only its serving Secret"},
		{"controller", `patch mutatingwebhookconfiguration/trustloom --type=json --patch=[{"op":"replace","path":"/webhooks/0/timeoutSeconds","value":9}]` + dry, "only caBundle"},
		{"controller", agent + `{"metadata":{"annotations":{"trustloom.dev/refresh":"1"}}}`, ""},
		{"controller", agent + `{"metadata":{"annotations":{"other":"1"}}}`, "only ask for"},
		{"controller", agent + `{"spec":{"minReadySeconds":5}}`, "only ask for"},
		{"controller", agent + `{"spec":{"template":{"spec":{"hostPID":true}}}}`, "only ask for"},
		{"controller", agent + `{"spec":{"template":{"spec":{"tolerations":null}}}}`, "only ask for"},
	} {
		t.Run(test.role+" "+test.command, func(t *testing.T) {
			args := append(strings.Fields(strings.ReplaceAll(test.command, "TEAM", namespace)), "--as=system:serviceaccount:trustloom:trustloom-"+test.role)
			// A new policy takes a moment to come into force.
			kubetest.Eventually(t, func() error {
				result := cluster.Try("", "kubectl", args...)
				if test.refusal == "" {
					return result.Err
				}
				return kubetest.Contains(result.Stderr, test.refusal)
			})
		})
	}
}
