// Package trust turns a bundle's sources into certificates, and decides which bundles a namespace gets, and how.
package trust

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// SourceObjects holds the objects that a bundle names or selects, by name.
type SourceObjects struct {
	ConfigMaps map[string]*corev1.ConfigMap
	// Secrets has an entry for every Secret that bundles may read: nil for one that does not exist.
	// A source that gives a namespace looks for NAMESPACE/NAME.
	Secrets map[string]*corev1.Secret
	// ClusterTrustBundles holds the PEM of each. It is nil where the API server does not serve the kind.
	ClusterTrustBundles map[string]string
}

// Resolve reads a bundle's sources. If the findings refuse it, the last good content must stay.
func Resolve(spec v1alpha1.TrustBundleSpec, roots PublicRoots, objects SourceObjects, now time.Time) (Content, policy.Findings) {
	return resolve(spec, roots, &objects, now)
}

// Check validates the parts of a bundle that need no other object.
func Check(spec v1alpha1.TrustBundleSpec, roots PublicRoots, now time.Time) policy.Findings {
	return policy.FindingsOf(resolve(spec, roots, nil, now))
}

func resolve(spec v1alpha1.TrustBundleSpec, roots PublicRoots, objects *SourceObjects, now time.Time) (Content, policy.Findings) {
	var own []certs.Certificate
	findings := slices.Concat(nodes.CheckBundle(spec.Nodes), checkSelector("namespaceSelector", spec.NamespaceSelector), checkOutputs(spec.Outputs))
	for i, source := range spec.Sources {
		found, problems := readSource(fmt.Sprintf("sources[%d]", i), source, objects)
		own = append(own, found...)
		findings = append(findings, problems...)
	}
	if findings.Refused() {
		return Content{}, findings
	}
	warned := map[string]bool{}
	for _, certificate := range own {
		for _, w := range certificate.Warnings(now) {
			if !warned[w.Message] {
				warned[w.Message] = true
				findings = append(findings, policy.Finding{Severity: policy.Warning, Reason: w.Reason, Message: w.Message, Hint: w.Hint})
			}
		}
	}
	content := NewContent(own, roots.ForPods)
	narrowest := content
	if len(spec.Outputs) > 0 {
		narrowest.PublicRoots = roots.ForOutputs
	}
	findings = slices.Concat(findings, warnOfMissingRoots(narrowest, spec, objects), roots.warnIfKept(spec))
	isFullyRead := objects != nil || len(spec.Sources) == 0
	if empty := roots.refuseWithoutOwnCAs(spec); empty != nil && len(content.Own) == 0 && isFullyRead {
		return Content{}, append(findings, empty...)
	}
	// Measured with the Java store, so that a good bundle serves whatever targets a namespace picks.
	if _, err := content.ConfigMap("", true); err != nil {
		return Content{}, policy.Findings{policy.Refusef(reason.TooLarge, "%v", err)}
	}
	if tooLarge := checkOutputSizes(narrowest, spec.Outputs); tooLarge != nil {
		return Content{}, tooLarge
	}
	return content, findings
}

// NewContent makes a bundle's content of the certificates that its sources hold, rejected ones included.
func NewContent(found []certs.Certificate, publicRoots bool) Content {
	return Content{Own: certs.NewBundle(found).Certificates(), PublicRoots: publicRoots, RejectedRoots: rejectedRoots(found)}
}

func readSource(where string, source v1alpha1.Source, objects *SourceObjects) ([]certs.Certificate, policy.Findings) {
	switch {
	case !namesObject(source):
		return ReadCertificates(where+".inline", []byte(source.Inline))
	case source.ConfigMap != nil && source.ConfigMap.Selector != nil:
		return readSelected(where, *source.ConfigMap, objects)
	case objects == nil:
		return nil, nil
	case source.Secret != nil:
		return readSecret(where, *source.Secret, objects)
	case source.ClusterTrustBundle != nil:
		return readClusterTrustBundle(where, source.ClusterTrustBundle.Name, objects)
	}
	configMap := objects.ConfigMaps[source.ConfigMap.Name]
	if configMap == nil {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: there is no ConfigMap %q", where, source.ConfigMap.Name).WithHint(createInRelease)}
	}
	return readKeys(where+": ConfigMap "+configMap.Name, FilesOf(configMap), source.ConfigMap.Key)
}

const createInRelease = "create it in trustloom's namespace, or correct the name"

