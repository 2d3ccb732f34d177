package inject

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const javaStoreOption = "-Djavax.net.ssl.trustStore=" + TrustFolder + "/" + v1alpha1.KeyJava

// trustVariable is one variable of the target env.
type trustVariable struct {
	name, value string
	// outranks lists the variables that some client ignores once this one is set. The comments below name those clients.
	outranks []string
	// fallback is the one of those whose file this variable's client takes when this variable is not set.
	fallback string
}

// AWS_CA_BUNDLE is left out on purpose: it makes the AWS SDK for Go fail with a custom HTTP client.
// A new variable must come last, since the name of a ConfigMap of defaults depends on the order.
var trustVariables = []trustVariable{
	{policy.SSLFileVariable, allFile, []string{"SSL_CERT_DIR"}, ""},                                               // httpx
	{policy.RequestsVariable, allFile, []string{"CURL_CA_BUNDLE", "PIP_CERT"}, policy.CurlVariable},               // requests, pip
	{policy.CurlVariable, allFile, []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "PIP_CERT"}, policy.SSLFileVariable}, // curl, pip
	{policy.GitVariable, allFile, nil, ""},
	{policy.GRPCVariable, allFile, []string{"GRPC_SYSTEM_SSL_ROOTS_DIR"}, ""},
	// Node adds this file to its own roots, where the others replace theirs.
	{policy.NodeVariable, privateFile, nil, ""},
}

func (v trustVariable) asEnv() corev1.EnvVar { return corev1.EnvVar{Name: v.name, Value: v.value} }

// wouldOutrank returns the container's own variable that ours would take precedence over, or "".
func (v trustVariable) wouldOutrank(c *podspec.Container) string {
	for _, name := range v.outranks {
		if theirs := c.Variable(name); theirs != nil && theirs.Value != allFile {
			return name
		}
	}
	if v.name != policy.GitVariable {
		return ""
	}
	// git takes its settings from variables too.
	for _, theirs := range c.Env {
		if strings.HasPrefix(theirs.Name, "GIT_CONFIG_") && strings.Contains(strings.ToLower(theirs.Value), ".sslcainfo") {
			return theirs.Name
		}
	}
	return ""
}

// setVariables gives a container its variables. injected is true if it has any of our mounts,
// and seesFiles if one of them is TrustFolder.
func (m *mutator) setVariables(c *podspec.Container, injected, seesFiles bool) {
	wantsEnv := seesFiles && slices.Contains(m.Targets, policy.TargetEnv)
	wantsJava := seesFiles && slices.Contains(m.Targets, policy.TargetJava) && !slices.Contains(m.SkipEnv, policy.JavaVariable)
	onNode := (wantsEnv || wantsJava || injected && len(m.facts.Settings.Env) > 0) && m.runsNodePrograms(c)
	stores := ownStores(c, m.ourVolumes)
	m.setChartVariables(c, injected && !onNode, seesFiles && stores[policy.SSLFileVariable] == "")
	if onNode {
		m.warn(containerWarning(c, reason.RunsNodePrograms, "may run the node's own programs, so it gets no variables: they would name a file that the node lacks").
			WithHint("for its own programs, set SSL_CERT_FILE=%s in its command", allFile))
	}
	if onNode || !slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == TrustVolume }) {
		m.takeOutVariables(c)
		return
	}
	if wantsEnv {
		variables := m.missingTrustVariables(c, stores)
		if m.destination == toManifest {
			variables = m.moveToDefaults(c, variables)
		}
		m.AddEnv(c, variables...)
		m.addOverrides(c)
	}
	if wantsJava {
		m.addJavaOption(c, stores[policy.JavaVariable])
	}
}

func (m *mutator) takeOutVariables(c *podspec.Container) {
	if !m.injectedBefore() {
		return
	}
	for _, ours := range trustVariables {
		m.takeOutTrustVariable(c, ours)
	}
	m.takeOutDefaults(c)
	m.takeOutJavaOption(c, policy.JavaVariable, policy.LauncherVariable)
}

// takeOutJavaOption removes from these variables what an earlier pass put in.
func (m *mutator) takeOutJavaOption(c *podspec.Container, names ...string) {
	if !m.injectedBefore() {
		return
	}
	for _, name := range names {
		m.TakeOut(c, podspec.ContainerAdditions{Env: []corev1.EnvVar{{Name: name, Value: javaStoreOption}}})
		// The container's own options, or another webhook's, may stand beside ours.
		m.CutFromEnv(c, name, javaStoreOption)
	}
}

