package delivery

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	configMapOutput = "outputs: [{configMap: backend-ca, namespaceSelector: $GROUP}]"
	secretOutput    = "outputs: [{secret: backend-ca, namespaceSelector: $GROUP}]"
	bothOutputs     = "outputs: [{configMap: backend-ca, namespaceSelector: $GROUP}, {secret: backend-ca, namespaceSelector: $GROUP}]"

	inEveryFormat = `namespaceSelector: $GROUP, keys: {ca.crt: pem, store.p12: pkcs12, store.jks: jks}, labels: {for: gateways}, annotations: {note: "$(kept) as text"}`
	fullOutputs   = "outputs: [{configMap: backend-ca, " + inEveryFormat + "}, {secret: backend-ca, " + inEveryFormat + "}]"
)

func TestAGatewayGetsOnlyTheBackendsCA(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway, shop := g.newGateway(t), cluster.NewNamespace(t)
	g.apply(t, fullOutputs)
	cluster.AwaitStatus(t, g.name, delivered, `"namespaces":{"current":1,`, `"outputs":{"current":2,"pending":0,"failed":0}`)

	for _, object := range []client.Object{configMapIn(gateway), secretIn(gateway)} {
		for _, key := range []string{"ca.crt", "store.p12", "store.jks"} {
			kubetest.Must(t, holds(t, object, key, g.ca))
		}
		if object.GetLabels()["for"] != "gateways" || object.GetAnnotations()["note"] != "$(kept) as text" {
			t.Errorf("%T has the labels %v and the annotations %v", object, object.GetLabels(), object.GetAnnotations())
		}
	}
	_, err := cluster.Holds(t, gateway)
	kubetest.Refused(t, err, "not found")
	cluster.AwaitCAs(t, shop, firewall)
	kubetest.Refused(t, holds(t, configMapIn(shop), "ca.crt"), "not found")

	files, err := read(t, configMapIn(gateway))
	kubetest.Must(t, err)
	classes := t.TempDir()
	kubetest.Must(t, process.Run("", "javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, process.InRepo("certs", "testdata", "ListTrusted.java")).Err)
	// Programs that were set up for another tool's stores give a password.
	for _, store := range [][2]string{{"store.p12", ""}, {"store.p12", "any"}, {"store.jks", ""}, {"store.jks", "changeit"}} {
		java := process.Run("", "java", "-XX:TieredStopAtLevel=1", "-Djavax.net.ssl.trustStore="+kubetest.WriteFile(t, store[0], files[store[0]]),
			"-Djavax.net.ssl.trustStorePassword="+store[1], "-cp", classes, "ListTrusted")
		if kubetest.Must(t, java.Err); java.Stdout != fmt.Sprintf("%x\n", sha256.Sum256(g.ca.DER)) {
			t.Errorf("with %q the JVM trusts %q", store, java.Stdout)
		}
	}
}

func TestOutputsAreRepaired(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway := g.newGateway(t)
	g.apply(t, fullOutputs)
	for _, object := range []client.Object{configMapIn(gateway), secretIn(gateway)} {
		awaitCAs(t, object, g.ca)
		patch(t, object, `{data: {ca.crt: null}, immutable: true}`)
		awaitCAs(t, object, g.ca)
		kubetest.Must(t, cluster.Delete(t.Context(), object))
		awaitCAs(t, object, g.ca)
		patch(t, object, `{metadata: {labels: {for: null, theirs: stays}}, data: {ca.crt: AAAA, theirs: AAAA}}`)
		awaitCAs(t, object, g.ca)
		awaitKeys(t, object, "ca.crt", "store.jks", "store.p12", "theirs")
		if labels := object.GetLabels(); labels["for"] != "gateways" || labels["theirs"] != "stays" {
			t.Errorf("%T has the labels %v", object, labels)
		}
	}
	g.expel(t, gateway)
	awaitKeys(t, configMapIn(gateway), "theirs")
	awaitKeys(t, secretIn(gateway), "theirs")
}

// mayStartSigning asks the guard of a Signer's switch about the group's CA.
func (g *group) mayStartSigning(t *testing.T) error {
	deliveries, err := store.Deliveries(t.Context(), cluster, kubetest.Release, g.name)
	kubetest.Must(t, err)
	parsed, err := certs.Read("the CA", g.ca.CertPEM)
	kubetest.Must(t, err)
	if findings := signing.CheckChainSwitch(nil, parsed, deliveries); findings.Refused() {
		return errors.New(findings.String())
	}
	return nil
}

func TestSomeoneElsesObjectIsLeftAloneUntilItIsHandedOver(t *testing.T) {
	t.Parallel()
	g, theirCA := newGroup(), testca.New("theirs")
	taken, free := g.newGateway(t), g.newGateway(t)
	configMap, secret := configMapIn(taken), secretIn(taken)
	configMap.Data, secret.Data = map[string]string{"ca.crt": string(theirCA.CertPEM), "other": "stays"}, map[string][]byte{"ca.crt": theirCA.CertPEM, "other": nil}
	const owner = `{metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Bundle, name: earlier, uid: "1", controller: true}]}}`
	for _, object := range []client.Object{configMap, secret} {
		kubetest.Must(t, cluster.Create(t.Context(), object))
		patch(t, object, owner)
	}
	patch(t, secret, `{metadata: {annotations: {trustloom.dev/hand-over: another-bundle}}}`)
	g.apply(t, bothOutputs)
	cluster.AwaitStatus(t, g.name, `"outputs":{"current":2,"pending":0,"failed":2}`, reason.Blocked,
		`"name":"`+taken+`","output":"ConfigMap/backend-ca"`, `"output":"Secret/backend-ca"`, v1alpha1.AnnotationHandOver+"="+g.name)
	awaitCAs(t, configMapIn(free), g.ca)
	kubetest.Refused(t, g.mayStartSigning(t), "namespaces behind: 1")
	for _, scope := range []string{"--namespace=" + taken, "--namespace="} {
		status := cluster.Try("", cluster.Binary, "status", scope, "--output=json")
		kubetest.Must(t, kubetest.Contains(status.Stdout+status.Stderr, reason.OutputsBehind, "trustbundle "+g.name))
	}

	for _, object := range []client.Object{configMap, secret} {
		kubetest.Must(t, holds(t, object, "ca.crt", theirCA))
		uid := object.GetUID()
		patch(t, object, `{metadata: {annotations: {trustloom.dev/hand-over: %s}}}`, g.name)
		awaitCAs(t, object, g.ca)
		awaitKeys(t, object, "ca.crt", "other")
		if object.GetUID() != uid || len(object.GetOwnerReferences()) > 0 {
			t.Errorf("%T was replaced, or would still go with its former owner: %v", object, object.GetOwnerReferences())
		}
		// The former owner was stopped too late, and has written it once more.
		patch(t, object, owner)
		kubetest.Eventually(t, func() error {
			if _, err := read(t, object); err != nil || len(object.GetOwnerReferences()) == 0 {
				return err
			}
			return errors.New("it would go with its former owner")
		})
	}
	cluster.AwaitStatus(t, g.name, delivered)
	kubetest.Must(t, g.mayStartSigning(t))

	g.expel(t, taken)
	for _, object := range []client.Object{configMap, secret} {
		awaitHandedBack(t, object)
		awaitKeys(t, object, "ca.crt", "other")
	}
}

func TestTwoBundlesCannotClaimOneObject(t *testing.T) {
	t.Parallel()
	first, second := newGroup(), newGroup()
	shared, other := first.newGateway(t), second.newGateway(t)
	first.apply(t, configMapOutput)
	awaitCAs(t, configMapIn(shared), first.ca)
	kubetest.Refused(t, second.try(t, strings.Replace(configMapOutput, "$GROUP", "{matchLabels: {"+first.name+": member}}", 1)), "TrustBundle "+first.name+" writes ConfigMap backend-ca")
	kubetest.Refused(t, second.try(t, strings.Replace(configMapOutput, "$GROUP", "{}", 1)), "writes ConfigMap backend-ca in the same namespaces")

	// Admission cannot know that two different selectors will meet.
	second.admit(t, shared)
	second.apply(t, configMapOutput)
	awaitCAs(t, configMapIn(other), second.ca)
	cluster.AwaitStatus(t, second.name, `"outputs":{"current":1,"pending":0,"failed":1}`, "it is an output of TrustBundle "+first.name)
	held := configMapIn(shared)
	kubetest.Must(t, holds(t, held, "ca.crt", first.ca))

	uid := held.UID
	first.expel(t, shared)
	if awaitCAs(t, held, second.ca); held.UID != uid {
		t.Error("the object was gone between the two bundles")
	}
}

func TestAnOutputGoesUnlessAPodNamesIt(t *testing.T) {
	t.Parallel()
	g := newGroup()
	idle, busy, last := g.newGateway(t), g.newGateway(t), g.newGateway(t)
	g.apply(t, bothOutputs)
	cluster.AwaitStatus(t, g.name, `"outputs":{"current":6,`)
	pod := mount(t, busy, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: outputName}})

	g.expel(t, idle)
	g.expel(t, busy)
	for _, object := range []client.Object{configMapIn(idle), secretIn(idle), configMapIn(busy)} {
		awaitGone(t, object)
	}
	cluster.AwaitEvent(t, idle, outputName, reason.OutputRemoved, g.name)
	cluster.AwaitEvent(t, busy, outputName, reason.OutputInUse, pod.Name)
	cluster.AwaitStatus(t, g.name, reason.ResolvedWithWarnings, "no longer updated: 1, such as Secret "+busy+"/backend-ca, for Pod "+pod.Name)
	kubetest.Must(t, holds(t, secretIn(busy), "ca.crt", g.ca))
	kubetest.Must(t, cluster.Delete(t.Context(), pod))
	awaitGone(t, secretIn(busy))
	cluster.AwaitStatus(t, g.name, `"reason":"Resolved"`)

	g.apply(t, secretOutput)
	awaitGone(t, configMapIn(last))
	kubetest.Must(t, holds(t, secretIn(last), "ca.crt", g.ca))
	g.apply(t)
	awaitGone(t, secretIn(last))
}

