package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

func TestTheAgentGetsFurtherAccessOnlyWithMergeImages(t *testing.T) {
	for flag, want := range map[string]bool{"--set=nodeAgent.mergeImages=true": true, "--set=nodeAgent.mergeImages=null": false} {
		pod := rendered[appsv1.DaemonSet](t, 1, "DaemonSet", flag)[0].Spec.Template.Spec
		security := pod.Containers[0].SecurityContext
		rules := render("--set=nodeAgent.enabled=true", flag, "--show-only=templates/node-agent-rbac.yaml").Stdout
		if !strings.Contains(rules, "[nodes]") || strings.Contains(rules, "pods") {
			t.Errorf("the agent should read nodes and no pod:\n%s", rules)
		}
		for access, got := range map[string]bool{
			"the flag":   slices.Contains(pod.Containers[0].Args, "--merge-images"),
			"SYS_PTRACE": slices.Contains(security.Capabilities.Add, "SYS_PTRACE"),
			"AppArmor":   security.AppArmorProfile != nil,
		} {
			if got != want {
				t.Errorf("with %s, %s is %t", flag, access, got)
			}
		}
	}
}

func TestTheAgentTakesAnAffinityInPlaceOfItsOwn(t *testing.T) {
	const pool = `{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"pool","operator":"Exists"}]}]}}}`
	for value, want := range map[string]string{pool: "pool", "null": "eks.amazonaws.com/compute-type"} {
		affinity := rendered[appsv1.DaemonSet](t, 1, "DaemonSet", "--set-json=nodeAgent.affinity="+value)[0].Spec.Template.Spec.Affinity
		if terms := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms; len(terms) != 1 || terms[0].MatchExpressions[0].Key != want {
			t.Errorf("with %s the terms are %v", value, terms)
		}
	}
}

func TestTheTargetsDecideWhetherThereIsAnAgentAndACheck(t *testing.T) {
	parts := []string{"--injection-targets=image", "kind: DaemonSet", "--merge-only", "check-nodes"}
	for values, want := range map[string][]string{
		"injection.targets=null":                        parts,
		"injection.targets=null,nodeAgent.enabled=true": {"--injection-targets=image", "kind: DaemonSet", "check-nodes"},
		"injection.targets={image}":                     {"--injection-targets=image", "kind: DaemonSet", "--merge-only"},
		"nodeAgent.mergeImages=true":                    {"kind: DaemonSet", "--merge-only"},
		"injection.targets={env}":                       {},
	} {
		result := render("--set=" + values)
		kubetest.Must(t, result.Err)
		got := slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return !strings.Contains(result.Stdout, part) })
		if !slices.Equal(got, want) {
			t.Errorf("with %s the chart has %q, and should have %q", values, got, want)
		}
	}
	kubetest.Refused(t, render(kubetest.DefaultTargets, "--set=nodeAgent.mergeImages=false").Err, "mergeImages=true", "injection.targets={env}")
}

func TestAnAgentThatOnlyMergesReadsNoBundleAndChangesNoNode(t *testing.T) {
	result := render(kubetest.DefaultTargets, "--set=nodeAgent.startupTaint=trustloom.dev/not-ready", "--show-only=templates/node-agent-rbac.yaml")
	kubetest.Must(t, kubetest.Contains(result.Stdout, "nodetrusts"))
	for _, right := range []string{"trustbundles", "configmaps", "patch"} {
		if strings.Contains(result.Stdout, right) {
			t.Errorf("its rules have %s:\n%s", right, result.Stdout)
		}
	}
}

func TestTheUpgradeThatDropsImageKeepsAWorkingAgent(t *testing.T) {
	namespace := "--namespace=" + cluster.NewNamespace(t)
	deploy := func(args ...string) {
		live := render(append(args, namespace, "--show-only=templates/webhook.yaml")...)
		kubetest.Must(t, live.Err)
		cluster.ApplyYAML(t, live.Stdout)
	}
	setReadyAgents := func(count int) {
		cluster.Kubectl(t, "patch", "daemonset/trustloom-node-agent", namespace, "--subresource=status", "--type=merge",
			fmt.Sprintf(`--patch={"status":{"numberReady":%d}}`, count))
	}
	expectAgent := func(when string, want bool, args ...string) {
		t.Helper()
		upgrade := render(append(args, namespace, "--is-upgrade", "--dry-run=server", "--kubeconfig="+cluster.Kubeconfig)...)
		kubetest.Must(t, upgrade.Err)
		kubetest.Must(t, kubetest.Contains(upgrade.Stdout, "--injection-targets=env"))
		if got := strings.Contains(upgrade.Stdout, "--merge-only"); got != want {
			t.Errorf("%s, that an upgrade to env has an agent is %t", when, got)
		}
	}

	deploy(kubetest.DefaultTargets, "--show-only=templates/node-agent.yaml")
	expectAgent("when no agent has started", false)
	setReadyAgents(1)
	expectAgent("when pods get image", true)
	expectAgent("when mergeImages is turned off", false, "--set=nodeAgent.mergeImages=false")
	deploy()
	expectAgent("the second time", false)
}
