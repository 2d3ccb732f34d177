package sync

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// sharedContent is what the bundles give a namespace.
// Its files are cached for other namespaces, so it has no field for a team's certificates.
type sharedContent struct {
	key       sharedKey
	content   trust.Content
	revisions map[string]string
}

// sharedKey holds all that the bytes of the files depend on. The strings are the values of two annotations.
type sharedKey struct {
	sources, selectedBy string
	files               trust.OptionalFiles
}

// teamContent is what a team adds to its own namespace. Its type keeps it from being merged into a sharedContent.
type teamContent trust.Content

// cached returns the value for a key, and builds it first if need be. The caller must not change it.
func cached[T any](cache *lru.Cache, key lru.Key, build func() (T, error)) (T, error) {
	if known, found := cache.Get(key); found {
		return known.(T), nil
	}
	value, err := build()
	if err == nil {
		cache.Add(key, value)
	}
	return value, err
}

// filesFor renders a namespace's trustloom-ca. If the team's ConfigMap is bad, the team's last good CAs stay.
func (s *Syncer) filesFor(ctx context.Context, n *Namespace, shared sharedContent, current *corev1.ConfigMap) (files *corev1.ConfigMap, err error) {
	if _, found := current.BinaryData[v1alpha1.KeyJava]; found {
		shared.key.files.JavaStore = true
	}
	var team *corev1.ConfigMap
	if n.HasTeamCAs {
		if team, err = kube.Find[corev1.ConfigMap](ctx, s.Live, n.Meta.Name, v1alpha1.TeamConfigMapName); err != nil {
			return nil, err
		}
	}
	if team == nil {
		return cached(s.rendered, shared.key, func() (*corev1.ConfigMap, error) { return shared.render(teamContent{}) })
	}
	content, findings := trust.ReadTeamCAs(team)
	problem := findings.String()
	if !findings.Refused() {
		if files, err = shared.render(teamContent(content)); err == nil {
			return files, nil
		}
		problem = err.Error()
	}
	kube.Warn(s.Events, team, reason.BadSource, "Deliver", "the last good CAs stay: "+problem)
	return shared.render(lastGoodTeamContent(current))
}

// render returns the ConfigMap for one team's namespace. It has no access to a cache.
func (c sharedContent) render(team teamContent) (*corev1.ConfigMap, error) {
	// The only possible warning shows in the annotations too.
	files, _, err := store.Render(c.content.With(trust.Content(team)), "", c.key.files, install.ByController)
	if err != nil {
		return nil, err
	}
	files.Annotations[install.AnnotationSources] = c.key.sources
	if c.key.selectedBy != "" {
		files.Annotations[install.AnnotationSelectedBy] = c.key.selectedBy
	}
	var hashes []string
	for _, certificate := range certs.NewBundle(team.Own).Certificates() {
		hashes = append(hashes, shortHash(certificate))
	}
	for _, rejected := range team.Distrust {
		hashes = append(hashes, fmt.Sprintf("-%.16s", rejected.SHA256))
	}
	if len(hashes) > 0 {
		files.Annotations[install.AnnotationTeamCAs] = strings.Join(hashes, ",")
	}
	return files, nil
}

// lastGoodTeamContent reads back what render recorded in install.AnnotationTeamCAs.
func lastGoodTeamContent(current *corev1.ConfigMap) teamContent {
	hashes := sets.New(strings.Split(current.Annotations[install.AnnotationTeamCAs], ",")...)
	isNotTheTeams := func(c certs.Certificate) bool { return !hashes.Has(shortHash(c)) }
	team := teamContent{Own: slices.DeleteFunc(ownCAsIn(current), isNotTheTeams)}
	// A ConfigMap from before release 0.3.0 has no header, and a team could then reject only public roots.
	listed, _ := certs.CutHeader([]byte(current.Data[v1alpha1.KeyAll]))
	for _, ca := range listed.With(certs.DistrustOf(certs.PublicRoots()...)) {
		if hashes.Has(fmt.Sprintf("-%.16s", ca.SHA256)) {
			team.Distrust = append(team.Distrust, ca)
		}
	}
	return team
}

func shortHash(certificate certs.Certificate) string { return certificate.SHA256()[:16] }

// ownCAsIn returns none for a file that cannot be read, since that holds nothing to keep.
func ownCAsIn(configMap *corev1.ConfigMap) []certs.Certificate {
	found, _ := certs.Read(v1alpha1.KeyPrivate, trust.FilesOf(configMap)[v1alpha1.KeyPrivate])
	return certs.NewBundle(found).Certificates()
}
