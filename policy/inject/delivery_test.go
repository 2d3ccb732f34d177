package inject_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestABundleThatIsMissingHoldsUpNoOther(t *testing.T) {
	bundles := policytest.Parsed[[]v1alpha1.TrustBundle](t, []byte(`[
		{metadata: {name: default}, status: {revision: a, certificates: 1, ownCertificates: 1}},
		{metadata: {name: public}, status: {revision: b, certificates: 120, ownCertificates: 1}},
		{metadata: {name: private}, status: {revision: c, certificates: 1, ownCertificates: 1}},
		{metadata: {name: unready}}]`))
	holding := func(names ...string) trust.VolumeState {
		state := trust.VolumeState{ByController: true, Present: true, History: trust.History{Bundles: map[string]string{}}}
		for _, name := range names {
			state.Bundles[name] = "a"
		}
		return state
	}
	const leftOut = `warning NoBundle: "partner", so its CAs are left out; create it, or correct`
	for _, test := range []struct {
		named             string
		configMap         trust.VolumeState
		injected, awaited bool
		findings          []string
	}{
		{"default,partner", trust.VolumeState{}, true, true, []string{leftOut}},
		{"default,partner", holding("default"), true, false, []string{leftOut}},
		{"default,deleted", holding("default", "deleted"), true, false, nil},
		{"default,public", holding("default"), true, true, nil},
		{"public,unready", trust.VolumeState{}, true, true, []string{"warning BundleNotReady: left out"}},
		// The missing one may be the one with the public roots.
		{"private,partner", trust.VolumeState{}, false, false, []string{"warning NoBundle: no CAs are injected"}},
	} {
		facts := injecttest.InNamespace("bundles=" + test.named)
		facts.Delivery = injecttest.DeliveryIn(facts, test.configMap, bundles...)
		facts.Delivery.ControllerAlive = true
		pod, mutation := injecttest.AdmitPod(t, plainPod, facts)
		policytest.ExpectSame(t, test.named, [2]bool{len(pod.Spec.Volumes) > 0, mutation.Awaited}, [2]bool{test.injected, test.awaited})
		policytest.WantFindings(t, mutation.Findings, test.findings...)
	}
	policytest.WantFindings(t, inject.CheckNamespaceBundles(injecttest.InNamespace("bundles=default,partner").Namespace, bundles), `warning NoBundle: "partner"`)
}

func TestAPodGetsOnlyFilesThatExistOrWillBeCreated(t *testing.T) {
	quota := func(text string) []corev1.ResourceQuota {
		return []corev1.ResourceQuota{policytest.Parsed[corev1.ResourceQuota](t, []byte(text))}
	}
	type cluster struct {
		inject.Delivery
		Present, JavaStore bool
		Bundles            []v1alpha1.TrustBundle
	}
	const full = "{metadata: {name: tight}, spec: {hard: {count/configmaps: 2}}, status: {used: {count/configmaps: 2}}}"
	for name, test := range map[string]struct {
		change           func(*cluster)
		targets, warning string
		awaited          bool
	}{
		"sure to come":                     {func(*cluster) {}, "env,java", "", true},
		"there":                            {func(s *cluster) { *s = cluster{Present: true, JavaStore: true} }, "env,java", "", false},
		"no Java store":                    {func(s *cluster) { *s = cluster{Present: true} }, "env", "NoBundle: the Java store is missing", false},
		"no bundle":                        {func(s *cluster) { s.Bundles = nil }, "", `NoBundle: no TrustBundle "default"`, false},
		"never ready":                      {func(s *cluster) { s.Bundles[0].Status.Revision = "" }, "", "BundleNotReady: is not ready", false},
		"controller down":                  {func(s *cluster) { s.ControllerAlive = false }, "", "ControllerDown: controller is not running", false},
		"quota full":                       {func(s *cluster) { s.Quotas = quota(full) }, "", `QuotaFull: ResourceQuota "tight"`, false},
		"quota with room":                  {func(s *cluster) { s.Quotas = quota("{spec: {hard: {configmaps: 1, pods: 0}}}") }, "env,java", "", true},
		"quota, but only a key is missing": {func(s *cluster) { s.Quotas, s.Present = quota(full), true }, "env,java", "", true},
		"blocked":                          {func(s *cluster) { s.Bundles[0].Status.Blocked = []v1alpha1.BlockedNamespace{{Name: "shop"}} }, "", "ConfigMapBlocked: cannot write", false},
		"another is blocked":               {func(s *cluster) { s.Bundles[0].Status.Blocked = []v1alpha1.BlockedNamespace{{Name: "bank"}} }, "env,java", "", true},
		"more are blocked than listed":     {func(s *cluster) { s.Bundles[0].Status.Namespaces = &v1alpha1.Progress{Failed: 101} }, "env,java", "", true},
		"and it has not come": {func(s *cluster) {
			s.Bundles[0].Status.Namespaces, s.Overdue = &v1alpha1.Progress{Failed: 101}, true
		}, "", "ConfigMapBlocked: cannot write", false},
		"it is merely late": {func(s *cluster) { s.Overdue = true }, "env,java", "", true},
	} {
		t.Run(name, func(t *testing.T) {
			facts := injecttest.InNamespace("targets=env,java")
			s := cluster{Delivery: inject.Delivery{ControllerAlive: true}, Bundles: []v1alpha1.TrustBundle{
				policytest.Parsed[v1alpha1.TrustBundle](t, []byte("{metadata: {name: default}, status: {revision: abc}}")),
			}}
			test.change(&s)
			configMap := trust.VolumeState{Present: s.Present, OptionalFiles: trust.OptionalFiles{JavaStore: s.JavaStore}}
			s.Plan = injecttest.DeliveryIn(facts, configMap, s.Bundles...).Plan
			facts.Delivery = &s.Delivery
			policytest.ExpectSame(t, "ready", facts.FilesReady(), name == "there")
			pod, mutation := injecttest.AdmitPod(t, plainPod, facts)
			policytest.ExpectSame(t, "targets", pod.Annotations[v1alpha1.AnnotationInjected], test.targets)
			policytest.ExpectSame(t, "has a volume", len(pod.Spec.Volumes) > 0, test.targets != "")
			policytest.ExpectSame(t, "awaited", mutation.Awaited, test.awaited)
			if test.warning == "" {
				policytest.WantFindings(t, mutation.Findings)
			} else {
				policytest.WantFindings(t, mutation.Findings, "warning "+test.warning)
			}
		})
	}
}
