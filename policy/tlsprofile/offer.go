package tlsprofile

import (
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/ciphers"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// serverOffer is the minimum version and the suites that a profile asks a server to offer.
type serverOffer struct {
	kind    *holderKind
	version string
	suites  []ciphers.Suite
	groups  []string
	// sets holds the entries of a router's list that only OpenSSL can expand.
	sets []string
	// versionFrom and suitesFrom are the field or the named profile that each comes from.
	versionFrom, suitesFrom string
	// named is true if the suites are those of Old, Intermediate or Modern.
	named  bool
	naming cipherNaming
}

func (offer *serverOffer) setVersion(field, version string) policy.Findings {
	findings := policy.Prefixed(field, policy.CheckTLSVersion(version))
	if offer.version, offer.versionFrom = version, field; findings.Refused() {
		offer.version = ""
	}
	return findings
}

func (offer *serverOffer) setCiphers(field string, names []string, naming cipherNaming) (findings policy.Findings) {
	offer.suitesFrom, offer.naming, offer.named = field, naming, false
	offer.suites, offer.sets, findings = naming.read(names)
	return policy.Prefixed(field, findings)
}

func (offer serverOffer) where(keep func(ciphers.Suite) bool) []ciphers.Suite {
	return slices.DeleteFunc(slices.Clone(offer.suites), func(s ciphers.Suite) bool { return !keep(s) })
}

func olderThanTLS13(suite ciphers.Suite) bool { return !suite.TLS13() }

// reachesGo reports whether a Go server would be given the suite. OpenShift has no names for RC4, and drops it.
func (offer serverOffer) reachesGo(suite ciphers.Suite) bool {
	return suite.InGo() && (offer.naming != openSSLNames || !suite.RC4())
}

// goSuites returns what a Go server is told to offer. Its TLS 1.3 suites cannot be chosen.
func (offer serverOffer) goSuites() []ciphers.Suite {
	return offer.where(func(s ciphers.Suite) bool {
		return offer.version != policy.VersionTLS13 && !s.TLS13() && offer.reachesGo(s)
	})
}

func (offer serverOffer) settings() v1alpha1.TLSSettings {
	settings := v1alpha1.TLSSettings{MinTLSVersion: offer.version, CipherSuites: []string{}, Groups: offer.groups}
	for _, suite := range offer.goSuites() {
		settings.CipherSuites = append(settings.CipherSuites, suite.IANA)
	}
	return settings
}

// checkUsable refuses a list that the kind's consumer cannot serve with.
func (offer serverOffer) checkUsable() policy.Findings {
	switch {
	case offer.kind == kindIngress:
		return offer.checkForRouter()
	case offer.kind == kindAPIServer && offer.version == policy.VersionTLS13 && !offer.named:
		if len(offer.suites) > 0 {
			return policy.Findings{policy.Refusef(reason.CipherDropped, "%s: %s takes no ciphers at %s", offer.suitesFrom, offer.kind.component, policy.VersionTLS13).
				WithHint("use the type Modern, or empty the list")}
		}
		return policy.Findings{policy.Warnf(reason.NoUsableCipher, "an IngressController that inherits this profile may reject its empty list").
			WithHint("use the type Modern")}
	}
	return offer.checkForGo()
}

func (offer serverOffer) checkForGo() policy.Findings {
	if offer.version == policy.VersionTLS13 {
		return offer.checkForGoAtTLS13()
	}
	usable := offer.goSuites()
	addHTTP2 := "add " + strings.Join(offer.naming.spell(slices.DeleteFunc(slices.Clone(ciphers.All), func(s ciphers.Suite) bool { return !s.HTTP2() })), " and ")
	var findings policy.Findings
	switch ecdsa := slices.ContainsFunc(usable, ciphers.Suite.ECDSA); {
	case len(usable) == 0:
		return policy.Findings{policy.Refusef(reason.NoUsableCipher, "%s has no cipher that Go can use at %s", offer.suitesFrom, offer.version).
			WithHint("%s, or raise the minimum to %s", addHTTP2, policy.VersionTLS13)}
	case !slices.ContainsFunc(usable, ciphers.Suite.HTTP2):
		findings = policy.Findings{policy.Refusef(reason.NoUsableCipher, "%s has no cipher that HTTP/2 requires, so a Go server would not start", offer.suitesFrom).
			WithHint("%s, or one of them", addHTTP2)}
	case !ecdsa:
		findings = policy.Findings{policy.Warnf(reason.ExcludesPeers, "%s has only RSA ciphers, so a server with an ECDSA key can speak only TLS 1.3", offer.suitesFrom).
			WithHint("add their ECDSA counterparts")}
	case !slices.ContainsFunc(usable, func(s ciphers.Suite) bool { return !s.ECDSA() }):
		findings = policy.Findings{policy.Warnf(reason.ExcludesPeers, "%s has only ECDSA ciphers, so a server with an RSA key can speak only TLS 1.3", offer.suitesFrom).
			WithHint("add their RSA counterparts")}
	}
	return append(findings, offer.warnDropped("Go will drop", func(s ciphers.Suite) bool { return !offer.reachesGo(s) })...)
}

func (offer serverOffer) checkForGoAtTLS13() policy.Findings {
	if offer.named || len(offer.suites) == 0 {
		return nil
	}
	usable := offer.where(func(s ciphers.Suite) bool { return s.TLS13() && s.InGo() })
	if len(usable) == 0 {
		return policy.Findings{policy.Refusef(reason.NoUsableCipher, "%s has no cipher that Go can use at %s", offer.suitesFrom, policy.VersionTLS13).
			WithHint("remove the list, since TLS 1.3 needs none, or lower the minimum to %s", policy.VersionTLS12)}
	}
	findings := offer.warnDropped("at TLS 1.3 Go will drop", func(s ciphers.Suite) bool { return !slices.Contains(usable, s) })
	const goTLS13Suites = 3
	if len(usable) < goTLS13Suites {
		findings = append(findings, policy.Warnf(reason.CipherDropped, "%s: Go offers all its TLS 1.3 ciphers, whichever are listed", offer.suitesFrom).
			WithHint("use the type Modern"))
	}
	return findings
}

func (offer serverOffer) checkForRouter() policy.Findings {
	switch {
	case offer.named:
	case offer.version == policy.VersionTLS13 && !slices.ContainsFunc(offer.suites, ciphers.Suite.TLS13):
		return policy.Findings{policy.Refusef(reason.NoUsableCipher, "%s has no cipher that the router can use at %s", offer.suitesFrom, policy.VersionTLS13).
			WithHint("add TLS_AES_128_GCM_SHA256, or use the type Modern")}
	case offer.version == policy.VersionTLS13:
		return offer.warnDropped("at TLS 1.3 the router will not use", olderThanTLS13)
	case !slices.ContainsFunc(offer.suites, olderThanTLS13) && !slices.ContainsFunc(offer.sets, func(set string) bool { return set[0] != '!' }):
		return policy.Findings{policy.Refusef(reason.NoUsableCipher, "%s has no cipher that the router can use at %s", offer.suitesFrom, offer.version).
			WithHint("add one such as ECDHE-RSA-AES128-GCM-SHA256, or raise the minimum to %s", policy.VersionTLS13)}
	}
	if offer.version == policy.VersionTLS10 {
		return policy.Findings{policy.Warnf(reason.ProfileOverridden, "%s: the router raises %s to %s", offer.versionFrom, policy.VersionTLS10, policy.VersionTLS11)}
	}
	return nil
}

// checkRouterForGo says what is lost when a list that was meant for OpenSSL is given to a Go server.
func (offer serverOffer) checkRouterForGo() (findings policy.Findings) {
	if offer.version == policy.VersionTLS13 {
		return nil
	}
	if len(offer.sets) > 0 {
		findings = policy.Findings{policy.Warnf(reason.CipherDropped, "%s: only OpenSSL can apply %s", offer.suitesFrom, policy.ListSome(offer.sets)).
			WithHint("name each cipher")}
	}
	return append(findings, offer.checkForGo()...)
}

func (offer serverOffer) warnDropped(cause string, dropped func(ciphers.Suite) bool) policy.Findings {
	suites := offer.where(dropped)
	if len(suites) == 0 {
		return nil
	}
	return policy.Findings{policy.Warnf(reason.CipherDropped, "%s: %s %s", offer.suitesFrom, cause, policy.ListSome(offer.naming.spell(suites)))}
}

func (offer serverOffer) checkStrength() (findings policy.Findings) {
	inUse := offer.goSuites()
	if offer.kind == kindIngress && offer.version != policy.VersionTLS13 {
		inUse = offer.where(olderThanTLS13)
	}
	// The names of the versions sort in the same order as the versions.
	if offer.version < policy.VersionTLS12 {
		old := policy.Warnf(reason.WeakTLS, "%s allows TLS versions below 1.2, which are deprecated", offer.versionFrom).
			WithHint("use Intermediate or %s unless old clients need them", policy.VersionTLS12)
		if len(offer.sets) == 0 && !slices.ContainsFunc(inUse, ciphers.Suite.BeforeTLS12) {
			old = policy.Warnf(reason.WeakTLS, "%s is %s, but every cipher needs TLS 1.2, so older clients still cannot connect", offer.versionFrom, offer.version).
				WithHint("raise it to %s", policy.VersionTLS12)
		}
		findings = append(findings, old)
	}
	weak := slices.DeleteFunc(inUse, func(s ciphers.Suite) bool { return !s.Weak() })
	if len(weak) > 0 && (!offer.named || len(findings) == 0) {
		findings = append(findings, policy.Warnf(reason.WeakTLS, "%s has weak ciphers: %s", offer.suitesFrom, policy.ListSome(offer.naming.spell(weak))).
			WithHint("keep to ECDHE with GCM or CHACHA20"))
	}
	return findings
}
