package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// LabelSigningCert gives a Secret or a ConfigMap the signing role, if it is "true".
	LabelSigningCert = "trustloom.dev/signing-cert"
	// AnnotationSigningCertKey names the entry that holds the signing certificate, if not tls.crt.
	AnnotationSigningCertKey = "trustloom.dev/signing-cert-key"
	// AnnotationOverrideGuard lets a Signer switch to, or a TrustBundle drop, the CA whose SHA-256 starts
	// with its value, which has at least 8 digits. Commas separate several.
	AnnotationOverrideGuard = "trustloom.dev/override-guard"
)

// Signer makes trustloom sign the approved requests of one signer name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trustloom
// +kubebuilder:metadata:annotations="argocd.argoproj.io/ignore-healthcheck=true"
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Signer",type=string,JSONPath=`.spec.signerName`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="CA expires",type=string,JSONPath=`.status.certificate.notAfter`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Signer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec SignerSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={}
	Status SignerStatus `json:"status,omitzero"`
}

// SignerSpec ties a signer name to a CA.
type SignerSpec struct {
	// SignerName must be among the chart's approver.signerNames. It can have only one Signer.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=571
	SignerName string `json:"signerName"`
	// SecretName is a TLS Secret in trustloom's namespace, labelled trustloom.dev/signing-cert=true.
	// Its ca.crt may hold the CAs above the one in tls.crt.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`
	// TrustBundles must deliver a CA before it signs, even the first. A bundle that holds the CA in use need not be listed.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	TrustBundles []string `json:"trustBundles,omitempty"`
}

// SignerStatus says whether the signer signs, and with what.
type SignerStatus struct {
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions has Ready, which is true while the signer signs, and Trusted, which is true while
	// all of trustBundles hold the CA in use.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Certificate is the CA in use. While the signer is stopped it is the last that was, since what
	// that CA issued still needs to be trusted.
	Certificate *CAStatus `json:"certificate,omitempty"`
	// CertificatePEM is that CA's certificate.
	CertificatePEM string `json:"certificatePEM,omitempty"`
	// ChainPEM is that CA's certificate, followed by those of the CAs above it in the Secret's ca.crt.
	ChainPEM string `json:"chainPEM,omitempty"`

	// TrustBundles must deliver the next CA before it signs. They are those in the spec, and those that hold the CA in use.
	// +listType=set
	TrustBundles []string `json:"trustBundles,omitempty"`

	// SignedWith lists the CAs from which this Signer has issued certificates that are still valid.
	// +listType=atomic
	SignedWith []UsedCA `json:"signedWith,omitempty"`

	// Candidates are the CAs that secretName could name.
	// +listType=atomic
	Candidates []CandidateCA `json:"candidates,omitempty"`
}

// CandidateCA is the certificate in a signing Secret.
type CandidateCA struct {
	SecretName     string `json:"secretName"`
	CertificatePEM string `json:"certificatePEM"`
	// ChainPEM is that certificate, followed by those of the CAs above it.
	ChainPEM string `json:"chainPEM,omitempty"`
}

// UsedCA is a CA that a Signer has signed with.
type UsedCA struct {
	Subject string `json:"subject"`
	SHA256  string `json:"sha256"`
	// LastExpiry is when the last certificate from it expires, rounded up to the minute.
	LastExpiry metav1.Time `json:"lastExpiry"`
	// ChainPEM is the CA's certificate, followed by those of the CAs above it.
	ChainPEM string `json:"chainPEM"`
}

// SignerList is a list of Signers.
//
// +kubebuilder:object:root=true
type SignerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Signer `json:"items"`
}