func namesObject(source v1alpha1.Source) bool {
	return source.ConfigMap != nil || source.Secret != nil || source.ClusterTrustBundle != nil
}

func readSelected(where string, source v1alpha1.ConfigMapSource, objects *SourceObjects) (found []certs.Certificate, findings policy.Findings) {
	if findings := checkSelector(where+".configMap.selector", source.Selector); findings != nil || objects == nil {
		return nil, findings
	}
	selector, _ := metav1.LabelSelectorAsSelector(source.Selector)
	for _, name := range slices.Sorted(maps.Keys(objects.ConfigMaps)) {
		// An output that fed its own bundle would keep every CA in it for good.
		if configMap := objects.ConfigMaps[name]; configMap != nil && configMap.Labels[v1alpha1.LabelOutputOf] == "" && selector.Matches(labels.Set(configMap.Labels)) {
			certificates, problems := readKeys(where+": ConfigMap "+name, FilesOf(configMap), source.Key)
			found, findings = append(found, certificates...), append(findings, problems...)
		}
	}
	if found == nil && findings == nil {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: no ConfigMap matches %q", where, selector.String()).
			WithHint("label one in trustloom's namespace, or correct the selector")}
	}
	return found, findings
}

func readSecret(where string, source v1alpha1.SecretSource, objects *SourceObjects) ([]certs.Certificate, policy.Findings) {
	name := path.Join(source.Namespace, source.Name)
	switch secret, allowed := objects.Secrets[name]; {
	case !allowed:
		return nil, policy.Findings{policy.Refusef(reason.SecretNotAllowed, "%s: trustloom may not read Secret %q", where, name).
			WithHint("add it to the chart's sourceSecrets")}
	case secret != nil:
		return readKeys(where+": Secret "+name, secret.Data, source.Key)
	}
	missing := policy.Refusef(reason.SourceMissing, "%s: there is no Secret %q", where, name).WithHint(createInRelease)
	if source.Namespace != "" {
		missing = missing.WithHint("create it, or correct the name")
	}
	return nil, policy.Findings{missing}
}

func readClusterTrustBundle(where, name string, objects *SourceObjects) ([]certs.Certificate, policy.Findings) {
	if objects.ClusterTrustBundles == nil {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: the API server does not serve ClusterTrustBundles", where).
			WithHint("turn that API on and restart trustloom's controller, or use another source")}
	}
	text, found := objects.ClusterTrustBundles[name]
	if !found {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: there is no ClusterTrustBundle %q", where, name).WithHint("create it, or correct the name")}
	}
	return ReadCertificates(where+": ClusterTrustBundle "+name, []byte(text))
}

// checkSelector refuses an invalid selector. A nil one is valid.
func checkSelector(where string, selector *metav1.LabelSelector) policy.Findings {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return policy.Findings{policy.Refusef(reason.InvalidSpec, "%s: %v", where, err).WithHint("correct it, or use {} for all")}
	}
	return nil
}

// FilesOf returns the text and binary keys of a ConfigMap together.
func FilesOf(configMap *corev1.ConfigMap) map[string][]byte {
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, value := range configMap.Data {
		files[key] = []byte(value)
	}
	return files
}

// readKeys reads one key, or all if only is empty.
func readKeys(where string, files map[string][]byte, only string) (found []certs.Certificate, findings policy.Findings) {
	keys := slices.Sorted(maps.Keys(files))
	switch {
	case len(keys) == 0:
		return nil, policy.Findings{policy.Refusef(reason.BadSource, "%s is empty", where).WithHint("put a certificate file in it")}
	case only != "" && !slices.Contains(keys, only):
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s has no key %q", where, only).WithHint("name one of its keys: %q", keys)}
	case only != "":
		keys = []string{only}
	}
	for _, key := range keys {
		certificates, problems := ReadCertificates(where+", key "+key, files[key])
		found = append(found, certificates...)
		findings = append(findings, problems...)
	}
	return found, findings
}

// ReadCertificates parses one file, and turns an error into a refusal.
func ReadCertificates(name string, data []byte) ([]certs.Certificate, policy.Findings) {
	found, err := certs.Read(name, data)
	switch {
	case errors.Is(err, certs.ErrPrivateKey):
		return nil, policy.Findings{policy.Refusef(reason.PrivateKey, "%v", err)}
	case err != nil:
		return nil, policy.Findings{policy.Refusef(reason.BadSource, "%v", err)}
	}
	return found, nil
}
