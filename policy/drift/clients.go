package drift

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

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
	system    systemStoreUse
	// target is the least invasive target that makes it trust the CAs.
	target string
}

// systemStoreUse says when a client reads the system's store.
type systemStoreUse int

const (
	never      systemStoreUse = iota
	byDefault                 // Unless one of its variables is set.
	besideFile                // Even if SSL_CERT_FILE is set, since it goes on reading the system's folder of CAs.
)

var tlsClients = []tlsClient{
	{"curl", []string{"CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"}, byDefault, policy.TargetEnv},
	{"git", []string{"GIT_SSL_CAINFO"}, byDefault, policy.TargetEnv},
	{"Go, Python's ssl, Ruby", []string{"SSL_CERT_FILE"}, besideFile, policy.TargetEnv},
	{"requests, pip", []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, never, policy.TargetEnv},
	{"Node.js", []string{policy.NodeVariable}, never, policy.TargetEnv},
	{"gRPC's C core", []string{"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "GRPC_SYSTEM_SSL_ROOTS_DIR"}, never, policy.TargetEnv},
	// Only a distribution's JDK reads the system's store, and a pod's spec does not say which JDK it has.
	{"Java", []string{policy.LauncherVariable, policy.JavaVariable}, never, policy.TargetJava},
	{"wget, apt, PHP's curl, Erlang, Dart, Perl", nil, byDefault, policy.TargetSystem},
}

// decidingVariable returns the variable that tells the client which CAs to trust, or nil.
func (t tlsClient) decidingVariable(c *podspec.Container) *corev1.EnvVar {
	for _, name := range t.variables {
		if variable := c.Variable(name); variable != nil && (t.target != policy.TargetJava || strings.Contains(variable.Value, javaStoreProperty)) {
			return variable
		}
	}
	return nil
}

const javaStoreProperty = "-Djavax.net.ssl.trustStore="

// reached reports whether the client trusts the CAs in a container that has these targets.
func (t tlsClient) reached(c *podspec.Container, targets []string, image imageState) bool {
	inImage := image.merged && slices.Contains(targets, policy.TargetImage)
	variable := t.decidingVariable(c)
	if variable == nil {
		return inImage || t.system != never && slices.Contains(targets, policy.TargetSystem)
	}
	// An image with such a pin may have no system store either.
	path := t.storeIn(variable)
	inImage = inImage && !slices.Contains(image.pinned, path)
	if t.system == besideFile && c.Variable("SSL_CERT_DIR") == nil && (inImage || slices.Contains(targets, policy.TargetSystem)) {
		return true
	}
	inVolume := slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return inject.Within(path, inject.Absolute(mount.MountPath)) })
	return hasOurMountAt(c, path) || inImage && path != "" && (!inVolume || image.faultless)
}

// storeIn returns the path in the client's variable.
func (t tlsClient) storeIn(variable *corev1.EnvVar) string {
	path := variable.Value
	if t.target == policy.TargetJava {
		path, _, _ = strings.Cut(path[strings.LastIndex(path, javaStoreProperty)+len(javaStoreProperty):], " ")
	}
	return path
}

