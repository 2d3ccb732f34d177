package explain

import (
	"bytes"
	"crypto/x509"
	"slices"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/trust"
)

func (s *Server) refusedBy(code, hint, format string, args ...any) {
	s.RefusedBy = append(s.RefusedBy, policy.Warnf(code, format, args...).WithHint("%s", hint))
}

// findStricterClients names the clients that refuse a chain which Go accepts. The chain starts with the server's certificate.
func (s *Server) findStricterClients(chain []*x509.Certificate, bundle []certs.Certificate) {
	top := chain[len(chain)-1]
	for i, certificate := range chain {
		read := readOne(certificate)
		for _, warning := range read.Warnings(time.Now()) {
			// Python is strict only about a chain, and Java's objections are to what a store holds.
			if warning.Reason == reason.WeakKey || warning.Reason == reason.PythonRejects && i > 0 || warning.Reason == reason.JavaCannotLoad && certificate == top {
				s.refusedBy(warning.Reason, warning.Hint, "%s", warning.Message)
			}
		}
		if certificate != top && certificate.Version == 3 && len(certificate.AuthorityKeyId) == 0 {
			s.refusedBy(reason.PythonRejects, "have it reissued with one",
				"%q has no authority key identifier, which Python 3.13 and later reject", certificate.Subject.String())
		}
	}
	if anchor := readOne(top); !trust.RootedCAs(bundle)[anchor.SHA256()] {
		s.refusedBy(reason.NoRoot, "add its issuer to the bundle, and any CA above that",
			"OpenSSL, Node.js and Python before 3.13, since the bundle has no root above %q", top.Subject.String())
	}
	for _, earlier := range parsed(bundle) {
		if earlier.Equal(top) {
			break
		} else if bytes.Equal(earlier.RawSubject, top.RawSubject) && earlier.NotAfter.Before(time.Now()) {
			s.refusedBy(reason.Expired, "take the expired one out of the bundle", "Dart, which stops at an expired twin of %q", top.Subject.String())
		}
	}
}

// explainUnusable reports whether the bundle does have the issuer of top, in a form that Go cannot use.
func (s *Server) explainUnusable(top *x509.Certificate, bundle []certs.Certificate) bool {
	issuer := readOne(top).Issuer
	for _, ca := range bundle {
		if ca.Subject != issuer {
			continue
		}
		warnings := ca.Warnings(time.Now())
		if i := slices.IndexFunc(warnings, func(w certs.Warning) bool { return w.Reason == reason.GoCannotLoad }); i >= 0 {
			s.fail(reason.GoCannotLoad, warnings[i].Hint, "the bundle's %s; other clients may accept the server, which cannot be checked from here", warnings[i].Message)
			return true
		}
	}
	return false
}

// readOne returns the zero value for the rare certificate that Go parses and OpenSSL would not.
func readOne(certificate *x509.Certificate) certs.Certificate {
	found, err := certs.Read("the server's chain", certificate.Raw)
	if err != nil {
		return certs.Certificate{}
	}
	return found[0]
}
