// Package tlsprofile checks TLS profiles, and finds the one that applies to a namespace or a node.
package tlsprofile

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/ciphers"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

var (
	// OpenShift's lists differ between releases only in suites that Go lacks, and those are left out here.
	intermediateCiphers = strings.Fields(`
		ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384
		ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305`)
	oldCiphers = slices.Concat(intermediateCiphers, strings.Fields(`
		ECDHE-ECDSA-AES128-SHA256 ECDHE-RSA-AES128-SHA256 ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA
		ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA AES128-GCM-SHA256 AES256-GCM-SHA384
		AES128-SHA256 AES128-SHA AES256-SHA DES-CBC3-SHA`))
	namedProfiles = map[string]v1alpha1.CustomTLSProfile{
		policy.ProfileOld:          {MinTLSVersion: policy.VersionTLS10, Ciphers: oldCiphers},
		policy.ProfileIntermediate: {MinTLSVersion: policy.VersionTLS12, Ciphers: intermediateCiphers},
		policy.ProfileModern:       {MinTLSVersion: policy.VersionTLS13},
	}
)

// Effective is what a profile comes to.
type Effective struct {
	v1alpha1.TLSSettings
	// listed has the profile's ciphers, with those that the settings omit because Go does not implement them.
	listed []ciphers.Suite
}

// Resolve returns the settings that a spec gives a Go server. They are empty if the findings refuse the spec.
// An invalid list of groups is left out with a warning, since a stored profile may have one.
func Resolve(spec v1alpha1.TLSProfileSpec) (v1alpha1.TLSSettings, policy.Findings) {
	read := holderOf(spec)
	effective, findings := read.settingsForGo()
	for _, finding := range read.checkGroups() {
		if finding.Severity == policy.Refusal {
			finding.Severity, finding.Message = policy.Warning, "the groups have no effect: "+finding.Message
		}
		findings = append(findings, finding)
	}
	return effective.TLSSettings, findings
}

func holderOf(spec v1alpha1.TLSProfileSpec) holder {
	return holder{kind: kindTLSProfile, profile: securityProfile{Type: spec.Type, Custom: spec.Custom}}
}

// Read is like Resolve, for the JSON of an object of any kind for which IsHeldBy is true.
func Read(kind schema.GroupKind, object []byte) (Effective, policy.Findings) {
	read, findings := decodeHolder(kind, object)
	if findings.Refused() {
		return Effective{}, findings
	}
	findings = read.checkFields(untypedFieldsOf(kind, object), untypedFields{})
	if read.kind != kindTLSProfile && read.kind != kindAPIServer && read.profile == (securityProfile{}) {
		findings = append(findings, policy.Warnf(reason.Inherited, "the %s has no profile of its own, so it has the APIServer's", kind.Kind).
			WithHint("Intermediate, the default there, is assumed"))
	}
	settings, more := read.settingsForGo()
	if findings = slices.Concat(findings, more, read.checkGroups()); findings.Refused() {
		return Effective{}, findings
	}
	return settings, findings
}

func (h holder) settingsForGo() (Effective, policy.Findings) {
	offer, findings := h.judge()
	if h.kind == kindIngress && !findings.Refused() {
		findings = append(findings, offer.checkRouterForGo()...)
	}
	if findings.Refused() {
		return Effective{}, findings
	}
	return Effective{offer.settings(), offer.suites}, findings
}

// judge applies the rules that need only the object. If its minimum version is invalid, the offer has none.
func (h holder) judge() (serverOffer, policy.Findings) {
	findings := h.checkShape()
	if findings.Refused() {
		return serverOffer{}, findings
	}
	offer, findings := h.offer()
	if h.kind == kindKubeletConfig {
		findings = append(findings, offer.overlay(h)...)
	}
	if findings.Refused() {
		// Stop here. A misspelt cipher is missing from the list, so further findings could be wrong.
		return offer, findings
	}
	return offer, slices.Concat(findings, offer.checkUsable(), offer.checkStrength())
}

func (h holder) checkShape() (findings policy.Findings) {
	profile, path := h.profile, h.path()
	if profile == (securityProfile{}) && h.kind != kindTLSProfile {
		return nil
	}
	if profile.Type == "" {
		return policy.Findings{policy.Refusef(reason.InvalidSpec, "%s.type is missing", path).WithHint("set it to Old, Intermediate, Modern or Custom")}
	}
	if !slices.Contains(policy.ProfileTypes, profile.Type) {
		return policy.Findings{policy.Refusef(reason.InvalidSpec, "%s.type: unknown type %q", path, profile.Type).
			WithHint("did you mean %s? The types are Old, Intermediate, Modern and Custom", spelling.Nearest(profile.Type, policy.ProfileTypes))}
	}
	has := map[string]bool{
		policy.ProfileOld: profile.Old != nil, policy.ProfileIntermediate: profile.Intermediate != nil,
		policy.ProfileModern: profile.Modern != nil, policy.ProfileCustom: profile.Custom != nil,
	}
	for _, name := range policy.ProfileTypes {
		member := strings.ToLower(name)
		missing := policy.Refusef(reason.InvalidSpec, "%s.type is %s, but %s.%s is missing", path, name, path, member)
		switch {
		case name != profile.Type && has[name]:
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "%s.type is %s, so %s.%s would be ignored", path, profile.Type, path, member).
				WithHint("remove it, or set the type to %s", name))
		case name != profile.Type || has[name]:
		case name == policy.ProfileCustom:
			findings = append(findings, missing.WithHint("add it, with minTLSVersion and ciphers"))
		case h.kind != kindTLSProfile:
			findings = append(findings, missing.WithHint("add %s: {}", member))
		}
	}
	return findings
}

// offer returns what the profile asks a server to offer. checkShape must have passed.
func (h holder) offer() (serverOffer, policy.Findings) {
	offer := serverOffer{kind: h.kind, groups: h.groups()}
	if custom := h.profile.Custom; custom != nil {
		version := custom.MinTLSVersion
		// Only the ingress operator has no default.
		if h.kind != kindIngress {
			version = cmp.Or(version, policy.VersionTLS12)
		}
		return offer, slices.Concat(
			offer.setVersion(h.path()+".custom.minTLSVersion", version),
			offer.setCiphers(h.path()+".custom.ciphers", custom.Ciphers, h.kind.naming))
	}
	name := cmp.Or(h.profile.Type, policy.ProfileIntermediate)
	offer.setCiphers(name, namedProfiles[name].Ciphers, openSSLNames)
	offer.version, offer.versionFrom, offer.named = namedProfiles[name].MinTLSVersion, name, true
	return offer, nil
}

// overlay applies a KubeletConfig's tlsMinVersion and tlsCipherSuites, which override the profile's.
func (offer *serverOffer) overlay(h holder) (findings policy.Findings) {
	before := offer.settings()
	if h.kubelet.MinVersion != "" {
		findings = offer.setVersion("spec.kubeletConfig.tlsMinVersion", h.kubelet.MinVersion)
	}
	if len(h.kubelet.CipherSuites) > 0 {
		findings = append(findings, offer.setCiphers("spec.kubeletConfig.tlsCipherSuites", h.kubelet.CipherSuites, kubeletNames)...)
	}
	after := offer.settings()
	same := before.MinTLSVersion == after.MinTLSVersion && slices.Equal(before.CipherSuites, after.CipherSuites)
	if h.profile.Type != "" && !same && !findings.Refused() {
		findings = append(findings, policy.Warnf(reason.ProfileOverridden, "the TLS fields of spec.kubeletConfig override spec.tlsSecurityProfile").
			WithHint("keep only one of the two"))
	}
	return findings
}
