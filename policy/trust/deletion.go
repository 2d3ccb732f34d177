package trust

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// overrideDeletion is the value of AnnotationOverrideGuard that lets a bundle be deleted while it is in use.
const overrideDeletion = "delete"

// Uses reports whether the namespace has a bundle for its pods, or is about to get it.
func (p *Plan) Uses(bundle string) bool {
	return p.Served && (slices.Contains(p.Bundles, bundle) || p.ConfigMap.Bundles[bundle] != "")
}

// CheckDeletion refuses to delete a bundle that is in use, since its CAs would stay with nothing to update
// or remove them. namespaces are those that use it, for their pods or as an output.
func CheckDeletion(bundle *v1alpha1.TrustBundle, namespaces []string) policy.Findings {
	users := describeUsers(bundle.Status, namespaces)
	if bundle.Status.Revision == "" || users == "" {
		return nil
	}
	if slices.Contains(spelling.List(bundle.Annotations[v1alpha1.AnnotationOverrideGuard]), overrideDeletion) {
		return policy.Findings{policy.Warnf(reason.BundleInUse, "the CAs of TrustBundle %s stay with %s", bundle.Name, users).
			WithHint("allowed by %s", v1alpha1.AnnotationOverrideGuard)}
	}
	return policy.Findings{policy.Refusef(reason.BundleInUse, "TrustBundle %s is in use by %s, and deleting it would leave its CAs there", bundle.Name, users).
		WithHint("%s; to delete it all the same, annotate it with %s=%s", howToWithdraw(bundle), v1alpha1.AnnotationOverrideGuard, overrideDeletion)}
}

// describeUsers is empty if there are none.
func describeUsers(status v1alpha1.TrustBundleStatus, namespaces []string) string {
	var users []string
	if len(namespaces) > 0 {
		users = append(users, DescribeNamespaces(namespaces))
	} else if count := total(status.Namespaces); count > 0 {
		// Only the controller sees pods that still project the bundle.
		users = append(users, fmt.Sprintf("pods or outputs that still have it (namespaces: %d)", count))
	} else if status.OutputObjects > 0 {
		users = append(users, fmt.Sprintf("former outputs that are not yet removed (%d)", status.OutputObjects))
	}
	if count := total(status.Nodes); count > 0 {
		users = append(users, fmt.Sprintf("nodes (%d)", count))
	}
	return strings.Join(users, " and by ")
}

// DescribeNamespaces names the first few, and counts the others.
func DescribeNamespaces(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 1 {
		return "namespace " + names[0]
	}
	return "namespaces " + policy.ListSome(names)
}

func total(progress *v1alpha1.Progress) int32 {
	if progress == nil {
		return 0
	}
	return progress.Current + progress.Pending + progress.Failed
}

func howToWithdraw(bundle *v1alpha1.TrustBundle) string {
	if bundle.Annotations[install.AnnotationFirstSource] != "" {
		return "to remove its CAs, upgrade the chart with --reuse-values --set ca=none --set-json 'sources=[]'"
	}
	if bundle.Name == v1alpha1.DefaultBundle {
		return "to remove its CAs, empty its sources"
	}
	steps := []string{"first take it out of each namespace's " + v1alpha1.AnnotationBundles}
	if bundle.Spec.NamespaceSelector != nil {
		steps = append(steps, "remove its namespaceSelector")
	}
	if len(bundle.Spec.Outputs) > 0 {
		steps = append(steps, "remove its outputs")
	}
	if len(bundle.Spec.Outputs) == 0 && bundle.Status.OutputObjects > 0 {
		steps = append(steps, "change the workloads that name its former outputs")
	}
	if bundle.Spec.Nodes != nil {
		steps = append(steps, "remove its nodes")
	}
	return strings.Join(steps, ", ") + ", and run 'trustloom restart' and 'trustloom status --wait'"
}
