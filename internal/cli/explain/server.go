package explain

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

const (
	handshakePatience = 10 * time.Second
	// An issuer is fetched from an address that the server chose, so it gets little time and room.
	fetchPatience = 5 * time.Second
	largestIssuer = 64 << 10
	mostFetches   = 3
)

// Server is the chain that a server sends, and what the pod's bundle makes of it.
type Server struct {
	Address  string `json:"address"`
	Chain    []Link `json:"chain"`
	Verified bool   `json:"verified"`
	// Root is the CA in the bundle that verifies it.
	Root    string          `json:"root,omitempty"`
	Problem *policy.Finding `json:"problem,omitempty"`
	// RefusedBy names the clients that refuse the server, or may, although the bundle verifies it.
	RefusedBy policy.Findings `json:"refusedBy,omitempty"`

	rootDER []byte
	sent    []*x509.Certificate
}

// Link is one certificate of a chain.
type Link struct {
	Subject  string    `json:"subject"`
	Issuer   string    `json:"issuer"`
	NotAfter time.Time `json:"notAfter"`
}

func (s *Server) fail(code, hint, format string, args ...any) {
	s.Verified, s.Root, s.RefusedBy = false, "", nil
	s.Problem = &policy.Finding{Severity: policy.Refusal, Reason: code, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func checkServer(ctx context.Context, address string, bundle []certs.Certificate) (*Server, error) {
	sent, err := chainOf(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("no handshake with %s from this machine: %w; for a server inside the cluster, run explain there", address, err)
	}
	server := &Server{Address: address, sent: sent}
	for _, certificate := range sent {
		server.Chain = append(server.Chain, Link{certificate.Subject.String(), certificate.Issuer.String(), certificate.NotAfter})
	}
	host, _, _ := net.SplitHostPort(address)
	options := x509.VerifyOptions{DNSName: host, Roots: poolOf(parsed(bundle)), Intermediates: poolOf(sent[1:])}
	chains, err := sent[0].Verify(options)
	if err == nil {
		// Go ends a chain at each CA that it trusts. The longest is the one that reaches a root, if any does.
		chain := slices.MaxFunc(chains, func(a, b []*x509.Certificate) int { return len(a) - len(b) })
		root := chain[len(chain)-1]
		server.Verified, server.Root, server.rootDER = true, root.Subject.String(), root.Raw
		server.findStricterClients(chain, bundle)
		return server, nil
	}
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	switch invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err); {
	case unknown && server.explainUnusable(topOf(sent), bundle):
	case unknown:
		server.explainUnknown(ctx, sent, options)
	case isInvalid && slices.ContainsFunc(parsed(bundle), invalid.Cert.Equal):
		server.fail(reason.ServerCertificateBad, "renew or replace that CA in the bundle", "the bundle's CA %q cannot be used: %v", invalid.Cert.Subject, err)
	default:
		server.fail(reason.ServerCertificateBad, "fix the server's certificate, or the name that the client asks for", "%v", err)
	}
	return server, nil
}

// isVerifiedBy is for a server whose name and dates are known to be good.
func (s *Server) isVerifiedBy(roots []certs.Certificate) bool {
	_, err := s.sent[0].Verify(x509.VerifyOptions{Roots: poolOf(parsed(roots)), Intermediates: poolOf(s.sent[1:])})
	return err == nil
}

func chainOf(ctx context.Context, address string) (sent []*x509.Certificate, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakePatience)
	defer cancel()
	// Nothing is sent over the connection, and the chain is wanted most where it does not verify.
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS10, VerifyConnection: func(state tls.ConnectionState) error {
		sent = state.PeerCertificates
		return nil
	}}}
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		_ = connection.Close()
	}
	// A server that wants a client's certificate has sent its own by then.
	if len(sent) > 0 {
		return sent, nil
	}
	return nil, err
}

// explainUnknown tells a CA that the bundle lacks from one that the server should have sent.
func (s *Server) explainUnknown(ctx context.Context, sent []*x509.Certificate, options x509.VerifyOptions) {
	const addIt = "add it to a TrustBundle of the namespace, or to its ConfigMap trustloom-extra-cas"
	top := topOf(sent)
	omitted := top.Issuer
	for fetches := 0; fetches < mostFetches && !selfSigned(top); fetches++ {
		issuer := fetchIssuer(ctx, top)
		if issuer == nil {
			break
		}
		top = issuer
		options.Intermediates.AddCert(issuer)
		if _, err := sent[0].Verify(options); err == nil {
			s.fail(reason.ServerOmitsIntermediate, "have the server send it after its own certificate; browsers fetch it, and other clients do not",
				"the bundle has the root, but the server omits its intermediate %q", omitted)
			return
		}
	}
	switch {
	case selfSigned(top) && top == sent[0]:
		s.fail(reason.ServerCAUnknown, "give the server a certificate from a CA in the bundle", "the server's certificate is signed by itself")
	case top == sent[0]:
		s.fail(reason.ServerCAUnknown, "if that is an intermediate, have the server send it after its own certificate; if it is a root, "+addIt,
			"the server sends only its own certificate, and the bundle lacks its issuer %q", top.Issuer)
	default:
		s.fail(reason.ServerCAUnknown, addIt, "the bundle lacks the CA %q", top.Issuer)
	}
}

// topOf follows the signatures up from the server's own certificate, in whatever order they were sent.
func topOf(sent []*x509.Certificate) *x509.Certificate {
	top := sent[0]
	for range sent {
		if i := slices.IndexFunc(sent, func(above *x509.Certificate) bool { return above != top && issued(above, top) }); i >= 0 && !selfSigned(top) {
			top = sent[i]
		}
	}
	return top
}

func issued(issuer, certificate *x509.Certificate) bool {
	return bytes.Equal(issuer.RawSubject, certificate.RawIssuer) &&
		issuer.CheckSignature(certificate.SignatureAlgorithm, certificate.RawTBSCertificate, certificate.Signature) == nil
}

func selfSigned(certificate *x509.Certificate) bool { return issued(certificate, certificate) }

// fetchIssuer gets a certificate's issuer from the address in it, as browsers do. It returns nil if that fails in any way.
func fetchIssuer(ctx context.Context, certificate *x509.Certificate) *x509.Certificate {
	ctx, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	for _, url := range certificate.IssuingCertificateURL[:min(len(certificate.IssuingCertificateURL), mostFetches)] {
		found, _ := certs.Read(url, download(ctx, url))
		for _, candidate := range parsed(found) {
			if issued(candidate, certificate) {
				return candidate
			}
		}
	}
	return nil
}

func download(ctx context.Context, url string) []byte {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, largestIssuer))
	return body
}

// parsed leaves out the few certificates that OpenSSL takes and Go does not.
func parsed(certificates []certs.Certificate) (all []*x509.Certificate) {
	for _, certificate := range certificates {
		if one, err := x509.ParseCertificate(certificate.Raw); err == nil {
			all = append(all, one)
		}
	}
	return all
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
