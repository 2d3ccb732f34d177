// Package drift compares a running pod with what admission would give it now, and says why they differ.
package drift

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// PodState says whether a running pod has the current CAs, and if not, in which way.
type PodState string

// The states of a pod.
const (
	// PodCurrent started with the files that it has now.
	PodCurrent PodState = "current"
	// PodBehind may not have the new files yet.
	PodBehind PodState = "behind"
	// PodStale has the new files, and started before it had them.
	PodStale PodState = "stale"
	// PodMissed lacks what admission would give it now.
	PodMissed PodState = "missed"
	// PodSurplus has something that admission would no longer give it.
	PodSurplus PodState = "surplus"
	// PodSkipped would get no CAs from admission.
	PodSkipped PodState = "skipped"
)

// RestartedUnder reports whether a restart policy has the controller replace a pod in this state.
func (s PodState) RestartedUnder(restartPolicy string) bool {
	return restartPolicy == policy.RestartStale || restartPolicy == policy.RestartMissed && s == PodMissed
}

// PodVerdict is a pod's state, and the reason for it.
type PodVerdict struct {
	State   PodState `json:"state"`
	Reason  string   `json:"reason"`
	Message string   `json:"message,omitempty"`
}

// Pod compares a running pod with what admission would give it now.
// volume describes the ConfigMap or the projection that the pod mounts. namespaceBehind is true if that is out of date.
//
// owner may be nil. It is called only if the verdict would otherwise be PodSurplus.
func (j *Judge) Pod(volume trust.VolumeState, pod *corev1.Pod, owner inject.ReadOwner, facts inject.Facts,
	namespaceBehind bool, now time.Time) (PodVerdict, error) {
	again, err := j.readmit(pod, facts)
	if _, undecodable := errors.AsType[*kubejson.Error](err); undecodable {
		// A stored pod is valid, so only a limit leads here.
		return PodVerdict{PodSkipped, reason.TooLarge, err.Error()}, nil
	} else if err != nil {
		return PodVerdict{}, err
	}
	if missed := missed(again, pod); missed.State != "" {
		return missed, nil
	}
	// If trustloom inject wrote the ConfigMap, the pod's mounts and variables came from its manifest.
	if !volume.ByInject {
		if extra, err := again.Surplus(owner); len(extra) > 0 || err != nil {
			return surplus(extra), err
		}
	}
	if facts.Delivery != nil && !facts.Settings.Audit {
		if outdated := judgeProjection(facts.Delivery.Projection, pod); outdated.State != "" {
			return outdated, nil
		}
	}
	// A report holds a message for every pod, so keep only the first few warnings.
	warnings := again.Findings[:min(len(again.Findings), 3)]
	switch {
	case !hasOurFiles(pod):
		return PodVerdict{PodSkipped, again.Reason, warnings.String()}, nil
	case namespaceBehind || volume.Created.IsZero():
		return PodVerdict{PodBehind, reason.NamespaceBehind, "its namespace does not have the current CAs"}, nil
	case !volume.ByController:
		return PodVerdict{PodSkipped, reason.NotManaged, "the controller does not keep the ConfigMap that it mounts"}, nil
	case volume.FilesBehind(pod, now):
		return PodVerdict{PodBehind, reason.NotRefreshed, "its kubelet has not refreshed its files yet"}, nil
	case len(StartedBeforeFiles(volume, pod)) > 0:
		return PodVerdict{PodStale, reason.StartedBeforeChange, "most programs read their roots only at start"}, nil
	case len(warnings) > 0:
		return PodVerdict{PodCurrent, warnings[0].Reason, warnings.String()}, nil
	}
	return PodVerdict{State: PodCurrent}, nil
}

func hasOurFiles(pod *corev1.Pod) bool {
	return projection.PartsIn(&pod.Spec) != nil || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.ConfigMap != nil && v.ConfigMap.Name == v1alpha1.ConfigMapName
	})
}

// StartedBeforeFiles names the running containers that may have read older files.
func StartedBeforeFiles(volume trust.VolumeState, pod *corev1.Pod) (names []string) {
	// A container that is older than the ConfigMap started with an earlier one, which was deleted.
	filesCame := volume.Created
	if !volume.Changed.IsZero() {
		if pod.CreationTimestamp.After(volume.Changed) {
			return nil
		}
		// Nothing records when the files arrived, so a container that started soon after may have read the old ones.
		filesCame = volume.Changed.Add(trust.KubeletRefresh)
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Running != nil && c.State.Running.StartedAt.Time.Before(filesCame) {
			names = append(names, c.Name)
		}
	}
	return names
}
