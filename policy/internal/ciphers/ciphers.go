// Package ciphers knows TLS cipher suites and key exchange groups by their names, and what Go makes of them.
package ciphers

import (
	"cmp"
	"crypto/tls"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// Suite is one cipher suite. The two names of a TLS 1.3 suite are the same.
type Suite struct {
	OpenSSL string
	IANA    string
	ID      uint16
}

//go:embed suites.txt
var table string

// All lists the suites for servers with a certificate.
var All = parse(table)

var goSuites = slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites())

func parse(table string) (suites []Suite) {
	for line := range strings.Lines(table) {
		var suite Suite
		if _, err := fmt.Sscanf(line, "%s %s %x\n", &suite.OpenSSL, &suite.IANA, &suite.ID); err == nil {
			suites = append(suites, suite)
		}
	}
	return suites
}

// Find returns the suite that has the name in either scheme.
func Find(name string) (Suite, bool) {
	// Kubernetes still takes the names that Go once gave these two.
	if strings.HasPrefix(name, "TLS_ECDHE_") && strings.HasSuffix(name, "_WITH_CHACHA20_POLY1305") {
		name += "_SHA256"
	}
	i := slices.IndexFunc(All, func(s Suite) bool { return s.OpenSSL == name || s.IANA == name })
	if i < 0 {
		return Suite{}, false
	}
	return All[i], true
}

// TLS13 reports whether the suite is for TLS 1.3, and so for no other version.
func (s Suite) TLS13() bool { return s.OpenSSL == s.IANA }

// BeforeTLS12 reports whether TLS 1.0 and 1.1 can use the suite.
func (s Suite) BeforeTLS12() bool { return strings.HasSuffix(s.IANA, "_SHA") }

// InGo reports whether crypto/tls implements the suite.
func (s Suite) InGo() bool {
	return slices.ContainsFunc(goSuites, func(known *tls.CipherSuite) bool { return known.Name == s.IANA })
}

// HTTP2 reports whether the suite is one of the two without which Go serves no HTTP/2.
func (s Suite) HTTP2() bool {
	return strings.HasPrefix(s.IANA, "TLS_ECDHE_") && strings.HasSuffix(s.IANA, "_WITH_AES_128_GCM_SHA256")
}

// ECDSA reports whether the suite needs a certificate with an ECDSA key.
func (s Suite) ECDSA() bool { return strings.Contains(s.IANA, "_ECDSA_") }

// RC4 reports whether the suite encrypts with RC4.
func (s Suite) RC4() bool { return strings.Contains(s.IANA, "_RC4_") }

// Weak reports whether the suite lacks forward secrecy or authenticated encryption.
func (s Suite) Weak() bool {
	return strings.HasPrefix(s.IANA, "TLS_RSA_") || strings.Contains(s.IANA, "_CBC_") || s.RC4()
}

// keywords are the names of sets of suites in OpenSSL's cipher lists.
var keywords = strings.Fields(`ALL DEFAULT COMPLEMENTOFALL COMPLEMENTOFDEFAULT HIGH MEDIUM LOW FIPS EXP EXPORT
	NULL eNULL aNULL RSA kRSA aRSA DH DHE EDH kDHE kEDH ADH ECDH ECDHE EECDH kECDHE kEECDH AECDH DSS aDSS ECDSA aECDSA
	AES AES128 AES256 AESGCM AESCCM AESCCM8 ARIA ARIA128 ARIA256 ARIAGCM CAMELLIA CAMELLIA128 CAMELLIA256 CHACHA20
	CBC DES 3DES RC2 RC4 IDEA SEED MD5 SHA SHA1 SHA256 SHA384 PSK SRP SSLv3 TLSv1`)

// IsSet reports whether OpenSSL reads name as a set of suites, such as HIGH or ECDHE+AESGCM.
func IsSet(name string) bool {
	for word := range strings.SplitSeq(name, "+") {
		if !slices.Contains(keywords, word) {
			return false
		}
	}
	return true
}

// Groups has the key exchange groups that a profile may list, by OpenShift's names. Go has them all.
var Groups = map[string]tls.CurveID{
	"X25519": tls.X25519, "secp256r1": tls.CurveP256, "secp384r1": tls.CurveP384, "secp521r1": tls.CurveP521,
	"X25519MLKEM768": tls.X25519MLKEM768, "SecP256r1MLKEM768": tls.SecP256r1MLKEM768, "SecP384r1MLKEM1024": tls.SecP384r1MLKEM1024,
}

// otherGroups are those that only other libraries have.
var otherGroups = map[tls.CurveID]string{
	19: "secp192r1", 21: "secp224r1", 22: "secp256k1", 26: "brainpoolP256r1", 27: "brainpoolP384r1", 28: "brainpoolP512r1", 30: "X448",
	256: "ffdhe2048", 257: "ffdhe3072", 258: "ffdhe4096", 259: "ffdhe6144", 260: "ffdhe8192",
}

// GroupName gives a group without a known name its number.
func GroupName(id tls.CurveID) string {
	for name, known := range Groups {
		if known == id {
			return name
		}
	}
	return cmp.Or(otherGroups[id], fmt.Sprintf("0x%04X", uint16(id)))
}
