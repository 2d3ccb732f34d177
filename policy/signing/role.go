package signing

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/keypem"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// CheckSecret checks the CA in a Secret that is labelled as a signing certificate. For any other Secret it returns nothing.
func CheckSecret(secret *corev1.Secret, now time.Time) (*CA, policy.Findings) {
	if secret.Labels[v1alpha1.LabelSigningCert] != "true" {
		return nil, nil
	}
	entries := map[string][]byte{}
	maps.Copy(entries, secret.Data)
	for name, value := range secret.StringData {
		entries[name] = []byte(value)
	}
	ca, findings := checkSigningEntries(secret.Annotations, entries, now)
	if ca != nil && ca.PrivateKey == nil {
		findings = append(findings, policy.Warnf(reason.NoKey, "there is no key beside the certificate, so no Signer can use it").
			WithHint("add it as %s", corev1.TLSPrivateKeyKey))
	}
	return ca, findings
}

// CheckConfigMap checks the CA in a ConfigMap that is labelled as a signing certificate.
func CheckConfigMap(configMap *corev1.ConfigMap, now time.Time) policy.Findings {
	if configMap.Labels[v1alpha1.LabelSigningCert] != "true" {
		return nil
	}
	entries := trust.FilesOf(configMap)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if _, hasKey := keypem.WithoutKeys(entries[name]); hasKey {
			return policy.Findings{policy.Refusef(reason.PrivateKey, "the ConfigMap holds a private key in %q", name).
				WithHint("move it to a Secret; if it has ever been stored in a ConfigMap, replace it")}
		}
	}
	return policy.FindingsOf(checkSigningEntries(configMap.Annotations, entries, now))
}

func checkSigningEntries(annotations map[string]string, entries map[string][]byte, now time.Time) (*CA, policy.Findings) {
	files := Files{CertName: cmp.Or(annotations[v1alpha1.AnnotationSigningCertKey], corev1.TLSCertKey)}
	var found bool
	if files.Cert, found = entries[files.CertName]; !found {
		return nil, policy.Findings{policy.Refusef(reason.NoCertificate, "there is no entry %q, only %s", files.CertName, policy.QuoteSome(slices.Collect(maps.Keys(entries)))).
			WithHint("name the certificate's entry in the annotation %s", v1alpha1.AnnotationSigningCertKey)}
	}
	stem := strings.TrimSuffix(files.CertName, path.Ext(files.CertName))
	for _, name := range []string{stem + ".key", stem + "-key.pem", strings.TrimSuffix(stem, "cert") + "key.pem", corev1.TLSPrivateKeyKey} {
		if files.Key, found = entries[name]; found {
			files.KeyName = name
			break
		}
	}
	ca, findings := files.Check(now)
	if ca != nil && files.CertName != chainEntry {
		findings = append(findings, ca.addChainEntry(entries[chainEntry], now)...)
	}
	if findings.Refused() {
		return nil, findings
	}
	return ca, findings
}
