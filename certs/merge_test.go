package certs_test

import (
	"bytes"
	"crypto/sha1"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/trustloom/trustloom/certs"
)

func removing(ders ...[]byte) func([]byte) bool {
	return func(der []byte) bool {
		return slices.ContainsFunc(ders, func(other []byte) bool { return bytes.Equal(der, other) })
	}
}

func TestAMergedStoreKeepsItsEntriesAndItsPassword(t *testing.T) {
	const noPassword = "-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE -J-Dkeystore.pkcs12.macAlgorithm=NONE"
	for name, options := range map[string]string{
		"JKS":                      "-storetype JKS",
		"PKCS#12":                  "-storetype PKCS12",
		"PKCS#12 of Java 8":        "-storetype PKCS12 -J-Dkeystore.pkcs12.legacy",
		"PKCS#12 without password": "-storetype PKCS12 " + noPassword,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const store = " -keystore store -storepass s3cret "
			f := newFolder(t, map[string][]byte{"a.pem": rootA.CertPEM})
			f.run("keytool -importcert -noprompt -file a.pem -alias vendor" + store + options)
			f.run("keytool -genkeypair -keyalg EC -alias key -dname CN=Key" + store + options)
			original, passwords := f.read("store"), []string{"changeit", "s3cret"}

			merged := must(bundleOf(rootB.DER, rootC.DER).MergeIntoJavaStore(original, passwords, false, removing()))
			rotated := must(bundleOf(rootC.DER).MergeIntoJavaStore(merged, passwords, false, removing(rootB.DER)))
			// The added CAs come after the key.
			surveyed, whole := certs.SurveyKeystore(merged, passwords)
			for _, ca := range [][]byte{rootA.DER, rootB.DER, rootC.DER} {
				if !whole || !slices.ContainsFunc(surveyed, func(found certs.Certificate) bool { return bytes.Equal(found.Raw, ca) }) {
					t.Errorf("a survey misses a CA among %d, or takes the store for one that is not whole: %t", len(surveyed), whole)
				}
			}
			if !slices.ContainsFunc(surveyed, func(found certs.Certificate) bool { return found.Subject == "CN=Key" }) {
				t.Error("a survey misses the key's own certificate, which Java trusts")
			}
			isEncrypted := strings.Contains(options, "PKCS12") && !strings.Contains(options, noPassword)
			if _, whole := certs.SurveyKeystore(merged, nil); whole == isEncrypted {
				t.Errorf("without the password, a survey says %t to having seen all", whole)
			}
			// keytool checks the password, and reads the key to make a request.
			after := newFolder(t, map[string][]byte{"store": rotated})
			after.run("keytool -certreq -alias key" + store)
			listed := after.run("keytool -list" + store)
			for _, want := range []string{"contains 3 entries", "vendor,", "trustloom-" + bundleOf(rootC.DER).Certificates()[0].SHA256()} {
				if !strings.Contains(listed, want) || strings.Count(listed, "trustedCertEntry") != 2 {
					t.Errorf("%q or a trusted entry is missing from:\n%s", want, listed)
				}
			}

			if again := must(bundleOf(rootC.DER).MergeIntoJavaStore(rotated, nil, false, removing())); !bytes.Equal(again, rotated) {
				t.Error("a second merge changed the store")
			}
			if undone := must(certs.Bundle{}.MergeIntoJavaStore(rotated, passwords, false, removing(rootC.DER))); !bytes.Equal(undone, original) {
				t.Error("taking the CAs out did not give back the original bytes")
			}
			if _, err := bundleOf(rootB.DER).MergeIntoJavaStore(original, []string{"changeit"}, false, removing()); (err == nil) != strings.Contains(options, noPassword) {
				t.Errorf("with a wrong password: %v", err)
			}
		})
	}
}

