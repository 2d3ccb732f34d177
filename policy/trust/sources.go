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
// The result then has only the Distrust that could be read, so that no broken source keeps a stolen CA trusted.
func Resolve(spec v1alpha1.TrustBundleSpec, roots PublicRoots, objects SourceObjects, now time.Time) (Content, policy.Findings) {
	return resolve(spec, v1alpha1.TrustBundleSpec{}, roots, &objects, now)
}

// Check validates the parts of a bundle that need no other object. old is the stored spec, and empty for a new bundle.
func Check(spec, old v1alpha1.TrustBundleSpec, roots PublicRoots, now time.Time) policy.Findings {
	return policy.FindingsOf(resolve(spec, old, roots, nil, now))
}

// checkReplacement refuses a change that puts a server's certificate, with or without its intermediates, in the place of
// all of a bundle's CAs. That is nearly always the wrong file, and running pods would lose the CAs at once.
// found holds the certificates of the new spec's sources.
func checkReplacement(found []certs.Certificate, spec, old v1alpha1.TrustBundleSpec) policy.Findings {
	var before []certs.Certificate
	for _, source := range old.Sources {
		before = append(before, certs.Survey([]byte(source.Inline), nil)...)
	}
	after := slices.DeleteFunc(slices.Clone(found), func(c certs.Certificate) bool { return c.Rejected })
	// A self-signed certificate counts as a CA here, since every client can trust it.
	isServers := func(c certs.Certificate) bool { return !c.IsCA && !IsRoot(c) }
	pinnedOnPurpose := slices.ContainsFunc(before, isServers) && !slices.ContainsFunc(before, IsRoot)
	cas := slices.DeleteFunc(before, isServers)
	hadCAs := len(cas) > 0 || slices.ContainsFunc(old.Sources, namesObject)
	i := slices.IndexFunc(after, isServers)
	if i < 0 || !hadCAs || pinnedOnPurpose {
		return nil
	}
	_, kept := certs.DistrustOf(cas...).Split(after)
	if len(kept) > 0 || slices.ContainsFunc(after, IsRoot) || slices.ContainsFunc(spec.Sources, namesObject) {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.NotCA, "%s is not a CA, and the bundle would lose all the CAs that it has", DescribeCA(after[i])).
		WithHint(`use the certificate of its issuer "%s", and the root above that if there is one`, after[i].Issuer)}
}

func resolve(spec, old v1alpha1.TrustBundleSpec, roots PublicRoots, objects *SourceObjects, now time.Time) (Content, policy.Findings) {
	var own []certs.Certificate
	findings := slices.Concat(nodes.CheckBundle(spec.Nodes), checkSelector("namespaceSelector", spec.NamespaceSelector), checkOutputs(spec.Outputs))
	for i, source := range spec.Sources {
		found, problems := sourceReader{objects, certs.Read}.read(fmt.Sprintf("sources[%d]", i), source)
		own = append(own, found...)
		findings = append(findings, problems...)
	}
	distrust, problems := readDistrust(spec.Distrust, objects)
	content := NewContent(own, roots.ForPods).Without(distrust)
	if tooLarge := checkDistrustSize(content.Distrust); tooLarge != nil {
		return Content{}, tooLarge
	}
	refused := Content{Distrust: content.Distrust}
	if findings = append(findings, problems...); findings.Refused() {
		return refused, findings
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
	narrowest := content
	if len(spec.Outputs) > 0 {
		narrowest.PublicRoots = roots.ForOutputs
	}
	findings = slices.Concat(findings, warnOfMissingRoots(narrowest, spec, objects), roots.warnIfKept(spec))
	findings = append(findings, checkReplacement(own, spec, old)...)
	isFullyRead := objects != nil || len(spec.Sources) == 0
	// Trusting nothing is better than trusting a stolen CA.
	allDistrusted := len(spec.Distrust) > 0 && len(NewContent(own, false).Own) > 0
	isEmptyByMistake := len(content.Own) == 0 && !allDistrusted && !roots.onlyDistrusts
	if empty := roots.refuseWithoutOwnCAs(spec); empty != nil && isEmptyByMistake && isFullyRead {
		return refused, append(findings, empty...)
	}
	// Measured with the Java store, so that a good bundle serves whatever targets a namespace picks.
	if _, err := content.ConfigMap("", true); err != nil {
		return refused, policy.Findings{policy.Refusef(reason.TooLarge, "%v", err)}
	}
	if tooLarge := checkOutputSizes(narrowest, spec.Outputs); tooLarge != nil {
		return refused, tooLarge
	}
	return content, findings
}

// NewContent makes a bundle's content of the certificates that its sources hold, rejected ones included.
func NewContent(found []certs.Certificate, publicRoots bool) Content {
	return Content{Own: certs.NewBundle(found).Certificates(), PublicRoots: publicRoots}.Without(rejectedAmong(found))
}

// sourceReader reads sources. objects is nil if only inline ones can be read.
type sourceReader struct {
	objects *SourceObjects
	parse   func(name string, data []byte) ([]certs.Certificate, error)
}

func (r sourceReader) read(where string, source v1alpha1.Source) ([]certs.Certificate, policy.Findings) {
	switch {
	case !namesObject(source):
		return r.readFile(where+".inline", []byte(source.Inline))
	case source.ConfigMap != nil && source.ConfigMap.Selector != nil:
		return r.readSelected(where, *source.ConfigMap)
	case r.objects == nil:
		return nil, nil
	case source.Secret != nil:
		return r.readSecret(where, *source.Secret)
	case source.ClusterTrustBundle != nil:
		return r.readClusterTrustBundle(where, source.ClusterTrustBundle.Name)
	}
	configMap := r.objects.ConfigMaps[source.ConfigMap.Name]
	if configMap == nil {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: there is no ConfigMap %q", where, source.ConfigMap.Name).WithHint(createInRelease)}
	}
	return r.readKeys(where+": ConfigMap "+configMap.Name, FilesOf(configMap), source.ConfigMap.Key)
}

const createInRelease = "create it in trustloom's namespace, or correct the name"

func namesObject(source v1alpha1.Source) bool {
	return source.ConfigMap != nil || source.Secret != nil || source.ClusterTrustBundle != nil
}

func (r sourceReader) readSelected(where string, source v1alpha1.ConfigMapSource) (found []certs.Certificate, findings policy.Findings) {
	if findings := checkSelector(where+".configMap.selector", source.Selector); findings != nil || r.objects == nil {
		return nil, findings
	}
	selector := policy.Selector(source.Selector)
	for _, name := range slices.Sorted(maps.Keys(r.objects.ConfigMaps)) {
		// An output that fed its own bundle would keep every CA in it for good.
		if configMap := r.objects.ConfigMaps[name]; configMap != nil && configMap.Labels[v1alpha1.LabelOutputOf] == "" && selector.Matches(labels.Set(configMap.Labels)) {
			certificates, problems := r.readKeys(where+": ConfigMap "+name, FilesOf(configMap), source.Key)
			found, findings = append(found, certificates...), append(findings, problems...)
		}
	}
	if found == nil && findings == nil {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: no ConfigMap matches %q", where, selector.String()).
			WithHint("label one in trustloom's namespace, or correct the selector")}
	}
	return found, findings
}

