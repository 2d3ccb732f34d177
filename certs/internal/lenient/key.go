package lenient

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"

	"github.com/trustloom/trustloom/certs/internal/ber"
)

// Key describes a public key.
type Key struct {
	// Name is the algorithm and size, such as "RSA 2048".
	Name string
	// IsWeak is set below 112 bits of security, the least that OpenSSL's security level 2 accepts.
	IsWeak        bool
	javaObjection string
}

const (
	oidRSA    = "1.2.840.113549.1.1.1"
	oidRSAPSS = "1.2.840.113549.1.1.10"
	oidDSA    = "1.2.840.10040.4.1"
	oidEC     = "1.2.840.10045.2.1"
)

// curves are the elliptic curves that both OpenSSL and Java know by name.
var curves = map[string]struct {
	name string
	bits int
}{
	"1.2.840.10045.3.1.1":   {"P-192", 192},
	"1.3.132.0.33":          {"P-224", 224},
	"1.2.840.10045.3.1.7":   {"P-256", 256},
	"1.3.132.0.34":          {"P-384", 384},
	"1.3.132.0.35":          {"P-521", 521},
	"1.3.132.0.10":          {"secp256k1", 256},
	"1.3.36.3.3.2.8.1.1.7":  {"brainpoolP256r1", 256},
	"1.3.36.3.3.2.8.1.1.11": {"brainpoolP384r1", 384},
	"1.3.36.3.3.2.8.1.1.13": {"brainpoolP512r1", 512},
}

var otherAlgorithms = map[string]string{
	"1.3.101.112":             "Ed25519",
	"1.3.101.113":             "Ed448",
	"2.16.840.1.101.3.4.3.17": "ML-DSA-44",
	"2.16.840.1.101.3.4.3.18": "ML-DSA-65",
	"2.16.840.1.101.3.4.3.19": "ML-DSA-87",
}

func parseKey(info ber.Value) (Key, error) {
	fields, _ := info.Fields(ber.Sequence)
	if !fields.Are(ber.Sequence, ber.BitString) || !isAlgorithm(fields[0]) || !isBitString(fields[1]) {
		return Key{}, errors.New("its public key is unreadable")
	}
	algorithm, parameters, public := fields[0].At(0).OID(), fields[0].At(1), fields[1].Content[1:]
	switch algorithm {
	case oidRSA, oidRSAPSS:
		return rsaKey(public)
	case oidDSA:
		return modularKey("DSA", bitLength(parameters.At(0))), nil
	case oidEC:
		return curveKey(parameters, public), nil
	}
	if name, known := otherAlgorithms[algorithm]; known {
		return Key{Name: name}, nil
	}
	return Key{Name: algorithm, javaObjection: "its key is of an unknown kind"}, nil
}

func rsaKey(public []byte) (Key, error) {
	numbers, _ := ber.OnlySequence(public)
	if !numbers.Are(ber.Integer, ber.Integer) {
		return Key{}, errors.New("its RSA key is unreadable")
	}
	bits := bitLength(numbers[0])
	key := modularKey("RSA", bits)
	if bits < 512 || bits > 16384 || bitLength(numbers[1]) < 2 {
		key.javaObjection = "its RSA key is outside what Java allows"
	}
	return key, nil
}

func bitLength(integer ber.Value) int {
	return new(big.Int).SetBytes(integer.Content).BitLen()
}

func modularKey(algorithm string, bits int) Key {
	// Some generators fall a bit or two short of the size asked for, and OpenSSL rounds those up.
	const weakBelow = 2040
	return Key{Name: fmt.Sprintf("%s %d", algorithm, bits), IsWeak: bits < weakBelow}
}

func curveKey(parameters ber.Value, point []byte) Key {
	const uncompressed, weakBelow = 4, 224
	isUncompressed := len(point) > 0 && point[0] == uncompressed
	curve, known := curves[parameters.OID()]
	if !known {
		curve.name, curve.bits = cmp.Or(parameters.OID(), "unnamed curve"), (len(point)-1)*8
		if isUncompressed {
			curve.bits /= 2
		}
	}
	key := Key{Name: "ECDSA " + curve.name, IsWeak: curve.bits < weakBelow}
	if !known {
		key.javaObjection = "its key does not name a common curve"
	} else if !isUncompressed || len(point) != 1+(curve.bits+7)/8*2 {
		key.javaObjection = "its key is not an uncompressed point on its curve"
	}
	return key
}
