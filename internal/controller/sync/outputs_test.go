package sync

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestAnOutputThatIsNotAllowedOnlyWarns(t *testing.T) {
	type someCache struct{ cache.Cache }
	s := &Syncer{Records: &Records{}, outputCaches: map[kube.Reference]cache.Cache{{Kind: "ConfigMap", Name: kube.AnyName}: someCache{}, {Kind: "Secret", Name: "listed"}: someCache{}}}
	findings := s.OutputWarnings(&v1alpha1.TrustBundle{Spec: v1alpha1.TrustBundleSpec{
		Outputs: []v1alpha1.Output{{ConfigMap: "other"}, {Secret: "listed"}, {Secret: "other"}},
	}})
	const want = "trustloom may not write Secret other"
	if len(findings) != 1 || findings.Refused() || findings[0].Reason != reason.OutputNotAllowed || findings[0].Message != want {
		t.Errorf("got %+v, want the warning %q", findings, want)
	}
}
