// Package tlsprofile checks TLS profiles, and finds the one that applies to a namespace or a node.
package tlsprofile

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// The names of the versions sort as the versions do.
const ()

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

// Resolve says what a spec comes to for a Go server. If the findings refuse it, the settings are empty.
// A bad list of groups only warns and is left out, since a profile may have been stored with one.
func Resolve(spec v1alpha1.TLSProfileSpec) (v1alpha1.TLSSettings, policy.Findings) {
	read := tlsObject{kind: kindTLSProfile, profile: securityProfile{Type: spec.Type, Custom: spec.Custom}}
	settings, findings := read.forGo()
	for _, finding := range read.checkGroups() {
		if finding.Severity == policy.Refusal {
			finding.Severity, finding.Message = policy.Warning, "the groups have no effect: "+finding.Message
		}
		findings = append(findings, finding)
	}
	return settings, findings
}

// Read is ResolveTLSProfile for the JSON of any kind that HoldsTLSProfile, by that kind's rules.
func Read(kind schema.GroupKind, object []byte) (v1alpha1.TLSSettings, policy.Findings) {
	read, findings := decodeTLSObject(kind, object)
	if findings.Refused() {
		return v1alpha1.TLSSettings{}, findings
	}
	findings = read.checkFields(partsOf(kind, object), tlsParts{})
	if read.kind != kindTLSProfile && read.kind != kindAPIServer && read.profile == (securityProfile{}) {
		findings = append(findings, policy.Warnf(reason.Inherited, "the %s has no profile of its own, so it has the APIServer's", kind.Kind).
			WithHint("Intermediate, the default there, is assumed"))
	}
	settings, more := read.forGo()
	if findings = slices.Concat(findings, more, read.checkGroups()); findings.Refused() {
		return v1alpha1.TLSSettings{}, findings
	}
	return settings, findings
}

func (o tlsObject) forGo() (v1alpha1.TLSSettings, policy.Findings) {
	offer, findings := o.judge()
	if o.kind == kindIngress && !findings.Refused() {
		findings = append(findings, offer.checkRouterForGo()...)
	}
	if findings.Refused() {
		return v1alpha1.TLSSettings{}, findings
	}
	return offer.settings(), findings
}

// judge applies the rules that need nothing but the object. The offer has no version if that cannot be told.
func (o tlsObject) judge() (tlsOffer, policy.Findings) {
	findings := o.checkShape()
	if findings.Refused() {
		return tlsOffer{}, findings
	}
	offer, findings := o.offer()
	if o.kind == kindKubeletConfig {
		findings = append(findings, offer.overlay(o)...)
	}
	if findings.Refused() {
		// A list that is short of a misspelt name would only add findings that go away with the typo.
		return offer, findings
	}
	return offer, slices.Concat(findings, offer.checkUsable(), offer.checkStrength())
}

func (o tlsObject) checkShape() (findings policy.Findings) {
	profile, path := o.profile, o.path()
	if profile == (securityProfile{}) && o.kind != kindTLSProfile {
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
		case o.kind != kindTLSProfile:
			findings = append(findings, missing.WithHint("add %s: {}", member))
		}
	}
	return findings
}

// offer reads a profile whose shape is right.
func (o tlsObject) offer() (tlsOffer, policy.Findings) {
	offer := tlsOffer{kind: o.kind, groups: o.groups()}
	if custom := o.profile.Custom; custom != nil {
		version := custom.MinTLSVersion
		// Only the ingress operator has no default.
		if o.kind != kindIngress {
			version = cmp.Or(version, policy.VersionTLS12)
		}
		return offer, slices.Concat(
			offer.setVersion(o.path()+".custom.minTLSVersion", version),
			offer.setCiphers(o.path()+".custom.ciphers", custom.Ciphers, namingOf(o.kind)))
	}
	name := cmp.Or(o.profile.Type, policy.ProfileIntermediate)
	offer.setCiphers(name, namedProfiles[name].Ciphers, openSSLNames)
	offer.version, offer.versionFrom, offer.named = namedProfiles[name].MinTLSVersion, name, true
	return offer, nil
}

// overlay applies a KubeletConfig's raw fields, each of which replaces its half of the profile.
func (offer *tlsOffer) overlay(o tlsObject) (findings policy.Findings) {
	before := offer.settings()
	if o.kubelet.MinVersion != "" {
		findings = offer.setVersion("spec.kubeletConfig.tlsMinVersion", o.kubelet.MinVersion)
	}
	if len(o.kubelet.CipherSuites) > 0 {
		findings = append(findings, offer.setCiphers("spec.kubeletConfig.tlsCipherSuites", o.kubelet.CipherSuites, kubeletNames)...)
	}
	after := offer.settings()
	same := before.MinTLSVersion == after.MinTLSVersion && slices.Equal(before.CipherSuites, after.CipherSuites)
	if o.profile.Type != "" && !same && !findings.Refused() {
		findings = append(findings, policy.Warnf(reason.ProfileOverridden, "the TLS fields of spec.kubeletConfig override spec.tlsSecurityProfile").
			WithHint("keep only one of the two"))
	}
	return findings
}