func (r sourceReader) readSecret(where string, source v1alpha1.SecretSource) ([]certs.Certificate, policy.Findings) {
	name := path.Join(source.Namespace, source.Name)
	switch secret, allowed := r.objects.Secrets[name]; {
	case !allowed:
		return nil, policy.Findings{policy.Refusef(reason.SecretNotAllowed, "%s: trustloom may not read Secret %q", where, name).
			WithHint("add it to the chart's sourceSecrets")}
	case secret != nil:
		return r.readKeys(where+": Secret "+name, secret.Data, source.Key)
	}
	missing := policy.Refusef(reason.SourceMissing, "%s: there is no Secret %q", where, name).WithHint(createInRelease)
	if source.Namespace != "" {
		missing = missing.WithHint("create it, or correct the name")
	}
	return nil, policy.Findings{missing}
}

func (r sourceReader) readClusterTrustBundle(where, name string) ([]certs.Certificate, policy.Findings) {
	if r.objects.ClusterTrustBundles == nil {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: the API server does not serve ClusterTrustBundles", where).
			WithHint("turn that API on and restart trustloom's controller, or use another source")}
	}
	text, found := r.objects.ClusterTrustBundles[name]
	if !found {
		return nil, policy.Findings{policy.Refusef(reason.SourceMissing, "%s: there is no ClusterTrustBundle %q", where, name).WithHint("create it, or correct the name")}
	}
	return r.readFile(where+": ClusterTrustBundle "+name, []byte(text))
}

func checkSelector(where string, selector *metav1.LabelSelector) policy.Findings {
	return policy.CheckSelector(where, selector, "correct it, or use {} for all")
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
func (r sourceReader) readKeys(where string, files map[string][]byte, only string) (found []certs.Certificate, findings policy.Findings) {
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
		certificates, problems := r.readFile(where+", key "+key, files[key])
		found = append(found, certificates...)
		findings = append(findings, problems...)
	}
	return found, findings
}

// ReadCertificates parses one file, and turns an error into a refusal.
func ReadCertificates(name string, data []byte) ([]certs.Certificate, policy.Findings) {
	return sourceReader{parse: certs.Read}.readFile(name, data)
}

func (r sourceReader) readFile(name string, data []byte) ([]certs.Certificate, policy.Findings) {
	found, err := r.parse(name, data)
	switch {
	case errors.Is(err, certs.ErrPrivateKey):
		return nil, policy.Findings{policy.Refusef(reason.PrivateKey, "%v", err)}
	case err != nil:
		return nil, policy.Findings{policy.Refusef(reason.BadSource, "%v", err)}
	}
	return found, nil
}
