package inject_test

import (
	"testing"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/trust"
)

func TestTheImageTargetAddsOnlyTheMount(t *testing.T) {
	facts := injecttest.InNamespace("targets=image", "skip-env=UV_SYSTEM_CERTS,GIT_SSL_CAINFO,NODE_EXTRA_CA_CERTS")
	facts.Settings.MergeImages, facts.Delivery = true, injecttest.DeliveryIn(facts, trust.VolumeState{Present: true})
	pod, mutation := injecttest.AdmitPod(t, plainPod, facts)
	policytest.WantFindings(t, mutation.Findings)
	policytest.ExpectSame(t, "mounts", mountsOf(pod.Spec.Containers[0]), []string{"/etc/trustloom"})
	policytest.ExpectSame(t, "variables", variablesOf(pod.Spec.Containers[0]), map[string]string{})
	policytest.ExpectSame(t, "annotations", pod.Annotations, policytest.Prefixed("injected=image", "image-skip-env=NODE_EXTRA_CA_CERTS,UV_SYSTEM_CERTS"))
	plan := facts.Delivery.Catalog.Plan(trust.Namespace{Meta: facts.Namespace, PodTargets: []string{"image"}})
	policytest.ExpectSame(t, "Java store", plan.Files.JavaStore, false)
}

func TestTheAgentIsToldOfTheStoresThatANamespaceOptsIn(t *testing.T) {
	facts := injecttest.InNamespace("targets=image", "merge-stores=/app/ca.crt, /app/trust.jks, relative.crt")
	facts.Settings.MergeImages, facts.Delivery = true, injecttest.DeliveryIn(facts, trust.VolumeState{Present: true})
	pod, mutation := injecttest.AdmitPod(t, plainPod, facts)
	policytest.WantFindings(t, mutation.Findings, `warning BadAnnotationValue: "relative.crt"`)
	policytest.ExpectSame(t, "annotations", pod.Annotations, policytest.Prefixed("injected=image", "image-merge-stores=/app/ca.crt,/app/trust.jks"))
}

func TestTheImageTargetNeedsTheAgent(t *testing.T) {
	facts := injecttest.InNamespace("targets=env,image")
	policytest.WantFindings(t, policy.CheckNamespace(facts.Namespace, nil, facts.Settings), "error TargetNotOffered: nodeAgent.mergeImages")
	pod, mutation := injecttest.AdmitPod(t, plainPod, facts)
	policytest.WantFindings(t, mutation.Findings, "warning TargetNotOffered: on the namespace")
	policytest.ExpectSame(t, "annotations", pod.Annotations, policytest.Prefixed("injected=env"))
}
