package offline

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/review"
)

// addDefaults prints the ConfigMaps from which containers with an envFrom take trustloom's variables.
// The name of one decides its content, so one that the file already has is up to date.
func (in *injector) addDefaults(file *manifest.File, namespace string) error {
	for _, name := range slices.Sorted(maps.Keys(in.defaults[namespace])) {
		if slices.ContainsFunc(file.Objects, func(object *manifest.Object) bool {
			return cli.KindOf(object) == review.ConfigMapKind && object.Name == name && in.cluster.namespaceOf(object) == namespace
		}) {
			continue
		}
		encoded, err := json.Marshal(corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
			Data:       in.defaults[namespace][name],
		})
		if err != nil {
			return err
		}
		if err := file.Insert(encoded); err != nil {
			return err
		}
	}
	return nil
}
