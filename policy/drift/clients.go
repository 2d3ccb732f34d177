package drift

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// tlsClient says where common programs look for CAs.
type tlsClient struct {
	names string
	// variables are those that it reads. The first that is set decides.
	variables []string
	// readsSystem is true if it falls back on the system's store.
	readsSystem bool
	// target reaches it at the least cost.
	target string
}

const readersOfTheFolder = "Go, Python's ssl, Ruby"

var tlsClients = []tlsClient{
	{"curl", []string{"CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"}, true, policy.TargetEnv},
	{"git", []string{"GIT_SSL_CAINFO"}, true, policy.TargetEnv},
	{readersOfTheFolder, []string{"SSL_CERT_FILE"}, true, policy.TargetEnv},
	{"requests, pip", []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, false, policy.TargetEnv},
	{"Node.js", []string{policy.NodeVariable}, false, policy.TargetEnv},
	{"gRPC's C core", []string{"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "GRPC_SYSTEM_SSL_ROOTS_DIR"}, false, policy.TargetEnv},
	// Only a distribution's JDK reads the system's store, and a pod's spec does not say which JDK it has.
	{"Java", []string{policy.LauncherVariable, policy.JavaVariable}, false, policy.TargetJava},
	{"wget, apt, PHP's curl", nil, true, policy.TargetSystem},
}

// deciding returns the variable that tells the client which CAs to trust, or nil.
func (t tlsClient) deciding(c *podspec.Container) *corev1.EnvVar {
	for _, name := range t.variables {
		if variable := c.Variable(name); variable != nil && (t.target != policy.TargetJava || strings.Contains(variable.Value, javaStoreProperty)) {
			return variable
		}
	}
	return nil
}

const javaStoreProperty = "-Djavax.net.ssl.trustStore="

// reached reports whether the client trusts the CAs in a container that has these targets.
func (t tlsClient) reached(c *podspec.Container, targets []string, merged bool) bool {
	inImage := merged && slices.Contains(targets, policy.TargetImage)
	variable := t.deciding(c)
	if variable == nil {
		return inImage || t.readsSystem && slices.Contains(targets, policy.TargetSystem)
	}
	// For these, SSL_CERT_FILE replaces only the system's file. They go on reading its folder.
	if t.names == readersOfTheFolder && c.Variable("SSL_CERT_DIR") == nil && (inImage || slices.Contains(targets, policy.TargetSystem)) {
		return true
	}
	path := variable.Value
	if t.target == policy.TargetJava {
		path, _, _ = strings.Cut(path[strings.LastIndex(path, javaStoreProperty)+len(javaStoreProperty):], " ")
	}
	inVolume := slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return inject.Within(path, inject.Absolute(mount.MountPath)) })
	return hasOurMountAt(c, path) || inImage && path != "" && !inVolume
}

// unreached groups the clients that do not trust the CAs in a container by cause. wouldBe is that container in a new pod.
func (e explainer) unreached(c, wouldBe *podspec.Container) policy.Findings {
	var causes policy.Findings
	clients := map[policy.Finding][]string{}
	for _, client := range tlsClients {
		if client.reached(c, targetsIn(e.stored, c), e.merged) {
			continue
		}
		cause := e.whyUnreached(client, c, wouldBe)
		if clients[cause] == nil {
			causes = append(causes, cause)
		}
		clients[cause] = append(clients[cause], client.names)
	}
	unreached := policy.Findings{}
	for _, cause := range causes {
		cause.Message = strings.Join(clients[cause], ", ") + ": " + cause.Message
		unreached = append(unreached, cause)
	}
	return unreached
}

func (e explainer) whyUnreached(client tlsClient, c, wouldBe *podspec.Container) policy.Finding {
	wouldHave, own := targetsIn(e.again.WouldBe, wouldBe), client.deciding(c)
	skipped := policy.Intersect(client.variables, e.SkipEnv)
	switch {
	case e.facts.Settings.Audit && !hasOurMountAt(c, inject.TrustFolder):
		return policy.Warnf(reason.Audit, "trustloom is in audit mode").WithHint("set the chart's injection.mode to enforce")
	case client.reached(wouldBe, wouldHave, e.merged):
		return policy.Warnf(reason.NotInjected, "the pod lacks what admission would give it now").WithHint("replace it, as trustloom restart does")
	case len(wouldHave) == 0:
		return policy.Warnf(reason.NoContainers, "admission gives the container no CAs").WithHint("see what was skipped")
	case own != nil:
		return policy.Warnf(reason.VariableKept, "the container's own %s names other CAs", own.Name).WithHint("remove it, or add the CAs to what it names")
	case slices.Contains(wouldHave, policy.TargetImage):
		return policy.Warnf(reason.PodsUnmerged, "the node agent has not merged the CAs into the image's stores").WithHint("see the pod's Events")
	case !slices.Contains(e.Targets, client.target):
		return policy.Warnf(reason.TargetMissing, "the pod does not have the target %s", client.target).WithHint("%s", e.addTarget(client.target))
	case len(skipped) > 0:
		return policy.Warnf(reason.SkippedOnRequest, "%s is in %s", skipped[0], v1alpha1.AnnotationSkipEnv).WithHint("take it out of that list")
	}
	return policy.Warnf(reason.InjectedInPart, "a part of the target %s was left out", client.target).WithHint("see what was skipped")
}

// addTarget says which annotation would give the pod one more target.
func (e explainer) addTarget(target string) string {
	spell := func(targets []string) string {
		return v1alpha1.AnnotationTargets + "=" + strings.Join(policy.Intersect(policy.AllTargets, append(slices.Clone(targets), target)), ",")
	}
	var steps []string
	if offered := policy.OfferedTargets(e.facts.Namespace.Annotations, e.facts.Settings); !slices.Contains(offered, target) {
		steps = append(steps, "kubectl annotate --overwrite namespace "+e.facts.Namespace.Name+" "+spell(offered))
	}
	if _, narrowed := e.stored.Annotations()[v1alpha1.AnnotationTargets]; narrowed {
		steps = append(steps, "set "+spell(e.Targets)+" on the pod template")
	}
	return strings.Join(steps, ", and ")
}
