package inject_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
)

const plainPod = `{spec: {containers: [{name: app}]}}`

func mountsOf(c corev1.Container) (paths []string) {
	for _, mount := range c.VolumeMounts {
		if strings.HasPrefix(mount.Name, "trustloom-") {
			paths = append(paths, mount.MountPath)
		}
	}
	return paths
}

func variablesOf(c corev1.Container) map[string]string {
	values := map[string]string{}
	for _, variable := range c.Env {
		values[variable.Name] = variable.Value
	}
	return values
}

func TestDefaultInjectionKeepsUnknownFields(t *testing.T) {
	before := policytest.JSONOf(t, `
spec:
  fieldFromTheFuture: 1
  initContainers: [{name: sidecar, restartPolicy: Always, env: [{name: MINE, futureSource: {a: b}}]}]
  containers: []`)
	mutation, err := inject.MutatePod(before, injecttest.InNamespace())
	if err != nil {
		t.Fatal(err)
	}
	policytest.ExpectSame(t, "pod", policytest.Parsed[map[string]any](t, policytest.Patched(t, before, mutation.Patch)), policytest.Parsed[map[string]any](t, []byte(`
metadata: {annotations: {trustloom.dev/injected: env}}
spec:
  fieldFromTheFuture: 1
  initContainers:
  - name: sidecar
    restartPolicy: Always
    env:
    - {name: MINE, futureSource: {a: b}}
    - {name: SSL_CERT_FILE, value: /etc/trustloom/ca-certificates.crt}
    - {name: REQUESTS_CA_BUNDLE, value: /etc/trustloom/ca-certificates.crt}
    - {name: CURL_CA_BUNDLE, value: /etc/trustloom/ca-certificates.crt}
    - {name: GIT_SSL_CAINFO, value: /etc/trustloom/ca-certificates.crt}
    - {name: GRPC_DEFAULT_SSL_ROOTS_FILE_PATH, value: /etc/trustloom/ca-certificates.crt}
    - {name: NODE_EXTRA_CA_CERTS, value: /etc/trustloom/private.crt}
    volumeMounts: [{name: trustloom-ca, mountPath: /etc/trustloom, readOnly: true}]
  containers: []
  volumes: [{name: trustloom-ca, configMap: {name: trustloom-ca, defaultMode: 420}}]`)))
}

