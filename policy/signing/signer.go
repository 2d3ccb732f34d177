package signing

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// CheckSigner validates a Signer. existing may include the Signer itself.
// If two have the same signer name, the newer is refused. One that is not stored yet counts as the newer.
func CheckSigner(signer *v1alpha1.Signer, existing []v1alpha1.Signer) policy.Findings {
	name := signer.Spec.SignerName
	findings := csr.CheckSignerNames([]string{name})
	if strings.HasSuffix(name, "/*") {
		findings = append(findings, policy.Refusef(reason.InvalidSpec, "a Signer is for one signer name, not for %s", name).WithHint("name it in full"))
	}
	if len(validation.IsDNS1123Subdomain(signer.Spec.SecretName)) > 0 {
		findings = append(findings, policy.Refusef(reason.InvalidSpec, "%q is not the name of a Secret", signer.Spec.SecretName).
			WithHint("give the name alone; the Secret must be in trustloom's namespace"))
	}
	for _, other := range existing {
		age := cmp.Or(other.CreationTimestamp.Compare(signer.CreationTimestamp.Time), cmp.Compare(other.Name, signer.Name))
		if other.Name != signer.Name && other.Spec.SignerName == name && (age < 0 || signer.CreationTimestamp.IsZero()) {
			return append(findings, policy.Refusef(reason.DuplicateSigner, "Signer %s already signs for %s", other.Name, name).
				WithHint("change that one's secretName, or delete it"))
		}
	}
	return findings
}
