package tlsprofile

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// holderKind is a kind of object that holds a TLS profile.
type holderKind struct {
	schema.GroupKind
	// component names what consumes the profile.
	component string
	// naming is the set of names that its list of ciphers may use.
	naming cipherNaming
	// tls13From is the first OpenShift release whose component takes TLS 1.3 as its minimum.
	tls13From *version.Version
}

var (
	kindTLSProfile = &holderKind{v1alpha1.GroupVersion.WithKind("TLSProfile").GroupKind(),
		"a Go server", eitherNames, nil}
	kindAPIServer = &holderKind{schema.GroupKind{Group: "config.openshift.io", Kind: "APIServer"},
		"OpenShift's API server", openSSLNames, version.MajorMinor(4, 19)}
	kindKubeletConfig = &holderKind{schema.GroupKind{Group: "machineconfiguration.openshift.io", Kind: "KubeletConfig"},
		"OpenShift's kubelet", openSSLNames, version.MajorMinor(4, 19)}
	kindIngress = &holderKind{schema.GroupKind{Group: "operator.openshift.io", Kind: "IngressController"},
		"OpenShift's ingress controller", routerNames, version.MajorMinor(4, 9)}

	holderKinds = []*holderKind{kindTLSProfile, kindAPIServer, kindKubeletConfig, kindIngress}
)

func findKind(kind schema.GroupKind) *holderKind {
	if i := slices.IndexFunc(holderKinds, func(k *holderKind) bool { return k.GroupKind == kind }); i >= 0 {
		return holderKinds[i]
	}
	return nil
}

// IsHeldBy reports whether kind is TLSProfile, or OpenShift's APIServer, KubeletConfig or IngressController.
func IsHeldBy(kind schema.GroupKind) bool { return findKind(kind) != nil }

// securityProfile is OpenShift's tlsSecurityProfile, which a TLSProfile's spec extends.
type securityProfile struct {
	Type         string                     `json:"type"`
	Old          *struct{}                  `json:"old"`
	Intermediate *struct{}                  `json:"intermediate"`
	Modern       *struct{}                  `json:"modern"`
	Custom       *v1alpha1.CustomTLSProfile `json:"custom"`
}

// kubeletTLS has the fields of a KubeletConfig that override its profile.
type kubeletTLS struct {
	MinVersion   string   `json:"tlsMinVersion"`
	CipherSuites []string `json:"tlsCipherSuites"`
}

// holder is an object that holds a TLS profile, reduced to the fields that the rules read.
type holder struct {
	kind    *holderKind
	name    string
	profile securityProfile
	kubelet kubeletTLS
	nodes   *metav1.LabelSelector
}

type objectWith[Spec any] struct {
	Metadata struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec Spec `json:"spec"`
}

func decodeHolder(groupKind schema.GroupKind, object []byte) (holder, policy.Findings) {
	kind := findKind(groupKind)
	if kind == nil {
		return holder{}, policy.Findings{policy.Refusef(reason.InvalidSpec, "a %s holds no TLS profile", groupKind)}
	}
	if kind == kindTLSProfile {
		decoded, err := kubejson.Decode[objectWith[struct {
			securityProfile
			NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
			Priority     int32                 `json:"priority"`
		}]](kind.Kind, object)
		if err != nil {
			return holder{}, explainWrongType(err)
		}
		return holder{kind: kind, name: decoded.Metadata.Name, profile: decoded.Spec.securityProfile, nodes: decoded.Spec.NodeSelector}, nil
	}
	decoded, err := kubejson.Decode[objectWith[struct {
		Profile securityProfile `json:"tlsSecurityProfile"`
		Kubelet kubeletTLS      `json:"kubeletConfig"`
	}]](kind.Kind, object)
	if err != nil {
		return holder{}, explainWrongType(err)
	}
	read := holder{kind: kind, name: decoded.Metadata.Name, profile: decoded.Spec.Profile}
	if kind == kindKubeletConfig {
		read.kubelet = decoded.Spec.Kubelet
	}
	return read, nil
}

// explainWrongType turns a decoding error into a finding that says what the field should hold.
func explainWrongType(err error) policy.Findings {
	mismatch, ok := errors.AsType[*kubejson.Error](err)
	if !ok || mismatch.Field == "" {
		return policy.Findings{policy.Refusef(reason.InvalidSpec, "%v", err)}
	}
	wrong := policy.Refusef(reason.InvalidSpec, "%s", mismatch.Cause)
	switch kind := mismatch.Wanted; {
	case strings.HasSuffix(mismatch.Field, "Version"):
		wrong = wrong.WithHint("use one of %s", strings.Join(policy.TLSVersions, ", "))
	case kind == reflect.String:
		wrong = wrong.WithHint("write a name there")
	case kind == reflect.Slice:
		wrong = wrong.WithHint("write a list, as in [first, second]")
	case kind == reflect.Int32:
		wrong = wrong.WithHint("write a whole number")
	default:
		wrong = wrong.WithHint("write a mapping, or {} for an empty one")
	}
	return policy.Findings{wrong}
}

// path is where the object keeps its profile.
func (h holder) path() string {
	if h.kind == kindTLSProfile {
		return "spec"
	}
	return "spec.tlsSecurityProfile"
}

// unset reports whether one of OpenShift's objects leaves the choice to the platform.
func (h holder) unset() bool {
	return h.kind != kindTLSProfile && h.profile == securityProfile{} && h.kubelet.MinVersion == "" && len(h.kubelet.CipherSuites) == 0
}
