package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Bundle is a TrustBundle's last good content.
type Bundle struct {
	Name       string                  `json:"name"`
	Ready      bool                    `json:"ready"`
	Revision   string                  `json:"revision"`
	CAs        []v1alpha1.CAStatus     `json:"cas"`
	Distrusted []v1alpha1.DistrustedCA `json:"distrusted,omitempty"`
	Nodes      *v1alpha1.Progress      `json:"nodes,omitempty"`
}

// Namespaces are those that should have the CAs.
type Namespaces struct {
	Current int     `json:"current"`
	Behind  []Entry `json:"behind"`
	// Projected counts those whose new pods get a projection. ByConfigMap lists the others, if the install asks for projections.
	Projected   int     `json:"projected,omitempty"`
	ByConfigMap []Entry `json:"byConfigMap,omitempty"`
}

// planNamespaces works out which bundles each namespace has.
func (s *survey) planNamespaces(ctx context.Context) error {
	if s.view != nil {
		return s.scan.UseView(ctx, s.view)
	}
	return s.scan.ReadBundles(ctx)
}

func (s *survey) readBundles(ctx context.Context) error {
	if _, err := s.run(ctx, s.scan.ReadNamespaces, s.planNamespaces, s.readObstacles); err != nil {
		return err
	}
	for _, bundle := range s.scan.Bundles {
		writesHere := s.Namespace == "" || trust.HasOutputIn(trust.Outputs([]v1alpha1.TrustBundle{bundle}), s.scan.Namespaces[s.Namespace].Namespace)
		if writesHere || slices.Contains(s.scan.Namespaces[s.Namespace].Delivery.Bundles, bundle.Name) {
			s.addBundle(&bundle)
		}
		if writesHere || s.view != nil {
			s.addOutputs(&bundle)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.scan.Namespaces)) {
		s.addNamespace(s.scan.Namespaces[name])
	}
	if behind := s.report.Namespaces.Behind; len(behind) > 0 {
		next := "fix what is listed for each namespace"
		if s.report.Delivering {
			next = justWait
		}
		s.problem(reason.NamespacesBehind, next, "%s without the current CAs", cli.Count(len(behind), "namespace"))
	}
	return nil
}

// readTeamCAs checks a namespace's own CAs. A report on the whole cluster goes by the controller's Events instead.
func (s *survey) readTeamCAs(ctx context.Context) error {
	if s.Namespace == "" || !s.scan.Settings.TeamCAs {
		return nil
	}
	team, err := kube.Find[corev1.ConfigMap](ctx, s.client, s.Namespace, v1alpha1.TeamConfigMapName)
	if team == nil {
		return s.IgnoreForbidden(err, "the namespace's own CAs")
	}
	if _, findings := trust.ReadTeamCAs(team); findings.Refused() {
		first := findings[0]
		s.problem(first.Reason, cmp.Or(first.Hint, "mend that ConfigMap"), "the namespace's own CAs stay as they last were: %s", first.Message)
	}
	return nil
}

func (s *survey) addBundle(bundle *v1alpha1.TrustBundle) {
	status, describe := bundle.Status, "see kubectl describe trustbundle "+bundle.Name
	ready := meta.FindStatusCondition(status.Conditions, "Ready")
	entry := Bundle{Name: bundle.Name, Revision: status.Revision, CAs: append([]v1alpha1.CAStatus{}, status.CAs...), Distrusted: status.Distrusted, Nodes: status.Nodes}
	switch {
	case rollout.Unobserved(bundle):
		s.report.Delivering = true
		s.problem(reason.BundleNotReady, justWait, "the controller has not yet read TrustBundle %s", bundle.Name)
	case ready.Status != metav1.ConditionTrue:
		s.problem(reason.BundleNotReady, "fix its sources; "+describe, "TrustBundle %s is not ready: %s", bundle.Name, ready.Message)
	default:
		entry.Ready = true
		if ready.Reason == reason.ResolvedWithWarnings {
			s.warn(ready.Reason, "TrustBundle %s: %s", bundle.Name, ready.Message)
		}
	}
	// The CAs are sorted by their end, and the list may be cut short.
	if n := len(status.CAs); n > 0 && n >= int(status.OwnCertificates) && status.CAs[n-1].NotAfter.Time.Before(time.Now()) {
		s.problem(reason.Expired, "add a CA that is valid to its sources", "every CA of TrustBundle %s has expired", bundle.Name)
	}
	if delivered := meta.FindStatusCondition(status.Conditions, "Delivered"); delivered != nil && delivered.Reason == reason.Paced {
		s.problem(reason.Paced, justWait, "TrustBundle %s: %s", bundle.Name, delivered.Message)
	}
	s.report.Bundles = append(s.report.Bundles, entry)
	if nodes := status.Nodes; s.Namespace == "" && nodes != nil && nodes.Pending+nodes.Failed > 0 {
		s.problem(reason.NodesBehind, "see kubectl get nodetrusts", "%s without the current CAs of TrustBundle %s", cli.Count(nodes.Pending+nodes.Failed, "node"), bundle.Name)
	}
}

