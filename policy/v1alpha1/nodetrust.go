package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AllRegistries stands for every registry in BundleNodes.Registries.
const AllRegistries = "*"

// ConditionMergesImages is the condition of a NodeTrust that says whether the node serves the target image.
const ConditionMergesImages = "MergesImages"

// BundleNodes says which nodes get a bundle's own CAs, and where on them.
type BundleNodes struct {
	// Selector picks the nodes. An empty one picks all.
	Selector *metav1.LabelSelector `json:"selector"`
	// Registries are those for which the container runtime trusts the CAs: HOST or HOST:PORT as an
	// image's name spells it, or "*" for all.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	Registries []string `json:"registries,omitempty"`
	// SystemStore adds the CAs to the operating system's store.
	SystemStore bool `json:"systemStore,omitempty"`
}

// NodeTrust is the node agent's report on the node of the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=trustloom
// +kubebuilder:metadata:annotations="argocd.argoproj.io/ignore-healthcheck=true"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Restart needed",type=string,JSONPath=`.status.conditions[?(@.type=="RestartNeeded")].status`
// +kubebuilder:printcolumn:name="Merges images",type=string,JSONPath=`.status.conditions[?(@.type=="MergesImages")].status`
// +kubebuilder:printcolumn:name="TLS profile",type=string,JSONPath=`.status.tlsProfile`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeTrust struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status NodeTrustStatus `json:"status,omitzero"`
}

// Container returns the entry for a container, by the ID in its pod's status. n may be nil.
func (n *NodeTrust) Container(containerID string) (entry NodeContainer, listed bool) {
	if _, id, _ := strings.Cut(containerID, "://"); n != nil {
		for _, entry := range n.Status.Containers {
			if strings.HasPrefix(id, entry.ID) {
				return entry, true
			}
		}
	}
	return NodeContainer{}, false
}

// NodeTrustStatus says what a node has, and whether it is in effect.
type NodeTrustStatus struct {
	// Conditions are Ready (every bundle is in effect), RestartNeeded and, with the chart's
	// nodeAgent.mergeImages, MergesImages.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// OperatingSystem is linux or windows.
	OperatingSystem string `json:"operatingSystem,omitempty"`
	// Revision is the revisions of the bundles, joined by commas.
	Revision string `json:"revision,omitempty"`
	// +listType=map
	// +listMapKey=name
	Bundles []NodeBundle `json:"bundles,omitempty"`
	// TLSProfile names the profile in the kubelet's drop-in.
	TLSProfile string `json:"tlsProfile,omitempty"`
	// Problems lists up to 50 things that need attention, errors first.
	// +listType=atomic
	Problems []NodeProblem `json:"problems,omitempty"`
	// Inventory names the CAInventory of the node's own stores.
	Inventory string `json:"inventory,omitempty"`
	// Containers lists up to 1,000 of the node's containers. Some may have ended.
	// +listType=atomic
	Containers []NodeContainer `json:"containers,omitempty"`
}

// NodeContainer says how far the CAs are in one container's own stores.
type NodeContainer struct {
	// ID is the first 12 characters of the runtime's ID for the container.
	ID string `json:"id"`
	// Inventory names the CAInventory of its stores, once the agent has read them.
	Inventory string `json:"inventory,omitempty"`
	// Reason is empty if all its stores had the CAs before it started, or if it does not have the target image.
	Reason string `json:"reason,omitempty"`
	// AgentAway is true if it started while no agent was at work on the node.
	AgentAway bool `json:"agentAway,omitempty"`
	// Message names the cause and the fix. Only up to 20 containers have one; all get an Event.
	Message string `json:"message,omitempty"`
	// Pinned has up to 10 of its stores that are left alone, since they hold no public roots.
	// +listType=atomic
	Pinned []string `json:"pinned,omitempty"`
}

// NodeBundleState says how far a bundle is in effect on a node.
//
// +kubebuilder:validation:Enum=Current;Pending;Failed;Retained
type NodeBundleState string

const (
	// NodeBundleCurrent is installed and verified.
	NodeBundleCurrent NodeBundleState = "Current"
	// NodeBundlePending waits for its content, or for the runtime to be restarted.
	NodeBundlePending NodeBundleState = "Pending"
	// NodeBundleFailed could not be installed everywhere that it should be.
	NodeBundleFailed NodeBundleState = "Failed"
	// NodeBundleRetained was deleted from the cluster. The node keeps its CAs.
	NodeBundleRetained NodeBundleState = "Retained"
)

// NodeBundle is one TrustBundle as a node has it.
type NodeBundle struct {
	Name  string          `json:"name"`
	State NodeBundleState `json:"state"`
	// Revision is the TrustBundle's status.revision that the node's CAs come from.
	Revision string `json:"revision,omitempty"`
	// Generation is the TrustBundle's generation whose spec.nodes was followed.
	Generation int64 `json:"generation,omitempty"`
	// Certificates counts the bundle's CAs on the node.
	Certificates int32 `json:"certificates,omitempty"`
}

// NodeProblem is one thing that needs attention on a node.
type NodeProblem struct {
	// +kubebuilder:validation:Enum=error;warning
	Severity string `json:"severity"`
	Reason   string `json:"reason"`
	// Message names the cause.
	Message string `json:"message"`
	// Hint names the fix.
	Hint string `json:"hint,omitempty"`
}

// NodeTrustList is a list of NodeTrusts.
//
// +kubebuilder:object:root=true
type NodeTrustList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeTrust `json:"items"`
}