func TestACopyOfAnOutputIsLeftAlone(t *testing.T) {
	t.Parallel()
	g := newGroup()
	original, copied := configMapIn(g.newGateway(t)), configMapIn(cluster.NewNamespace(t, "inject=false"))
	g.apply(t, configMapOutput)
	cluster.AwaitStatus(t, g.name, delivered, `"outputs":{"current":1,`)
	awaitCAs(t, original, g.ca)
	copied.Labels, copied.Annotations, copied.Data = original.Labels, original.Annotations, original.Data
	kubetest.Must(t, cluster.Create(t.Context(), copied))
	awaitVisit(t, copied.Namespace)
	kubetest.Must(t, holds(t, copied, "ca.crt", g.ca))

	preview := cluster.Try("", cluster.Binary, "cleanup", "--dry-run")
	kubetest.Must(t, kubetest.Contains(preview.Stdout, "would remove ConfigMap "+original.Namespace+"/backend-ca"))
	if strings.Contains(preview.Stdout, copied.Namespace) {
		t.Errorf("cleanup would touch the copy:\n%s", preview.Stdout)
	}
}

func TestTheGuardsWaitForPodsThatMountAnOutput(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway := g.newGateway(t)
	g.apply(t, secretOutput)
	cluster.AwaitStatus(t, g.name, delivered, `"outputs":{"current":1,`)
	for range 2 {
		mount(t, gateway, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: outputName}})
	}
	kubetest.Must(t, cluster.Create(t.Context(), kubetest.NewPod(gateway)))
	// A repair brings no new CA, whatever the object says of itself.
	patch(t, secretIn(gateway), `{metadata: {annotations: {trustloom.dev/revision: forged}}, data: null}`)
	awaitCAs(t, secretIn(gateway), g.ca)
	awaitStatus := func(pods int32) {
		t.Helper()
		if got := cluster.AwaitStatus(t, g.name, delivered).Status.PendingPods; got != pods {
			t.Errorf("%d pods are pending, want %d", got, pods)
		}
	}
	g.apply(t, "sources: [{inline: $CA}, {inline: $CA}]", secretOutput)
	awaitStatus(0)

	g.rotate(t, secretOutput)
	awaitStatus(2)
	kubetest.Refused(t, g.mayStartSigning(t), "has not yet delivered")
}

