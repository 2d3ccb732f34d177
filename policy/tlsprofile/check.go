package tlsprofile

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Facts is what the rules for profiles know of the cluster.
type Facts struct {
	Limits policy.TLSLimits
	Profiles
	// Namespaces needs only those that have AnnotationMaxTLSVersion.
	Namespaces []metav1.ObjectMeta
}

// Check validates the JSON of an object of any kind for which IsHeldBy is true. old is nil for a new object.
// A fault in a part that an update does not change is only a warning.
func Check(kind schema.GroupKind, object, old []byte, facts Facts) policy.Findings {
	now, before := untypedFieldsOf(kind, object), untypedFieldsOf(kind, old)
	sameProfile := old != nil && reflect.DeepEqual(now.profile, before.profile)
	sameSelector := old != nil && reflect.DeepEqual(now.nodeSelector, before.nodeSelector)

	read, findings := decodeHolder(kind, object)
	if findings.Refused() || read.unset() {
		return findings.AsWarningsIf(sameProfile && sameSelector)
	}
	stored, _ := decodeHolder(kind, old)
	sameGroups := stored.profile.Custom != nil && read.profile.Custom != nil && reflect.DeepEqual(stored.profile.Custom.Groups, read.profile.Custom.Groups)
	offer, findings := read.judge()
	// A KubeletConfig that sets only ciphers has the APIServer's version, which is judged there.
	if offer.version != "" && (read.profile.Type != "" || read.kubelet.MinVersion != "") {
		findings = slices.Concat(findings, offer.checkLimits(facts.Limits), facts.checkUsers(read, offer.version))
	}
	findings = slices.Concat(findings.AsWarningsIf(sameProfile), read.checkGroups().AsWarningsIf(sameGroups))
	if read.kind == kindTLSProfile {
		findings = append(findings, read.checkNodeSelector().AsWarningsIf(sameSelector)...)
	}
	return append(findings, read.checkFields(now, before)...)
}

// untypedFields holds the validated fields as plain JSON values, so that even malformed ones can be compared.
type untypedFields struct {
	profile      map[string]any
	nodeSelector any
}

func untypedFieldsOf(kind schema.GroupKind, object []byte) untypedFields {
	decoded, err := kubejson.Decode[objectWith[map[string]any]](kind.Kind, object)
	if err != nil {
		return untypedFields{}
	}
	spec := decoded.Spec
	if kind == kindTLSProfile.GroupKind {
		parts := untypedFields{profile: spec, nodeSelector: spec["nodeSelector"]}
		delete(spec, "nodeSelector")
		delete(spec, "priority")
		return parts
	}
	profile := map[string]any{"tlsSecurityProfile": spec["tlsSecurityProfile"]}
	for _, field := range []string{"tlsMinVersion", "tlsCipherSuites"} {
		profile[field], _, _ = unstructured.NestedFieldNoCopy(spec, "kubeletConfig", field)
	}
	return untypedFields{profile: profile}
}

func (h holder) checkNodeSelector() policy.Findings {
	if h.nodes != nil && h.name == v1alpha1.ClusterTLSProfile {
		return policy.Findings{policy.Refusef(reason.InvalidSpec, "the TLSProfile named cluster is every node's default, and takes no spec.nodeSelector").
			WithHint("remove it, or give the profile another name")}
	}
	return policy.CheckSelector("spec.nodeSelector", h.nodes, "write it as a Deployment's selector")
}
