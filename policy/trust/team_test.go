package trust

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
	"github.com/trustloom/trustloom/internal/testkit/testca"
)

func teamConfigMap(file []byte, keys int) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{BinaryData: map[string][]byte{}}
	for i := range keys {
		configMap.BinaryData[fmt.Sprint(i)] = file
	}
	return configMap
}

func trustStore(t testing.TB, rounds int) []byte {
	store, err := pkcs12.Modern2023.WithIterations(rounds).EncodeTrustStore([]*x509.Certificate{testca.New("team").Certificate}, "changeit")
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestATeamsCAsAreLimitedAsAWhole(t *testing.T) {
	pem, store := testca.New("team").CertPEM, trustStore(t, 10_000)
	for name, test := range map[string]struct {
		file    []byte
		keys    int
		refusal string
	}{
		"as many keys as allowed": {pem, maxTeamKeys, ""},
		"one key more":            {pem, maxTeamKeys + 1, "1001 keys, and the limit is 1000"},
		"some stores":             {store, 3, ""},
		"too many stores":         {store, 51, "500000 rounds"},
		"the same in base64":      {base64.StdEncoding.AppendEncode(nil, store), 51, "500000 rounds"},
	} {
		t.Run(name, func(t *testing.T) {
			found, findings := ReadTeamCAs(teamConfigMap(test.file, test.keys))
			if test.refusal != "" {
				policytest.WantFindings(t, findings, "error TooLarge: "+test.refusal)
			} else if policytest.WantFindings(t, findings); len(found.Own) != test.keys {
				t.Errorf("found %d certificates", len(found.Own))
			}
		})
	}
}

// Each size is ten times the last. The largest number of stores is past the limit.
func BenchmarkTeamCAs(b *testing.B) {
	for kind, file := range map[string][]byte{"PEM": testca.New("team").CertPEM, "PKCS12": trustStore(b, 10_000), "junk": bytes.Repeat([]byte("-----BEGIN X-----\n"), 150)} {
		for _, keys := range []int{3, 30, 300} {
			b.Run(fmt.Sprint(kind, "/", keys), func(b *testing.B) {
				configMap := teamConfigMap(file, keys)
				b.ReportAllocs()
				for b.Loop() {
					ReadTeamCAs(configMap)
				}
			})
		}
	}
}