func TestWhatAContainerGets(t *testing.T) {
	const own, certs = "/etc/trustloom", "/etc/ssl/certs"
	const system = certs + "/etc/pki/tls/certs" + "/etc/pki/ca-trust/extracted/pem/directory-hash" + "/var/lib/ca-certificates/pem" +
		"/etc/pki/ca-trust/extracted" + "/etc/pki/ca-trust/extracted/pem" + "/var/lib/ca-certificates"
	all := []string{"targets=env,system,java"}
	for _, test := range []struct {
		name, pod, container, volumes string
		namespace                     []string
		mounts                        string
		variables                     int
		warning                       string
	}{
		{name: "all targets", namespace: all, mounts: own + system, variables: 7},
		{name: "system alone", namespace: []string{"targets=system"}, mounts: system},
		{name: "namespace opts out", namespace: []string{"inject= False "}},
		{name: "pod opts out", pod: "inject: 'false'"},
		{name: "pod opts in", namespace: []string{"inject=false"}, pod: "inject: 'True'", mounts: own, variables: 6},
		{name: "a wrong switch leaves it alone", pod: "inject: 'no'", warning: `did you mean "false"?`},
		{name: "a wrong key changes nothing", pod: "injct: 'false'", mounts: own, variables: 6, warning: "did you mean trustloom.dev/inject?"},
		{name: "pod narrows", namespace: all, pod: `targets: "Java,\n"`, mounts: own, variables: 1},
		{name: "pod cannot widen", pod: "targets: 'env,system'", mounts: own, variables: 6, warning: "can only narrow"},
		{name: "bundles on a pod", pod: "bundles: other", mounts: own, variables: 6, warning: "put it on the namespace"},
		{name: "a wrong value on the namespace", namespace: []string{"targets=env,jvaa"}, mounts: own, variables: 6, warning: "on the namespace, trustloom.dev/targets"},
		{name: "skipped container", namespace: []string{"skip-containers=istio-proxy, app,"}},
		{name: "pod's skip list wins", namespace: []string{"skip-containers=app"}, pod: "skip-containers: ''", mounts: own, variables: 6},
		{name: "skipped variables", namespace: all, pod: "skip-env: 'GIT_SSL_CAINFO JAVA_TOOL_OPTIONS'", mounts: own + system, variables: 5},
		{name: "own variable", container: "env: [{name: SSL_CERT_FILE, valueFrom: {}}]", mounts: own, variables: 5, warning: "sets SSL_CERT_FILE itself"},
		{name: "behind a link", namespace: all, container: "volumeMounts: [{name: v, mountPath: /etc/pki/tls/cert.pem}]", mounts: own, variables: 2, warning: certs},
		{name: "a JDK's link", namespace: all, container: "volumeMounts: [{name: v, mountPath: /usr/lib/jvm/17/lib/security/cacerts}]", mounts: own, variables: 6, warning: certs},
		{name: "beside an alias", namespace: all, container: "volumeMounts: [{name: v, mountPath: /var/lib/postgresql}]", mounts: own + system, variables: 7},
		{name: "same path", container: "volumeMounts: [{name: v, mountPath: /etc//trustloom/}]", warning: "gets no CAs at /etc/trustloom"},
		{name: "relative path", container: "volumeMounts: [{name: v, mountPath: etc/trustloom}]", warning: "gets no CAs"},
		{name: "path above", namespace: all, container: "volumeMounts: [{name: v, mountPath: /etc/ssl}]", mounts: own, variables: 1, warning: certs},
		{name: "root above", container: "volumeMounts: [{name: v, mountPath: /}]", warning: "gets no CAs"},
		{name: "path below", namespace: all, container: "volumeMounts: [{name: v, mountPath: /etc/ssl/certs/a.crt}]", mounts: own, variables: 7, warning: certs},
		{name: "path alike", container: "volumeMounts: [{name: v, mountPath: /etc/trustloom2}]", mounts: own, variables: 6},
		{name: "device", container: "volumeDevices: [{name: v, devicePath: /etc/trustloom}]", warning: "gets no CAs"},
		{name: "termination log", container: "terminationMessagePath: /etc/trustloom/log", warning: "gets no CAs"},
		{name: "volume name taken", namespace: all, volumes: "{name: trustloom-ca, emptyDir: {}}", mounts: system, warning: "volume of its own"},
		{name: "our ConfigMap under other paths", volumes: "{name: trustloom-ca, configMap: {name: trustloom-ca, items: [{key: a, path: b}]}}", warning: "volume of its own"},
		{name: "empty lists", container: "env: [], volumeMounts: null", mounts: own, variables: 6},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.pod != "" {
				test.pod = policy.AnnotationPrefix + test.pod
			}
			pod, mutation := injecttest.AdmitPod(t, fmt.Sprintf("{metadata: {annotations: {%s}}, spec: {volumes: [%s], containers: [{name: app, %s}]}}",
				test.pod, test.volumes, test.container), injecttest.InNamespace(test.namespace...))
			policytest.ExpectSame(t, "mounts", strings.Join(mountsOf(pod.Spec.Containers[0]), ""), test.mounts)
			policytest.ExpectSame(t, "variables", len(pod.Spec.Containers[0].Env), test.variables)
			policytest.ExpectSame(t, "patched", mutation.Patch != nil, test.mounts != "")
			policytest.ExpectSaid(t, mutation.Findings, test.warning)
		})
	}
}

