package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The default status below makes tools that wait for an object, such as Helm, wait for the controller.

// TrustBundle is a set of certificate authorities that pods should trust.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trustloom
// +kubebuilder:metadata:annotations="argocd.argoproj.io/ignore-healthcheck=true"
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must be at most 63 characters"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Own CAs",type=integer,JSONPath=`.status.ownCertificates`
// +kubebuilder:printcolumn:name="Namespaces",type=integer,JSONPath=`.status.namespaces.current`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes.current`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type TrustBundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec TrustBundleSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={}
	Status TrustBundleStatus `json:"status,omitzero"`
}

// TrustBundleSpec says where a bundle's certificates come from.
type TrustBundleSpec struct {
	// PublicRoots adds the public roots to the bundle's own CAs. If it is unset, injected pods follow the
	// chart's publicRoots, and outputs hold the own CAs alone. Most of the injected variables replace the
	// image's roots, so pods without the public roots no longer trust public sites.
	PublicRoots *bool `json:"publicRoots,omitempty"`
	// Sources hold the bundle's own CAs.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	Sources []Source `json:"sources,omitempty"`
	// Distrust lists CAs that nothing may trust wherever this bundle reaches, whichever bundle, team, public
	// list or image has them. Every other certificate with the same key goes too.
	// A bundle that is created with this field, even as an empty list, and with no sources adds no CA. It has the
	// public roots only if publicRoots is true or it is the default bundle.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	// +optional
	Distrust []DistrustEntry `json:"distrust,omitzero"`

	// NamespaceSelector gives the bundle to the injected pods of these namespaces too, whichever
	// bundles they name. An empty one picks all, and without one only those that name it get it.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Outputs are copies of this bundle alone, for programs that read an object by its name.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Outputs []Output `json:"outputs,omitempty"`

	// Nodes has the node agent install the own CAs on nodes too.
	Nodes *BundleNodes `json:"nodes,omitempty"`
}

// PublicRootsFrom is Bundle if spec.publicRoots is set, and Chart if it is not. It is EarlierRelease for a bundle
// that has had the public roots since before release 0.3.0, and keeps them until it sets publicRoots to false.
type PublicRootsFrom string

// What can decide whether a bundle has the public roots.
const (
	PublicRootsFromBundle         PublicRootsFrom = "Bundle"
	PublicRootsFromChart          PublicRootsFrom = "Chart"
	PublicRootsFromEarlierRelease PublicRootsFrom = "EarlierRelease"
)

// Output is a ConfigMap or a Secret that holds a bundle in each selected namespace, injected or not.
//
// +kubebuilder:validation:XValidation:rule="has(self.configMap) != has(self.secret)",message="set exactly one of configMap and secret"
type Output struct {
	// ConfigMap is a name that the chart's outputConfigMaps allows.
	// +kubebuilder:validation:MinLength=1
	ConfigMap string `json:"configMap,omitempty"`
	// Secret is a name that the chart's outputSecrets lists.
	// +kubebuilder:validation:MinLength=1
	Secret string `json:"secret,omitempty"`

	// NamespaceSelector picks the namespaces. An empty one picks all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector"`

	// Keys gives the format of each key to write. Without any, ca.crt is written as pem.
	// +kubebuilder:validation:MaxProperties=16
	Keys map[string]Format `json:"keys,omitempty"`

	// Labels and Annotations are put on each object.
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Object returns the kind and the name of the output's objects.
func (o Output) Object() (kind, name string) {
	if o.Secret != "" {
		return "Secret", o.Secret
	}
	return "ConfigMap", o.ConfigMap
}

// Format is how certificates are written in a file.
//
// +kubebuilder:validation:Enum=pem;pkcs12;jks
type Format string

// The formats. Java loads both stores with no password.
const (
	FormatPEM    Format = "pem"
	FormatPKCS12 Format = "pkcs12"
	FormatJKS    Format = "jks"
)

// Source is one place that holds certificates.
//
// +kubebuilder:validation:XValidation:rule="[has(self.inline), has(self.configMap), has(self.secret), has(self.clusterTrustBundle)].exists_one(set, set)",message="set exactly one of inline, configMap, secret and clusterTrustBundle"
type Source struct {
	// Inline is PEM text, or the base64 of a certificate file in any supported format.
	Inline    string           `json:"inline,omitempty"`
	ConfigMap *ConfigMapSource `json:"configMap,omitempty"`
	Secret    *SecretSource    `json:"secret,omitempty"`

	ClusterTrustBundle *ClusterTrustBundleSource `json:"clusterTrustBundle,omitempty"`
}

// DistrustEntry is the fingerprint of one certificate, or a source whose certificates are all distrusted.
//
// +kubebuilder:validation:XValidation:rule="[has(self.sha256), has(self.inline), has(self.configMap), has(self.secret), has(self.clusterTrustBundle)].exists_one(set, set)",message="set exactly one of sha256, inline, configMap, secret and clusterTrustBundle"
type DistrustEntry struct {
	// SHA256 is a certificate's fingerprint in hex, with or without colons.
	// +kubebuilder:validation:MinLength=1
	SHA256 string `json:"sha256,omitempty"`
	// Inline is PEM text, or the base64 of a certificate file in any supported format.
	Inline             string                    `json:"inline,omitempty"`
	ConfigMap          *ConfigMapSource          `json:"configMap,omitempty"`
	Secret             *SecretSource             `json:"secret,omitempty"`
	ClusterTrustBundle *ClusterTrustBundleSource `json:"clusterTrustBundle,omitempty"`
}

// Source returns the entry as a source. It is empty for a fingerprint.
func (e DistrustEntry) Source() Source {
	return Source{Inline: e.Inline, ConfigMap: e.ConfigMap, Secret: e.Secret, ClusterTrustBundle: e.ClusterTrustBundle}
}

// ClusterTrustBundleSource names a ClusterTrustBundle, where the API server serves that kind.
type ClusterTrustBundleSource struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// ConfigMapSource names certificates in ConfigMaps of trustloom's namespace.
//
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="set exactly one of name and selector"
type ConfigMapSource struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name,omitempty"`
	// Selector picks ConfigMaps by their labels. At least one must match.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Key is the one key to read. Without it, every key is read.
	Key string `json:"key,omitempty"`
}

