package restart

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
)

const (
	historyKey = "evictions.json"
	// historyLength outlasts the evictionWindow of a pod's replacement. With evictionPause it bounds the ConfigMap's size.
	historyLength = 30 * time.Minute
)

// history is what the evictor must still know after a restart. It is stored, so fields may only be added.
type history struct {
	// Settings are those that decide which pods are injected. They have been in force since Since.
	Settings  string      `json:"settings"`
	Since     metav1.Time `json:"since"`
	Evictions []eviction  `json:"evictions"`
}

type eviction struct {
	Pod   types.UID `json:"pod"`
	Owner types.UID `json:"owner"`
	// Node is the one whose agent missed the pod. It is empty if the webhook did.
	Node string      `json:"node,omitempty"`
	Time metav1.Time `json:"time"`
}

// loadHistory begins a new history if the stored one is missing, damaged or from other settings.
func loadHistory(ctx context.Context, reader client.Reader, writer client.Writer, settings policy.Settings) (*history, error) {
	stored, err := kube.Find[corev1.ConfigMap](ctx, reader, settings.ReleaseNamespace, install.Evictions)
	if err != nil {
		return nil, err
	}
	inForce := fmt.Sprintf("enabled=%t audit=%t excluded=%s", settings.Inject, settings.Audit, settings.ExcludeNamespaces)
	h := &history{}
	if stored != nil && json.Unmarshal([]byte(stored.Data[historyKey]), h) == nil && h.Settings == inForce {
		return h, nil
	}
	// A pod's creation time has whole seconds only.
	h = &history{Settings: inForce, Since: metav1.Now().Rfc3339Copy(), Evictions: []eviction{}}
	return h, h.save(ctx, writer, settings.ReleaseNamespace)
}

func (h *history) save(ctx context.Context, writer client.Writer, namespace string) error {
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return store.Save(ctx, writer, namespace, install.Evictions, historyKey, string(encoded))
}

// others returns the evictions that are still remembered, without an earlier try at this pod.
func (h *history) others(pod types.UID) []eviction {
	return slices.DeleteFunc(slices.Clone(h.Evictions), func(e eviction) bool {
		return e.Pod == pod || time.Since(e.Time.Time) > historyLength
	})
}

// wouldLoop reports whether a pod may be the replacement of one that was evicted for the same cause.
//
// It may be if it was created after such an eviction. A replacement can also be missed on another node,
// and clocks can disagree, so no owner has more evictions for one cause than it has pods.
func (h *history) wouldLoop(next eviction, created time.Time, owner *rollout.Replacer) bool {
	var count int32
	for _, earlier := range h.others(next.Pod) {
		sameCause, samePlace := (earlier.Node == "") == (next.Node == ""), earlier.Node == next.Node
		// A DaemonSet's replacement stays on its node, and each new node can miss one of its pods.
		if earlier.Owner != next.Owner || !sameCause || owner.Kind == "DaemonSet" && !samePlace {
			continue
		}
		if count++; count >= owner.Wanted || samePlace && !created.Before(earlier.Time.Time) {
			return true
		}
	}
	return false
}
