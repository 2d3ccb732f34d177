package inject

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
)

// ErrNotWorkload is returned for an object that holds no pod.
var ErrNotWorkload = errors.New("not a workload")

type templated struct {
	Template *podspec.Template `json:"template"`
}

type workload struct {
	Metadata *podspec.Metadata `json:"metadata"`
	templated
	Spec struct {
		templated
		JobTemplate struct {
			Spec templated `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
}

// MutateWorkload gives a pod, or the pod template of any workload, in a manifest what admission would give its pods.
// The additions become the author's own, so they are not recorded for admission to undo.
// A custom kind counts as a workload if its spec.template has containers.
func MutateWorkload(kind schema.GroupKind, object []byte, facts Facts) (Mutation, error) {
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		pod, err := kubejson.Decode[Pod](kind.Kind, object)
		if err != nil {
			return Mutation{}, err
		}
		return newMutator(pod, "", toManifest, facts).mutate(false)
	}
	decoded, err := kubejson.Decode[workload](kind.Kind, object)
	if err != nil {
		if isBuiltInWorkload(kind) {
			return Mutation{}, err
		}
		return Mutation{}, ErrNotWorkload
	}
	template, root := decoded.Spec.Template, "/spec/template"
	switch kind.Kind {
	case "CronJob":
		template, root = decoded.Spec.JobTemplate.Spec.Template, "/spec/jobTemplate/spec/template"
	case "PodTemplate":
		template, root = decoded.Template, "/template"
	}
	if template == nil || len(template.Spec.Containers) == 0 {
		return Mutation{}, ErrNotWorkload
	}
	m := newMutator(template, root, toManifest, facts)
	m.findings = append(policy.CheckWorkloadMetadata(decoded.Metadata), m.findings...)
	return m.mutate(kind.Kind == "DaemonSet")
}

func isBuiltInWorkload(kind schema.GroupKind) bool {
	return kind.Group == "apps" || kind.Group == "batch" ||
		kind.Group == "" && (kind.Kind == "ReplicationController" || kind.Kind == "PodTemplate")
}
