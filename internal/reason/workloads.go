package reason

// Pods, DaemonSets and annotations.
const (
	AnnotationsFull      = "AnnotationsFull"      // Nothing was added: the annotations leave no room for trustloom's own.
	Audit                = "Audit"                // Audit mode is on, so nothing was changed. The warning says what would have been added.
	BadAnnotationValue   = "BadAnnotationValue"   // An annotation or a setting has a value that trustloom cannot use.
	CannotBeMerged       = "CannotBeMerged"       // The pod has only the target `image`, and is sandboxed or on a virtual node, so its programs do not trust the CAs.
	ConfigMapBlocked     = "ConfigMapBlocked"     // No CAs, or only the `env` target: the controller cannot write the namespace's ConfigMap.
	ControllerDown       = "ControllerDown"       // No CAs, or only the `env` target: the namespace's ConfigMap or its Java store is missing, and the controller is not running.
	Error                = "Error"                // Admission itself failed, and let the object in unchanged.
	ForgedRecord         = "ForgedRecord"         // The controller's account tried to change a DaemonSet's `trustloom.dev/added`, which only admission writes.
	Injected             = "Injected"             // The pod or template has the CAs.
	Java8NotReached      = "Java8NotReached"      // The trust store is in `JDK_JAVA_OPTIONS`, which only Java 9 and later read.
	MayHideCAs           = "MayHideCAs"           // In audit mode: `env`, `system` or `java` would hide any CA that the pod's images have of their own.
	MirrorPod            = "MirrorPod"            // No CAs: the pod mirrors a static pod, which cannot mount a ConfigMap.
	MisplacedAnnotation  = "MisplacedAnnotation"  // An annotation is on an object where it has no effect, or was set as a label.
	MissedPodEvicted     = "MissedPodEvicted"     // The controller has evicted a young pod that trustloom missed, so that its owner makes another.
	MissedPodKept        = "MissedPodKept"        // trustloom missed the pod, and does not evict it. The Event says why.
	MountPathTaken       = "MountPathTaken"       // The container has a mount of its own at, above or below one of trustloom's paths.
	NamespaceExcluded    = "NamespaceExcluded"    // The namespace is the release's own, or is in `injection.excludeNamespaces`.
	NoBundle             = "NoBundle"             // The namespace asks for a TrustBundle that does not exist.
	NoContainers         = "NoContainers"         // No CAs: every container is skipped, or an ephemeral container joins a pod that has none.
	NodesUnknown         = "NodesUnknown"         // `match` needs the nodes, and the command line was given none.
	None                 = "None"                 // There was nothing to say. Seen only in metrics and traces.
	OptedOut             = "OptedOut"             // No CAs: injection is off for the pod or its namespace, or no target is left.
	QuotaFull            = "QuotaFull"            // No CAs: a ResourceQuota leaves no room for the ConfigMap.
	Refreshed            = "Refreshed"            // A DaemonSet was looked at again for the taints of new nodes.
	RunsNodePrograms     = "RunsNodePrograms"     // The container may run the node's own programs, so it gets the mount and no variables.
	TargetNotOffered     = "TargetNotOffered"     // The pod asks for a target that its namespace does not have, or `image` is asked for while `nodeAgent.mergeImages` is off.
	TolerationNotAllowed = "TolerationNotAllowed" // `tolerations.allow` and `tolerations.deny` do not permit that taint key.
	TolerationsAdded     = "TolerationsAdded"     // A DaemonSet that asks for `match` gained tolerations for new taints.
	TolerationsNotAdded  = "TolerationsNotAdded"  // The controller could not give a DaemonSet the tolerations for new taints.
	TooManyTaints        = "TooManyTaints"        // `match` found more than 32 taints, and left the rest out.
	Unchanged            = "Unchanged"            // An update changed nothing that trustloom judges, so the object is left as it is. Seen only in metrics and traces.
	UnknownAnnotation    = "UnknownAnnotation"    // A key looks like one of trustloom's, but is misspelt.
	VariableKept         = "VariableKept"         // The container sets a variable itself, or may get it from `envFrom`, so trustloom leaves it alone.
	VolumeNameTaken      = "VolumeNameTaken"      // The pod has a volume of its own under one of trustloom's names.
	Windows              = "Windows"              // No CAs: the pod may run on Windows.
)
