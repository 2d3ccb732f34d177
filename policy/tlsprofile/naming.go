package tlsprofile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/ciphers"
	"github.com/trustloom/trustloom/policy/internal/spelling"
)

const (
	// mostUnknownCiphers bounds the work and the message for a list of nonsense.
	mostUnknownCiphers = 10
)

// cipherNaming is the set of names that a list may use.
type cipherNaming int

const (
	eitherNames cipherNaming = iota
	openSSLNames
	// routerNames adds OpenSSL's sets and exclusions.
	routerNames
	// kubeletNames are the IANA names of Go's suites. Any other stops the kubelet.
	kubeletNames
)

// exclusion is what the ingress operator lets follow a "!".
var exclusion = regexp.MustCompile(`^![A-Za-z][A-Za-z0-9_+-]+$`)

// read returns the suites in order and without repeats, and the entries that only OpenSSL can expand.
func (n cipherNaming) read(names []string) (suites []ciphers.Suite, sets []string, findings policy.Findings) {
	var excluded []ciphers.Suite
	for _, name := range names {
		suite, known := ciphers.Find(name)
		switch {
		case known && n.takes(suite, name):
			if !slices.Contains(suites, suite) {
				suites = append(suites, suite)
			}
		case n == routerNames && exclusion.MatchString(name):
			if suite, known := ciphers.Find(name[1:]); known {
				excluded = append(excluded, suite)
			} else {
				sets = append(sets, name)
			}
		case n == routerNames && ciphers.IsSet(name):
			sets = append(sets, name)
		case len(findings) < mostUnknownCiphers:
			findings = append(findings, n.refuse(name))
		case len(findings) == mostUnknownCiphers:
			findings = append(findings, policy.Refusef(reason.UnknownCipher, "more ciphers are unknown"))
		}
	}
	return slices.DeleteFunc(suites, func(s ciphers.Suite) bool { return slices.Contains(excluded, s) }), sets, findings
}

func (n cipherNaming) takes(suite ciphers.Suite, name string) bool {
	switch n {
	case eitherNames:
		return true
	case kubeletNames:
		return suite.InGo() && strings.HasPrefix(name, "TLS_")
	}
	return name == suite.OpenSSL
}

func (n cipherNaming) refuse(name string) policy.Finding {
	unknown := policy.Refusef(reason.UnknownCipher, "unknown cipher %q", name)
	suite, known := ciphers.Find(name)
	switch {
	case known && n == kubeletNames && !suite.InGo():
		return policy.Refusef(reason.UnknownCipher, "Go lacks %s, so the kubelet would not start", name).WithHint("remove it")
	case known && n == kubeletNames:
		return unknown.WithHint("the kubelet takes IANA's names: write %s", suite.IANA)
	case known:
		return unknown.WithHint("OpenShift takes OpenSSL's names: write %s", suite.OpenSSL)
	case strings.ContainsAny(name, ":,"):
		return unknown.WithHint("make each cipher an item of its own")
	}
	// The typo may be of either name, whichever the list takes.
	var candidates []string
	for _, suite := range ciphers.All {
		if n != kubeletNames || suite.InGo() {
			candidates = append(candidates, suite.OpenSSL, suite.IANA)
		}
	}
	nearest := spelling.Nearest(name, candidates)
	if suite, _ := ciphers.Find(nearest); !n.takes(suite, nearest) {
		nearest = n.spell([]ciphers.Suite{suite})[0]
	}
	return unknown.WithHint("did you mean %s?", nearest)
}

func (n cipherNaming) spell(suites []ciphers.Suite) []string {
	names := make([]string, len(suites))
	for i, suite := range suites {
		if names[i] = suite.OpenSSL; n == kubeletNames {
			names[i] = suite.IANA
		}
	}
	return names
}
