package certs

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Identity names a certificate without holding it.
type Identity struct {
	SHA256 string `json:"sha256"`
	// KeySHA256 and Subject are empty if only the fingerprint is known.
	KeySHA256 string `json:"keySHA256,omitempty"`
	Subject   string `json:"subject,omitempty"`
}

// Identity returns the names of the certificate and its key.
func (c Certificate) Identity() Identity { return Identity{c.SHA256(), c.KeySHA256, c.Subject} }

// ParseFingerprint reads a SHA-256 fingerprint as OpenSSL, keytool and browsers show it, and returns it in lower-case hex.
func ParseFingerprint(text string) (string, error) {
	withoutLabel := text[strings.LastIndexByte(text, '=')+1:]
	digits := strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(withoutLabel, ":", " ")), ""))
	digits = strings.TrimPrefix(digits, "sha256")
	const hint = "'openssl x509 -noout -fingerprint -sha256 -in FILE' and 'trustloom inventory' print it"
	switch {
	case strings.Trim(digits, "0123456789abcdef") != "":
		return "", errors.New("a SHA-256 fingerprint has only the digits 0 to 9 and a to f; " + hint)
	case len(digits) == 2*sha1.Size:
		return "", errors.New("it has the length of a SHA-1 fingerprint, and must be the SHA-256 one; " + hint)
	case len(digits) != 2*sha256.Size:
		return "", fmt.Errorf("it has %d digits, and a SHA-256 fingerprint has 64; %s", len(digits), hint)
	}
	return digits, nil
}

// Distrust lists CAs that must not be trusted. It covers every certificate with the key of a listed one,
// since a renewed or cross-signed twin vouches for the same servers.
type Distrust []Identity

// DistrustOf lists these certificates.
func DistrustOf(certificates ...Certificate) Distrust {
	list := make(Distrust, len(certificates))
	for i, certificate := range certificates {
		list[i] = certificate.Identity()
	}
	return list.With(nil)
}

// With merges two lists, sorted by fingerprint. Of two entries for one certificate, the one that says more stays.
func (d Distrust) With(other Distrust) Distrust {
	merged := slices.Concat(d, other)
	slices.SortFunc(merged, func(a, b Identity) int {
		return cmp.Or(cmp.Compare(a.SHA256, b.SHA256), cmp.Compare(b.KeySHA256, a.KeySHA256), cmp.Compare(b.Subject, a.Subject))
	})
	return slices.CompactFunc(merged, func(a, b Identity) bool { return a.SHA256 == b.SHA256 })
}

// Unidentified returns the fingerprints whose key is not known.
func (d Distrust) Unidentified() (fingerprints []string) {
	for _, listed := range d {
		if listed.KeySHA256 == "" {
			fingerprints = append(fingerprints, listed.SHA256)
		}
	}
	return fingerprints
}

// Identify fills in the keys of those entries that are among known. It adds no entry.
func (d Distrust) Identify(known ...Identity) Distrust {
	wanted := d.Unidentified()
	return d.With(slices.DeleteFunc(slices.Clone(known), func(ca Identity) bool { return !slices.Contains(wanted, ca.SHA256) }))
}

// IdentifyIn is Identify for whole certificates.
func (d Distrust) IdentifyIn(known []Certificate) Distrust {
	if len(d.Unidentified()) == 0 {
		return d
	}
	return d.Identify(DistrustOf(known...)...)
}

// Covers reports whether the list has the certificate, or another with its key.
func (d Distrust) Covers(ca Identity) bool {
	return slices.ContainsFunc(d, func(listed Identity) bool {
		return listed.SHA256 == ca.SHA256 || listed.KeySHA256 != "" && listed.KeySHA256 == ca.KeySHA256
	})
}

// Split separates the certificates that the list covers from the others.
func (d Distrust) Split(certificates []Certificate) (trusted, covered []Certificate) {
	if len(d) == 0 {
		return certificates, nil
	}
	d = d.IdentifyIn(certificates)
	for _, certificate := range certificates {
		if d.Covers(certificate.Identity()) {
			covered = append(covered, certificate)
		} else {
			trusted = append(trusted, certificate)
		}
	}
	return trusted, covered
}

const distrustPrefix = "# distrusted: "

// Header gives the list as comments for the top of a PEM file, each with a fingerprint and its key's.
// It leaves the subjects out, since clients would read a stranger's text there.
func (d Distrust) Header() string {
	var header strings.Builder
	for _, listed := range d {
		fmt.Fprintln(&header, distrustPrefix+strings.TrimSpace(listed.SHA256+" "+listed.KeySHA256))
	}
	return header.String()
}

// CutHeader reads what Header wrote at the top of a file, and returns the rest.
func CutHeader(file []byte) (list Distrust, rest []byte) {
	// A pod may bring its own file. Real headers are far shorter.
	const most = 4000
	for rest = file; len(list) < most && bytes.HasPrefix(rest, []byte(distrustPrefix)); {
		var line []byte
		line, rest, _ = bytes.Cut(rest[len(distrustPrefix):], []byte("\n"))
		fingerprint, key, _ := strings.Cut(string(line), " ")
		list = append(list, Identity{SHA256: fingerprint, KeySHA256: key})
	}
	return list, rest
}
