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

// MutateWorkload gives the pod template of any workload what admission would give its pods. It
// serves manifests on their way to a cluster, so it leaves no record for admission to undo. A
// custom kind counts as a workload if spec.template has containers.
func MutateWorkload(kind schema.GroupKind, object []byte, facts Facts) (Mutation, error) {
	facts.forManifest = true
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		return MutatePod(object, facts)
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
	misplaced := policy.CheckWorkloadMetadata(decoded.Metadata)
	return mutateTemplate(template, root, kind.Kind == "DaemonSet", facts, misplaced)
}

func isBuiltInWorkload(kind schema.GroupKind) bool {
	return kind.Group == "apps" || kind.Group == "batch" ||
		kind.Group == "" && (kind.Kind == "ReplicationController" || kind.Kind == "PodTemplate")
}