func TestPodsThatAreLeftAlone(t *testing.T) {
	affinity := func(expression string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" + expression + "]}]}}}"
	}
	for spec, reason := range map[string]string{
		"os: {name: windows}":                                                        "Windows",
		"nodeSelector: {kubernetes.io/os: windows}":                                  "Windows",
		"nodeSelector: {beta.kubernetes.io/os: windows}":                             "Windows",
		"nodeSelector: {node.kubernetes.io/windows-build: 10.0.17763}":               "Windows",
		"securityContext: {windowsOptions: {hostProcess: true}}":                     "Windows",
		"initContainers: [{securityContext: {windowsOptions: {hostProcess: true}}}]": "Windows",
		affinity("{key: kubernetes.io/os, operator: In, values: [linux, windows]}"):  "Windows",
		affinity("{key: kubernetes.io/os, operator: NotIn, values: [linux]}"):        "Windows",
		affinity("{key: kubernetes.io/os, operator: NotIn, values: [windows]}"):      "Injected",
		"securityContext: {windowsOptions: {runAsUserName: a}}":                      "Injected",
	} {
		_, mutation := injecttest.AdmitPod(t, "{spec: {containers: [{name: app}], "+spec+"}}", injecttest.InNamespace())
		policytest.ExpectSame(t, spec, []any{mutation.Reason, mutation.Patch != nil}, []any{reason, reason == "Injected"})
	}

	facts := injecttest.InNamespace("tolerations=a:NoSchedule")
	_, mirror := injecttest.AdmitPod(t, `{metadata: {annotations: {kubernetes.io/config.mirror: x}}, spec: {containers: [{name: app}]}}`, facts)
	policytest.ExpectSame(t, "mirror pod", mirror, inject.Mutation{Reason: "MirrorPod"})
	facts.Namespace.Name = "openshift-dns"
	_, excluded := injecttest.AdmitPod(t, plainPod, facts)
	policytest.ExpectSame(t, "excluded namespace", excluded, inject.Mutation{Reason: "NamespaceExcluded"})
	_, skipped := injecttest.AdmitPod(t, plainPod, injecttest.InNamespace("skip-containers=app"))
	policytest.ExpectSame(t, "its only container is skipped", []any{skipped.Reason, skipped.Patch != nil}, []any{"NoContainers", false})
}

func TestAuditChangesNothing(t *testing.T) {
	facts := injecttest.InNamespace("tolerations=a:NoSchedule")
	facts.Settings.Audit = true
	_, mutation := injecttest.AdmitPod(t, plainPod, facts)
	policytest.ExpectSame(t, "patch", string(mutation.Patch), "")
	policytest.WantFindings(t, mutation.Findings, "warning Audit: audit mode: would add volumes trustloom-ca and mounts or variables in containers app and tolerations a:NoSchedule", "warning MayHideCAs: ")
}

func TestASecondPassCoversANewContainer(t *testing.T) {
	object := policytest.JSONOf(t, plainPod)
	first, _ := inject.MutatePod(object, injecttest.InNamespace())
	object = policytest.Patched(t, policytest.Patched(t, object, first.Patch), []byte(`[{"op":"add","path":"/spec/containers/0","value":{"name":"proxy"}}]`))
	pod, _ := injecttest.AdmitPod(t, string(object), injecttest.InNamespace())
	policytest.ExpectSame(t, "volumes, and variables of each container",
		[]int{len(pod.Spec.Volumes), len(pod.Spec.Containers[0].Env), len(pod.Spec.Containers[1].Env)}, []int{1, 6, 6})
}

func TestEphemeralContainersGetWhatThePodHas(t *testing.T) {
	debug := func(pod []byte) (sizes []int) {
		old := policytest.Patched(t, pod, []byte(`[{"op":"add","path":"/spec/ephemeralContainers","value":[{"name":"old"}]}]`))
		object := policytest.Patched(t, old, []byte(`[{"op":"add","path":"/spec/ephemeralContainers/-","value":{"name":"new"}}]`))
		mutation, err := inject.MutateEphemeralContainers(object, old, injecttest.InNamespace("targets=env,system,java"))
		if err != nil {
			t.Fatal(err)
		}
		spec := policytest.Parsed[corev1.Pod](t, policytest.Patched(t, object, mutation.Patch)).Spec
		for _, c := range spec.EphemeralContainers {
			sizes = append(sizes, len(c.Env), len(c.VolumeMounts))
		}
		return append(sizes, len(spec.Volumes))
	}
	plain := policytest.JSONOf(t, plainPod)
	injected, _ := inject.MutatePod(plain, injecttest.InNamespace())
	policytest.ExpectSame(t, "a pod with env", debug(policytest.Patched(t, plain, injected.Patch)), []int{0, 0, 6, 1, 1})
	policytest.ExpectSame(t, "a pod with nothing", debug(plain), []int{0, 0, 0, 0, 0})
}