// SecretSource names certificates in a Secret that the chart's sourceSecrets lists.
type SecretSource struct {
	// Namespace is trustloom's own unless it is given.
	Namespace string `json:"namespace,omitempty"`
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Key is required, since a Secret often holds a private key too.
	// +kubebuilder:validation:MinLength=1
	Key string `json:"key"`
}

// TrustBundleStatus describes the last good content of a bundle and how far it has been written.
type TrustBundleStatus struct {
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready (the sources are good), Delivered (every namespace has the revision), and
	// Reconciling and Stalled, which tell Helm and Flux to wait or to give up.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Revision identifies the last good set of certificates.
	Revision string `json:"revision,omitempty"`
	// DeliveredRevision is the last revision that was written to every namespace that would take it.
	DeliveredRevision string `json:"deliveredRevision,omitempty"`
	// Certificates counts all certificates, the public roots included.
	Certificates int32 `json:"certificates,omitempty"`
	// OwnCertificates counts the certificates from the sources.
	OwnCertificates int32 `json:"ownCertificates,omitempty"`
	// PublicRootsFrom says what decides whether the bundle has the public roots.
	PublicRootsFrom PublicRootsFrom `json:"publicRootsFrom,omitempty"`
	// CAs lists up to 100 of the certificates from the sources, the first to expire first.
	// +listType=atomic
	CAs []CAStatus `json:"cas,omitempty"`
	// Distrusted lists what spec.distrust names, and what the sources mark as rejected.
	// +listType=atomic
	Distrusted []DistrustedCA `json:"distrusted,omitempty"`
	// NotProjected says why a ClusterTrustBundle cannot hold the revision. The bundle's namespaces then get a ConfigMap.
	NotProjected string `json:"notProjected,omitempty"`
	// Namespaces counts where the revision is written, outputs included. Running pods get it later.
	Namespaces *Progress `json:"namespaces,omitempty"`
	// Outputs counts the objects of spec.outputs.
	Outputs *Progress `json:"outputs,omitempty"`

	// PassedOver counts the namespaces that lack the revision and have the label trustloom.dev/pass-over=true.
	// They are not in the other counts, so nothing waits for them.
	PassedOver int32 `json:"passedOver,omitempty"`

	// Blocked lists up to 100 namespaces where it could not be written.
	// +listType=atomic
	Blocked []BlockedNamespace `json:"blocked,omitempty"`
	// OutputObjects counts the objects that the bundle has written as outputs, including those that wait to be removed.
	OutputObjects int32 `json:"outputObjects,omitempty"`
	// PendingPods counts the pods in current namespaces whose kubelets may not have refreshed their files.
	PendingPods int32 `json:"pendingPods,omitempty"`
	// Nodes counts the selected nodes by whether the revision is in effect there.
	Nodes *Progress `json:"nodes,omitempty"`
}

// CAStatus describes one certificate.
type CAStatus struct {
	Subject  string      `json:"subject"`
	SHA256   string      `json:"sha256"`
	NotAfter metav1.Time `json:"notAfter"`
}

// DistrustedCA is one certificate that a bundle distrusts.
type DistrustedCA struct {
	SHA256 string `json:"sha256"`
	// KeySHA256 and Subject are empty until the certificate has been found somewhere.
	KeySHA256 string `json:"keySHA256,omitempty"`
	Subject   string `json:"subject,omitempty"`
}

// Progress counts the places that should have a revision.
type Progress struct {
	Current int32 `json:"current"`
	Pending int32 `json:"pending"`
	Failed  int32 `json:"failed"`
}

// BlockedNamespace is a namespace in which an object could not be written.
type BlockedNamespace struct {
	Name string `json:"name"`
	// Output is the object's KIND/NAME if it is an output, and empty for the ConfigMap that pods mount.
	Output  string `json:"output,omitempty"`
	Message string `json:"message"`
}

// TrustBundleList is a list of TrustBundles.
//
// +kubebuilder:object:root=true
type TrustBundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrustBundle `json:"items"`
}
