package inject_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
)

func namesOf(c corev1.Container) string {
	return strings.Join(slices.Sorted(maps.Keys(variablesOf(c))), " ")
}

func TestNoVariableOfOursOutranksTheContainersOwn(t *testing.T) {
	for own, withheld := range map[string][]string{
		"{name: SSL_CERT_FILE, value: /own}":                          {"CURL_CA_BUNDLE"},
		"{name: SSL_CERT_DIR, valueFrom: {}}":                         {"SSL_CERT_FILE", "CURL_CA_BUNDLE"},
		"{name: CURL_CA_BUNDLE}":                                      {"REQUESTS_CA_BUNDLE"},
		"{name: PIP_CERT, value: /own}":                               {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"},
		"{name: GRPC_SYSTEM_SSL_ROOTS_DIR, value: /own}":              {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"},
		"{name: GIT_CONFIG_KEY_0, value: http.sslCAInfo}":             {"GIT_SSL_CAINFO"},
		"{name: REQUESTS_CA_BUNDLE, value: /own}":                     nil,
		"{name: AWS_CA_BUNDLE, value: /own}":                          nil,
		"{name: PIP_CERT, value: /etc/trustloom/ca-certificates.crt}": nil,
	} {
		pod, mutation := injecttest.AdmitPod(t, "{spec: {containers: [{name: app, env: ["+own+"]}]}}", injecttest.InNamespace())
		has := variablesOf(pod.Spec.Containers[0])
		for _, ours := range inject.TrustVariables {
			if _, found := has[ours.Name()]; found == slices.Contains(withheld, ours.Name()) {
				t.Errorf("beside %s, %s is set: %t", own, ours.Name(), found)
			}
		}
		if withheld != nil {
			policytest.WantFindings(t, mutation.Findings, "warning VariableKept: gets no "+strings.Join(withheld, " or "))
		}
	}
}

func TestAContainerThatRunsTheNodesProgramsGetsNoVariables(t *testing.T) {
	const root, mounted = "volumes: [{name: host, hostPath: {path: /}}]", "volumeMounts: [{name: host, mountPath: /host}], "
	for _, test := range []struct {
		pod, container string
		spared         bool
	}{
		{root, mounted + `command: [sh, -c, "chroot /host curl"]`, true},
		{root, mounted + "stdin: true", true},
		{root, mounted + "lifecycle: {postStart: {exec: {command: [/usr/sbin/chroot, /host]}}}", true},
		{"hostPID: true", "args: [nsenter, -t, '1', -m]", true},
		{"volumes: [{name: host, hostPath: {path: /proc/}}]", mounted + "command: [nsenter, --mount=/host/1/ns/mnt]", true},
		{root + ", hostPID: true", mounted + "args: [--path.rootfs=/host, --chrooted]", false},
		{root, "command: [chroot, /jail]", false},
		{"volumes: [{name: host, hostPath: {path: /var/log}}]", mounted + "tty: true", false},
	} {
		pod, mutation := injecttest.AdmitPod(t, "{spec: {"+test.pod+", containers: [{name: app, "+test.container+"}]}}", injecttest.InNamespace("targets=env,java"))
		c := pod.Spec.Containers[0]
		policytest.ExpectSame(t, test.container, mountsOf(c), []string{inject.TrustFolder})
		policytest.ExpectSame(t, test.container, len(c.Env) == 0, test.spared)
		if test.spared {
			policytest.WantFindings(t, mutation.Findings, "warning RunsNodePrograms: a file that the node lacks")
		}
	}
}

func TestJavaOptions(t *testing.T) {
	const store, hidden = "-Djavax.net.ssl.trustStore=/etc/trustloom/cacerts", "envFrom: [{configMapRef: {name: a}}]"
	const beforeOwn = store + " $(TRUSTLOOM_OWN_JAVA_OPTIONS)"
	for _, test := range []struct {
		container, tool, launcher string
		findings                  []string
	}{
		{"", store, "", nil},
		{"env: [{name: JAVA_TOOL_OPTIONS}]", store, "", nil},
		{"env: [{name: JAVA_TOOL_OPTIONS, value: -Xms1g}, {name: JAVA_TOOL_OPTIONS, value: -Xmx2g}]", "-Xmx2g " + store, "", nil},
		{"envFrom: [{prefix: DB_, configMapRef: {name: a}}]", store, "", nil},
		{"env: [{name: JAVA_TOOL_OPTIONS, valueFrom: {configMapKeyRef: {name: a, key: b}}}]", beforeOwn, "", nil},
		{hidden, beforeOwn, "", nil},
		{hidden + ", env: [{name: JDK_JAVA_OPTIONS, value: -ea}]", beforeOwn, "-ea", nil},
		{hidden + ", env: [{name: JDK_JAVA_OPTIONS, valueFrom: {}}]", beforeOwn, "", nil},
		{"env: [{name: JAVA_TOOL_OPTIONS, value: -Djavax.net.ssl.trustStorePassword=x}]", "-Djavax.net.ssl.trustStorePassword=x", "", []string{"warning VariableKept: of its own"}},
		{"env: [{name: JDK_JAVA_OPTIONS, value: -Djavax.net.ssl.trustStore=/own}]", "", "-Djavax.net.ssl.trustStore=/own", []string{"warning VariableKept: of its own"}},
	} {
		pod, mutation := injecttest.AdmitPod(t, "{spec: {containers: [{name: app, "+test.container+"}]}}", injecttest.InNamespace("targets=java"))
		has := variablesOf(pod.Spec.Containers[0])
		policytest.ExpectSame(t, test.container, [2]string{has["JAVA_TOOL_OPTIONS"], has["JDK_JAVA_OPTIONS"]}, [2]string{test.tool, test.launcher})
		policytest.WantFindings(t, mutation.Findings, test.findings...)
	}
}

func TestASecondCallGivesWayToALaterWebhook(t *testing.T) {
	facts := injecttest.InNamespace("targets=env,system,java")
	afterAnother := func(change func(*corev1.Container)) (corev1.Pod, inject.Mutation) {
		pod, _ := injecttest.AdmitPod(t, "{spec: {containers: [{name: app, env: [{name: JAVA_TOOL_OPTIONS, value: -ea}]}]}}", facts)
		change(&pod.Spec.Containers[0])
		object, _ := json.Marshal(pod)
		return injecttest.AdmitPod(t, string(object), facts)
	}
	mountAt := func(path string) func(*corev1.Container) {
		return func(c *corev1.Container) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "theirs", MountPath: path})
			c.Env[0].Value += " -javaagent:a.jar"
		}
	}
	pod, mutation := afterAnother(mountAt(inject.CertsFolder))
	policytest.ExpectSame(t, "mounts", mountsOf(pod.Spec.Containers[0]), []string{inject.TrustFolder})
	policytest.ExpectSame(t, "volumes", len(pod.Spec.Volumes), 1)
	policytest.WantFindings(t, mutation.Findings, "warning MountPathTaken: "+inject.CertsFolder, "warning VariableKept: would hide them", "warning VariableKept: Java gets no")
	policytest.ExpectSame(t, "variables", namesOf(pod.Spec.Containers[0]), policy.JavaVariable+" "+policy.NodeVariable)
	policytest.ExpectSame(t, policy.JavaVariable, pod.Spec.Containers[0].Env[0].Value, "-ea -javaagent:a.jar")

	pod, _ = afterAnother(mountAt("/etc"))
	policytest.ExpectSame(t, "what is left", pod.Spec.Containers[0].Env, []corev1.EnvVar{{Name: policy.JavaVariable, Value: "-ea -javaagent:a.jar"}})
	policytest.ExpectSame(t, "what is left", len(mountsOf(pod.Spec.Containers[0]))+len(pod.Spec.Volumes)+len(pod.Annotations), 0)

	pod, _ = afterAnother(func(c *corev1.Container) {
		c.Env = append(c.Env, corev1.EnvVar{Name: "SSL_CERT_FILE", Value: "/theirs"})
	})
	if names := namesOf(pod.Spec.Containers[0]); strings.Contains(names, "CURL_CA_BUNDLE") {
		t.Errorf("ours still outranks theirs: %s", names)
	}
}

