package inject

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	// TrustFolder is where containers mount the CAs, for every target but system.
	TrustFolder = "/etc/trustloom"
	allFile     = TrustFolder + "/" + v1alpha1.KeyAll
	privateFile = TrustFolder + "/" + v1alpha1.KeyPrivate

	// TrustVolume is the name of the volume that is mounted at TrustFolder.
	TrustVolume     = "trustloom-ca"
	certsVolume     = "trustloom-ssl-certs"
	extractedVolume = "trustloom-ca-trust"

	// CertsFolder is the first of the folders that the target system replaces.
	CertsFolder     = "/etc/ssl/certs"
	extractedFolder = "/etc/pki/ca-trust/extracted"
	suseFolder      = "/var/lib/ca-certificates"
)

// layout is a set of volumes and mounts that a container gets either all or none of.
// Each mount is a whole folder, since the kubelet never updates a subPath mount.
type layout struct {
	volumes []podspec.Volume
	mounts  []corev1.VolumeMount
	// reserved lists the paths that the container's own mounts must not be at, above or below.
	reserved []string
}

var (
	envLayout  = trustLayout(configMapVolume(TrustVolume, nil))
	javaLayout = trustLayout(configMapVolume(TrustVolume, slices.Concat(
		keyAt(v1alpha1.KeyAll, v1alpha1.KeyAll), keyAt(v1alpha1.KeyPrivate, v1alpha1.KeyPrivate), keyAt(v1alpha1.KeyJava, v1alpha1.KeyJava))))

	// systemPaths are reserved together, since images link them to each other and a mount follows a link.
	systemPaths = []string{
		CertsFolder, "/etc/pki/tls/certs", extractedFolder, suseFolder,
		"/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/pki/tls/cert.pem", "/etc/pki/java/cacerts", "/usr/lib/ssl/certs", "/usr/lib/ssl/cert.pem",
	}
	bundleNames = keyAt(v1alpha1.KeyAll, "ca-bundle.crt", "ca-bundle.trust.crt")
	javaInside  = keyAt(v1alpha1.KeyJava, "java/cacerts")

	// systemLayout puts the folder of hashed names at each of its four paths, so that every link to it
	// leads to our files. The kubelet makes the folders that one mount needs inside another.
	systemLayout = layout{
		volumes: []podspec.Volume{
			// The first source brings every key, so that the hashed names follow the bundle with no change to the pod.
			{Name: certsVolume, Projected: &corev1.ProjectedVolumeSource{DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode), Sources: []corev1.VolumeProjection{
				{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: ourConfigMap}},
				{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: ourConfigMap, Items: slices.Concat(bundleNames, javaInside)}},
			}}},
			configMapVolume(extractedVolume, slices.Concat(
				keyAt(v1alpha1.KeyAll, "tls-ca-bundle.pem", "openssl/ca-bundle.trust.crt", "ca-bundle.pem"), javaInside, keyAt(v1alpha1.KeyJava, "java-cacerts"))),
		},
		mounts: slices.Concat(
			mountAt(certsVolume, CertsFolder, "/etc/pki/tls/certs", extractedFolder+"/pem/directory-hash", suseFolder+"/pem"),
			mountAt(extractedVolume, extractedFolder, extractedFolder+"/pem", suseFolder)),
		reserved: systemPaths,
	}

	// firstSystemLayout is what the first release wrote into templates. Their pods keep it until the template changes.
	firstSystemLayout = layout{
		volumes: []podspec.Volume{
			configMapVolume(certsVolume, slices.Concat(keyAt(v1alpha1.KeyAll, v1alpha1.KeyAll), bundleNames, javaInside)),
			configMapVolume(extractedVolume, slices.Concat(keyAt(v1alpha1.KeyAll, "pem/tls-ca-bundle.pem", "openssl/ca-bundle.trust.crt"), javaInside)),
		},
		mounts:   slices.Concat(mountAt(certsVolume, CertsFolder), mountAt(extractedVolume, extractedFolder)),
		reserved: systemPaths,
	}

	ourConfigMap = corev1.LocalObjectReference{Name: v1alpha1.ConfigMapName}
)

func trustLayout(volume podspec.Volume) layout {
	return layout{volumes: []podspec.Volume{volume}, mounts: mountAt(TrustVolume, TrustFolder), reserved: []string{TrustFolder}}
}

