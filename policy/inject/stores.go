package inject

import (
	"slices"
	"strings"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// storeLocations says where one kind of client looks for its CAs by default.
type storeLocations struct {
	// paths are the distributions' stores. A mount at one, or at a folder above it, replaces it.
	paths []string
	// endings are path suffixes, for the stores of language runtimes that can be installed anywhere.
	endings []string
	// usesAnchors is true if the store is built from anchorFolders.
	usesAnchors bool
	// hiddenBy are the variables that would keep the store's clients from reading it.
	hiddenBy []string
}

var (
	systemStore = storeLocations{
		paths: []string{
			CertsFolder + "/ca-certificates.crt", CertsFolder + "/ca-bundle.crt", CertsFolder + "/ca-bundle.trust.crt",
			"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem",
			"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/certs/ca-bundle.trust.crt", "/etc/pki/tls/certs/ca-certificates.crt",
			extractedFolder + "/pem/tls-ca-bundle.pem", extractedFolder + "/pem/directory-hash", extractedFolder + "/openssl/ca-bundle.trust.crt",
			suseFolder + "/ca-bundle.pem", suseFolder + "/pem", suseFolder + "/openssl",
			"/etc/ca-certificates/extracted/tls-ca-bundle.pem", "/etc/ca-certificates/extracted/cadir",
			"/usr/lib/ssl/cert.pem", "/usr/lib/ssl/certs/ca-certificates.crt", "/usr/local/ssl/cert.pem", "/usr/local/ssl/certs",
		},
		endings:     []string{"conda/ssl/cacert.pem", "conda3/ssl/cacert.pem"},
		usesAnchors: true,
		// The distributions' own builds of requests and gRPC read it too.
		hiddenBy: []string{policy.SSLFileVariable, policy.RequestsVariable, policy.CurlVariable, policy.GitVariable, policy.GRPCVariable},
	}
	// requests prefers either variable to certifi. curl still gets the CAs by SSL_CERT_FILE.
	certifiStore = storeLocations{
		endings:  []string{"/certifi", "/certifi/cacert.pem"},
		hiddenBy: []string{policy.RequestsVariable, policy.CurlVariable},
	}
	grpcStore = storeLocations{
		endings:  []string{"/grpc/roots.pem", "/_credentials/roots.pem"},
		hiddenBy: []string{policy.GRPCVariable},
	}
	javaStore = storeLocations{
		paths: []string{
			CertsFolder + "/java/cacerts", "/etc/pki/java/cacerts", extractedFolder + "/java/cacerts", suseFolder + "/java-cacerts",
			"/etc/ca-certificates/extracted/java-cacerts.jks",
		},
		endings:     []string{"/lib/security", "/security/cacerts", "/security/jssecacerts"},
		usesAnchors: true,
		hiddenBy:    []string{policy.JavaVariable, policy.LauncherVariable},
	}

	// anchorFolders hold the CAs from which update-ca-certificates and update-ca-trust build their stores.
	anchorFolders = []string{
		"/usr/local/share/ca-certificates", "/usr/share/ca-certificates", "/etc/ca-certificates/trust-source",
		"/etc/pki/ca-trust/source", "/usr/share/pki/ca-trust-source", "/etc/pki/trust", "/usr/share/pki/trust",
	}
	// generalFolders contain a store, but are usually mounted for other reasons.
	generalFolders = []string{"/", "/etc", "/var", "/var/lib", "/usr", "/usr/lib", "/usr/local"}
)

func (s storeLocations) isReplacedBy(mountPath string) bool {
	return !slices.Contains(generalFolders, mountPath) && slices.ContainsFunc(s.paths, func(store string) bool { return Within(store, mountPath) }) ||
		slices.ContainsFunc(s.endings, func(ending string) bool { return strings.HasSuffix(mountPath, ending) })
}

// ownStores returns, for each variable that would hide a store that a container mounts, the path of that mount.
func ownStores(c *podspec.Container, ourVolumes map[string]bool) map[string]string {
	// An anchor changes no store until a command builds the stores again.
	rebuilds := slices.ContainsFunc(c.Commands(), func(word string) bool { return strings.Contains(word, "update-ca-") })
	hidden := map[string]string{}
	for _, mount := range c.VolumeMounts {
		if IsInjectedMount(mount) || ourVolumes[mount.Name] {
			continue
		}
		path := Absolute(mount.MountPath)
		isAnchor := rebuilds && slices.ContainsFunc(anchorFolders, func(folder string) bool { return Within(path, folder) })
		for _, store := range []storeLocations{systemStore, certifiStore, grpcStore, javaStore} {
			if store.isReplacedBy(path) || store.usesAnchors && isAnchor {
				for _, name := range store.hiddenBy {
					hidden[name] = mount.MountPath
				}
			}
		}
	}
	return hidden
}

// volumesOfOurConfigMap returns the names of the volumes whose source is trustloom-ca, whoever added them.
func volumesOfOurConfigMap(spec *podspec.Spec) map[string]bool {
	names := map[string]bool{}
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil && volume.ConfigMap.Name == v1alpha1.ConfigMapName {
			names[volume.Name] = true
		}
	}
	return names
}
