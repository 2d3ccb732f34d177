package v1alpha1

// Annotations that people set on a namespace and, except for AnnotationBundles, on a pod.
const (
	AnnotationInject         = "trustloom.dev/inject"
	AnnotationTargets        = "trustloom.dev/targets"
	AnnotationSkipContainers = "trustloom.dev/skip-containers"
	AnnotationSkipEnv        = "trustloom.dev/skip-env"
	AnnotationMergeStores    = "trustloom.dev/merge-stores"
	AnnotationBundles        = "trustloom.dev/bundles"
	AnnotationTolerations    = "trustloom.dev/tolerations"
	AnnotationRestart        = "trustloom.dev/restart"
)

// Annotations that trustloom writes.
const (
	// AnnotationInjected lists the targets that a pod or a template was given.
	AnnotationInjected = "trustloom.dev/injected"
	// AnnotationFurtherEnv lists the chart's further variables that a pod was given, as NAME=CHECKSUM.
	AnnotationFurtherEnv = "trustloom.dev/further-env"
	// AnnotationImageSkipEnv lists the variables that the node agent must not add for the target image.
	AnnotationImageSkipEnv = "trustloom.dev/image-skip-env"
	// AnnotationImageMergeStores lists the stores that the node agent merges even if they are pinned.
	AnnotationImageMergeStores = "trustloom.dev/image-merge-stores"
	// AnnotationAdded records on a DaemonSet what admission added to its template.
	AnnotationAdded = "trustloom.dev/added"
	// AnnotationRefresh asks admission, by a new value, to look at a DaemonSet's template again.
	AnnotationRefresh = "trustloom.dev/refresh"
	// AnnotationRevision identifies the set of certificates in a ConfigMap.
	AnnotationRevision = "trustloom.dev/revision"
)

// LabelPassOver is set to true on a namespace to keep rollouts and the rotation guards from waiting for it.
const LabelPassOver = "trustloom.dev/pass-over"

// The marks on an output. The controller writes only an object that has one of them.
const (
	// LabelOutputOf names the TrustBundle that an object is an output of.
	LabelOutputOf = "trustloom.dev/output-of"
	// AnnotationHandOver, which people set, names the TrustBundle that may take an object as its output.
	AnnotationHandOver = "trustloom.dev/hand-over"
)

// The ConfigMap that carries trust into a namespace, and its keys.
const (
	ConfigMapName = "trustloom-ca"
	KeyAll        = "ca-certificates.crt"
	KeyPrivate    = "private.crt"
	KeyJava       = "cacerts"
)

const (
	// TeamConfigMapName is the ConfigMap in which a team adds CAs for its own namespace.
	TeamConfigMapName = "trustloom-extra-cas"
	// DefaultBundle is the TrustBundle of a namespace that names none.
	DefaultBundle = "default"
)
