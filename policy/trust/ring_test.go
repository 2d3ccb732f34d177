package trust

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestTwoBundlesCannotFeedEachOther(t *testing.T) {
	outputs := Outputs(policytest.Parsed[[]v1alpha1.TrustBundle](t, []byte(`
- {metadata: {name: a}, spec: {sources: [{configMap: {name: from-b}}], outputs: [{configMap: from-a, namespaceSelector: {}}]}}
- {metadata: {name: b}, spec: {sources: [{configMap: {name: from-a}}], outputs: [{configMap: from-b, namespaceSelector: {}}]}}`)))
	policytest.ExpectSame(t, "outputs", len(outputs), 2)
	settings := policy.Settings{ReleaseNamespace: "trustloom"}
	for _, output := range outputs {
		if got := output.Obstacle(metav1.ObjectMeta{Name: "trustloom"}, metav1.ObjectMeta{}, outputs, settings); !strings.Contains(got, "which has outputs too") {
			t.Errorf("%s may write the other's source: %q", output.Bundle.Name, got)
		}
		policytest.ExpectSame(t, "elsewhere", output.Obstacle(metav1.ObjectMeta{Name: "shop"}, metav1.ObjectMeta{}, outputs, settings), "")
	}
}
