package certs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs/internal/format"
	"github.com/trustloom/trustloom/internal/reason"
)

// ErrPrivateKey matches, with errors.Is, the error for a file that holds key material.
var ErrPrivateKey = errors.New("private key material")

// Read returns the certificates in data, in order and with duplicates. It goes by content: PEM, DER,
// PKCS#7, PKCS#12, JKS, or base64 of any of them, up to 16 MiB and 10,000 certificates.
//
// It returns either all that the file holds, with at least one certificate that is not Rejected, or
// a *ReadError. Name is used only in that error.
func Read(name string, data []byte) ([]Certificate, error) {
	certificates, err := ReadAll(name, data)
	if err == nil && len(NewBundle(certificates).certificates) == 0 {
		return nil, &ReadError{Name: name, Problems: []Problem{{
			Reason:  reason.NoCertificate,
			Message: fmt.Sprintf("no certificate to trust: the file marks all that it holds, such as %s, as rejected for TLS servers", certificates[0].name()),
			Hint:    "give a file of trusted CAs, and put distrusted ones in a TrustBundle's distrust",
		}}}
	}
	return certificates, err
}

// ReadAll is Read for a list of CAs that are not to be trusted, all of which may be Rejected.
func ReadAll(name string, data []byte) ([]Certificate, error) {
	entries, problems := format.Read(data)
	if len(problems) > 0 {
		return nil, &ReadError{Name: name, Problems: problems}
	}
	certificates := make([]Certificate, len(entries))
	for i, entry := range entries {
		certificates[i] = newCertificate(entry.Certificate)
		certificates[i].Rejected, certificates[i].Distrusted = entry.Rejected, entry.Distrusted
	}
	return certificates, nil
}

// KeyDerivationRounds returns how many rounds of key derivation Read would spend on a file, without doing any.
// Only PKCS#12 needs them. Read limits them for one file, and this lets a caller limit them across files.
func KeyDerivationRounds(data []byte) int { return format.Rounds(data) }

// Problem is one thing wrong with a file. It never quotes key material.
type Problem = format.Problem

// ReadError is everything wrong with a file.
type ReadError struct {
	Name     string
	Problems []Problem
}

// Error gives a line to each problem, up to a number that fits in a log entry or a status.
func (e *ReadError) Error() string {
	const maxLines = 50
	var lines []string
	for _, problem := range e.Problems[:min(len(e.Problems), maxLines)] {
		place := e.Name
		if problem.Line > 0 {
			place = fmt.Sprintf("%s:%d", e.Name, problem.Line)
		}
		lines = append(lines, fmt.Sprintf("%s: %s; %s", place, problem.Message, problem.Hint))
	}
	if more := len(e.Problems) - maxLines; more > 0 {
		lines = append(lines, fmt.Sprintf("%s: and %d more; 'trustloom check' lists them all", e.Name, more))
	}
	return strings.Join(lines, "\n")
}

// Is reports whether target is ErrPrivateKey and the file holds a key.
func (e *ReadError) Is(target error) bool {
	return target == ErrPrivateKey &&
		slices.ContainsFunc(e.Problems, func(problem Problem) bool { return problem.Reason == reason.PrivateKey })
}
