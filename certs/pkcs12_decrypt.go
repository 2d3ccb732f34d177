package certs

import (
	"bytes"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"errors"
	"math/big"
	"slices"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/certs/internal/rc2"
)

// maxIterations bounds the time that one file can cost. keytool uses up to 50,000.
const maxIterations = 200_000

// javaPassword is the password of every JDK's cacerts.
const javaPassword = "changeit"

var (
	errLocked        = errors.New("no usual password opens the safe")
	errUnknownCipher = errors.New("the safe has an unknown cipher")
)

const (
	oidPBKDF2 = "1.2.840.113549.1.5.12"
	oidPBES2  = "1.2.840.113549.1.5.13"
)

type blockCipher struct {
	keySize int
	new     func(key []byte) (cipher.Block, error)
}

// pkcs12Ciphers are those of RFC 7292, appendix C.
var pkcs12Ciphers = map[string]blockCipher{
	"1.2.840.113549.1.12.1.3": {24, des.NewTripleDESCipher},
	"1.2.840.113549.1.12.1.5": {16, rc2.NewDecrypter},
	"1.2.840.113549.1.12.1.6": {5, rc2.NewDecrypter},
}

// pbes2Ciphers and pbkdf2Hashes are those of RFC 8018, appendix B.
var (
	pbes2Ciphers = map[string]blockCipher{
		"1.2.840.113549.3.7":      {24, des.NewTripleDESCipher},
		"2.16.840.1.101.3.4.1.2":  {16, aes.NewCipher},
		"2.16.840.1.101.3.4.1.22": {24, aes.NewCipher},
		"2.16.840.1.101.3.4.1.42": {32, aes.NewCipher},
	}
	pbkdf2Hashes = map[string]crypto.Hash{
		"":                    crypto.SHA1,
		"1.2.840.113549.2.7":  crypto.SHA1,
		"1.2.840.113549.2.8":  crypto.SHA224,
		"1.2.840.113549.2.9":  crypto.SHA256,
		"1.2.840.113549.2.10": crypto.SHA384,
		"1.2.840.113549.2.11": crypto.SHA512,
	}
)

func algorithmOf(safe ber.Value) ber.Value { return safe.At(1, 0, 1, 1) }

// derivationOf gives the parameters of a safe's key derivation, which start with the salt and the rounds.
func derivationOf(safe ber.Value) ber.Value {
	algorithm := algorithmOf(safe)
	if algorithm.At(0).OID() == oidPBES2 {
		return algorithm.At(1, 0, 1)
	}
	return algorithm.At(1)
}

func roundsOf(safe ber.Value) int {
	count := derivationOf(safe).At(1).Content
	if len(count) > 3 {
		return maxIterations + 1
	}
	return int(new(big.Int).SetBytes(count).Int64())
}

// keyIterations returns the rounds of key derivation that an encrypted safe counts for.
// Each counts for at least 1,000, so that a file cannot have countless cheap ones.
func keyIterations(safe ber.Value) int {
	const floor = 1000
	return max(floor, roundsOf(safe))
}

// decryptSafe tries the passwords that trust stores have, and returns the safe's bags. go-pkcs12 cannot do
// this job: it gives up on a whole safe if crypto/x509 refuses one certificate, and passes over unknown bags.
func decryptSafe(safe ber.Value, morePasswords ...string) (ber.Fields, error) {
	// The content is an octet string under another tag, and may come in pieces.
	content := safe.At(1, 0, 1, 2)
	content.Tag = content.Tag&ber.Constructed | ber.OctetString
	encrypted, err := content.Octets()
	if err != nil {
		return nil, err
	}
	passwords := append([]string{"", javaPassword}, morePasswords...)
	slices.Sort(passwords)
	for _, password := range slices.Compact(passwords) {
		block, iv, err := cipherOf(safe, password)
		if err != nil {
			return nil, err
		}
		if size := block.BlockSize(); len(iv) != size || len(encrypted) == 0 || len(encrypted)%size != 0 {
			return nil, ber.ErrMalformed
		}
		plain := make([]byte, len(encrypted))
		cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, encrypted)
		// Only the right password gives a list of bags that is followed by its padding.
		bags, padding, err := ber.NextSequence(plain)
		isPadded := len(padding) > 0 && bytes.Count(padding, []byte{byte(len(padding))}) == len(padding)
		if err == nil && isPadded {
			return bags, nil
		}
	}
	return nil, errLocked
}

func cipherOf(safe ber.Value, password string) (block cipher.Block, iv []byte, err error) {
	algorithm, derivation, rounds := algorithmOf(safe), derivationOf(safe), roundsOf(safe)
	salt, err := derivation.At(0).Octets()
	if err != nil || rounds == 0 {
		return nil, nil, ber.ErrMalformed
	}
	if kind, known := pkcs12Ciphers[algorithm.At(0).OID()]; known {
		block, err = kind.new(derive(crypto.SHA1, forKey, password, salt, rounds, kind.keySize))
		return block, derive(crypto.SHA1, forIV, password, salt, rounds, des.BlockSize), err
	}
	// The key's length may come before the hash.
	hashOID := derivation.At(2, 0).OID() + derivation.At(3, 0).OID()
	kind, hash := pbes2Ciphers[algorithm.At(1, 1, 0).OID()], pbkdf2Hashes[hashOID]
	if algorithm.At(0).OID() != oidPBES2 || algorithm.At(1, 0, 0).OID() != oidPBKDF2 || kind.new == nil || hash == 0 {
		return nil, nil, errUnknownCipher
	}
	key, err := pbkdf2.Key(hash.New, password, salt, rounds, kind.keySize)
	if err != nil {
		return nil, nil, err
	}
	block, err = kind.new(key)
	return block, algorithm.At(1, 1, 1).Content, err
}

// The purposes for which derive can make bytes.
const (
	forKey byte = iota + 1
	forIV
	forMAC
)

// derive is the key derivation of RFC 7292, appendix B.2.
func derive(kind crypto.Hash, purpose byte, password string, salt []byte, rounds, length int) (derived []byte) {
	hash := kind.New()
	size := hash.BlockSize()
	inWholeBlocks := func(part []byte) []byte {
		filled := make([]byte, (len(part)+size-1)/size*size)
		for i := range filled {
			filled[i] = part[i%len(part)]
		}
		return filled
	}
	input := slices.Concat(inWholeBlocks(salt), inWholeBlocks(inUTF16(password+"\x00")))
	for len(derived) < length {
		digest := slices.Concat(inWholeBlocks([]byte{purpose}), input)
		for range max(rounds, 1) {
			hash.Reset()
			hash.Write(digest)
			digest = hash.Sum(digest[:0])
		}
		derived = append(derived, digest...)
		// For the next part, each block of the input grows by the digest and by one.
		addend := inWholeBlocks(digest)
		for block := range slices.Chunk(input, size) {
			carry := 1
			for i := size - 1; i >= 0; i-- {
				sum := int(block[i]) + int(addend[i]) + carry
				block[i], carry = byte(sum), sum>>8
			}
		}
	}
	return derived[:length]
}
