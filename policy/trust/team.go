package trust

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// Limits on a TeamConfigMapName, which a tenant writes. The API server holds it to 1 MiB.
const (
	maxTeamKeys = 1000
	// maxTeamRounds is for all its PKCS#12 files together. keytool uses up to 50,000 for one.
	maxTeamRounds = 500_000
)

// ReadTeamCAs reads every key of a namespace's TeamConfigMapName, and returns what that adds to the bundles.
// An empty one adds nothing. Nor does one with findings, which are all refusals.
func ReadTeamCAs(configMap *corev1.ConfigMap) (Content, policy.Findings) {
	files := FilesOf(configMap)
	if len(files) == 0 {
		return Content{}, nil
	}
	if len(files) > maxTeamKeys {
		return Content{}, policy.Findings{policy.Refusef(reason.TooLarge, "ConfigMap %s has %d keys, and the limit is %d", configMap.Name, len(files), maxTeamKeys).
			WithHint("merge the files with trustloom bundle")}
	}
	rounds := 0
	for _, file := range files {
		if rounds += certs.KeyDerivationRounds(file); rounds > maxTeamRounds {
			return Content{}, policy.Findings{policy.Refusef(reason.TooLarge, "the PKCS#12 files of ConfigMap %s ask for more than %d rounds of key derivation in all", configMap.Name, maxTeamRounds).
				WithHint("convert them to PEM with trustloom bundle")}
		}
	}
	found, findings := sourceReader{parse: certs.Read}.readKeys("ConfigMap "+configMap.Name, files, "")
	rejected := rejectedAmong(found)
	if findings = append(findings, checkDistrustSize(rejected)...); findings.Refused() {
		return Content{}, findings
	}
	// A certificate that is only for other purposes stays in Own, where it cancels the same one in a bundle.
	return Content{Own: found}.Without(rejected), nil
}