func (s *survey) addOutputs(bundle *v1alpha1.TrustBundle) {
	describe := "see kubectl describe trustbundle " + bundle.Name
	// The status does not say in which namespaces outputs are pending, so they count for each.
	switch outputs := ptr.Deref(bundle.Status.Outputs, v1alpha1.Progress{}); {
	case s.Namespace == "" && outputs.Failed > 0:
		s.problem(reason.OutputsBehind, describe, "%s without the current CAs of TrustBundle %s", cli.Count(outputs.Pending+outputs.Failed, "output"), bundle.Name)
	case outputs.Pending > 0:
		s.problem(reason.OutputsBehind, justWait, "%s without the current CAs of TrustBundle %s", cli.Count(outputs.Pending, "output"), bundle.Name)
	case len(bundle.Spec.Outputs) > 0 && bundle.Status.PendingPods > 0:
		s.problem(reason.OutputsBehind, justWait, "%s may not yet have the current files of TrustBundle %s", cli.Count(bundle.Status.PendingPods, "pod"), bundle.Name)
	}
	for _, blocked := range bundle.Status.Blocked {
		if blocked.Name == s.Namespace && blocked.Output != "" {
			s.problem(reason.OutputsBehind, describe, "%s cannot be written: %s", blocked.Output, blocked.Message)
		}
	}
}

func (s *survey) addNamespace(n *rollout.Namespace) {
	plan, report, name := &n.Delivery.Plan, &s.report.Namespaces, n.Namespace.Name
	if n.State == trust.NotApplicable {
		return
	}
	if plan.Projection.Used {
		report.Projected++
	} else if plan.Projection.WhyNot != "" {
		report.ByConfigMap = append(report.ByConfigMap, Entry{Name: name, Message: plan.Projection.WhyNot})
	}
	switch {
	case !n.Behind():
		report.Current++
	case s.passesOver(name):
		s.warn(reason.PassedOver, "namespace %s lacks the current CAs, and is passed over with its pods: %s", name, n.Why)
		delete(s.scan.Namespaces, name)
	default:
		s.report.Delivering = s.report.Delivering || n.State == trust.Pending
		report.Behind = append(report.Behind, Entry{Name: name, Message: n.Why})
	}
}

// readDeletedBundles reports each bundle that is gone while namespaces still have its CAs.
func (s *survey) readDeletedBundles(ctx context.Context) error {
	holders, err := s.namespacesWithOutputs(ctx)
	if err != nil {
		return err
	}
	for namespace, n := range s.scan.Namespaces {
		for bundle := range n.ConfigMap.Bundles {
			holders[bundle] = append(holders[bundle], namespace)
		}
	}
	for _, bundle := range slices.Sorted(maps.Keys(holders)) {
		namespaces := slices.DeleteFunc(holders[bundle], func(name string) bool { return !s.mustFollowBundles(name) })
		if len(namespaces) == 0 || s.bundleExists(bundle) {
			continue
		}
		next := "create it again, with no sources if its CAs should go"
		if bundle == v1alpha1.DefaultBundle {
			next = "upgrade the chart with --reuse-values and --set-file ca=FILE, or --set ca=none if its CAs should go"
		}
		s.problem(reason.DeletedBundleInUse, next, "TrustBundle %s is deleted, and its CAs are still in %s", bundle, trust.DescribeNamespaces(namespaces))
	}
	return nil
}

// mustFollowBundles is false for a namespace that is being deleted, or that the cluster's report passes over.
func (s *survey) mustFollowBundles(namespace string) bool {
	n := s.scan.Namespaces[namespace]
	return n != nil && n.Namespace.DeletionTimestamp == nil && !s.passesOver(namespace)
}

// namespacesWithOutputs lists them by bundle. It leaves out a kind that the user may not list, as few may list Secrets.
func (s *survey) namespacesWithOutputs(ctx context.Context) (map[string][]string, error) {
	byBundle := map[string][]string{}
	// A tenant is not told of every bundle that has an output in its namespace.
	if s.view != nil {
		return byBundle, nil
	}
	for _, kind := range []string{"ConfigMap", "Secret"} {
		outputs := kube.MetadataList(kind)
		err := s.client.List(ctx, outputs, client.InNamespace(s.Namespace), client.HasLabels{v1alpha1.LabelOutputOf})
		if err := s.IgnoreForbidden(err, kind+"s that deleted bundles have left"); err != nil {
			return nil, err
		}
		for _, output := range outputs.Items {
			if bundle := output.Labels[v1alpha1.LabelOutputOf]; !store.IsCopy(&output) {
				byBundle[bundle] = append(byBundle[bundle], output.Namespace)
			}
		}
	}
	return byBundle, nil
}

func (s *survey) bundleExists(name string) bool {
	return slices.ContainsFunc(s.scan.Bundles, func(bundle v1alpha1.TrustBundle) bool { return bundle.Name == name })
}
