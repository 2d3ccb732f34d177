package delivery

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
)

var outputVolume = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: outputName}}}

// applyWorkload applies a workload called reader, whose template mounts the output. No controller makes its pods.
func applyWorkload(t *testing.T, namespace, kind string) {
	t.Helper()
	template := func(restartPolicy string) string {
		return "template: {metadata: {labels: {app: reader}}, spec: {restartPolicy: " + restartPolicy +
			", containers: [{name: app, image: app}], volumes: [{name: ca, configMap: {name: " + outputName + "}}]}}"
	}
	version, body := "apps/v1", "spec: {selector: {matchLabels: {app: reader}}, "+template("Always")+"}"
	switch kind {
	case "PodTemplate":
		version, body = "v1", template("Always")
	case "ReplicationController":
		version, body = "v1", "spec: {"+template("Always")+"}"
	case "Job":
		version, body = "batch/v1", "spec: {"+template("Never")+"}"
	case "CronJob":
		version, body = "batch/v1", "spec: {schedule: '@daily', jobTemplate: {spec: {"+template("Never")+"}}}"
	}
	cluster.ApplyYAML(t, fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: reader}\n%s", version, kind, body), "--namespace", namespace)
}

// awaitHandedBack waits until an object has none of trustloom's labels and annotations.
func awaitHandedBack(t *testing.T, object client.Object) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		_, err := read(t, object)
		if marks := fmt.Sprint(object.GetLabels(), object.GetAnnotations()); err == nil && strings.Contains(marks, "trustloom.dev/") {
			return fmt.Errorf("%T in %s still has %s", object, object.GetNamespace(), marks)
		}
		return err
	})
}

func TestAnObjectThatWasHandedOverIsHandedBack(t *testing.T) {
	t.Parallel()
	g := newGroup()
	named, unannotated, earlier := configMapIn(g.newGateway(t)), secretIn(g.newGateway(t)), configMapIn(g.newGateway(t))
	objects := []client.Object{named, unannotated, earlier}
	for _, object := range objects {
		object.SetAnnotations(map[string]string{v1alpha1.AnnotationHandOver: g.name})
		kubetest.Must(t, cluster.Create(t.Context(), object))
	}
	applyWorkload(t, named.Namespace, "CronJob")
	g.apply(t, bothOutputs)
	for _, object := range objects {
		awaitCAs(t, object, g.ca)
	}
	patch(t, unannotated, `{metadata: {annotations: {trustloom.dev/hand-over: null}}}`)
	// Release 0.2 kept no record of a hand-over besides the user's own annotation.
	patch(t, earlier, `{metadata: {annotations: {trustloom.dev/written: '{"object":"%s/%s","keys":{"ca.crt":"pem"}}'}}}`, earlier.GetNamespace(), outputName)
	preview := cluster.Try("", cluster.Binary, "cleanup", "--dry-run").Stdout

	g.apply(t)
	for _, object := range objects {
		uid := object.GetUID()
		awaitHandedBack(t, object)
		if kubetest.Must(t, holds(t, object, "ca.crt", g.ca)); object.GetUID() != uid {
			t.Errorf("%T in %s was replaced", object, object.GetNamespace())
		}
		cluster.AwaitEvent(t, object.GetNamespace(), outputName, reason.OutputHandedBack, g.name)
	}
	kubetest.Must(t, kubetest.Contains(preview, "would hand back ConfigMap "+named.Namespace, "would hand back Secret "+unannotated.Namespace))
	// What the bundle made itself still goes.
	awaitGone(t, secretIn(named.Namespace))
}

func TestAnOutputStaysWhileATemplateNamesIt(t *testing.T) {
	t.Parallel()
	g, namespaces := newGroup(), map[string]string{}
	for _, kind := range []string{"CronJob", "DaemonSet", "Deployment", "Job", "PodTemplate", "ReplicaSet", "ReplicationController", "StatefulSet"} {
		namespaces[kind] = g.newGateway(t)
		applyWorkload(t, namespaces[kind], kind)
	}
	g.apply(t, configMapOutput)
	cluster.AwaitStatus(t, g.name, `"outputs":{"current":8,`)

	g.apply(t)
	for kind, namespace := range namespaces {
		cluster.AwaitEvent(t, namespace, outputName, reason.OutputInUse, kind+" reader")
		kubetest.Must(t, holds(t, configMapIn(namespace), "ca.crt", g.ca))
	}
	cluster.AwaitStatus(t, g.name, "no longer updated: 8")

	const at = `"2026-01-01T00:00:00Z"`
	cluster.Kubectl(t, "patch", "job/reader", "--namespace", namespaces["Job"], "--subresource=status", "--type=merge", "--patch",
		`{"status":{"startTime":`+at+`,"conditions":[{"type":"FailureTarget","status":"True"},{"type":"Failed","status":"True"}]}}`)
	cluster.Kubectl(t, "delete", "cronjob/reader", "--namespace", namespaces["CronJob"])
	awaitGone(t, configMapIn(namespaces["Job"]))
	awaitGone(t, configMapIn(namespaces["CronJob"]))
}

func TestAFormerKeyStaysWhileATemplateNamesItsObject(t *testing.T) {
	t.Parallel()
	g := newGroup()
	object := configMapIn(g.newGateway(t))
	applyWorkload(t, object.Namespace, "CronJob")
	g.apply(t, fullOutputs)
	awaitCAs(t, object, g.ca)

	g.rotate(t, configMapOutput)
	awaitCAs(t, object, g.ca)
	kubetest.Must(t, holds(t, object, "store.jks", g.ca))
	cluster.Kubectl(t, "delete", "cronjob/reader", "--namespace", object.Namespace)
	awaitKeys(t, object, "ca.crt")
}

func TestAPodThatFinishesIsNotPendingAndHoldsNoOutput(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway := g.newGateway(t)
	g.apply(t, configMapOutput)
	awaitCAs(t, configMapIn(gateway), g.ca)
	first, second := mount(t, gateway, outputVolume), mount(t, gateway, outputVolume)
	g.rotate(t, configMapOutput)
	awaitPendingPods(t, g, 2)
	finish(t, first, corev1.PodFailed)
	awaitPendingPods(t, g, 1)

	g.expel(t, gateway)
	cluster.AwaitEvent(t, gateway, outputName, reason.OutputInUse, second.Name)
	finish(t, second, corev1.PodSucceeded)
	awaitGone(t, configMapIn(gateway))
}
