package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/node/containers"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Limits on what the target image makes the agent write, since tenants decide how many containers there are.
const (
	// reportPause is the least time between two passes that containers cause.
	reportPause    = 5 * time.Second
	mostContainers = 1000
	mostExplained  = 20
	// mostPinnedBytes is for the paths of all containers' pinned stores together.
	mostPinnedBytes = 64 << 10
	// mostPodEvents is for one namespace in one pass. The others follow in later passes.
	mostPodEvents = 10
	// rememberedEvents is how many Events the agent knows that it has sent.
	rememberedEvents = 4096

	shortID = 12
)

// Connect connects to the runtime, if the agent serves the target image. That needs no API server.
func (a *Agent) Connect(ctx context.Context) {
	if a.Images != nil {
		a.sentEvents, a.imagesChanged = lru.New(rememberedEvents), kube.NewSignal()
		a.Images.Start(ctx, a.imagesChanged.Send)
	}
}

// TakeOver waits for the earlier agent to end. This one is ready meanwhile, since the DaemonSet ends that one only then.
func (a *Agent) TakeOver(ctx context.Context) error {
	if a.Images == nil {
		return nil
	}
	a.ready.Store(true)
	defer a.ready.Store(false)
	return a.Images.TakeOver(ctx)
}

func (a *Agent) followImages(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		select {
		case <-ctx.Done():
		case <-a.imagesChanged:
			a.cluster.notify()
		}
	}, reportPause)
}

// describeImages adds the target image to a status. report is nil if the agent does not serve it.
func describeImages(status *v1alpha1.NodeTrustStatus, report *containers.Report, earlier *v1alpha1.NodeTrust) {
	if report == nil {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionMergesImages)
		return
	}
	status.Containers = listContainers(report.Containers)
	if len(report.Unable) > 0 {
		problem := report.Unable[0]
		kube.SetCondition(&status.Conditions, 0, v1alpha1.ConditionMergesImages, metav1.ConditionFalse, problem.Reason, problem.String())
		return
	}
	kube.SetCondition(&status.Conditions, 0, v1alpha1.ConditionMergesImages, metav1.ConditionTrue, reason.Connected, "")
	// That a container has gone is not worth a write.
	isNews := func(c v1alpha1.NodeContainer) bool {
		return !slices.ContainsFunc(earlier.Status.Containers, func(known v1alpha1.NodeContainer) bool {
			return known.ID == c.ID && reflect.DeepEqual(known, c)
		})
	}
	if earlier != nil && !slices.ContainsFunc(status.Containers, isNews) {
		status.Containers = earlier.Status.Containers
	}
}

// listable starts with the namespaces that have the fewest containers, so that one with very many crowds out only its own.
func listable(all []containers.Container) []containers.Container {
	counts := map[string]int{}
	for _, c := range all {
		counts[c.Pod.Namespace]++
	}
	all = slices.SortedFunc(slices.Values(all), func(a, b containers.Container) int {
		return cmp.Or(counts[a.Pod.Namespace]-counts[b.Pod.Namespace], cmp.Compare(a.ID, b.ID))
	})
	return all[:min(len(all), mostContainers)]
}

func listContainers(all []containers.Container) (listed []v1alpha1.NodeContainer) {
	explained, pinnedBytes := 0, 0
	for _, c := range listable(all) {
		entry := v1alpha1.NodeContainer{ID: c.ID[:min(len(c.ID), shortID)], AgentAway: c.AgentWasAway()}
		if c.Inventory != nil {
			entry.Inventory = c.Inventory.Object.Name
		}
		if len(c.Findings) > 0 {
			entry.Reason = c.Findings[0].Reason
			if entry.Reason != reason.MergePending && explained < mostExplained {
				entry.Message = kube.Shorten(c.Findings[0].String(), longestMessage/2)
				explained++
			}
		}
		for _, store := range c.Pinned {
			if pinnedBytes += len(store); pinnedBytes <= mostPinnedBytes {
				entry.Pinned = append(entry.Pinned, strings.ToValidUTF8(store, "?"))
			}
		}
		listed = append(listed, entry)
	}
	return listed
}

// warnPods records an Event on its pod for each finding of a container, and repeats it while it still matters.
func (a *Agent) warnPods(ctx context.Context, report *containers.Report) {
	sent := map[string]int{}
	for _, c := range report.Containers {
		for _, finding := range c.Findings {
			// The controller warns of NeverMerged, since only the pod's spec says whether the container was skipped.
			if finding.Reason == reason.MergePending || finding.Reason == reason.NeverMerged || sent[c.Pod.Namespace] == mostPodEvents {
				continue
			}
			// The name comes from the container's ID and the reason, so an agent that was restarted creates no duplicate.
			key := fmt.Sprintf("trustloom-%.16x", sha256.Sum256([]byte(c.ID+finding.Reason)))
			name := key
			if sentAt, known := a.sentEvents.Get(key); known {
				if time.Since(sentAt.(time.Time)) < kube.RepeatEventAfter || wasRestarted(c, report.Containers) || !hasRunningPod(c, report.Containers) {
					continue
				}
				name = fmt.Sprint(key, ".", time.Now().Unix())
			} else if time.Since(c.SeenAt) > kube.RepeatEventAfter && wasRestarted(c, report.Containers) {
				// An earlier agent has told of that run, and a tenant's status would take a new Event for one of the current run.
				continue
			}
			sent[c.Pod.Namespace]++
			event := a.newEvent(c.Pod, corev1.EventTypeWarning, finding.Reason, "container "+c.Name+": "+finding.String())
			event.Namespace, event.Name = c.Pod.Namespace, name
			if err := a.cluster.live.Create(ctx, event); err == nil || apierrors.IsAlreadyExists(err) {
				a.sentEvents.Add(key, time.Now())
			} else {
				log.Log.Error(err, "recording an Event")
			}
		}
	}
}

func wasRestarted(c containers.Container, all []containers.Container) bool {
	return slices.ContainsFunc(all, func(other containers.Container) bool {
		return other.Pod.UID == c.Pod.UID && other.Name == c.Name && other.SeenAt.After(c.SeenAt)
	})
}

func hasRunningPod(c containers.Container, all []containers.Container) bool {
	return slices.ContainsFunc(all, func(other containers.Container) bool { return other.Pod.UID == c.Pod.UID && !other.Ended })
}
