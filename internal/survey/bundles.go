package survey

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Bundle is a TrustBundle's last good content.
type Bundle struct {
	Name     string              `json:"name"`
	Ready    bool                `json:"ready"`
	Revision string              `json:"revision"`
	CAs      []v1alpha1.CAStatus `json:"cas"`
	Nodes    *v1alpha1.Progress  `json:"nodes,omitempty"`
}

// Namespaces are those that should have the CAs.
type Namespaces struct {
	Current int         `json:"current"`
	Behind  []Namespace `json:"behind"`
	// Projected counts those whose new pods get a projection. ByConfigMap lists the others, if the install asks for projections.
	Projected   int         `json:"projected,omitempty"`
	ByConfigMap []Namespace `json:"byConfigMap,omitempty"`
}

// Namespace says why one is on a list.
type Namespace struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}

func (s *survey) readBundles(ctx context.Context) error {
	if err := s.readPlaces(ctx); err != nil {
		return err
	}
	for _, bundle := range s.bundles {
		writesHere := s.Namespace == "" || trust.HasOutputIn(trust.Outputs([]v1alpha1.TrustBundle{bundle}), s.places[s.Namespace].Namespace)
		// The controller restarts pods for their mount, which no output holds up.
		if writesHere = writesHere && !s.inController; writesHere || slices.Contains(s.places[s.Namespace].Delivery.Bundles, bundle.Name) {
			s.addBundle(&bundle)
		}
		if writesHere {
			s.addOutputs(&bundle)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.places)) {
		s.addNamespace(s.places[name])
	}
	if behind := s.report.Namespaces.Behind; len(behind) > 0 {
		next := "fix what blocks them; see kubectl describe trustbundles"
		if s.report.Delivering {
			next = "wait: " + s.command("status --wait")
		}
		s.problem(reason.NamespacesBehind, next, "%s without the current CAs", cli.Count(len(behind), "namespace"))
	}
	return nil
}

func (s *survey) addBundle(bundle *v1alpha1.TrustBundle) {
	status, describe := bundle.Status, "see kubectl describe trustbundle "+bundle.Name
	ready := meta.FindStatusCondition(status.Conditions, "Ready")
	entry := Bundle{Name: bundle.Name, Revision: status.Revision, CAs: append([]v1alpha1.CAStatus{}, status.CAs...), Nodes: status.Nodes}
	switch {
	case ready == nil || status.ObservedGeneration != bundle.Generation:
		s.report.Delivering = true
		s.problem(reason.BundleNotReady, "wait: "+s.command("status --wait"), "the controller has not yet read TrustBundle %s", bundle.Name)
	case ready.Status != metav1.ConditionTrue:
		s.problem(reason.BundleNotReady, "fix its sources; "+describe, "TrustBundle %s is not ready: %s", bundle.Name, ready.Message)
	default:
		entry.Ready = true
		if ready.Reason == reason.ResolvedWithWarnings {
			s.warn(ready.Reason, "TrustBundle %s: %s", bundle.Name, ready.Message)
		}
	}
	if delivered := meta.FindStatusCondition(status.Conditions, "Delivered"); delivered != nil && delivered.Reason == reason.Paced {
		s.problem(reason.Paced, "wait: "+s.command("status --wait"), "TrustBundle %s: %s", bundle.Name, delivered.Message)
	}
	s.report.Bundles = append(s.report.Bundles, entry)
	if nodes := status.Nodes; s.Namespace == "" && nodes != nil && nodes.Pending+nodes.Failed > 0 {
		s.problem(reason.NodesBehind, "see kubectl get nodetrusts", "%s without the current CAs of TrustBundle %s", cli.Count(nodes.Pending+nodes.Failed, "node"), bundle.Name)
	}
}

func (s *survey) addOutputs(bundle *v1alpha1.TrustBundle) {
	describe := "see kubectl describe trustbundle " + bundle.Name
	wait := "wait: " + s.command("status --wait")
	// The status does not say in which namespaces outputs are pending, so they count for each.
	switch outputs := ptr.Deref(bundle.Status.Outputs, v1alpha1.Progress{}); {
	case s.Namespace == "" && outputs.Failed > 0:
		s.problem(reason.OutputsBehind, describe, "%s without the current CAs of TrustBundle %s", cli.Count(outputs.Pending+outputs.Failed, "output"), bundle.Name)
	case outputs.Pending > 0:
		s.problem(reason.OutputsBehind, wait, "%s without the current CAs of TrustBundle %s", cli.Count(outputs.Pending, "output"), bundle.Name)
	case len(bundle.Spec.Outputs) > 0 && bundle.Status.PendingPods > 0:
		s.problem(reason.OutputsBehind, wait, "%s may not yet have the current files of TrustBundle %s", cli.Count(bundle.Status.PendingPods, "pod"), bundle.Name)
	}
	for _, blocked := range bundle.Status.Blocked {
		if blocked.Name == s.Namespace && blocked.Output != "" {
			s.problem(reason.OutputsBehind, describe, "%s cannot be written: %s", blocked.Output, blocked.Message)
		}
	}
}

// hasNoBundle is true for a namespace that names no bundle, in an install that has no default one.
// Such an install may be there for other purposes, so this is no problem.
func hasNoBundle(plan *trust.Plan) bool {
	if plan.ConfigMap.ByController || plan.Meta.Annotations[v1alpha1.AnnotationBundles] != "" || len(plan.Bundles) != 1 {
		return false
	}
	return !plan.Catalog.Bundle(plan.Bundles[0]).Exists()
}

func (s *survey) addNamespace(p *place) {
	plan, report, name := &p.Delivery.Plan, &s.report.Namespaces, p.Namespace.Name
	if !plan.Served || hasNoBundle(plan) {
		return
	}
	if plan.Projection.Used {
		report.Projected++
	} else if plan.Projection.WhyNot != "" {
		report.ByConfigMap = append(report.ByConfigMap, Namespace{Name: name, Message: plan.Projection.WhyNot})
	}
	state, why := plan.Lag()
	switch p.behind = state != trust.Current; {
	case !p.behind:
		report.Current++
	case s.Namespace == "" && trust.PassedOver(p.Namespace):
		s.warn(reason.PassedOver, "namespace %s lacks the current CAs, and is passed over with its pods: %s", name, why)
		delete(s.places, name)
	default:
		s.report.Delivering = s.report.Delivering || state == trust.Pending
		report.Behind = append(report.Behind, Namespace{Name: name, Message: why})
	}
}
