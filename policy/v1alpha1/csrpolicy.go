package v1alpha1

import (
	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CSRPolicy says who may ask a signer for what. A request passes if one enforcing policy passes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trustloom
// +kubebuilder:metadata:annotations="argocd.argoproj.io/ignore-healthcheck=true"
// +kubebuilder:printcolumn:name="Signer",type=string,JSONPath=`.spec.signerName`
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CSRPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CSRPolicySpec `json:"spec"`
}

// CSRPolicyMode says whether a policy decides or only reports.
//
// +kubebuilder:validation:Enum=Enforce;Audit
type CSRPolicyMode string

// The modes of a CSRPolicy.
const (
	CSRPolicyEnforce CSRPolicyMode = "Enforce"
	CSRPolicyAudit   CSRPolicyMode = "Audit"
)

// CSRPolicySpec selects requests and limits what they may hold.
type CSRPolicySpec struct {
	// SignerName is a signer, or DOMAIN/* for all of a domain's. A cert-manager issuer is
	// clusterissuers.cert-manager.io/NAME or issuers.cert-manager.io/NAMESPACE.NAME.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=571
	SignerName string `json:"signerName"`
	// Mode Audit warns and records Events, but neither refuses nor approves.
	// +kubebuilder:default=Enforce
	Mode CSRPolicyMode `json:"mode,omitempty"`
	// Requesters may use this policy. Empty means nobody for a custom signer, and anybody for the
	// kubelet signers and for cert-manager's CertificateRequests.
	// +optional
	Requesters CSRRequesters `json:"requesters,omitzero"`
	// NamespaceSelector selects the namespace of a CertificateRequest, or of the ServiceAccount that
	// made a CertificateSigningRequest. Without it, any will do.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// NodeSelector is the pool that a kubelet signer's policy is for. Its labels must be ones that a node cannot
	// set, such as those under node-restriction.kubernetes.io/. Without it, every node is selected.
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// ProtectReadyNodes lets only a Ready node itself ask for a client certificate in its name. It is true if left out.
	ProtectReadyNodes *bool `json:"protectReadyNodes,omitempty"`
	// Allow lists what a request may hold. For a custom signer, what is not listed is refused. For a
	// kubelet signer, a list that is not empty says which of its Node's addresses a node may have.
	// +optional
	Allow CSRAllow `json:"allow,omitzero"`
	// MaxDuration, such as 24h, is the longest life that a request may ask for. A Signer gives this
	// much to a request that does not say. With no Signer, each request must say, which kubelets cannot.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]+([.][0-9]+)?(h|m|s))+$') && duration(self) >= duration('10m')",message="must be at least 10m, in h, m and s, as in 720h"
	MaxDuration *metav1.Duration `json:"maxDuration,omitempty"`
}

// CSRRequesters names users and groups exactly as the API server does.
type CSRRequesters struct {
	// +listType=atomic
	Users []string `json:"users,omitempty"`
	// +listType=atomic
	Groups []string `json:"groups,omitempty"`
}

// CSRAllow holds patterns. In them * is one DNS label or a part of one, and \* is a literal star.
// $(NAMESPACE) is the namespace of the requesting ServiceAccount or of the CertificateRequest,
// $(SERVICEACCOUNT) is that ServiceAccount's name, and $(NODE) is the node that a kubelet's request is for.
type CSRAllow struct {
	// +listType=atomic
	CommonNames []string `json:"commonNames,omitempty"`
	// +listType=atomic
	DNSNames []string `json:"dnsNames,omitempty"`
	// IPRanges are subnets, such as 10.0.0.0/16, or single addresses.
	// +listType=atomic
	IPRanges []string `json:"ipRanges,omitempty"`
	// +listType=atomic
	URIs []string `json:"uris,omitempty"`
	// Organizations are groups to Kubernetes. Here * is any text without the syntax of a distinguished
	// name, such as a comma. It never matches a privileged group such as system:masters.
	// +listType=atomic
	Organizations []string `json:"organizations,omitempty"`
	// OrganizationalUnits are the subject's OU. In this list and the next three, * is as in organizations.
	// +listType=atomic
	OrganizationalUnits []string `json:"organizationalUnits,omitempty"`

	// Countries are the subject's C, such as DE.
	// +listType=atomic
	Countries []string `json:"countries,omitempty"`

	// Provinces are the subject's ST.
	// +listType=atomic
	Provinces []string `json:"provinces,omitempty"`

	// Localities are the subject's L.
	// +listType=atomic
	Localities []string `json:"localities,omitempty"`

	// SharedAddresses are IP addresses and DNS names that all the selected nodes may have in their
	// serving certificates, such as a NAT address or a virtual IP. They are not patterns.
	// +listType=atomic
	SharedAddresses []string `json:"sharedAddresses,omitempty"`

	// Usages are spelt as in a CertificateSigningRequest, such as "server auth".
	// +listType=atomic
	Usages []certificatesv1.KeyUsage `json:"usages,omitempty"`
}

// CSRPolicyList is a list of CSRPolicies.
//
// +kubebuilder:object:root=true
type CSRPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CSRPolicy `json:"items"`
}
