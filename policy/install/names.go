// Package install holds the names that the chart, the programs and cleanup must agree on. They are
// fixed, since a cluster has one install.
package install

// Objects of the install.
const (
	Registration  = "trustloom"
	Service       = "trustloom-webhook"
	ServingSecret = "trustloom-webhook-tls"
	Lease         = "trustloom-controller"
	Controller    = "trustloom-controller"
	// Restarts is the ConfigMap in which the controller records the workloads that it has restarted.
	Restarts = "trustloom-restarts"
	// Evictions is the ConfigMap in which the controller records the missed pods that it has evicted.
	Evictions = "trustloom-evictions"
	// StoredBundlePrefix starts the name of the ConfigMap with a bundle's last good content.
	StoredBundlePrefix = "trustloom-bundle-"
)

// Labels on what trustloom writes.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ByController   = "trustloom"
	ByCommandLine  = "trustloom-inject"
	// LabelBundle names the TrustBundle of a stored bundle.
	LabelBundle = "trustloom.dev/bundle"
	// LabelProbe marks the dry-run ConfigMap that tests the way from the API server to the webhook.
	LabelProbe = "trustloom.dev/probe"
)

// Annotations that the chart writes.
const (
	// AnnotationFirstSource is on the TrustBundle that the chart makes, and on no other.
	AnnotationFirstSource = "trustloom.dev/first-source"
	// AnnotationNoDefaultBundle is true on the Service while Helm's revision has no such bundle.
	AnnotationNoDefaultBundle = "trustloom.dev/no-default-bundle"
)

// ProbeAnswered is the value that the webhook gives LabelProbe.
const ProbeAnswered = "answered"

// These tell those who watch only metadata what a ConfigMap holds.
const (
	// AnnotationJavaStore is true where the ConfigMap has the Java store.
	AnnotationJavaStore = "trustloom.dev/java-store"
	// AnnotationSources lists its bundles, as NAME=REVISION with commas between them.
	AnnotationSources = "trustloom.dev/sources"
	// AnnotationSelectedBy lists those of its bundles that it has only by their namespaceSelector.
	AnnotationSelectedBy = "trustloom.dev/selected-by"
	// AnnotationLayout, on an output, is a checksum of the keys, labels and annotations that were asked for.
	AnnotationLayout = "trustloom.dev/layout"
	// AnnotationChanged is when its revision last changed. One with its first revision has none.
	AnnotationChanged = "trustloom.dev/changed"
	// AnnotationRemovedCAs lists the CAs that have lately left it, since a program that started before still trusts those.
	// Each entry is UNIX-TIME:SHA256:KEY:ISSUER, where a root has no ISSUER. One with only a time stands for any CA.
	// ClusterTrustBundles have it too.
	AnnotationRemovedCAs = "trustloom.dev/removed-cas"
	// AnnotationTeamCAs lists the team's last good CAs by the start of their SHA-256. Those that it rejects have a minus sign.
	AnnotationTeamCAs = "trustloom.dev/team-cas"
	// AnnotationHashedNames is true, or too-large where they were needed and did not fit.
	AnnotationHashedNames = "trustloom.dev/hashed-names"
)