// unreached lists the clients that do not trust the CAs in a container, grouped by cause.
// wouldBe is the same container as admission would make it now.
func (e explainer) unreached(c, wouldBe *podspec.Container) policy.Findings {
	var causes policy.Findings
	clients := map[policy.Finding][]string{}
	for _, client := range tlsClients {
		if client.reached(c, targetsIn(e.stored, c), e.image) {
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
	wouldHave, own := targetsIn(e.wouldBe, wouldBe), client.decidingVariable(c)
	skipped := policy.Intersect(client.variables, e.SkipEnv)
	switch {
	case e.facts.Settings.Audit && !hasOurMountAt(c, inject.TrustFolder):
		return policy.Warnf(reason.Audit, "trustloom is in audit mode").WithHint("set the chart's injection.mode to enforce")
	case client.reached(wouldBe, wouldHave, e.image):
		return policy.Warnf(reason.NotInjected, "the pod lacks what admission would give it now").WithHint("replace it, as trustloom restart does")
	case len(wouldHave) == 0:
		return policy.Warnf(reason.NoContainers, "admission gives the container no CAs").WithHint("see what was skipped")
	case own != nil && slices.Contains(e.image.pinned, client.storeIn(own)):
		return policy.Warnf(reason.VariableKept, "the container's own %s names a pinned store", own.Name).
			WithHint("if that should have the CAs and is in the image, list it in %s", v1alpha1.AnnotationMergeStores)
	case own != nil:
		return policy.Warnf(reason.VariableKept, "the container's own %s names other CAs", own.Name).WithHint("remove it, or add the CAs to what it names")
	case slices.Contains(wouldHave, policy.TargetImage):
		return policy.Warnf(reason.PodsUnmerged, "the node agent has not merged the CAs into the image's stores").WithHint("see the pod's Events")
	case !slices.Contains(e.Targets, client.target):
		return policy.Warnf(reason.TargetMissing, "the pod's targets do not reach them").WithHint("%s", e.reachEveryClient())
	case len(skipped) > 0:
		return policy.Warnf(reason.SkippedOnRequest, "%s is in %s", skipped[0], v1alpha1.AnnotationSkipEnv).WithHint("take it out of that list")
	}
	return policy.Warnf(reason.InjectedInPart, "a part of the target %s was left out", client.target).WithHint("see what was skipped")
}

// reachEveryClient gives the one change of targets that reaches all common clients, and its cost.
func (e explainer) reachEveryClient() string {
	namespace, settings := e.facts.Namespace, e.facts.Settings
	targets, cost := []string{policy.TargetImage}, "pods then get no CAs on a node that cannot merge, which kubectl get nodetrusts shows"
	if !settings.MergeImages {
		// Nothing has checked the nodes yet, so the pods keep the targets that they have.
		targets = policy.Intersect(policy.AllTargets, append(policy.OfferedTargets(namespace.Annotations, settings), policy.TargetImage))
		cost = "that runs an agent as root on each node, and helps only where the runtime has NRI, as containerd 2 does"
	} else if e.node != nil && meta.IsStatusConditionFalse(e.node.Status.Conditions, v1alpha1.ConditionMergesImages) {
		targets = []string{policy.TargetEnv, policy.TargetSystem, policy.TargetJava}
		cost = "this node cannot serve image, and these hide any CA that the image itself has"
	}
	list, offered := strings.Join(targets, ","), policy.OfferedTargets(namespace.Annotations, settings)
	helm := "helm upgrade trustloom CHART --reuse-values -n " + settings.ReleaseNamespace + " --set "
	annotate := "kubectl annotate --overwrite namespace " + namespace.Name + " " + v1alpha1.AnnotationTargets + "=" + list
	var steps []string
	switch _, annotated := namespace.Annotations[v1alpha1.AnnotationTargets]; {
	case !settings.MergeImages && annotated:
		steps = append(steps, helm+"nodeAgent.mergeImages=true && "+annotate)
	case !settings.MergeImages:
		steps = append(steps, helm+"'nodeAgent.mergeImages=true,injection.targets={"+list+"}'")
	case len(policy.Intersect(targets, offered)) < len(targets):
		steps = append(steps, annotate)
	}
	if _, narrowed := e.stored.Annotations()[v1alpha1.AnnotationTargets]; narrowed {
		steps = append(steps, "set "+v1alpha1.AnnotationTargets+"="+list+" on the pod template")
	}
	return strings.Join(steps, ", and ") + " (it takes a restart; " + cost + ")"
}

// NeverReached lists the common clients that no target reaches, each with what does.
func NeverReached() policy.Findings {
	return policy.Findings{
		policy.Warnf(reason.OwnStoreOnly, "psql and other programs with libpq, under sslmode=verify-full").
			WithHint("set PGSSLROOTCERT=%s/%s", inject.TrustFolder, v1alpha1.KeyAll),
		policy.Warnf(reason.OwnStoreOnly, "Chromium, which reads only its NSS database").
			WithHint("add each CA of %s/%s to $HOME/.pki/nssdb with certutil", inject.TrustFolder, v1alpha1.KeyPrivate),
	}
}
