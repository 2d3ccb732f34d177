package distribution

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
)

// annotationTeamCAs lists the team's last good CAs by the start of their SHA-256, and with a minus
// sign the public roots that the team rejects.
const annotationTeamCAs = "trustloom.dev/team-cas"

// recipe is what the bundles give a namespace. What is made from it is shared between namespaces,
// so it has no field for a team's certificates.
type recipe struct {
	bundles trust.Content
	// revisions holds each bundle's, and sources is the same as an annotation.
	revisions  map[string]string
	sources    string
	needs      trust.OptionalFiles
	selectedBy []string
	// lacking names the bundles that are left out, since they have nothing to deliver.
	lacking []string
}

// teamTrust is what a team adds to its own namespace. Its type keeps it from being merged into a recipe's bundles.
type teamTrust trust.Content

// recipeKey has all that the bytes of a recipe's ConfigMap depend on.
type recipeKey struct {
	sources, selectedBy    string
	javaStore, hashedNames bool
}

func (r recipe) key() recipeKey {
	return recipeKey{r.sources, strings.Join(r.selectedBy, ","), r.needs.JavaStore, r.needs.HashedNames}
}

func (r recipe) inputs(team metav1.ObjectMeta) string {
	return fmt.Sprint(r.key(), r.lacking, team.ResourceVersion)
}

// render returns a ConfigMap that is shared between namespaces, and must not be changed.
func (d *distributor) render(r recipe) (*corev1.ConfigMap, error) {
	if known, found := d.rendered.Get(r.key()); found {
		return known.(*corev1.ConfigMap), nil
	}
	files, err := r.renderWith(teamTrust{})
	if err == nil {
		d.rendered.Add(r.key(), files)
	}
	return files, err
}

// renderWith returns a ConfigMap for one team's namespace. It has no distributor, and so no cache to read or fill.
func (r recipe) renderWith(team teamTrust) (*corev1.ConfigMap, error) {
	// Its one warning shows in the annotations.
	files, _, err := store.Render(r.bundles.With(trust.Content(team)), "", r.needs, install.ByController)
	if err != nil {
		return nil, err
	}
	files.Annotations[install.AnnotationSources] = r.sources
	if len(r.selectedBy) > 0 {
		files.Annotations[install.AnnotationSelectedBy] = strings.Join(r.selectedBy, ",")
	}
	var teamHashes []string
	for _, certificate := range certs.NewBundle(team.Own).Certificates() {
		teamHashes = append(teamHashes, shortHash(certificate))
	}
	for _, rejected := range team.RejectedRoots {
		teamHashes = append(teamHashes, "-"+rejected[:16])
	}
	if len(teamHashes) > 0 {
		files.Annotations[annotationTeamCAs] = strings.Join(teamHashes, ",")
	}
	return files, nil
}

func shortHash(certificate certs.Certificate) string { return certificate.SHA256()[:16] }
