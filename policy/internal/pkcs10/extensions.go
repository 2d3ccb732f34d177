package pkcs10

import (
	"cmp"
	"encoding/asn1"
	"errors"
	"fmt"
	"net/netip"
)

const (
	oidExtensionRequest          = "1.2.840.113549.1.9.14"
	oidMicrosoftExtensionRequest = "1.3.6.1.4.1.311.2.1.14"

	oidKeyUsage         = "2.5.29.15"
	oidSubjectAltName   = "2.5.29.17"
	oidBasicConstraints = "2.5.29.19"
	oidExtendedKeyUsage = "2.5.29.37"
)

// The tags of a GeneralName that crypto/x509 shows, and the names of all.
const (
	tagEmail = 1
	tagDNS   = 2
	tagURI   = 6
	tagIP    = 7
)

var generalNames = []string{
	"otherName", "rfc822Name", "dNSName", "x400Address", "directoryName", "ediPartyName", "URI", "iPAddress", "registeredID",
}

// readAttributes looks for extensions that crypto/x509 leaves out of Extensions. OpenSSL reads some.
func (r *Request) readAttributes() error {
	info, ok := unmarshalAll[struct {
		Version      int
		Subject, Key asn1.RawValue
		Attributes   []struct {
			Type   asn1.ObjectIdentifier
			Values []asn1.RawValue `asn1:"set"`
		} `asn1:"tag:0"`
	}](r.Parsed.RawTBSCertificateRequest)
	if !ok {
		return errors.New("its attributes are damaged")
	}
	for _, attribute := range info.Attributes {
		switch oid := attribute.Type.String(); {
		case oid == oidMicrosoftExtensionRequest:
			r.Hidden = append(r.Hidden, "extensions in Microsoft's own attribute")
		case oid == oidExtensionRequest && len(attribute.Values) > 1:
			r.Hidden = append(r.Hidden, "a second list of extensions")
		}
	}
	return nil
}

func (r *Request) readExtensions() error {
	readers := map[string]func([]byte) bool{
		oidSubjectAltName:   r.readNames,
		oidBasicConstraints: r.readConstraints,
		oidKeyUsage:         r.readKeyUsage,
		oidExtendedKeyUsage: r.readExtendedKeyUsage,
	}
	for _, extension := range r.Parsed.Extensions {
		if read := readers[extension.Id.String()]; read != nil && !read(extension.Value) {
			return fmt.Errorf("its extension %s is damaged", extension.Id)
		}
	}
	return nil
}

func (r *Request) readNames(der []byte) bool {
	names, ok := unmarshalAll[[]asn1.RawValue](der)
	for _, name := range names {
		plain := name.Class == asn1.ClassContextSpecific && !name.IsCompound
		ip, isIP := netip.AddrFromSlice(name.Bytes)
		switch {
		case plain && name.Tag == tagDNS:
			r.DNSNames = append(r.DNSNames, string(name.Bytes))
		case plain && name.Tag == tagEmail:
			r.Emails = append(r.Emails, string(name.Bytes))
		case plain && name.Tag == tagURI:
			r.URIs = append(r.URIs, string(name.Bytes))
		case plain && name.Tag == tagIP && isIP:
			r.IPs = append(r.IPs, ip.Unmap())
		case name.Class == asn1.ClassContextSpecific && name.Tag < len(generalNames):
			r.Hidden = append(r.Hidden, "a SAN of type "+generalNames[name.Tag])
		default:
			r.Hidden = append(r.Hidden, "a SAN of no known type")
		}
	}
	return ok
}

func (r *Request) readConstraints(der []byte) bool {
	fields, ok := unmarshalAll[[]asn1.RawValue](der)
	for _, field := range fields {
		// DER wants 0xff for true, but OpenSSL takes anything except zero.
		if field.Tag == asn1.TagBoolean && string(field.Bytes) != "\x00" {
			r.IsCA = true
		}
	}
	return ok
}

func (r *Request) readKeyUsage(der []byte) bool {
	bits, ok := unmarshalAll[asn1.BitString](der)
	for bit, usage := range keyUsages {
		if bits.At(bit) == 1 {
			r.Usages = append(r.Usages, usage)
		}
	}
	return ok
}

func (r *Request) readExtendedKeyUsage(der []byte) bool {
	oids, ok := unmarshalAll[[]asn1.ObjectIdentifier](der)
	for _, oid := range oids {
		r.Usages = append(r.Usages, cmp.Or(extendedUsages[oid.String()], oid.String()))
	}
	return ok
}
