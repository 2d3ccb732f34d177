package inject

import "github.com/trustloom/trustloom/policy/internal/podspec"

// Pod is the part of a pod that the rules read.
type Pod = podspec.Template

// MutateDecodedPod is MutatePod for a pod that the caller has decoded. It changes pod.
func MutateDecodedPod(pod *Pod, facts Facts) (Mutation, error) {
	return mutateTemplate(pod, "", false, facts, nil)
}
