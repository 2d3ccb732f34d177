package tlsprofile

import (
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

func (offer serverOffer) checkLimits(limits policy.TLSLimits) (findings policy.Findings) {
	subject := fmt.Sprintf("%s needs %s or later", offer.versionFrom, offer.version)
	if offer.version < limits.MinVersion {
		findings = append(findings, policy.Refusef(reason.OutsideLimits, "%s allows %s, and this cluster forbids anything below %s", offer.versionFrom, offer.version, limits.MinVersion).
			WithHint("choose a stricter profile, or lower the chart's tlsProfiles.minVersion"))
	}
	if limits.MaxVersion != "" && offer.version > limits.MaxVersion {
		findings = append(findings, policy.Refusef(reason.OutsideLimits, "%s, and this cluster supports no minimum above %s", subject, limits.MaxVersion).
			WithHint("choose a profile that allows %s, or raise the chart's tlsProfiles.maxVersion", limits.MaxVersion))
	}
	from := offer.kind.tls13From
	if offer.version != policy.VersionTLS13 || from == nil {
		return findings
	}
	subject += fmt.Sprintf(", which %s supports from %s", offer.kind.component, from)
	switch release := policy.OpenShiftRelease(limits.OpenShiftVersion); {
	case release == nil:
		findings = append(findings, policy.Refusef(reason.TLSVersionUnsupported, "%s, and the OpenShift version is unknown", subject).
			WithHint("give it in the chart's tlsProfiles.openshiftVersion, or with --openshift-version"))
	case release.LessThan(from):
		findings = append(findings, policy.Refusef(reason.TLSVersionUnsupported, "%s, and this cluster is %s", subject, limits.OpenShiftVersion).
			WithHint("use Intermediate until it is upgraded"))
	}
	return findings
}

// OpenShiftVersion reads the JSON of a ClusterVersion, and returns "" if it names none. During an
// upgrade it returns the oldest release that may still be running.
func OpenShiftVersion(clusterVersion []byte) string {
	type release struct {
		Version string `json:"version"`
		State   string `json:"state"`
	}
	decoded, err := kubejson.Decode[struct {
		Status struct {
			Desired release   `json:"desired"`
			History []release `json:"history"`
		} `json:"status"`
	}]("ClusterVersion", clusterVersion)
	if err != nil {
		return ""
	}
	// The history lists the newest release first. No release before a completed update is still running.
	history := decoded.Status.History
	if i := slices.IndexFunc(history, func(r release) bool { return r.State == "Completed" }); i >= 0 {
		history = history[:i+1]
	}
	oldest := ""
	for _, running := range append(history, decoded.Status.Desired) {
		if parsed := policy.OpenShiftRelease(running.Version); parsed != nil && (oldest == "" || parsed.LessThan(policy.OpenShiftRelease(oldest))) {
			oldest = running.Version
		}
	}
	return oldest
}
