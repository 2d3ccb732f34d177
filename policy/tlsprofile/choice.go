package tlsprofile

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Profiles is what a cluster has to choose from. The zero value gives everything Intermediate.
type Profiles struct {
	Items []v1alpha1.TLSProfile
	// APIServer is the JSON of OpenShift's APIServer named cluster, or nil.
	APIServer []byte
}

// Choice is the profile that applies somewhere.
type Choice struct {
	Effective
	// Profile is the TLSProfile's name. It is empty for OpenShift's profile and for the default.
	Profile string
	// Source is "TLSProfile/NAME", "APIServer/cluster" or "Intermediate".
	Source string
}

// ForCluster chooses the TLSProfile named cluster, then OpenShift's APIServer, then Intermediate.
func (p Profiles) ForCluster() Choice {
	if choice, found := p.named(v1alpha1.ClusterTLSProfile); found {
		return choice
	}
	if settings, found := followAPIServer(p.APIServer); found {
		return Choice{Effective: settings, Source: kindAPIServer.Kind + "/" + v1alpha1.ClusterTLSProfile}
	}
	settings, _ := holderOf(v1alpha1.TLSProfileSpec{Type: policy.ProfileIntermediate}).settingsForGo()
	return Choice{Effective: settings, Source: policy.ProfileIntermediate}
}

// ForNamespace chooses the profile that a namespace's annotations name, then as ForCluster does.
func (p Profiles) ForNamespace(annotations map[string]string) Choice {
	if choice, found := p.named(ProfileNamedBy(annotations)); found {
		return choice
	}
	return p.ForCluster()
}

// ForNode chooses among the profiles that select a node: the highest priority, then the first by
// name. If none does, it chooses as ForCluster does.
func (p Profiles) ForNode(nodeLabels map[string]string) Choice {
	ranked := slices.SortedFunc(slices.Values(p.Items), func(a, b v1alpha1.TLSProfile) int {
		return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), cmp.Compare(a.Name, b.Name))
	})
	for _, profile := range ranked {
		selector := policy.Selector(profile.Spec.NodeSelector)
		if profile.Name == v1alpha1.ClusterTLSProfile || !selector.Matches(labels.Set(nodeLabels)) {
			continue
		}
		if choice, found := p.named(profile.Name); found {
			return choice
		}
	}
	return p.ForCluster()
}

// named returns the profile with this name. One that is invalid keeps the settings of its last valid spec.
// One that has never been valid is not found.
func (p Profiles) named(name string) (Choice, bool) {
	i := slices.IndexFunc(p.Items, func(profile v1alpha1.TLSProfile) bool { return profile.Name == name })
	if i < 0 {
		return Choice{}, false
	}
	settings, findings := holderOf(p.Items[i].Spec).settingsForGo()
	if findings.Refused() {
		last := p.Items[i].Status
		settings.MinTLSVersion, settings.Groups = last.MinTLSVersion, slices.Clone(last.Groups)
		settings.CipherSuites = append([]string{}, last.CipherSuites...)
	}
	return Choice{Effective: settings, Profile: name, Source: kindTLSProfile.Kind + "/" + name}, settings.MinTLSVersion != ""
}

// followAPIServer reads the APIServer's profile as OpenShift does, ignoring unknown ciphers and the fields
// of other profile types. Refusing those would leave trustloom with another profile than the cluster.
func followAPIServer(object []byte) (Effective, bool) {
	if object == nil {
		return Effective{}, false
	}
	read, findings := decodeHolder(kindAPIServer.GroupKind, object)
	if findings.Refused() || !slices.Contains(policy.ProfileTypes, read.profile.Type) {
		return Effective{}, false
	}
	if read.profile.Type != policy.ProfileCustom {
		read.profile.Custom = nil
	} else if read.profile.Custom == nil {
		return Effective{}, false
	}
	offer, _ := read.offer()
	usable := offer.version == policy.VersionTLS13 || offer.version != "" && !offer.checkForGo().Refused()
	return Effective{offer.settings(), offer.suites}, usable
}

// ProfileNamedBy returns the TLSProfile that a namespace's annotations name, or "".
func ProfileNamedBy(annotations map[string]string) string {
	return strings.TrimSpace(annotations[v1alpha1.AnnotationTLSProfile])
}