func TestAFormerKeyIsKeptCurrentWhileAPodMayNameIt(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway := g.newGateway(t)
	g.apply(t, fullOutputs)
	object := configMapIn(gateway)
	awaitCAs(t, object, g.ca)
	pod := mount(t, gateway, outputVolume)

	g.rotate(t, bothOutputs)
	awaitCAs(t, object, g.ca)
	kubetest.Must(t, holds(t, object, "store.jks", g.ca))
	awaitKeys(t, secretIn(gateway), "ca.crt")
	if object.Labels["for"]+object.Annotations["note"] != "" {
		t.Errorf("what the output no longer asks for has stayed: %v, %v", object.Labels, object.Annotations)
	}
	kubetest.Must(t, cluster.Delete(t.Context(), pod))
	awaitKeys(t, object, "ca.crt")
}

func TestABadSourceOrADeletedBundleRemovesNothing(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway := g.newGateway(t)
	g.apply(t, configMapOutput)
	awaitCAs(t, configMapIn(gateway), g.ca)

	const missing = "sources: [{configMap: {name: missing}}]"
	g.apply(t, missing, configMapOutput)
	cluster.AwaitStatus(t, g.name, reason.SourceMissing)
	// The last good CAs are still delivered.
	awaitCAs(t, configMapIn(g.newGateway(t)), g.ca)

	g.apply(t, missing)
	cluster.AwaitStatus(t, g.name, reason.SourceMissing)
	awaitVisit(t, gateway)
	kubetest.Must(t, holds(t, configMapIn(gateway), "ca.crt", g.ca))

	g.apply(t, configMapOutput)
	cluster.AwaitStatus(t, g.name, delivered)
	cluster.ForceDeleteBundle(t, g.name)
	awaitVisit(t, gateway)
	kubetest.Must(t, holds(t, configMapIn(gateway), "ca.crt", g.ca))

	successor := newGroup()
	successor.admit(t, gateway)
	successor.apply(t, configMapOutput)
	awaitCAs(t, configMapIn(gateway), successor.ca)
}

