package trust

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Content is a set of certificates for pods to trust. Order and duplicates make no difference.
type Content struct {
	Own         []certs.Certificate
	PublicRoots bool
	// Distrust covers none of Own. It takes CAs out of the public roots, and out of any content that is merged with this.
	Distrust certs.Distrust
}

// With merges two sets. Every file that joins bundles, or a bundle and a team's CAs, is made from its result.
// What either distrusts stays out.
func (c Content) With(other Content) Content {
	own := slices.Concat(c.Own, other.Own)
	distrust := c.Distrust.With(other.Distrust).IdentifyIn(own)
	own, _ = distrust.Split(own)
	return Content{Own: own, PublicRoots: c.PublicRoots || other.PublicRoots, Distrust: distrust}
}

// Without adds to what the set distrusts.
func (c Content) Without(distrust certs.Distrust) Content { return c.With(Content{Distrust: distrust}) }

// All returns the own certificates together with the public roots, if those are kept.
func (c Content) All() certs.Bundle {
	if !c.PublicRoots {
		return certs.NewBundle(c.Own)
	}
	roots, _ := c.Distrust.Split(certs.PublicRoots())
	return certs.NewBundle(c.Own, roots)
}

// Revision identifies the set. It changes with the public roots too, and so may with an upgrade.
func (c Content) Revision() string { return RevisionOf(certs.NewBundle(c.Own), c.All(), c.Distrust) }

// RevisionOf is the revision of a ConfigMap with these two files and this header.
func RevisionOf(own, all certs.Bundle, distrust certs.Distrust) string {
	hash := sha256.New()
	for _, bundle := range []certs.Bundle{own, all} {
		for _, certificate := range bundle.Certificates() {
			hash.Write(certificate.Raw)
		}
		hash.Write([]byte{0})
	}
	hash.Write([]byte(distrust.Header()))
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// Files returns the ConfigMap with the optional files too.
// The hashed names are left out with a warning if they do not fit, since pods start without them.
func (c Content) Files(namespace string, files OptionalFiles) (*corev1.ConfigMap, policy.Findings, error) {
	configMap, err := c.ConfigMap(namespace, files.JavaStore)
	if err != nil || !files.HashedNames {
		return configMap, nil, err
	}
	all := len(configMap.Data[v1alpha1.KeyAll])
	if size := 2*all + len(configMap.Data[v1alpha1.KeyPrivate]) + len(configMap.BinaryData[v1alpha1.KeyJava]); size > corev1.MaxSecretSize {
		return configMap, policy.Findings{policy.Warnf(reason.NoHashedNames, "the CAs do not fit in ConfigMap %s a second time, so /etc/ssl/certs has no hashed names", configMap.Name).
			WithHint("keep only the roots, or use the target image")}, nil
	}
	for name, text := range c.All().HashedFiles() {
		configMap.Data[name] = string(text)
	}
	return configMap, nil, nil
}

// ConfigMap returns the ConfigMap that injected pods mount. It fails if the API server would not store it.
func (c Content) ConfigMap(namespace string, javaStore bool) (*corev1.ConfigMap, error) {
	all := c.All()
	configMap := &corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ConfigMapName, Namespace: namespace},
		Data: map[string]string{
			// The node agent reads the header. Every layout of a pod's volume has this file.
			v1alpha1.KeyAll:     c.Distrust.Header() + string(all.PEM()),
			v1alpha1.KeyPrivate: string(certs.NewBundle(c.Own).PEM()),
		},
	}
	size := len(configMap.Data[v1alpha1.KeyAll]) + len(configMap.Data[v1alpha1.KeyPrivate])
	if javaStore {
		store, err := all.JKS()
		if err != nil {
			return nil, fmt.Errorf("writing the Java store: %w", err)
		}
		configMap.BinaryData = map[string][]byte{v1alpha1.KeyJava: store}
		size += len(store)
	}
	if size > corev1.MaxSecretSize {
		return nil, fmt.Errorf("%d certificates are too big for a ConfigMap: their files take %d bytes, and it holds %d; "+
			"keep only the roots, and leave public ones to publicRoots", len(all.Certificates()), size, corev1.MaxSecretSize)
	}
	return configMap, nil
}
