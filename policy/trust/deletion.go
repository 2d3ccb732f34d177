package trust

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// overrideDeletion is the value of AnnotationOverrideGuard that lets a bundle be deleted while it is in use.
const overrideDeletion = "delete"

// UsesBundle reports whether a namespace has a bundle or is about to get it, for its pods or as an output.
// held is its ConfigMap, and all are the bundles that exist.
func UsesBundle(namespace metav1.ObjectMeta, held Delivered, bundle v1alpha1.TrustBundle, all []v1alpha1.TrustBundle, settings policy.Settings) bool {
	needs := held.Needs(namespace, nil, settings).WithSelecting(namespace, all, held)
	if needs.Wanted && (slices.Contains(needs.Bundles, bundle.Name) || held.Bundles[bundle.Name] != "") {
		return true
	}
	return slices.ContainsFunc(Claims([]v1alpha1.TrustBundle{bundle}), func(claim Claim) bool { return claim.Selects(namespace) })
}

// CheckDeletion refuses to delete a bundle that is in use, since its CAs would stay with nothing to update
// or remove them. namespaces are those for which UsesBundle holds.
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
		// Only the controller sees pods that still project the bundle, and outputs that it has yet to remove.
		users = append(users, fmt.Sprintf("pods or outputs that still have it (namespaces: %d)", count))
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
	if bundle.Spec.Nodes != nil {
		steps = append(steps, "remove its nodes")
	}
	return strings.Join(steps, ", ") + ", and run 'trustloom restart' and 'trustloom status --wait'"
}
