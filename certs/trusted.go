package certs

import "github.com/trustloom/trustloom/certs/internal/ber"

const (
	oidServerAuth = "1.3.6.1.5.5.7.3.1"
	oidAnyPurpose = "2.5.29.37.0"
)

// readTrustSettings reads what OpenSSL puts after a TRUSTED CERTIFICATE, if data starts with that,
// and returns the rest. As in OpenSSL, a list of trusted purposes rejects all others.
func (r *reader) readTrustSettings(data []byte) []byte {
	settings, rest, err := ber.NextSequence(data)
	if err != nil {
		return data
	}
	var rejected, distrusted bool
	for _, tag := range []byte{ber.Sequence, ber.Context0, ber.UTF8String, ber.OctetString, ber.Context1} {
		if !settings.StartWith(tag) {
			continue
		}
		if tag == ber.Sequence || tag == ber.Context0 {
			named, ok := namesTLSServers(settings[0])
			if !ok {
				return data
			}
			rejected = rejected || named == (tag == ber.Context0)
			distrusted = distrusted || named && tag == ber.Context0
		}
		settings = settings[1:]
	}
	if len(settings) > 0 {
		return data
	}
	entry := &r.entries[len(r.entries)-1]
	entry.Rejected, entry.Distrusted = rejected, distrusted
	return rest
}

func namesTLSServers(list ber.Value) (named, ok bool) {
	purposes, err := list.Fields(list.Tag)
	for _, purpose := range purposes {
		switch purpose.OID() {
		case "":
			return false, false
		case oidServerAuth, oidAnyPurpose:
			named = true
		}
	}
	return named, err == nil
}