func TestEveryWorkloadKind(t *testing.T) {
	for kind, test := range map[string]struct{ object, path string }{
		"Deployment.apps":     {"{spec: {template: " + plainPod + "}}", "/spec/template/spec/volumes"},
		"CronJob.batch":       {"{spec: {jobTemplate: {spec: {template: " + plainPod + "}}}}", "/spec/jobTemplate/spec/template/spec/volumes"},
		"PodTemplate":         {"{template: " + plainPod + "}", "/template/spec/volumes"},
		"Rollout.argoproj.io": {"{spec: {template: " + plainPod + "}}", "/spec/template/spec/volumes"},
		"Service":             {"{spec: {ports: []}}", ""},
		"Report.example.com":  {"{spec: {template: text}}", ""},
	} {
		object := policytest.JSONOf(t, test.object)
		mutation, err := inject.MutateWorkload(schema.ParseGroupKind(kind), object, injecttest.InNamespace())
		policytest.Patched(t, object, mutation.Patch)
		if errors.Is(err, inject.ErrNotWorkload) != (test.path == "") || !strings.Contains(string(mutation.Patch), test.path) {
			t.Errorf("%s: %s, %v", kind, mutation.Patch, err)
		}
	}
}

// Whatever a pod already has, the result is one that the API server and the runtime accept.
func TestInjectionNeverBreaksAPod(t *testing.T) {
	some := func(rt *rapid.T, label string, choices ...string) []string {
		return rapid.SliceOfDistinct(rapid.SampledFrom(choices), rapid.ID).Draw(rt, label)
	}
	rapid.Check(t, func(rt *rapid.T) {
		var mounts, variables, volumes []string
		for _, path := range some(rt, "paths", "/etc", "/etc/trustloom", "/etc/trustloom/a", "/etc/ssl/certs/", "/etc/pki", "/data") {
			mounts = append(mounts, "{name: own, mountPath: "+path+"}")
		}
		for _, name := range some(rt, "variables", "SSL_CERT_FILE", "JAVA_TOOL_OPTIONS", "HOME") {
			variables = append(variables, "{name: "+name+", value: theirs}")
		}
		for _, name := range append(some(rt, "volumes", "trustloom-ca", "trustloom-ssl-certs"), "own") {
			volumes = append(volumes, "{name: "+name+", emptyDir: {}}")
		}
		pod, _ := injecttest.AdmitPod(t, fmt.Sprintf("{spec: {volumes: [%s], containers: [{name: app, env: [%s], volumeMounts: [%s]}]}}",
			strings.Join(volumes, ","), strings.Join(variables, ","), strings.Join(mounts, ",")),
			injecttest.InNamespace("targets="+strings.Join(some(rt, "targets", policy.AllTargets...), ",")))

		sources := map[string]bool{}
		for _, volume := range pod.Spec.Volumes {
			sources[volume.Name] = volume.ConfigMap != nil || volume.Projected != nil
		}
		c := pod.Spec.Containers[0]
		if len(sources) != len(pod.Spec.Volumes) || len(variablesOf(c)) != len(c.Env) {
			rt.Fatalf("a name is there twice: %+v", pod.Spec)
		}
		for _, ours := range c.VolumeMounts[len(mounts):] {
			for _, theirs := range c.VolumeMounts[:len(mounts)] {
				if !sources[ours.Name] || strings.HasPrefix(ours.MountPath, theirs.MountPath) || strings.HasPrefix(theirs.MountPath, ours.MountPath) {
					rt.Fatalf("%v has no volume or overlaps %v", ours, theirs)
				}
			}
		}
		for i, variable := range c.Env {
			lost := i < len(variables) && !strings.HasPrefix(variable.Value, "theirs")
			dangling := strings.Contains(variable.Value, inject.TrustFolder) && !strings.Contains(strings.Join(mountsOf(c), " "), inject.TrustFolder)
			if lost || dangling {
				rt.Fatalf("%v lost its value or names a missing file", variable)
			}
		}
	})
}
