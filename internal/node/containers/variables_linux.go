package containers

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/nri/pkg/api"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const nodeVariable, nodeOptions = "NODE_EXTRA_CA_CERTS", "NODE_OPTIONS"

// variablesFor returns the variables to set. all is the content of the pod's ca-certificates.crt.
//
// No edit takes a distrusted root out of Node.js, which has the public roots compiled in.
// So it is then told to drop those, and to take the pod's file in their place.
func variablesFor(pod *api.PodSandbox, described *api.Container, all []byte) []*api.KeyValue {
	variables := missingVariables(pod, described)
	options := valueOf(described, nodeOptions)
	// Node.js refuses to start with both options.
	hasChosen := strings.Contains(options, "--use-openssl-ca") || strings.Contains(options+strings.Join(described.GetArgs(), " "), "--use-bundled-ca") ||
		lists(pod.GetAnnotations()[v1alpha1.AnnotationImageSkipEnv], nodeOptions) || valueOf(described, "SSL_CERT_FILE") != ""
	if len(variables) == 0 || variables[0].Key != nodeVariable || hasChosen || !hasFewerPublicRoots(all) {
		return variables
	}
	variables[0].Value = trustFolder + "/" + v1alpha1.KeyAll
	// Removing it first keeps the runtime from refusing the container, if another plugin has set it.
	return append(variables, &api.KeyValue{Key: api.MarkForRemoval(nodeOptions)}, &api.KeyValue{Key: nodeOptions, Value: strings.TrimSpace(options + " --use-openssl-ca")})
}

// hasFewerPublicRoots reports whether a file distrusts some of the public roots, and has the others.
func hasFewerPublicRoots(file []byte) bool {
	distrust, rest := certs.CutHeader(file)
	if len(distrust) == 0 {
		return false
	}
	kept, lost := distrust.Split(mozillaRoots())
	return len(lost) > 0 && slices.ContainsFunc(kept, func(root certs.Certificate) bool { return bytes.Contains(rest, root.PEM()) })
}

var mozillaRoots = sync.OnceValue(certs.MozillaRoots)

func valueOf(described *api.Container, name string) (value string) {
	for _, variable := range described.GetEnv() {
		if given, found := strings.CutPrefix(variable, name+"="); found {
			value = given
		}
	}
	return value
}

// lacksVariables reports whether a container was created without the agent. An empty variable does not show that,
// since containerd ignores the agent's value for one that both the image and the pod set.
func lacksVariables(pod *api.PodSandbox, described *api.Container) bool {
	return slices.ContainsFunc(missingVariables(pod, described), func(missing *api.KeyValue) bool {
		return !slices.Contains(described.GetEnv(), missing.GetKey()+"=")
	})
}

// missingVariables returns those for the clients whose roots are compiled in, and so in no file.
func missingVariables(pod *api.PodSandbox, described *api.Container) (missing []*api.KeyValue) {
	skipped := pod.GetAnnotations()[v1alpha1.AnnotationImageSkipEnv]
	setOrSkipped := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return valueOf(described, name) != "" || lists(skipped, name) })
	}
	if !setOrSkipped(nodeVariable) {
		missing = append(missing, &api.KeyValue{Key: nodeVariable, Value: trustFolder + "/" + v1alpha1.KeyPrivate})
	}
	// These two send uv to the system store. Older releases know only the second, and newer ones warn if it comes alone.
	const uvVariable, oldUVVariable = "UV_SYSTEM_CERTS", "UV_NATIVE_TLS"
	if !setOrSkipped(uvVariable, oldUVVariable, "SSL_CERT_FILE") {
		missing = append(missing, &api.KeyValue{Key: uvVariable, Value: "true"}, &api.KeyValue{Key: oldUVVariable, Value: "true"})
	}
	// Newer releases of pixi warn of this value, but older ones know no other word for the system store.
	if !setOrSkipped(policy.PixiVariable, "SSL_CERT_FILE") {
		missing = append(missing, &api.KeyValue{Key: policy.PixiVariable, Value: "native"})
	}
	// Deno reads Node's variable only from 2.8 on.
	if !setOrSkipped(policy.DenoVariable, "SSL_CERT_FILE") {
		missing = append(missing, &api.KeyValue{Key: policy.DenoVariable, Value: "mozilla,system"})
	}
	return missing
}
