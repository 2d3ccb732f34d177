//go:build linux

package merge

import (
	"path"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
)

// smallestList is a size below which a file has no room for a list of public roots.
const smallestList = 6 << 10

var (
	storeExtensions = []string{
		".pem", ".crt", ".cer", ".cert", ".certs", ".ca", ".ca-bundle", ".cacerts",
		".jks", ".p12", ".pfx", ".pkcs12", ".bcfks", ".keystore", ".truststore",
	}
	// A name with one of storeWords says that the file is a store. One with vagueWords only suggests it.
	storeWords = []string{"cacert", "ca-bundle", "ca_bundle", "cabundle", "ca-certificates", "truststore", "roots"}
	vagueWords = []string{"cert", "trust", "root", "bundle", "keystore"}
	// RHEL has these lists for other purposes than TLS.
	otherPurposes = []string{"email-ca-bundle.pem", "objsign-ca-bundle.pem"}
	// javaFolders hold a JDK's own store, or the one that a distribution's JDKs share.
	javaFolders = []string{"/lib/security/", "/certs/java/", "/pki/java/", "/extracted/java/", "/lib/ca-certificates/"}
)

// mayBeStore picks the files whose content is worth a look. It never picks source code, which an edit would break.
func mayBeStore(root *rootfs.Root, folder, file string) bool {
	lower := strings.ToLower(file)
	extension := path.Ext(lower)
	hasExtension, isPlain := slices.Contains(storeExtensions, extension), extension == "" || extension == ".txt"
	switch {
	case !hasExtension && !isPlain, slices.Contains(otherPurposes, file):
		return false
	case containsAny(lower, storeWords):
		return true
	case isPlain && !containsAny(lower, vagueWords):
		return false
	}
	info, err := root.Stat(path.Join(folder, file))
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	isProgram := isPlain && info.Mode()&0o111 != 0
	return !isProgram && info.Size() >= smallestList && info.Size() <= largestStore
}

func isJDKsOwn(name string) bool {
	folder, file := path.Split(name)
	inJavaFolder := slices.ContainsFunc(javaFolders, func(usual string) bool { return strings.HasSuffix(folder, usual) })
	return inJavaFolder && slices.Contains([]string{"cacerts", "jssecacerts", "java-cacerts", "cacerts.bcfks"}, file)
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
