package policy

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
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
		pod, mutation := admitPod(t, "{spec: {containers: [{name: app, env: ["+own+"]}]}}", inNamespace())
		has := variablesOf(pod.Spec.Containers[0])
		for _, ours := range trustVariables {
			if _, found := has[ours.name]; found == slices.Contains(withheld, ours.name) {
				t.Errorf("beside %s, %s is set: %t", own, ours.name, found)
			}
		}
		if withheld != nil {
			wantFindings(t, mutation.Findings, "warning VariableKept: gets no "+strings.Join(withheld, " or "))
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
		pod, mutation := admitPod(t, "{spec: {"+test.pod+", containers: [{name: app, "+test.container+"}]}}", inNamespace("targets=env,java"))
		c := pod.Spec.Containers[0]
		expectSame(t, test.container, mountsOf(c), []string{trustFolder})
		expectSame(t, test.container, len(c.Env) == 0, test.spared)
		if test.spared {
			wantFindings(t, mutation.Findings, "warning RunsNodePrograms: a file that the node lacks")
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
		pod, mutation := admitPod(t, "{spec: {containers: [{name: app, "+test.container+"}]}}", inNamespace("targets=java"))
		has := variablesOf(pod.Spec.Containers[0])
		expectSame(t, test.container, [2]string{has["JAVA_TOOL_OPTIONS"], has["JDK_JAVA_OPTIONS"]}, [2]string{test.tool, test.launcher})
		wantFindings(t, mutation.Findings, test.findings...)
	}
}

func TestASecondCallGivesWayToALaterWebhook(t *testing.T) {
	facts := inNamespace("targets=env,system,java")
	afterAnother := func(change func(*corev1.Container)) (corev1.Pod, Mutation) {
		pod, _ := admitPod(t, "{spec: {containers: [{name: app, env: [{name: JAVA_TOOL_OPTIONS, value: -ea}]}]}}", facts)
		change(&pod.Spec.Containers[0])
		object, _ := json.Marshal(pod)
		return admitPod(t, string(object), facts)
	}
	mountAt := func(path string) func(*corev1.Container) {
		return func(c *corev1.Container) {
			c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "theirs", MountPath: path})
			c.Env[0].Value += " -javaagent:a.jar"
		}
	}
	pod, mutation := afterAnother(mountAt(certsFolder))
	expectSame(t, "mounts", mountsOf(pod.Spec.Containers[0]), []string{trustFolder})
	expectSame(t, "volumes", len(pod.Spec.Volumes), 1)
	wantFindings(t, mutation.Findings, "warning MountPathTaken: "+certsFolder, "warning VariableKept: would hide them", "warning VariableKept: Java gets no")
	expectSame(t, "variables", namesOf(pod.Spec.Containers[0]), javaVariable+" "+nodeVariable)
	expectSame(t, javaVariable, pod.Spec.Containers[0].Env[0].Value, "-ea -javaagent:a.jar")

	pod, _ = afterAnother(mountAt("/etc"))
	expectSame(t, "what is left", pod.Spec.Containers[0].Env, []corev1.EnvVar{{Name: javaVariable, Value: "-ea -javaagent:a.jar"}})
	expectSame(t, "what is left", len(mountsOf(pod.Spec.Containers[0]))+len(pod.Spec.Volumes)+len(pod.Annotations), 0)

	pod, _ = afterAnother(func(c *corev1.Container) {
		c.Env = append(c.Env, corev1.EnvVar{Name: "SSL_CERT_FILE", Value: "/theirs"})
	})
	if names := namesOf(pod.Spec.Containers[0]); strings.Contains(names, "CURL_CA_BUNDLE") {
		t.Errorf("ours still outranks theirs: %s", names)
	}
}

// The template below is as the first release injected it.
func TestAnEarlierTemplateKeepsItsSystemMounts(t *testing.T) {
	_, mutation := admitPod(t, `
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
      - {key: cacerts, path: java/cacerts}`, inNamespace("targets=system"))
	expectSame(t, "outcome", mutation.Reason+string(mutation.Patch)+mutation.Findings.String(), reason.Injected)
}

func TestHashedNamesAreLeftOutWhereTheyDoNotFit(t *testing.T) {
	filler := testca.Edit(func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{1, 2, 3}, Value: make([]byte, 150_000)}}
	})
	for ca, fits := range map[*testca.CA]bool{testca.New("small"): true, testca.New("large", filler): false} {
		trust := trustIn(t, ca)
		trust.PublicRoots = true
		files, findings, err := trust.Files("shop", Needs{JavaStore: true, HashedNames: true})
		if err != nil {
			t.Fatal(err)
		}
		if fits {
			expectSame(t, "keys", len(files.Data), 2+len(trust.All().Certificates()))
		} else {
			expectSame(t, "keys", len(files.Data), 2)
			wantFindings(t, findings, "warning NoHashedNames: do not fit")
		}
	}
}
