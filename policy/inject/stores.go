package inject

import (
	"slices"
	"strings"

	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// storePlaces says where one kind of client finds its CAs when no variable tells it.
type storePlaces struct {
	// paths are the distributions' stores. A mount at one, or at a folder above it, replaces it.
	paths []string
	// endings are for the stores of runtimes, which can be installed anywhere.
	endings []string
}

var (
	pemStore = storePlaces{
		paths: []string{
			CertsFolder + "/ca-certificates.crt", CertsFolder + "/ca-bundle.crt", CertsFolder + "/ca-bundle.trust.crt",
			"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/tls/cacert.pem",
			"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/certs/ca-bundle.trust.crt", "/etc/pki/tls/certs/ca-certificates.crt",
			extractedFolder + "/pem/tls-ca-bundle.pem", extractedFolder + "/pem/directory-hash", extractedFolder + "/openssl/ca-bundle.trust.crt",
			suseFolder + "/ca-bundle.pem", suseFolder + "/pem", suseFolder + "/openssl",
			"/etc/ca-certificates/extracted/tls-ca-bundle.pem", "/etc/ca-certificates/extracted/cadir",
			"/usr/lib/ssl/cert.pem", "/usr/lib/ssl/certs/ca-certificates.crt", "/usr/local/ssl/cert.pem", "/usr/local/ssl/certs",
		},
		endings: []string{"/certifi", "/certifi/cacert.pem", "/ssl/cacert.pem", "/grpc/roots.pem"},
	}
	javaStore = storePlaces{
		paths: []string{
			CertsFolder + "/java/cacerts", "/etc/pki/java/cacerts", extractedFolder + "/java/cacerts", suseFolder + "/java-cacerts",
			"/etc/ca-certificates/extracted/java-cacerts.jks",
		},
		endings: []string{"/lib/security", "/security/cacerts", "/security/jssecacerts"},
	}

	// anchorFolders hold the CAs from which update-ca-certificates and update-ca-trust build both kinds of store.
	anchorFolders = []string{
		"/usr/local/share/ca-certificates", "/usr/share/ca-certificates", "/etc/ca-certificates/trust-source",
		"/etc/pki/ca-trust/source", "/usr/share/pki/ca-trust-source", "/etc/pki/trust", "/usr/share/pki/trust",
	}
	// generalFolders lie above some store, but are mounted for other reasons.
	generalFolders = []string{"/", "/etc", "/var", "/var/lib", "/usr", "/usr/lib", "/usr/local"}
)

func (s storePlaces) isReplacedBy(mountPath string) bool {
	return !slices.Contains(generalFolders, mountPath) && slices.ContainsFunc(s.paths, func(store string) bool { return Within(store, mountPath) }) ||
		slices.ContainsFunc(s.endings, func(ending string) bool { return strings.HasSuffix(mountPath, ending) }) ||
		slices.ContainsFunc(anchorFolders, func(folder string) bool { return Within(mountPath, folder) })
}

// ownStore returns the path at which a container mounts a store of its own, or "".
func (m *mutator) ownStore(c *podspec.Container, store storePlaces) string {
	for _, mount := range c.VolumeMounts {
		if !IsOurMount(mount) && !m.ourVolumes[mount.Name] && store.isReplacedBy(Absolute(mount.MountPath)) {
			return mount.MountPath
		}
	}
	return ""
}

// volumesOfOurConfigMap names the volumes that show trustloom's own files, whoever wrote them into the pod.
func volumesOfOurConfigMap(spec *podspec.Spec) map[string]bool {
	names := map[string]bool{}
	for _, volume := range spec.Volumes {
		if volume.ConfigMap != nil && volume.ConfigMap.Name == v1alpha1.ConfigMapName {
			names[volume.Name] = true
		}
	}
	return names
}
