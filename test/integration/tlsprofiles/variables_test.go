package tlsprofiles

import (
	"fmt"
	"testing"

	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// awaitVariables takes the source, the version and the suites, with spaces between them.
func awaitVariables(t *testing.T, namespace, want string) {
	t.Helper()
	awaitOutput(t, want, "get", "configmap", v1alpha1.TLSConfigMapName, "-n", namespace, "-o",
		`jsonpath={.metadata.annotations.trustloom\.dev/tls-source} {.data.TLS_MIN_VERSION} {.data.TLS_CIPHER_SUITES}`)
}

func TestTheConfigMapFollowsTheProfileAndOutlivesTheAnnotation(t *testing.T) {
	deleteProfilesAfter(t)
	untouched, namespace := cluster.NewNamespace(t), cluster.NewNamespace(t, "inject=false", "tls-profile=edge")
	awaitVariables(t, namespace, "Intermediate VersionTLS12 TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,")
	apply(t, profile("cluster", "{type: Modern}"))
	awaitVariables(t, namespace, "TLSProfile/cluster VersionTLS13")
	apply(t, profile("edge", gcmOnly))
	const edge = "TLSProfile/edge VersionTLS12 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"
	awaitVariables(t, namespace, edge)

	pod := kubetest.NewPod(namespace)
	if warnings, env := cluster.CreateWithWarnings(t, pod), &pod.Spec.Containers[0].Env; warnings != "" || len(*env) != 2 {
		t.Errorf("variables %v, with warnings %q", *env, warnings)
	}
	for _, damage := range []string{`{"data":{"TLS_MIN_VERSION":null}}`, `{"immutable":true,"data":{"TLS_CIPHER_SUITES":"x"}}`} {
		cluster.Kubectl(t, "patch", "configmap", v1alpha1.TLSConfigMapName, "-n", namespace, "--type=merge", "-p", damage)
		awaitVariables(t, namespace, edge)
	}

	cluster.Kubectl(t, "annotate", "namespace", namespace, v1alpha1.AnnotationTLSProfile+"-")
	awaitVariables(t, namespace, "TLSProfile/cluster VersionTLS13")
	// The pod still names it.
	cluster.Kubectl(t, "delete", "configmap", v1alpha1.TLSConfigMapName, "-n", namespace, "--wait=false")
	awaitVariables(t, namespace, "TLSProfile/cluster VersionTLS13")
	kubetest.Refused(t, cluster.Try("", "kubectl", "get", "configmap", v1alpha1.TLSConfigMapName, "-n", untouched).Err, "NotFound")
}

func TestAPodMadeWhileTheControllerIsDownCannotHang(t *testing.T) {
	var namespace string
	whileDown(t, "controller", func() {
		namespace = cluster.NewNamespace(t, "inject=false", "tls-profile=cluster")
		pod := kubetest.NewPod(namespace)
		kubetest.Must(t, kubetest.Contains(cluster.CreateWithWarnings(t, pod), "ConfigMap trustloom-tls is missing"))
		if env := pod.Spec.Containers[0].Env; len(env) != 4 || env[0].Value == "" || !*env[1].ValueFrom.ConfigMapKeyRef.Optional {
			t.Errorf("variables: %v", env)
		}
		// A pod's variables cannot change, so a later apply must leave the two definitions alone.
		for name, flag := range map[string]string{"client": "--server-side=false", "server": "--server-side"} {
			for _, tag := range []string{"1", "2"} {
				kubetest.Must(t, try(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, "+
					"spec: {containers: [{name: app, image: 'app:%s', env: [{name: OWN, value: x}]}]}}", name, tag), "-n", namespace, flag).Err)
			}
		}
	})
	awaitVariables(t, namespace, "Intermediate VersionTLS12")
}
