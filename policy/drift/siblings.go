package drift

import (
	"bytes"
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/inject"
)

// Judge gives verdicts on pods. It is fastest for the replicas of a workload, which are listed together.
// It runs admission again only if a pod differs from the one before. A namespace's facts must not change meanwhile.
type Judge struct {
	key   []byte
	again inject.Readmission
}

func (j *Judge) readmit(pod *corev1.Pod, facts inject.Facts) (again inject.Readmission, err error) {
	key := siblingKey(pod)
	// The key leaves out the node's name, which matters only if the nodes are known.
	if key != nil && facts.Nodes == nil && bytes.Equal(key, j.key) {
		return j.again, nil
	}
	// Admission reads neither the status nor the managed fields, and they are most of a pod's bytes.
	asCreated := corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	asCreated.ManagedFields = nil
	object, err := json.Marshal(&asCreated)
	if err != nil {
		return again, err
	}
	if again, err = inject.Readmit(object, facts); err == nil && facts.Nodes == nil {
		j.key, j.again = key, again
	}
	return again, err
}

// siblingKey encodes all that admission reads of a pod, without what Kubernetes makes different in each replica.
// It is nil for a pod with no node, since its tolerations depend on the cluster's nodes.
func siblingKey(pod *corev1.Pod) []byte {
	shared := corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences},
		Spec:       pod.Spec,
	}
	shared.Spec.NodeName = ""
	key, err := shared.Marshal()
	if err != nil || pod.Spec.NodeName == "" {
		return nil
	}
	// The volume with the ServiceAccount's token has a random name.
	const tokenVolume = "kube-api-access-"
	for _, volume := range pod.Spec.Volumes {
		if strings.HasPrefix(volume.Name, tokenVolume) {
			return bytes.ReplaceAll(key, []byte(volume.Name), []byte(tokenVolume))
		}
	}
	return key
}
