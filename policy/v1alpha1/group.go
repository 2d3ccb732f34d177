// Package v1alpha1 holds the kinds of trustloom.dev/v1alpha1 and the names that trustloom reads and
// writes on other objects.
//
// Each CRD is left out of its Argo CD Application's health. Argo CD calls a new CRD Degraded until it is
// established, and does not look again for minutes.
//
// +kubebuilder:object:generate=true
// +groupName=trustloom.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of every trustloom kind.
var GroupVersion = schema.GroupVersion{Group: "trustloom.dev", Version: "v1alpha1"}

// AddToScheme registers every trustloom kind.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NodeTrust{}, &NodeTrustList{})
	scheme.AddKnownTypes(GroupVersion, &TrustBundle{}, &TrustBundleList{})
	scheme.AddKnownTypes(GroupVersion, &TLSProfile{}, &TLSProfileList{})
	scheme.AddKnownTypes(GroupVersion, &CSRPolicy{}, &CSRPolicyList{}, &Signer{}, &SignerList{})
	scheme.AddKnownTypes(GroupVersion, &CAInventory{}, &CAInventoryList{}, &CACertificate{}, &CACertificateList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
