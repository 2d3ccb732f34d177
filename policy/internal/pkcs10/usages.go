package pkcs10

import (
	"maps"
	"slices"
)

// keyUsages is in the order of the extension's bits.
var keyUsages = []string{
	"digital signature", "content commitment", "key encipherment", "data encipherment",
	"key agreement", "cert sign", "crl sign", "encipher only", "decipher only",
}

var extendedUsages = map[string]string{
	"2.5.29.37.0":            "any",
	"1.3.6.1.5.5.7.3.1":      "server auth",
	"1.3.6.1.5.5.7.3.2":      "client auth",
	"1.3.6.1.5.5.7.3.3":      "code signing",
	"1.3.6.1.5.5.7.3.4":      "email protection",
	"1.3.6.1.5.5.7.3.5":      "ipsec end system",
	"1.3.6.1.5.5.7.3.6":      "ipsec tunnel",
	"1.3.6.1.5.5.7.3.7":      "ipsec user",
	"1.3.6.1.5.5.7.3.8":      "timestamping",
	"1.3.6.1.5.5.7.3.9":      "ocsp signing",
	"1.3.6.1.4.1.311.10.3.3": "microsoft sgc",
	"2.16.840.1.113730.4.1":  "netscape sgc",
}

// KnownUsages lists every usage that Kubernetes knows, without its synonyms.
func KnownUsages() []string {
	return slices.Concat(keyUsages, slices.Sorted(maps.Values(extendedUsages)))
}

// IsExtended reports whether a usage goes in the extendedKeyUsage extension.
func IsExtended(usage string) bool {
	return !slices.Contains(keyUsages, usage)
}

// Usages sorts a list, and drops its repeats and synonyms.
func Usages[T ~string](list []T) []string {
	usages := make([]string, len(list))
	for i, usage := range list {
		switch usage {
		case "signing":
			usage = "digital signature"
		case "s/mime":
			usage = "email protection"
		}
		usages[i] = string(usage)
	}
	slices.Sort(usages)
	return slices.Compact(usages)
}
