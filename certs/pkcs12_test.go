package certs

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"slices"
	"testing"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs/internal/ber"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func safesOf(store []byte) ber.Fields {
	value, _, _ := ber.Next(store)
	return must(listInData(value.At(1)))
}

func storeOf(safe []byte) []byte {
	return must(asn1.Marshal(pfx{Version: 3, Content: newDataInfo(ber.Encode(ber.Sequence, safe))}))
}

func entriesAndProblems(store []byte) ([]Certificate, []Problem) {
	var r reader
	r.readFile(store)
	return r.entries, r.problems
}

// replaced gives the encoding of value with other content at path.
func replaced(value ber.Value, content []byte, path ...int) []byte {
	if len(path) > 0 {
		var fields [][]byte
		for _, field := range must(value.Fields(value.Tag)) {
			fields = append(fields, field.Raw)
		}
		fields[path[0]] = replaced(value.At(path[0]), content, path[1:]...)
		content = slices.Concat(fields...)
	}
	encoded := must(asn1.Marshal(asn1.RawValue{Bytes: content}))
	encoded[0] = value.Tag
	return encoded
}

func TestAKeyInsideAnEncryptedSafeIsRefused(t *testing.T) {
	ca := testca.New("Root")
	safes := safesOf(must(pkcs12.Modern2023.Encode(ca.Key, ca.Certificate, nil, javaPassword)))
	encrypted, keyBags := safes[0], safes[1].At(1, 0).Content

	parameters := encrypted.At(1, 0, 1, 1, 1)
	key := must(pbkdf2.Key(sha256.New, javaPassword, parameters.At(0, 1, 0).Content, keyIterations(encrypted), 32))
	padding := aes.BlockSize - len(keyBags)%aes.BlockSize
	content := slices.Concat(keyBags, bytes.Repeat([]byte{byte(padding)}, padding))
	cipher.NewCBCEncrypter(must(aes.NewCipher(key)), parameters.At(1, 1).Content).CryptBlocks(content, content)

	_, problems := entriesAndProblems(storeOf(replaced(encrypted, content, 1, 0, 1, 2)))
	if len(problems) != 1 || problems[0].Reason != reason.PrivateKey {
		t.Errorf("got %+v", problems)
	}
}

func TestEncryptedContentMayComeInPieces(t *testing.T) {
	safe := safesOf(must(pkcs12.LegacyRC2.EncodeTrustStore([]*x509.Certificate{testca.New("Root").Certificate}, "")))[0]
	info := safe.At(1, 0, 1)
	whole := info.At(2).Content
	pieces := must(asn1.Marshal([][]byte{whole[:13], whole[13:]}))
	pieces[0] = ber.Context0
	store := storeOf(replaced(safe, slices.Concat(info.At(0).Raw, info.At(1).Raw, pieces), 1, 0, 1))
	entries, problems := entriesAndProblems(store)
	if len(entries) != 1 || len(problems) > 0 {
		t.Errorf("got %d entries and %+v", len(entries), problems)
	}
}

func TestOddCipherParametersAreRefused(t *testing.T) {
	safe := safesOf(must(pkcs12.Modern2023.EncodeTrustStore([]*x509.Certificate{testca.New("Root").Certificate}, "")))[0]
	for name, odd := range map[string][]byte{
		"a short IV":     replaced(safe, []byte{1, 2, 3}, 1, 0, 1, 1, 1, 1, 1),
		"no content":     replaced(safe, nil, 1, 0, 1, 2),
		"half a block":   replaced(safe, make([]byte, 8), 1, 0, 1, 2),
		"2^40 rounds":    replaced(safe, []byte{1, 0, 0, 0, 0, 0}, 1, 0, 1, 1, 1, 0, 1, 1),
		"minus 1 rounds": replaced(safe, []byte{0xff}, 1, 0, 1, 1, 1, 0, 1, 1),
	} {
		if entries, problems := entriesAndProblems(storeOf(odd)); len(entries) > 0 || len(problems) != 1 {
			t.Errorf("%s: got %d entries and %+v", name, len(entries), problems)
		}
	}
}