// configMapVolume returns a volume with all keys of trustloom-ca, or with items, for which the kubelet then waits.
func configMapVolume(name string, items []corev1.KeyToPath) podspec.Volume {
	// The mode is the API server's default, spelt out so that a stored template equals a fresh one.
	return podspec.Volume{Name: name, ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: ourConfigMap, Items: items, DefaultMode: new(corev1.ConfigMapVolumeSourceDefaultMode),
	}}
}

func keyAt(key string, paths ...string) (items []corev1.KeyToPath) {
	for _, path := range paths {
		items = append(items, corev1.KeyToPath{Key: key, Path: path})
	}
	return items
}

func mountAt(volume string, paths ...string) (mounts []corev1.VolumeMount) {
	for _, path := range paths {
		mounts = append(mounts, corev1.VolumeMount{Name: volume, MountPath: path, ReadOnly: true})
	}
	return mounts
}

// layoutsFor returns the layouts for the targets. If the pod already has our volumes in another layout that works,
// it returns that one. parts is nil unless the pod should have a projected volume.
func layoutsFor(targets, parts []string, spec *podspec.Spec) (layouts []layout) {
	if parts != nil && len(targets) > 0 {
		return []layout{projectedLayout(parts)}
	}
	choose := func(usual, other layout) {
		if slices.ContainsFunc(other.volumes, func(ours podspec.Volume) bool { return sameFiles(spec.Volume(ours.Name), ours) }) {
			usual = other
		}
		layouts = append(layouts, usual)
	}
	if slices.Contains(targets, policy.TargetJava) {
		choose(javaLayout, envLayout)
	} else if slices.Contains(targets, policy.TargetEnv) || slices.Contains(targets, policy.TargetImage) {
		choose(envLayout, javaLayout)
	}
	if slices.Contains(targets, policy.TargetSystem) {
		choose(systemLayout, firstSystemLayout)
	}
	return layouts
}

// sameFiles reports whether a pod's volume, which may be nil, puts the same files in the same places as ours.
func sameFiles(theirs *podspec.Volume, ours podspec.Volume) bool {
	switch {
	case theirs == nil:
		return false
	case ours.ConfigMap != nil:
		return theirs.ConfigMap != nil && theirs.ConfigMap.Name == ours.ConfigMap.Name && slices.Equal(theirs.ConfigMap.Items, ours.ConfigMap.Items)
	}
	return theirs.Projected != nil && reflect.DeepEqual(theirs.Projected.Sources, ours.Projected.Sources)
}

// path names the layout in a message.
func (l layout) path() string { return l.mounts[0].MountPath }

// projectedParts returns what the pod's projection selects, and nil if it has none of ours.
func projectedParts(spec *podspec.Spec) []string {
	if volume := spec.Volume(TrustVolume); volume != nil {
		return projection.PartsOf(volume.Projected)
	}
	return nil
}

// chooseParts returns what the pod is to project, and nil if it is to mount the ConfigMap.
func (m *mutator) chooseParts() []string {
	has := projectedParts(&m.Spec)
	switch {
	// This pod needs the ConfigMap anyway, and the controller keeps none for pods that have a projection.
	case policy.NeedJavaStore(m.Targets) || m.Spec.Volume(certsVolume) != nil || m.Spec.Volume(extractedVolume) != nil:
		return nil
	case m.facts.Delivery == nil:
		return has
	// A template that already names the ConfigMap keeps it.
	case has == nil && (!m.facts.Settings.Project || m.Spec.Volume(TrustVolume) != nil):
		return nil
	}
	return m.facts.Delivery.Projection.Parts
}

// renewProjection replaces an outdated projection that the pod has from its template.
func (m *mutator) renewProjection() {
	has := projectedParts(&m.Spec)
	switch {
	case has == nil || len(m.Targets) == 0 || slices.Equal(has, m.parts):
	case m.parts != nil:
		m.ReplaceVolume(projectedLayout(m.parts).volumes[0])
	case slices.Contains(m.Targets, policy.TargetJava):
		m.ReplaceVolume(javaLayout.volumes[0])
	default:
		m.ReplaceVolume(envLayout.volumes[0])
	}
}

func projectedLayout(parts []string) layout {
	return trustLayout(podspec.Volume{Name: TrustVolume, Projected: projection.Volume(parts)})
}
