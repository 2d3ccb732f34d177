package distribution

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// takeoverError says why someone else's ConfigMap is left alone. A retry does not help until something changes.
type takeoverError struct {
	message string
	// attempt stands for the version of the ConfigMap, and for all that would have replaced it.
	attempt string
}

func (e *takeoverError) Error() string { return e.message }

// checkTakeover refuses to write next over a ConfigMap that is not the controller's, if pods would lose a CA by that.
func (d *distributor) checkTakeover(current, next *corev1.ConfigMap) error {
	had := store.VolumeState(current)
	// One that lists its bundles is the controller's own, and has only lost its label.
	if current.ResourceVersion == "" || had.ByController || !had.ByInject && len(had.Bundles) > 0 {
		return nil
	}
	keys := []string{v1alpha1.KeyPrivate}
	// The other files of trustloom inject add only the public roots of its release.
	if !had.ByInject {
		keys = append(keys, v1alpha1.KeyAll, v1alpha1.KeyJava)
	}
	// Whether pods get the public roots is for the bundles to say.
	spared := map[string]bool{}
	for _, certificate := range slices.Concat(certificatesIn(next, v1alpha1.KeyPrivate), certs.PublicRoots()) {
		spared[certificate.SHA256()] = true
	}
	lost := slices.DeleteFunc(certificatesIn(current, keys...), func(c certs.Certificate) bool { return spared[c.SHA256()] })
	if len(lost) == 0 {
		return nil
	}
	home := "one of the namespace's bundles"
	if d.Settings.TeamCAs {
		home = "ConfigMap " + v1alpha1.TeamConfigMapName + " or to " + home
	}
	return &takeoverError{message: fmt.Sprintf(
		"ConfigMap %s is not the controller's, and has CAs that pods would lose: %d, such as %q; add them to %s, or delete %[1]s to drop them",
		current.Name, len(lost), kube.Shorten(lost[0].Subject, 128), home)}
}

// certificatesIn passes over a file that cannot be read, which holds nothing to keep.
func certificatesIn(configMap *corev1.ConfigMap, keys ...string) []certs.Certificate {
	var all []certs.Certificate
	for _, key := range keys {
		// A key is in only one of the two maps.
		found, _ := certs.Read(key, append([]byte(configMap.Data[key]), configMap.BinaryData[key]...))
		all = append(all, found...)
	}
	return certs.NewBundle(all).Certificates()
}
