package inject

// The tests are in a package of their own, since they also use drift, which imports this one.
const (
	AllFile          = allFile
	AnnotationRoom   = annotationRoom
	MaxEnvFrom       = maxEnvFrom
	JavaStoreOption  = javaStoreOption
	MaxMatched       = maxMatched
	MaxRecorded      = maxRecorded
	MaxTemplateBytes = maxTemplateBytes
)

var (
	Fingerprint    = fingerprint
	TrustVariables = trustVariables
)

func (v trustVariable) Name() string { return v.name }
