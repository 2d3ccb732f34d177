package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const (
	nodesAtOnce = 50
	nodeTimeout = 3 * time.Minute
	nodeIsGone  = "it has left the cluster, so nothing was run there"
)

func component(name string) client.MatchingLabels {
	return client.MatchingLabels{"app.kubernetes.io/name": "trustloom", "app.kubernetes.io/component": name}
}

// cleanNodes runs the pod that the chart left a template for on each node that has a NodeTrust.
// A NodeTrust goes only once its node is clean, so that a second run knows where to go.
func (cl *cleaner) cleanNodes(ctx context.Context) error {
	var reports v1alpha1.NodeTrustList
	if err := cl.client.List(ctx, &reports); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	var templates corev1.PodTemplateList
	if err := cl.client.List(ctx, &templates, component("node-cleanup")); err != nil {
		return err
	}
	for _, template := range templates.Items {
		if first := templates.Items[0].Namespace; template.Namespace != first {
			return fmt.Errorf("namespaces %s and %s both have a PodTemplate for cleaning nodes; delete the one that is not from the last install", first, template.Namespace)
		}
	}

	keptBefore := cl.kept
	for batch := range slices.Chunk(reports.Items, nodesAtOnce) {
		notes, failures := make([]string, len(batch)), make([]error, len(batch))
		var running sync.WaitGroup
		for i := range batch {
			running.Go(func() { notes[i], failures[i] = cl.cleanNode(ctx, &batch[i], templates.Items) })
		}
		running.Wait()
		for i, report := range batch {
			report.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("NodeTrust"))
			if failures[i] != nil {
				cl.keep(&report, "its node may still have trustloom's files: "+failures[i].Error())
				continue
			}
			if notes[i] == nodeIsGone {
				cli.Linef(cl.out, "skipped Node %s: %s", report.Name, nodeIsGone)
			} else {
				cl.report("cleaned", "would clean", strings.TrimSuffix("Node "+report.Name+": "+notes[i], ": "))
			}
			if err := cl.remove(ctx, &report); err != nil {
				return err
			}
		}
	}
	for _, template := range templates.Items {
		template.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodTemplate"))
		if cl.kept > keptBefore {
			cl.keep(&template, "some nodes are not clean yet")
		} else if err := cl.remove(ctx, &template); err != nil {
			return err
		}
	}
	return nil
}

// cleanNode returns what the pod had to say, such as a restart that is needed.
func (cl *cleaner) cleanNode(ctx context.Context, report *v1alpha1.NodeTrust, templates []corev1.PodTemplate) (string, error) {
	node, err := kube.Find[corev1.Node](ctx, cl.client, "", report.Name)
	if err != nil {
		return "", err
	} else if node == nil {
		return nodeIsGone, nil
	}
	i := slices.IndexFunc(templates, func(template corev1.PodTemplate) bool {
		os := template.Template.Spec.OS
		return os != nil && string(os.Name) == report.Status.OperatingSystem
	})
	if i < 0 {
		return "", errors.New("the chart's PodTemplate trustloom-node-cleanup is gone; install with the node agent again, uninstall, and keep the namespace until cleanup has run")
	}
	if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	}) {
		return "", errors.New("its kubelet does not answer")
	}
	if cl.dryRun {
		return "", nil
	}
	pod := &corev1.Pod{ObjectMeta: *templates[i].Template.ObjectMeta.DeepCopy(), Spec: *templates[i].Template.Spec.DeepCopy()}
	pod.Namespace, pod.GenerateName, pod.Spec.NodeName = templates[i].Namespace, templates[i].Name+"-", node.Name
	return cl.runOnNode(ctx, pod)
}

func (cl *cleaner) runOnNode(ctx context.Context, pod *corev1.Pod) (string, error) {
	await := func(done wait.ConditionWithContextFunc) error {
		return wait.PollUntilContextTimeout(ctx, time.Second, nodeTimeout, true, done)
	}
	here := client.MatchingFields{"spec.nodeName": pod.Spec.NodeName}
	// An interrupted run may have left its pod.
	if err := cl.client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(pod.Namespace), component("node-cleanup"), here); err != nil {
		return "", err
	}
	for _, writer := range []string{"node-agent", "node-cleanup"} {
		if err := await(func(ctx context.Context) (bool, error) {
			var pods corev1.PodList
			err := cl.client.List(ctx, &pods, client.InNamespace(pod.Namespace), component(writer), here)
			return len(pods.Items) == 0, err
		}); err != nil {
			return "", fmt.Errorf("waiting for the %s pod there to end: %w", writer, err)
		}
	}

	if err := cl.client.Create(ctx, pod); err != nil {
		return "", err
	}
	err := await(func(ctx context.Context) (bool, error) {
		err := cl.client.Get(ctx, client.ObjectKeyFromObject(pod), pod)
		return kube.HasFinished(pod), err
	})
	if err != nil {
		err = fmt.Errorf("its cleanup pod did not finish (%w): %s", err, lastWords(pod))
	} else if pod.Status.Phase == corev1.PodFailed {
		err = fmt.Errorf("its cleanup pod failed: %s", lastWords(pod))
	}
	return lastWords(pod), errors.Join(err, client.IgnoreNotFound(cl.client.Delete(ctx, pod)))
}

func lastWords(pod *corev1.Pod) string {
	words := pod.Status.Message
	for _, container := range pod.Status.ContainerStatuses {
		if state := container.State; state.Terminated != nil {
			words += " " + state.Terminated.Message
		} else if state.Waiting != nil {
			words += " " + state.Waiting.Reason + " " + state.Waiting.Message
		}
	}
	return strings.Join(strings.Fields(words), " ")
}
