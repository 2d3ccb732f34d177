package survey

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// readView stands in for readInstall when the user may not read the install. It asks the webhook instead.
func (s *survey) readView(ctx context.Context) error {
	answer, err := s.askWebhook(ctx)
	if err != nil {
		return fmt.Errorf("you need the role edit in namespace %s, or the ClusterRole trustloom-viewer: %w", s.Namespace, err)
	} else if answer == "" {
		return errors.New("trustloom's webhook does not answer, so new pods may get no CAs; it is down, not installed or too old, and an administrator's trustloom status says which")
	}
	if err := json.Unmarshal([]byte(answer), &s.view); err != nil {
		return fmt.Errorf("reading the webhook's answer: %w; use the trustloom of the install's version", err)
	}
	s.scan.Settings, s.controllerReady = s.view.Settings, s.view.ControllerAlive
	s.report.Install = Install{Namespace: s.view.Settings.ReleaseNamespace, Components: []Component{}, Injecting: true}
	if !s.view.ControllerAlive {
		s.problem(reason.ComponentDown, "tell an administrator", "trustloom's controller is not running")
	}
	s.forbidden("trustloom's own pods, outputs, Signers and certificate requests")
	return nil
}

// askWebhook writes a ConfigMap as a dry run, and returns what the webhook has put in it.
func (s *survey) askWebhook(ctx context.Context) (string, error) {
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: s.Namespace, GenerateName: "trustloom-probe-", Labels: map[string]string{install.LabelProbe: trust.AskForView},
	}}
	err := s.client.Create(ctx, probe, client.DryRunAll)
	// A full quota refuses a new ConfigMap, but not a change to the one that every namespace has.
	if apierrors.IsForbidden(err) {
		probe.Name = "kube-root-ca.crt"
		label := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, install.LabelProbe, trust.AskForView)
		if s.client.Patch(ctx, probe, client.RawPatch(types.MergePatchType, label), client.DryRunAll) == nil {
			err = nil
		}
	}
	return probe.Data[trust.ViewKey], err
}

// nodeTrustsFromEvents rebuilds what the nodes report on one namespace's containers, for a user who may not read
// NodeTrusts. Each failed merge has an Event on its pod, so a container without one is taken for merged.
func (s *survey) nodeTrustsFromEvents(ctx context.Context) (map[string]*v1alpha1.NodeTrust, error) {
	byNode := map[string]*v1alpha1.NodeTrust{}
	err := s.scan.EachPod(ctx, func(pod *corev1.Pod) error {
		node := cmp.Or(byNode[pod.Spec.NodeName], &v1alpha1.NodeTrust{})
		node.Name = pod.Spec.NodeName
		node.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionMergesImages, Status: metav1.ConditionTrue}}
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if _, id, _ := strings.Cut(container.ContainerID, "://"); id != "" {
				entry := v1alpha1.NodeContainer{ID: id}
				entry.Reason, entry.Message = failedMerge(container, s.mergeEvents[pod.UID])
				node.Status.Containers = append(node.Status.Containers, entry)
			}
		}
		byNode[node.Name] = node
		return nil
	})
	return byNode, err
}

// failedMerge finds the Event about this run of a container, or about its whole pod.
func failedMerge(container corev1.ContainerStatus, events []*corev1.Event) (code, message string) {
	// A merge ends a moment before the container starts.
	const lead = 5 * time.Second
	for _, event := range events {
		message, isItsOwn := strings.CutPrefix(event.Message, "container "+container.Name+": ")
		isAnothers := !isItsOwn && strings.HasPrefix(message, "container ") && !strings.HasPrefix(message, "container "+container.Name+" ")
		running := container.State.Running
		if !isAnothers && (running == nil || lastSeen(event).Add(lead).After(running.StartedAt.Time)) {
			return event.Reason, kube.Shorten(message, 1000)
		}
	}
	return "", ""
}