// missingTrustVariables returns the variables of the target env to add to a container.
// stores maps a variable to the mount of the container's own CAs that it would hide.
func (m *mutator) missingTrustVariables(c *podspec.Container, stores map[string]string) (variables []corev1.EnvVar) {
	variables = make([]corev1.EnvVar, 0, len(trustVariables))
	var kept, withheld []string
	hiddenStore, plain := "", withoutOverrides(c)
	for _, ours := range trustVariables {
		theirs, outranked := plain.Variable(ours.name), ours.wouldOutrank(plain)
		switch {
		case slices.Contains(m.SkipEnv, ours.name):
		case theirs != nil && theirs.Value != ours.value:
			kept = append(kept, ours.name)
		case stores[ours.name] != "" && (theirs == nil || m.injectedBefore()):
			m.takeOutTrustVariable(c, ours)
			hiddenStore = stores[ours.name]
		case outranked != "" && (theirs == nil || m.injectedBefore()):
			m.takeOutTrustVariable(c, ours)
			kept, withheld = append(kept, outranked), append(withheld, ours.name)
		case theirs == nil:
			variables = append(variables, ours.asEnv())
		}
	}
	if hiddenStore != "" {
		m.takeOutDefaults(c)
		m.warn(containerWarning(c, reason.VariableKept, "mounts its own CAs at %q, so it gets no variable that would hide them", hiddenStore).
			WithHint("to trust both, put its CAs in ConfigMap %s and remove that mount", v1alpha1.TeamConfigMapName))
	}
	// A variable in skip-env is one that the user has already been told about.
	slices.Sort(kept)
	kept = slices.DeleteFunc(slices.Compact(kept), func(name string) bool { return slices.Contains(m.SkipEnv, name) })
	if len(kept) > 0 {
		finding := containerWarning(c, reason.VariableKept, "sets %s itself, which is kept", strings.Join(kept, ", ")).
			WithHint("remove it to use trustloom's CAs, or list it in %s", v1alpha1.AnnotationSkipEnv)
		if len(withheld) > 0 {
			finding.Message += ", and gets no " + strings.Join(withheld, " or ") + " to outrank it"
			finding = finding.WithHint("remove it to use trustloom's CAs, or list those that it does not get in %s", v1alpha1.AnnotationSkipEnv)
		}
		m.warn(finding)
	}
	return variables
}

// addJavaOption points Java at our store. ownStore is the path at which the container mounts its own, or "".
func (m *mutator) addJavaOption(c *podspec.Container, ownStore string) {
	keep := func(cause, fix string) {
		m.warn(containerWarning(c, reason.VariableKept, "%s, so Java gets no trust store", cause).WithHint("%s", fix))
	}
	for _, name := range []string{policy.JavaVariable, policy.LauncherVariable} {
		if theirs := c.Variable(name); theirs != nil && strings.Contains(strings.ReplaceAll(theirs.Value, javaStoreOption, ""), "-Djavax.net.ssl.trustStore") {
			keep("sets up a trust store of its own in "+name, "remove those options, or list "+policy.JavaVariable+" in "+v1alpha1.AnnotationSkipEnv)
			return
		}
	}
	if ownStore != "" {
		m.takeOutJavaOption(c, policy.JavaVariable, policy.LauncherVariable)
		keep(fmt.Sprintf("mounts its own CAs at %q", ownStore), "to trust both, put its CAs in ConfigMap "+v1alpha1.TeamConfigMapName+" and remove that mount")
		return
	}
	name, theirs := policy.JavaVariable, c.Variable(policy.JavaVariable)
	if theirs == nil && len(envFromKeys(c, name)) > 0 || theirs != nil && theirs.ValueFrom != nil {
		name, theirs = policy.LauncherVariable, c.Variable(policy.LauncherVariable)
		// A bare pod keeps the option where its manifest has it, or that manifest could not be applied again.
		inOwnManifest := theirs != nil && hasJavaOption(*theirs) && (m.Metadata == nil || len(m.Metadata.OwnerReferences) == 0)
		switch {
		case m.takesOverrides() && !inOwnManifest:
			// Its template may have the option in the launcher's variable, which would outrank the container's own store.
			m.takeOutJavaOption(c, name)
			m.putJavaOptionBeforeOwn(c)
			return
		case slices.Contains(m.SkipEnv, name):
			return
		case theirs != nil && theirs.ValueFrom != nil:
			keep("takes "+name+" from valueFrom", "add "+javaStoreOption+" to that value")
			return
		case m.destination != toDaemonSet:
			m.warn(containerWarning(c, reason.Java8NotReached, "may get %s from elsewhere, so the trust store is in %s, which Java 8 does not read", policy.JavaVariable, name).
				WithHint(`for Java 8, or to keep a store of its own, give %s a literal value in env, "" if it needs none`, policy.JavaVariable))
		}
	}
	switch {
	case theirs == nil:
		m.AddEnv(c, corev1.EnvVar{Name: name, Value: javaStoreOption})
	case theirs.Value == "":
		m.ExtendEnv(c, name, javaStoreOption)
	case !strings.Contains(theirs.Value, javaStoreOption):
		m.ExtendEnv(c, name, " "+javaStoreOption)
	}
}

var entersNode = regexp.MustCompile(`\b(chroot|nsenter)\b`)

// runsNodePrograms reports whether a container can reach the node's root, and is interactive or runs chroot or nsenter.
func (m *mutator) runsNodePrograms(c *podspec.Container) bool {
	reachesNode := m.Spec.HostPID || slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool { return m.nodeRoots[mount.Name] })
	return reachesNode && (c.Stdin || c.TTY || slices.ContainsFunc(c.Commands(), entersNode.MatchString))
}

// nodeRootVolumes returns the names of the volumes that expose the node's root. /proc does, through /proc/1/root.
func nodeRootVolumes(spec *podspec.Spec) map[string]bool {
	names := map[string]bool{}
	for _, volume := range spec.Volumes {
		if volume.HostPath != nil && slices.Contains([]string{"/", "/proc"}, Absolute(volume.HostPath.Path)) {
			names[volume.Name] = true
		}
	}
	return names
}
