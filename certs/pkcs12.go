package certs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/internal/reason"
)

const (
	oidData          = "1.2.840.113549.1.7.1"
	oidEncryptedData = "1.2.840.113549.1.7.6"
	oidKeyBag        = "1.2.840.113549.1.12.10.1.1"
	oidShroudedBag   = "1.2.840.113549.1.12.10.1.2"
	oidCertBag       = "1.2.840.113549.1.12.10.1.3"
	oidCRLBag        = "1.2.840.113549.1.12.10.1.4"
	oidSecretBag     = "1.2.840.113549.1.12.10.1.5"

	thePKCS12Store = "the PKCS#12 store"
)

func isPKCS12(fields ber.Fields) bool {
	return fields.StartWith(ber.Integer, ber.Sequence) && fields[1].At(0).OID() == oidData
}

// readPKCS12 reads a PKCS#12 store without go-pkcs12. That way it recognises a private key without
// the password, and can read stores that Java did not make.
func (r *reader) readPKCS12(content ber.Value) {
	safes, err := listInData(content)
	if err != nil {
		r.reportDamage(thePKCS12Store, err)
		return
	}
	legacy := ""
	if slices.ContainsFunc(safes, needsLegacyCipher) {
		legacy = " -legacy"
	}
	r.exportHint = "export its certificates with 'openssl pkcs12 -nokeys" + legacy + " -in FILE -out ca.pem'"
	for _, safe := range safes {
		if r.full() {
			return
		}
		if safe.At(0).OID() == oidEncryptedData {
			r.readEncryptedSafe(safe)
			continue
		}
		bags, err := listInData(safe)
		if err != nil {
			r.reportDamage(thePKCS12Store, err)
			return
		}
		r.readBags(bags)
	}
}

// needsLegacyCipher reports whether a safe is encrypted with RC2, RC4 or single DES, which OpenSSL 3 opens only on request.
func needsLegacyCipher(safe ber.Value) bool {
	scheme, _ := strings.CutPrefix(algorithmOf(safe).At(0).OID(), "1.2.840.113549.1.")
	return slices.Contains([]string{"12.1.1", "12.1.2", "12.1.5", "12.1.6", "5.3", "5.6", "5.10", "5.11"}, scheme)
}

func (r *reader) readBags(bags ber.Fields) {
	for i, bag := range bags {
		entry := fmt.Sprintf("entry %d of %s", i+1, thePKCS12Store)
		switch bag.At(0).OID() {
		case oidKeyBag, oidShroudedBag, oidSecretBag:
			if r.surveys {
				continue
			}
			r.reportPrivateKey(r.exportHint)
			return
		case oidCertBag:
			der, err := bag.At(1, 0, 1, 0).Octets()
			if err != nil {
				r.reportDamage(entry, err)
				return
			}
			r.add(entry, der)
		default:
			if r.surveys && bag.At(0).OID() == oidCRLBag {
				continue
			}
			r.report(reason.OtherContent, entry+" is not a certificate", r.exportHint)
			if !r.surveys {
				return
			}
		}
	}
}

func (r *reader) readEncryptedSafe(safe ber.Value) {
	r.iterations += keyIterations(safe)
	if r.iterations > maxIterations {
		r.report(reason.TooLarge, thePKCS12Store+" asks for more than 200,000 rounds of key derivation", r.exportHint)
		return
	}
	bags, err := decryptSafe(safe, r.passwords...)
	switch {
	case errors.Is(err, errUnknownCipher):
		r.report(reason.Locked, thePKCS12Store+" is encrypted with a cipher that trustloom does not know", r.exportHint)
	case errors.Is(err, errLocked):
		r.report(reason.Locked, thePKCS12Store+` cannot be opened with an empty password or with "changeit"`, r.exportHint)
	case err != nil:
		r.reportDamage(thePKCS12Store, err)
	}
	r.readBags(bags)
}

// listInData gives the sequence that a ContentInfo of type data holds.
func listInData(contentInfo ber.Value) (ber.Fields, error) {
	octets, err := contentInfo.At(1, 0).Octets()
	if err != nil {
		return nil, err
	}
	return ber.OnlySequence(octets)
}