func TestANameThatIsNotAllowedSaysWhichValueToSet(t *testing.T) {
	t.Parallel()
	g := newGroup()
	gateway := g.newGateway(t)
	g.apply(t, "outputs: [{configMap: other, namespaceSelector: $GROUP}, {secret: other, namespaceSelector: $GROUP}, {secret: backend-ca, namespaceSelector: $GROUP}]")
	cluster.AwaitStatus(t, g.name, `"outputs":{"current":1,"pending":0,"failed":2}`, "add it to the chart's outputConfigMaps", "add it to the chart's outputSecrets")
	cluster.AwaitEvent(t, metav1.NamespaceDefault, g.name, "trustloom may not write Secret other")
	kubetest.Must(t, holds(t, secretIn(gateway), "ca.crt", g.ca))
}

func TestABundleNeverWritesItsOwnSource(t *testing.T) {
	t.Parallel()
	g := newGroup()
	source := secretIn(pki)
	source.Annotations, source.Data = map[string]string{v1alpha1.AnnotationHandOver: g.name}, map[string][]byte{"ca.crt": g.ca.CertPEM}
	kubetest.Must(t, cluster.Create(t.Context(), source))
	g.admit(t, pki)
	gateway := g.newGateway(t)
	g.apply(t, "sources: [{secret: {namespace: pki, name: backend-ca, key: ca.crt}}, {inline: "+fmt.Sprintf("%q", firewall.CertPEM)+"}]", secretOutput)
	awaitCAs(t, secretIn(gateway), g.ca, firewall)
	cluster.AwaitStatus(t, g.name, `"outputs":{"current":1,"pending":0,"failed":1}`, "it is a source of this bundle")
	kubetest.Must(t, holds(t, source, "ca.crt", g.ca))
}

