package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CAInventory says which CAs the trust stores of a container or a node hold. All that hold the same share one.
// Its name is a checksum of its spec, so no node can change what another has reported. Read it with trustloom inventory.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:metadata:annotations="argocd.argoproj.io/ignore-healthcheck=true"
type CAInventory struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CAInventorySpec `json:"spec"`
}

// CAInventorySpec names each CA once, and has a bit for it in each store.
type CAInventorySpec struct {
	// CAs has the first eight bytes of the SHA-256 of each certificate, in order.
	// It includes those that the agent has taken out of the stores.
	// +kubebuilder:validation:MaxLength=16384
	CAs []byte `json:"cas,omitempty"`
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Stores []InventoryStore `json:"stores,omitempty"`
	// Incomplete says why there may be more stores or CAs.
	// +kubebuilder:validation:MaxLength=256
	Incomplete string `json:"incomplete,omitempty"`
}

// InventoryStore is one file or folder. Its sets of CAs are big-endian numbers, in which bit N stands for the Nth CA.
type InventoryStore struct {
	// +kubebuilder:validation:MaxLength=256
	Path string `json:"path"`
	// Holds has the CAs that are in it, besides those that the agent has added to a container's store.
	// +kubebuilder:validation:MaxLength=256
	Holds []byte `json:"holds,omitempty"`
	// HeldUntilRestart has the CAs that were taken out after a program that is still running may have read them.
	// +kubebuilder:validation:MaxLength=256
	HeldUntilRestart []byte `json:"heldUntilRestart,omitempty"`
	// Merged is true if it also has the CAs of its pod.
	Merged bool `json:"merged,omitempty"`
	// Unread says why the agent could not read it.
	// +kubebuilder:validation:MaxLength=256
	Unread string `json:"unread,omitempty"`
}

// CAInventoryList is a list of CAInventories.
//
// +kubebuilder:object:root=true
type CAInventoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CAInventory `json:"items"`
}

// CACertificate holds a certificate that a CAInventory names, unless that is a public root. It makes nothing trust it.
// Its name is the first 16 digits of the certificate's SHA-256.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:metadata:annotations="argocd.argoproj.io/ignore-healthcheck=true"
type CACertificate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec CACertificateSpec `json:"spec"`
}

// CACertificateSpec is one certificate.
type CACertificateSpec struct {
	// +kubebuilder:validation:MaxLength=16384
	DER []byte `json:"der"`
}

// CACertificateList is a list of CACertificates.
//
// +kubebuilder:object:root=true
type CACertificateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CACertificate `json:"items"`
}