func TestAStoreThatCannotBeMergedIsRefused(t *testing.T) {
	jks := must(bundleOf(rootA.DER).JKS())
	flipped := slices.Clone(jks)
	flipped[len(jks)/2]++
	for want, store := range map[string][]byte{
		"neither JKS nor PKCS#12": rootA.CertPEM,
		"cut short":               jks[:len(jks)-30],
		"or it is damaged":        flipped,
		"200,000 rounds":          encrypted(pkcs12.Modern2023.WithIterations(200_001), "changeit", rootA.DER),
	} {
		if _, err := bundleOf(rootB.DER).MergeIntoJavaStore(store, []string{"changeit"}, false, removing()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheFirstVersionOfJKSIsSurveyedWholeAndNotEdited(t *testing.T) {
	const keyEntry, trustedEntry, timeSize = 1, 2, 8
	entries := cryptobyte.NewBuilder([]byte("\xfe\xed\xfe\xed\x00\x00\x00\x01\x00\x00\x00\x02"))
	addBlob := func(blob []byte) { entries.AddUint32LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(blob) }) }
	begin := func(kind uint32, alias string) {
		entries.AddUint32(kind)
		entries.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(alias)) })
		entries.AddBytes(make([]byte, timeSize))
	}
	begin(keyEntry, "key")
	addBlob([]byte("an encrypted key"))
	entries.AddUint32(1) // the length of its chain
	addBlob(rootA.DER)
	begin(trustedEntry, "vendor")
	addBlob(rootB.DER)
	store := append(must(entries.Bytes()), make([]byte, sha1.Size)...)

	if found, whole := certs.SurveyKeystore(store, nil); len(found) != 2 || !whole {
		t.Errorf("a survey finds %d certificates, and says %t to having seen all", len(found), whole)
	}
	if _, err := bundleOf(rootC.DER).MergeIntoJavaStore(store, nil, false, removing()); err == nil || !strings.Contains(err.Error(), "version 1") {
		t.Errorf("an edit gave %v", err)
	}
}

func FuzzMergeIntoJavaStore(f *testing.F) {
	own, added := bundleOf(rootA.DER), bundleOf(rootB.DER)
	f.Add(must(own.JKS()))
	f.Add(must(own.PKCS12()))
	f.Add(encrypted(pkcs12.Modern2023.WithIterations(1), "changeit", rootA.DER))
	f.Fuzz(func(t *testing.T, store []byte) {
		merged, err := added.MergeIntoJavaStore(store, []string{"changeit"}, false, removing())
		if err != nil {
			return
		}
		if again, err := added.MergeIntoJavaStore(merged, nil, false, removing()); err != nil || !bytes.Equal(again, merged) {
			t.Fatalf("the merged store does not read back as having the CA: %v", err)
		}
	})
}

func TestNoFileInAFolderHidesAnotherFromASurvey(t *testing.T) {
	inUTF16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(rootC.CertPEM))
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("a key")})
	var joined []byte
	for _, file := range [][]byte{inUTF16, key, rootC.CertPEM[:100], rootA.DER, bytes.ReplaceAll(rootB.CertPEM, []byte("\n"), []byte("\r\n"))} {
		joined = certs.JoinForSurvey(joined, file)
	}
	// The second is as cat would have joined them, with the byte order mark first.
	for _, content := range [][]byte{joined, joined[1:]} {
		if found := certs.Survey(content, nil); len(found) != 2 || !bytes.Equal(found[0].Raw, rootA.DER) || !bytes.Equal(found[1].Raw, rootB.DER) {
			t.Errorf("found %d certificates, want the one in DER and the one in PEM", len(found))
		}
	}
}

func TestASurveyFindsPEMThatFollowsDERInOneFile(t *testing.T) {
	found := certs.Survey(certs.JoinForSurvey(nil, slices.Concat(rootA.DER, []byte("\n"), rootB.CertPEM)), nil)
	if len(found) != 2 || !bytes.Equal(found[0].Raw, rootA.DER) || !bytes.Equal(found[1].Raw, rootB.DER) {
		t.Errorf("found %d certificates, want the one in DER and the one in PEM", len(found))
	}
}

func TestARevocationListHidesNothingFromASurvey(t *testing.T) {
	const bagTypes = "\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01"
	// The first certificate's bag is given the type of a revocation list's.
	store := bytes.Replace(must(bundleOf(rootA.DER, rootB.DER).PKCS12()), []byte(bagTypes+"\x03"), []byte(bagTypes+"\x04"), 1)
	if found, whole := certs.SurveyKeystore(store, nil); len(found) != 1 || !whole {
		t.Errorf("found %d certificates, and says %t to having seen all", len(found), whole)
	}
}
