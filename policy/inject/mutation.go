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
	// Delivery is nil where the ConfigMap is taken for granted, as it is with no cluster.
	Delivery *Delivery
	// Nodes is nil where they are not known.
	Nodes *nodes.Snapshot
	// TLS is nil where its ConfigMap is taken for granted.
	TLS *TLSSupply

	// forManifest is true where the result goes into a file, whose pods may never meet the webhook.
	forManifest bool
}

// Mutation is the decision about one workload. It never refuses: its findings are all warnings.
type Mutation struct {
	// Patch is an RFC 6902 patch, or nil if the object stays as it is.
	Patch    []byte
	Findings policy.Findings
	// Reason is a stable code for the outcome, such as Injected, OptedOut or Windows.
	Reason string
	// Awaited is true if the patch relies on files that the controller is about to write.
	Awaited bool
	// Owner is the controller of a pod, if it has one.
	Owner *metav1.OwnerReference

	// Injected is the value of AnnotationInjected after the patch, and empty if the pod gets no CAs.
	Injected string
}

// mutator applies the rules to one pod or template.
type mutator struct {
	podspec.Editor
	policy.Choices
	facts    Facts
	findings policy.Findings
	// nodeRoots names the pod's volumes that lead to the node's root.
	nodeRoots map[string]bool
	// ourVolumes names those that show trustloom's ConfigMap.
	ourVolumes     map[string]bool
	tooManyEnvFrom bool
	// parts is what the pod's projection is to select, and nil where it is to mount the ConfigMap.
	parts []string
	// skipped is why the pod gets no trust, if that needs no warning.
	skipped string
	trusted bool
	// hasFurther is true once a container has one of the chart's further variables.
	hasFurther bool
	awaited    bool
	// awaitedTLS is awaited for the ConfigMap of the TLS variables.
	awaitedTLS bool
}

func newMutator(template *podspec.Template, root string, facts Facts) *mutator {
	m := &mutator{Editor: podspec.Editor{Template: template, Root: root}, facts: facts, nodeRoots: nodeRootVolumes(&template.Spec)}
	m.ourVolumes, m.tooManyEnvFrom = volumesOfOurConfigMap(&template.Spec), countEnvFrom(&template.Spec) > maxEnvFrom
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

// addToContainers applies the rules that change a new pod's containers.
func (m *mutator) addToContainers() {
	if m.skipped != "" && !WantsTLSVariables(m.facts.Namespace, m.facts.Settings) {
		return
	}
	if finding, tooMany := tooManyContainers(&m.Spec); tooMany {
		m.warn(finding)
		return
	}
	room := annotationRoom + len(furtherRecord(m.facts.Settings.Env))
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
	}
	if m.skipped == "" {
		m.addTrust(m.Spec.Regular(), true)
	}
	m.awaitedTLS = m.addTLSVariables(m.Spec.Regular(), m.facts.TLS)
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
