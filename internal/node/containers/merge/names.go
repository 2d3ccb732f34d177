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
	// pinNames, with one of storeExtensions, are what a file with a single CA is usually called.
	pinNames = []string{"ca", "ca-cert", "ca_cert", "ca-chain", "rootca", "root-ca", "root_ca"}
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
	case !hasExtension && !isPlain, slices.Contains(otherPurposes, file), anchorInName.MatchString(file):
		return false
	case containsAny(lower, storeWords), hasExtension && slices.Contains(pinNames, strings.TrimSuffix(lower, extension)):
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

// isInstalled reports whether a store belongs to a JDK, to conda or to a Python package. Of the files that
// a container makes, no others are edited: they are its data, such as a download or a Git checkout.
func isInstalled(name string) bool {
	usual := []string{"/certifi/cacert.pem", "/botocore/cacert.pem", "/ssl/cacert.pem", "/httplib2/cacerts.txt", "/_credentials/roots.pem"}
	return isJDKsOwn(name) || containsAny(name, []string{"/site-packages/", "/dist-packages/"}) ||
		slices.ContainsFunc(usual, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// isOffLimits knows the folders in which conda, container engines and image builders keep files under a checksum.
func isOffLimits(folder string) bool {
	return slices.Contains([]string{"pkgs", "docker", "containerd", "containers", "buildkit", "overlay", "overlay2", "vfs", "snapshots", "rootfs"}, folder)
}

// mayLeadToInstalled picks the folders that are worth a watch.
func mayLeadToInstalled(parent, name string) bool {
	const deepestWatched = 20
	_, inPackage, belowPackages := strings.Cut(parent, "-packages/")
	isStandardLibrary := strings.HasPrefix(path.Base(parent), "python3") && path.Base(path.Dir(parent)) == "lib"
	switch {
	case isOffLimits(name), name == "node_modules", name == ".git", name == "__pycache__", strings.HasSuffix(name, ".dist-info"):
		return false
	case isStandardLibrary:
		return strings.HasSuffix(name, "-packages")
	case belowPackages && strings.Contains(inPackage, "/"):
		return isLikely("", name, deepest)
	}
	return strings.Count(parent, "/") < deepestWatched && len(parent)+len(name) < longestPath
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
