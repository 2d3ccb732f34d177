// Package inject decides what admission adds to a pod or a DaemonSet: CAs, variables and tolerations.
package inject

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Facts is what the rules for workloads know of the cluster.
type Facts struct {
	Settings policy.Settings
	// Namespace is the metadata of the workload's namespace.
	Namespace metav1.ObjectMeta
	// Delivery says how the CAs reach the namespace. If it is nil, as for files, trustloom-ca is assumed to exist.
	Delivery *Delivery
	// Nodes is nil where they are not known.
	Nodes *nodes.Snapshot
	// TLS describes the namespace's ConfigMap trustloom-tls. If it is nil, that ConfigMap is assumed to exist.
	TLS *TLSSupply
	// RuntimeHandler returns the handler of a RuntimeClass, or "" if that is not known. It may be nil.
	RuntimeHandler func(class string) string
}

// Mutation is the decision about one workload. It never refuses: its findings are all warnings.
type Mutation struct {
	// Patch is an RFC 6902 patch, or nil if the object stays as it is.
	Patch    []byte
	Findings policy.Findings
	// Reason is a stable code for the outcome, such as Injected, OptedOut or Windows.
	Reason string
	// Awaited is true if the patch needs a ConfigMap that the controller is about to write.
	Awaited bool
	// Owner is the controller of a pod, if it has one.
	Owner *metav1.OwnerReference

	// Injected is the value of AnnotationInjected after the patch, and empty if the pod gets no CAs.
	Injected string
}

// destination is the kind of object that a mutation is written to. envfrom.go says why that matters.
type destination int

const (
	toPod       destination = iota // A pod at admission.
	toDaemonSet                    // A DaemonSet's template at admission. Its pods go through admission too.
	toManifest                     // A pod or a template in a file. Its pods may never go through admission.
)

// mutator applies the rules to one pod or template.
type mutator struct {
	podspec.Editor
	policy.Choices
	destination destination
	facts       Facts
	findings    policy.Findings
	// nodeRoots holds the names of the volumes that expose the node's root file system.
	nodeRoots map[string]bool
	// ourVolumes holds the names of the volumes whose source is the ConfigMap trustloom-ca.
	ourVolumes     map[string]bool
	tooManyEnvFrom bool
	// parts names the ClusterTrustBundles that the pod should project. It is nil if the pod should mount the ConfigMap.
	parts []string
	// skipped is the reason code if the pod gets no CAs on purpose, as after an opt-out.
	skipped string
	// trusted is true once a container has one of our mounts.
	trusted bool
	// fingerprints has those of the chart's injection.env, once a container has one of its variables.
	fingerprints string
	// awaited and awaitedTLS are true if the controller is about to write trustloom-ca or trustloom-tls.
	awaited, awaitedTLS bool
}

// newMutator starts a mutation. root is the JSON pointer of the template within its object.
func newMutator(template *podspec.Template, root string, to destination, facts Facts) *mutator {
	m := &mutator{
		Editor: podspec.Editor{Template: template, Root: root}, destination: to, facts: facts,
		nodeRoots:      nodeRootVolumes(&template.Spec),
		ourVolumes:     volumesOfOurConfigMap(&template.Spec),
		tooManyEnvFrom: countEnvFrom(&template.Spec) > maxEnvFrom,
	}
	m.Choices, m.findings = policy.Choose(facts.Namespace.Annotations, template.Annotations(), facts.Settings)
	if template.Metadata != nil {
		m.findings = append(m.findings, policy.CheckLabels(template.Metadata.Labels, "the pod's annotations")...)
	}
	switch {
	case facts.Settings.Excludes(facts.Namespace.Name):
		m.skipped = reason.NamespaceExcluded
	case len(m.Targets) == 0:
		m.skipped = reason.OptedOut
	case mayRunOnWindows(&template.Spec):
		m.skipped = reason.Windows
	}
	return m
}

func (m *mutator) warn(finding policy.Finding) { m.findings = append(m.findings, finding) }

// containerWarning returns a warning whose message starts with the container's name.
func containerWarning(c *podspec.Container, code, format string, args ...any) policy.Finding {
	warning := policy.Warnf(code, "container %q "+format, append([]any{c.Name}, args...)...)
	warning.Container = c.Name
	return warning
}

// addToContainers applies the rules that change a new pod's containers.
func (m *mutator) addToContainers() {
	if m.skipped != "" && !WantsTLSVariables(m.facts.Namespace, m.facts.Settings) {
		return
	}
	if finding, tooMany := tooManyContainers(&m.Spec); tooMany {
		m.warn(finding)
		return
	}
	room := annotationRoom + len(fingerprintsOf(m.facts.Settings.Env))
	if m.parts = m.chooseParts(); m.parts != nil {
		room += len(projection.AnnotationParts) + len(strings.Join(m.parts, ","))
	}
	if !fitsAnnotations(m.Annotations(), room, policy.WrittenOnPods...) {
		m.warn(annotationsFull("nothing is added to the containers"))
		return
	}
	if m.skipped == "" {
		m.dropUndeliverableTargets()
		m.renewProjection()
		m.addTrust(m.Spec.Regular(), true)
		m.warnIfUnmergeable()
	}
	m.awaitedTLS = m.addTLSVariables(m.Spec.Regular())
}

func (m *mutator) result() (Mutation, error) {
	mutation := Mutation{Findings: m.findings, Awaited: m.awaited && m.trusted || m.awaitedTLS}
	if m.Metadata != nil {
		mutation.Owner = metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: m.Metadata.OwnerReferences})
	}
	switch {
	case m.facts.Settings.Audit:
		mutation.Reason = reason.Audit
		if additions := m.Added.String(); additions != "" && !m.Empty() {
			mutation.Findings = append(mutation.Findings, policy.Warnf(reason.Audit, "audit mode: would add %s", additions))
			mutation.Findings = append(mutation.Findings, m.hiddenCAs()...)
		}
		return mutation, nil
	case m.trusted:
		mutation.Reason, mutation.Injected = reason.Injected, m.Annotations()[v1alpha1.AnnotationInjected]
	case m.skipped != "":
		mutation.Reason = m.skipped
	case len(m.findings) > 0:
		mutation.Reason = m.findings[len(m.findings)-1].Reason
	default:
		mutation.Reason = reason.NoContainers
	}
	var err error
	mutation.Patch, err = m.JSON()
	return mutation, err
}
