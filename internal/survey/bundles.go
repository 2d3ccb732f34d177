package survey

import (
	"cmp"
	"context"
	"fmt"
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
		writesHere := s.Namespace == "" || slices.ContainsFunc(trust.Claims([]v1alpha1.TrustBundle{bundle}), func(claim trust.Claim) bool {
			return claim.Selects(s.places[s.Namespace].Namespace)
		})
		// The controller restarts pods for their mount, which no output holds up.
		if writesHere = writesHere && !s.inController; writesHere || slices.Contains(s.places[s.Namespace].Supply.Wanted, bundle.Name) {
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

// lag says what keeps a namespace's ConfigMap or projection from the bundles' revisions, and what is on its way there.
func (s *survey) lag(namespace string, wanted []string, held map[string]string) (obstacle, pending string) {
	for _, name := range wanted {
		i := slices.IndexFunc(s.bundles, func(b v1alpha1.TrustBundle) bool { return b.Name == name })
		switch {
		case i < 0 && held[name] != "":
			// readDeletedBundles reports this.
			continue
		case i < 0 || s.bundles[i].Status.Revision == "":
			obstacle = fmt.Sprintf("TrustBundle %s does not exist or has never been ready", name)
			continue
		}
		status := s.bundles[i].Status
		if j := slices.IndexFunc(status.Blocked, func(b v1alpha1.BlockedNamespace) bool { return b.Name == namespace && b.Output == "" }); j >= 0 {
			obstacle = status.Blocked[j].Message
		} else if held[name] != status.Revision {
			pending = fmt.Sprintf("revision %s of %s is not written yet", status.Revision, name)
		}
	}
	if obstacle == "" && pending == "" && len(held) > len(wanted) {
		pending = "it still has a bundle that it no longer names"
	}
	return obstacle, pending
}

// hasNoBundle is true for a namespace that names none in an install with no default one, which may serve other ends.
func (s *survey) hasNoBundle(p *place) bool {
	wanted := p.Supply.Wanted
	if p.Supply.Route.Projected {
		wanted = p.Supply.Route.Bundles
	}
	if p.held.ByController || p.Namespace.Annotations[v1alpha1.AnnotationBundles] != "" || len(wanted) != 1 {
		return false
	}
	return !s.bundleExists(wanted[0])
}

func (s *survey) addNamespace(p *place) {
	if !p.held.Needs(p.Namespace, nil, s.settings).Wanted || s.hasNoBundle(p) {
		return
	}
	var obstacle, pending string
	route := p.Supply.Route
	if route.Projected {
		s.report.Namespaces.Projected++
		// New pods do not get the ClusterTrustBundle that a deleted bundle has left.
		projected := s.projections.Joined(route.Bundles).Bundles
		maps.DeleteFunc(projected, func(name, _ string) bool { return !s.bundleExists(name) })
		obstacle, pending = s.lag(p.Namespace.Name, route.Bundles, projected)
	} else if route.Why != "" {
		s.report.Namespaces.ByConfigMap = append(s.report.Namespaces.ByConfigMap, Namespace{Name: p.Namespace.Name, Message: route.Why})
	}
	if obstacle+pending == "" && (!route.Projected || p.held.ByController) {
		obstacle, pending = s.lag(p.Namespace.Name, p.Supply.Wanted, p.held.Bundles)
	}
	if p.behind = obstacle != "" || pending != ""; !p.behind {
		s.report.Namespaces.Current++
		return
	}
	if s.Namespace == "" && trust.PassedOver(p.Namespace) {
		s.warn(reason.PassedOver, "namespace %s lacks the current CAs, and is passed over with its pods: %s", p.Namespace.Name, cmp.Or(obstacle, pending))
		delete(s.places, p.Namespace.Name)
		return
	}
	if obstacle == "" {
		obstacle, s.report.Delivering = pending, true
	}
	s.report.Namespaces.Behind = append(s.report.Namespaces.Behind, Namespace{Name: p.Namespace.Name, Message: obstacle})
}