// The tests from here on restart the controller, so they run before the parallel ones.

func TestTheSameCAsGiveTheSameBytesAndNoWrite(t *testing.T) {
	g, other := newGroup(), testca.New("other")
	early := g.newGateway(t)
	g.apply(t, fmt.Sprintf("sources: [{inline: $CA}, {inline: %q}]", other.CertPEM), fullOutputs)
	first := configMapIn(early)
	awaitCAs(t, first, g.ca, other)
	version := first.ResourceVersion

	controller := cluster.Roles["controller"]
	kubetest.Must(t, controller.Stop())
	g.apply(t, fmt.Sprintf("sources: [{inline: %q}, {inline: $CA}, {inline: $CA}]", other.CertPEM), fullOutputs)
	kubetest.Must(t, controller.Start())
	second := secretIn(g.newGateway(t))
	awaitCAs(t, second, g.ca, other)
	cluster.AwaitStatus(t, g.name, `"outputs":{"current":4,`)
	// This repair comes after the visit to the ConfigMap beside it.
	kubetest.Must(t, cluster.Delete(t.Context(), secretIn(early)))
	awaitCAs(t, secretIn(early), g.ca, other)

	files, err := read(t, first)
	if kubetest.Must(t, err); first.ResourceVersion != version {
		t.Error("the ConfigMap was written again")
	}
	for key, file := range second.Data {
		if !bytes.Equal(file, files[key]) {
			t.Errorf("%s differs", key)
		}
	}
}

func TestWithOtherValues(t *testing.T) {
	g := newGroup()
	waiting, damaged := g.newGateway(t), g.newGateway(t)
	g.apply(t, configMapOutput)
	cluster.AwaitStatus(t, g.name, delivered, `"outputs":{"current":2,`)
	kubetest.Must(t, install("--set=controller.writeBudget=1,outputConfigMaps={*}"))
	t.Cleanup(func() { kubetest.Must(t, install()) })

	t.Run("a star allows any ConfigMap's name, and nobody else's ConfigMap", func(t *testing.T) {
		free := newGroup()
		named := configMapIn(free.newGateway(t))
		named.Name = "any-name"
		free.apply(t, "outputs: [{configMap: any-name, namespaceSelector: $GROUP}]")
		awaitCAs(t, named, free.ca)
		free.apply(t)
		awaitGone(t, named)

		cluster.Kubectl(t, "create", "configmap", "theirs", "--namespace", waiting)
		theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: waiting, Name: "theirs", Labels: map[string]string{v1alpha1.LabelOutputOf: g.name}}}
		controller := controllerClient(t)
		kubetest.Refused(t, controller.Update(t.Context(), theirs), notItsOwn)
		kubetest.Refused(t, controller.Delete(t.Context(), theirs), notItsOwn)
		theirs.Name = "kube-root-ca.crt"
		kubetest.Refused(t, controller.Create(t.Context(), theirs), notItsOwn)
	})
	t.Run("a rollout waits for the write budget, and a repair does not", func(t *testing.T) {
		old := g.ca
		g.rotate(t, configMapOutput)
		cluster.AwaitStatus(t, g.name, `"reason":"Paced"`, `"outputs":{"current":0,"pending":2,`)
		kubetest.Refused(t, g.mayStartSigning(t), "namespaces behind: 2")
		patch(t, configMapIn(damaged), `{data: null}`)
		awaitCAs(t, configMapIn(damaged), g.ca)
		kubetest.Must(t, holds(t, configMapIn(waiting), "ca.crt", old))

		// Helm must go on waiting, though the namespace now counts as failed.
		g.apply(t, "outputs: [{configMap: backend-ca, namespaceSelector: $GROUP}, {secret: not-allowed, namespaceSelector: $GROUP}]")
		cluster.AwaitStatus(t, g.name, `"namespaces":{"current":0,"pending":0,"failed":2}`, `"type":"Reconciling","status":"True"`)
	})
}
