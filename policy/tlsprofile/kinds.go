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

// tlsKind is a kind that holds a TLS profile.
type tlsKind struct {
	schema.GroupKind
	// component names what consumes the profile.
	component string
	// tls13From is the first OpenShift release whose component takes TLS 1.3 as its minimum.
	tls13From *version.Version
}

var (
	kindTLSProfile = &tlsKind{GroupKind: v1alpha1.GroupVersion.WithKind("TLSProfile").GroupKind(), component: "a Go server"}
	kindAPIServer  = &tlsKind{schema.GroupKind{Group: "config.openshift.io", Kind: "APIServer"},
		"OpenShift's API server", version.MajorMinor(4, 19)}
	kindKubeletConfig = &tlsKind{schema.GroupKind{Group: "machineconfiguration.openshift.io", Kind: "KubeletConfig"},
		"OpenShift's kubelet", version.MajorMinor(4, 19)}
	kindIngress = &tlsKind{schema.GroupKind{Group: "operator.openshift.io", Kind: "IngressController"},
		"OpenShift's ingress controller", version.MajorMinor(4, 9)}

	tlsKinds = []*tlsKind{kindTLSProfile, kindAPIServer, kindKubeletConfig, kindIngress}
)

func findTLSKind(kind schema.GroupKind) *tlsKind {
	if i := slices.IndexFunc(tlsKinds, func(k *tlsKind) bool { return k.GroupKind == kind }); i >= 0 {
		return tlsKinds[i]
	}
	return nil
}

// IsHeldBy reports whether kind is TLSProfile, or OpenShift's APIServer, KubeletConfig or IngressController.
func IsHeldBy(kind schema.GroupKind) bool { return findTLSKind(kind) != nil }

// securityProfile is OpenShift's tlsSecurityProfile, which a TLSProfile's spec extends.
type securityProfile struct {
	Type         string                     `json:"type"`
	Old          *struct{}                  `json:"old"`
	Intermediate *struct{}                  `json:"intermediate"`
	Modern       *struct{}                  `json:"modern"`
	Custom       *v1alpha1.CustomTLSProfile `json:"custom"`
}

// kubeletTLS is what a KubeletConfig lays over its profile.
type kubeletTLS struct {
	MinVersion   string   `json:"tlsMinVersion"`
	CipherSuites []string `json:"tlsCipherSuites"`
}

// tlsObject is the part of an object of any tlsKind that the rules read.
type tlsObject struct {
	kind    *tlsKind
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

func decodeTLSObject(groupKind schema.GroupKind, object []byte) (tlsObject, policy.Findings) {
	kind := findTLSKind(groupKind)
	if kind == nil {
		return tlsObject{}, policy.Findings{policy.Refusef(reason.InvalidSpec, "a %s holds no TLS profile", groupKind)}
	}
	if kind == kindTLSProfile {
		decoded, err := kubejson.Decode[objectWith[struct {
			securityProfile
			NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
			Priority     int32                 `json:"priority"`
		}]](kind.Kind, object)
		if err != nil {
			return tlsObject{}, malformedTLS(err)
		}
		return tlsObject{kind: kind, name: decoded.Metadata.Name, profile: decoded.Spec.securityProfile, nodes: decoded.Spec.NodeSelector}, nil
	}
	decoded, err := kubejson.Decode[objectWith[struct {
		Profile securityProfile `json:"tlsSecurityProfile"`
		Kubelet kubeletTLS      `json:"kubeletConfig"`
	}]](kind.Kind, object)
	if err != nil {
		return tlsObject{}, malformedTLS(err)
	}
	read := tlsObject{kind: kind, name: decoded.Metadata.Name, profile: decoded.Spec.Profile}
	if kind == kindKubeletConfig {
		read.kubelet = decoded.Spec.Kubelet
	}
	return read, nil
}

// malformedTLS says what to write in a field that has the wrong type.
func malformedTLS(err error) policy.Findings {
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
func (o tlsObject) path() string {
	if o.kind == kindTLSProfile {
		return "spec"
	}
	return "spec.tlsSecurityProfile"
}

// unset reports whether one of OpenShift's objects leaves the choice to the platform.
func (o tlsObject) unset() bool {
	return o.kind != kindTLSProfile && o.profile == securityProfile{} && o.kubelet.MinVersion == "" && len(o.kubelet.CipherSuites) == 0
}