// The template below is as the first release injected it.
func TestAnEarlierTemplateKeepsItsSystemMounts(t *testing.T) {
	_, mutation := injecttest.AdmitPod(t, `
metadata: {annotations: {trustloom.dev/injected: system}}
spec:
  containers:
  - name: app
    volumeMounts:
    - {name: trustloom-ssl-certs, mountPath: /etc/ssl/certs, readOnly: true}
    - {name: trustloom-ca-trust, mountPath: /etc/pki/ca-trust/extracted, readOnly: true}
  volumes:
  - name: trustloom-ssl-certs
    configMap:
      name: trustloom-ca
      items:
      - {key: ca-certificates.crt, path: ca-certificates.crt}
      - {key: ca-certificates.crt, path: ca-bundle.crt}
      - {key: ca-certificates.crt, path: ca-bundle.trust.crt}
      - {key: cacerts, path: java/cacerts}
  - name: trustloom-ca-trust
    configMap:
      name: trustloom-ca
      items:
      - {key: ca-certificates.crt, path: pem/tls-ca-bundle.pem}
      - {key: ca-certificates.crt, path: openssl/ca-bundle.trust.crt}
      - {key: cacerts, path: java/cacerts}`, injecttest.InNamespace("targets=system"))
	policytest.ExpectSame(t, "outcome", mutation.Reason+string(mutation.Patch)+mutation.Findings.String(), reason.Injected)
}
