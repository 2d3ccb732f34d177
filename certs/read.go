package certs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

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
	refuse := func(problems ...Problem) ([]Certificate, error) {
		return nil, &ReadError{Name: name, Problems: problems}
	}
	tooLarge := func(message string) Problem {
		return Problem{Reason: reason.TooLarge, Message: message, Hint: "split it into smaller files"}
	}
	if len(data) > maxBytes {
		return refuse(tooLarge("the file is larger than 16 MiB"))
	}
	var r reader
	r.readFile(data)
	if len(r.entries) == 0 && len(r.problems) == 0 {
		r.report(reason.NoCertificate, "no certificate: this is an empty store", "export it again with the CA in it")
	}
	isFault := func(problem Problem) bool { return problem.Reason != reason.OtherContent }
	switch {
	case r.full():
		return refuse(tooLarge("the file has more than 10,000 certificates or blocks"))
	case len(r.entries) == 0 && !slices.ContainsFunc(r.problems, isFault):
		only := r.problems[0]
		only.Reason, only.Hint = reason.NoCertificate, hintGiveCertificate
		return refuse(only)
	case len(r.problems) > 0:
		return refuse(r.problems...)
	}
	return r.entries, nil
}

// KeyDerivationRounds returns how many rounds of key derivation Read would spend on a file, without doing any.
// Only PKCS#12 needs them. Read limits them for one file, and this lets a caller limit them across files.
func KeyDerivationRounds(data []byte) int {
	if len(data) > maxBytes {
		return 0
	}
	// A reader that is already at its limit goes on counting, but decrypts nothing.
	r := reader{iterations: maxIterations}
	r.readFile(data)
	return r.iterations - maxIterations
}

// Problem is a part of the file that cannot be used. It never quotes key material.
// A problem with the reason NoCertificate is always the only one, and one with OtherContent never is.
type Problem struct {
	// Line is where the PEM block begins, or 0.
	Line int
	// Reason is Damaged, Locked, NoCertificate, OtherContent, PrivateKey or TooLarge.
	Reason string
	// Message names the cause, and Hint the fix.
	Message, Hint string
}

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
