package store

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Render returns the ConfigMap for a namespace's needs, marked as writer's. The findings are warnings.
func Render(trust trust.Content, namespace string, needs trust.Needs, writer string) (*corev1.ConfigMap, policy.Findings, error) {
	files, warnings, err := trust.Files(namespace, needs)
	if err != nil {
		return nil, nil, err
	}
	Stamp(files, writer, trust.Revision())
	if needs.HashedNames && len(warnings) == 0 {
		files.Annotations[install.AnnotationHashedNames] = "true"
	} else if needs.HashedNames {
		files.Annotations[install.AnnotationHashedNames] = "too-large"
	}
	return files, warnings, nil
}

// HashedName matches the keys that come and go with the certificates. No volume names one, so it is safe to remove.
var HashedName = regexp.MustCompile(`^[0-9a-f]{8}\.[0-9]+$`)

// Delivered reads the metadata of a namespace's ConfigMap, which is empty if there is none.
func Delivered(configMap metav1.Object) trust.Delivered {
	annotations, writer := configMap.GetAnnotations(), configMap.GetLabels()[install.LabelManagedBy]
	delivered := trust.Delivered{
		ByController: writer == install.ByController, ByInject: writer == install.ByCommandLine,
		Revision: annotations[v1alpha1.AnnotationRevision], Bundles: map[string]string{}, Created: configMap.GetCreationTimestamp().Time,
	}
	_, delivered.JavaStore = Stamped(configMap)
	delivered.HashedNames = annotations[install.AnnotationHashedNames] != ""
	// A missing or damaged time reads as never.
	delivered.Changed, _ = time.Parse(time.RFC3339, annotations[install.AnnotationChanged])
	for source := range strings.SplitSeq(annotations[install.AnnotationSources], ",") {
		if name, revision, found := strings.Cut(source, "="); found {
			delivered.Bundles[name] = revision
		}
	}
	if selectedBy := annotations[install.AnnotationSelectedBy]; selectedBy != "" {
		delivered.SelectedBy = slices.DeleteFunc(strings.Split(selectedBy, ","), func(name string) bool { return delivered.Bundles[name] == "" })
	}
	return delivered
}
