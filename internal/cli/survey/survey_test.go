package survey

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const signerName = "example.com/shop"

// cluster has one of everything that status reads.
type cluster struct {
	webhook, controller *appsv1.Deployment
	bundle              *v1alpha1.TrustBundle
	configMap           *corev1.ConfigMap
	pod                 *corev1.Pod
	signer              *v1alpha1.Signer
	request             *certificatesv1.CertificateSigningRequest
	node                *v1alpha1.NodeTrust
	settings            policy.Settings
	// others are further objects. The two registrations come first.
	others []client.Object
	// onListNodes is called before the API server lists NodeTrusts, and can refuse that.
	onListNodes func(client.Client) error
	// probe is what the API server does with the dry-run ConfigMap.
	probe                func(client.Object) error
	mayNotListDaemonSets bool
	// namespace limits the survey.
	namespace string
	// labels are those of the namespace shop.
	labels map[string]string
}

func ago(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }

func deployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: name, Labels: map[string]string{"app.kubernetes.io/name": "trustloom"}},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}},
		Status:     appsv1.DeploymentStatus{ReadyReplicas: 2},
	}
}

func heldLease() *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: install.Lease},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro())},
	}
}

// injectedPod has run for an hour with what admission gave it.
func injectedPod(t *testing.T, settings policy.Settings) (pod *corev1.Pod) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	object := []byte(`{"metadata": {"namespace": "shop", "name": "web"}, "spec": {"containers": [{"name": "app"}]}}`)
	mutation, err := inject.MutatePod(object, inject.Facts{Settings: settings})
	must(err)
	patch, err := jsonpatch.DecodePatch(mutation.Patch)
	must(err)
	object, err = patch.Apply(object)
	must(err)
	must(json.Unmarshal(object, &pod))
	pod.CreationTimestamp = ago(time.Hour)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp}}}}
	return pod
}

func healthyCluster(t *testing.T) *cluster {
	c := &cluster{
		webhook: deployment(install.Service), controller: deployment(install.Controller), pod: injectedPod(t, policy.DefaultSettings()),
		node: &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: "node1"}}, settings: policy.DefaultSettings(),
		onListNodes: func(client.Client) error { return nil },
		others: []client.Object{
			&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: install.Registration}},
			&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: install.Registration}},
		},
		bundle: &v1alpha1.TrustBundle{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DefaultBundle}, Status: v1alpha1.TrustBundleStatus{
			Revision: "r1", Nodes: &v1alpha1.Progress{Current: 1},
			Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}, {Type: "Delivered", Status: metav1.ConditionTrue}},
		}},
		configMap: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: v1alpha1.ConfigMapName, CreationTimestamp: ago(2 * time.Hour),
			Annotations: map[string]string{install.AnnotationSources: "default=r1"},
		}},
		signer: &v1alpha1.Signer{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: v1alpha1.SignerSpec{SignerName: signerName}, Status: v1alpha1.SignerStatus{
			Conditions: []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}, {Type: "Trusted", Status: metav1.ConditionTrue}},
		}},
		request: &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{Name: "young", CreationTimestamp: ago(0)}, Spec: certificatesv1.CertificateSigningRequestSpec{SignerName: signerName},
		},
		probe: func(object client.Object) error {
			object.GetLabels()[install.LabelProbe] = install.ProbeAnswered
			return nil
		},
	}
	store.Stamp(c.configMap, install.ByController, "r1")
	return c
}

func (c *cluster) changeCAs(when metav1.Time) {
	c.configMap.Annotations[install.AnnotationChanged] = when.Format(time.RFC3339)
}

// useImage gives the pod these targets, and has its node report its container with this reason.
func (c *cluster) useImage(t *testing.T, code string, targets ...string) {
	c.settings.MergeImages, c.settings.Targets = true, targets
	c.pod = injectedPod(t, c.settings)
	c.pod.Spec.NodeName = c.node.Name
	c.pod.Status.ContainerStatuses[0].Name, c.pod.Status.ContainerStatuses[0].ContainerID = "app", "containerd://0123456789abcdef"
	c.node.Status.Containers = []v1alpha1.NodeContainer{{ID: "0123456789ab", Reason: code}}
}

// refuseKubelet adds the Event of a refusal, and the Node unless its age is zero.
func (c *cluster) refuseKubelet(refusalAge, nodeAge time.Duration) {
	c.others = append(c.others, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "refusal"}, InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: "node1", FieldPath: certificatesv1.KubeletServingSignerName},
		Action: kube.RefusalAction, Message: kube.RefusalPrefix + "no policy", EventTime: metav1.NewMicroTime(ago(refusalAge).Time),
	})
	if nodeAge > 0 {
		c.others = append(c.others, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node1", CreationTimestamp: ago(nodeAge)}})
	}
}

func (c *cluster) approveKubelet(age time.Duration) {
	c.request.CreationTimestamp, c.request.Spec.Username = ago(age), "system:node:node1"
	c.request.Spec.SignerName = certificatesv1.KubeletServingSignerName
	c.request.Status = certificatesv1.CertificateSigningRequestStatus{
		Certificate: []byte("issued"), Conditions: []certificatesv1.CertificateSigningRequestCondition{{Type: certificatesv1.CertificateApproved}},
	}
}

func (c *cluster) setNode(kind string, holds metav1.ConditionStatus, code string) {
	kube.SetCondition(&c.node.Status.Conditions, 0, kind, holds, code, code)
}

// onlyMerge adds a ready node agent that leaves the node's own trust as it is.
func (c *cluster) onlyMerge() {
	agent := &appsv1.DaemonSet{ObjectMeta: deployment("trustloom-node-agent").ObjectMeta}
	agent.Spec.Template.Spec.Containers = []corev1.Container{{Args: []string{"--merge-images", "--merge-only"}}}
	c.others = append(c.others, agent)
	c.setNode("Ready", metav1.ConditionTrue, "Verified")
}

// warnPod adds the node agent's Event on the pod, and hides the NodeTrusts as from a tenant.
func (c *cluster) warnPod(t *testing.T, container string, age time.Duration) {
	c.useImage(t, "", "image")
	c.namespace, c.onListNodes = "shop", func(client.Client) error {
		return apierrors.NewForbidden(corev1.Resource("nodetrusts"), "", errors.New("no RBAC"))
	}
	c.pod.UID = "web"
	c.others = append(c.others, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "late"}, InvolvedObject: corev1.ObjectReference{Kind: "Pod", UID: c.pod.UID},
		Source: corev1.EventSource{Component: "trustloom-node-agent"}, Type: corev1.EventTypeWarning, LastTimestamp: ago(age),
		Reason: "MergedLate", Message: "container " + container + ": late",
	})
}

// guard has the bundle guard the Signer, with this verdict of the controller on its pods.
func (c *cluster) guard(podsCurrent metav1.ConditionStatus) {
	c.signer.Status.TrustBundles = []string{c.bundle.Name}
	c.bundle.Status.Conditions = append(c.bundle.Status.Conditions, metav1.Condition{Type: "PodsCurrent", Status: podsCurrent, Message: "of the controller"})
}

func (c *cluster) passOverStalePod() {
	c.changeCAs(ago(10 * time.Minute))
	c.labels = map[string]string{v1alpha1.LabelPassOver: "true"}
}

func (c *cluster) recordRestart(phase rollout.Phase) {
	c.settings.Restart = "missed"
	c.others = append(c.others, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: install.Restarts},
		Data:       map[string]string{rollout.RecordsKey: `[{"kind": "Deployment", "namespace": "shop", "name": "web", "phase": "` + string(phase) + `"}]`},
	})
}

func (c *cluster) gather(ctx context.Context) (*Report, error) {
	shop := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: c.labels}}
	api := fake.NewClientBuilder().WithScheme(kube.NewScheme()).
		WithObjects(heldLease()).WithObjects(c.others...).WithObjects(shop, c.webhook, c.controller, c.bundle, c.configMap, c.pod, c.signer, c.request, c.node).
		WithIndex(&corev1.ConfigMap{}, "metadata.name", func(object client.Object) []string { return []string{object.GetName()} }).
		WithIndex(&corev1.Event{}, "type", func(event client.Object) []string { return []string{event.(*corev1.Event).Type} }).
		WithIndex(&corev1.Event{}, "involvedObject.kind", func(event client.Object) []string { return []string{event.(*corev1.Event).InvolvedObject.Kind} }).
		WithIndex(&corev1.Event{}, "involvedObject.uid", func(event client.Object) []string { return []string{string(event.(*corev1.Event).InvolvedObject.UID)} }).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
				return c.probe(object)
			},
			List: func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				if _, ofNodes := list.(*v1alpha1.NodeTrustList); ofNodes {
					if err := c.onListNodes(api); err != nil {
						return err
					}
				}
				if _, ofDaemonSets := list.(*appsv1.DaemonSetList); ofDaemonSets && c.mayNotListDaemonSets && new(client.ListOptions).ApplyOptions(options).Namespace == "" {
					return apierrors.NewForbidden(appsv1.Resource("daemonsets"), "", errors.New("no RBAC"))
				}
				return api.List(ctx, list, options...)
			},
		}).Build()
	return Gather(ctx, api, Options{Namespace: c.namespace, ParseArgs: func([]string) (policy.Settings, []string, error) {
		return c.settings, []string{signerName, certificatesv1.KubeletServingSignerName}, nil
	}})
}

func TestEachFaultIsFoundUnderItsCode(t *testing.T) {
	forbidden := apierrors.NewForbidden(corev1.Resource("configmaps"), "trustloom-probe", errors.New("no RBAC"))
	for name, test := range map[string]struct {
		spoil func(*cluster)
		// want has the severity and the code of each finding, and then the state and the code of each listed pod.
		want string
	}{
		"all is well": {func(*cluster) {}, ""},

		"one replica is down":     {func(c *cluster) { c.webhook.Status.ReadyReplicas = 1 }, "warning ComponentDegraded"},
		"every replica is down":   {func(c *cluster) { c.webhook.Status.ReadyReplicas = 0 }, "error ComponentDown"},
		"there is no controller":  {func(c *cluster) { c.controller = deployment("trustloom-approver") }, "error ComponentDown"},
		"the probe is unanswered": {func(c *cluster) { c.probe = func(client.Object) error { return nil } }, "error WebhookNotReached"},
		"the probe is forbidden":  {func(c *cluster) { c.probe = func(client.Object) error { return forbidden } }, "warning NotLookedAt"},

		"the mutating registration is gone":   {func(c *cluster) { c.others = c.others[1:] }, "error WebhookNotReached"},
		"the validating registration is gone": {func(c *cluster) { c.others = c.others[:1] }, "error WebhookNotReached"},
		"a tenant poses as the webhook": {func(c *cluster) {
			poser := deployment(install.Service)
			poser.Namespace, poser.Status.ReadyReplicas = "shop", 0
			c.others[0].(*admissionv1.MutatingWebhookConfiguration).Webhooks = []admissionv1.MutatingWebhook{
				{ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "trustloom"}}},
			}
			c.others = append(c.others, poser)
		}, ""},
		"DaemonSets are forbidden": {func(c *cluster) { c.mayNotListDaemonSets = true }, "warning NotLookedAt"},
		"injection was turned off": {func(c *cluster) { c.settings.Inject = false }, "error PodsSurplus, surplus NoLongerGiven"},
		"an owner has no possible name": {func(c *cluster) {
			c.settings.Inject, c.pod.OwnerReferences = false, []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "../x", UID: "1", Controller: new(true)}}
		}, "error PodsSurplus, surplus NoLongerGiven"},
		"a DaemonSet lacks a toleration": {func(c *cluster) {
			set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}}
			set.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationTolerations: "match"}
			c.others = append(c.others, set, &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}},
			})
		}, "error DaemonSetsOutdated"},

		"a restart is under way": {func(c *cluster) { c.recordRestart(rollout.Rolling) }, ""},
		"it is stuck":            {func(c *cluster) { c.recordRestart(rollout.Stuck) }, "error RestartStuck"},
		"it did not help":        {func(c *cluster) { c.recordRestart(rollout.InVain) }, "error RestartInVain"},
		"it was undone": {func(c *cluster) {
			c.recordRestart(rollout.InVain)
			c.others[2].(*corev1.ConfigMap).Data[rollout.RecordsKey] = `[{"kind": "Deployment", "namespace": "shop", "name": "web", "phase": "in vain", "started": "2020-01-01T00:00:00Z"}]`
			c.others = append(c.others, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}})
		}, "error RestartUndone"},
		"it was refused": {func(c *cluster) { c.recordRestart(rollout.Refused) }, "error RestartFailed"},

		"a kubelet is refused":       {func(c *cluster) { c.refuseKubelet(30*time.Minute, time.Hour); c.approveKubelet(time.Hour) }, "error RequestDenied"},
		"it has been approved since": {func(c *cluster) { c.refuseKubelet(30*time.Minute, time.Hour); c.approveKubelet(time.Minute) }, ""},
		"only its other certificate has": {func(c *cluster) {
			c.refuseKubelet(30*time.Minute, time.Hour)
			c.approveKubelet(time.Minute)
			c.request.Spec.SignerName = certificatesv1.KubeAPIServerClientKubeletSignerName
		}, "error RequestDenied"},
		"a joining node is refused":       {func(c *cluster) { c.refuseKubelet(time.Minute, 0) }, "error RequestDenied"},
		"it has joined since":             {func(c *cluster) { c.refuseKubelet(5*time.Minute, time.Minute) }, ""},
		"a refused node has been deleted": {func(c *cluster) { c.refuseKubelet(30*time.Minute, 0) }, ""},

		"the bundle was just edited": {func(c *cluster) { c.bundle.Generation++ }, "error BundleNotReady"},
		"its sources are bad":        {func(c *cluster) { c.bundle.Status.Conditions[0].Status = metav1.ConditionFalse }, "error BundleNotReady"},
		"its sources have warnings":  {func(c *cluster) { c.bundle.Status.Conditions[0].Reason = "ResolvedWithWarnings" }, "warning ResolvedWithWarnings"},
		"its rollout waits":          {func(c *cluster) { c.bundle.Status.Conditions[1].Reason = "Paced" }, "error Paced"},
		"an output lacks it":         {func(c *cluster) { c.bundle.Status.Outputs = &v1alpha1.Progress{Pending: 1} }, "error OutputsBehind"},
		"a pod that mounts one may lack it": {func(c *cluster) {
			c.bundle.Spec.Outputs, c.bundle.Status.PendingPods = []v1alpha1.Output{{ConfigMap: "ca"}}, 1
		}, "error OutputsBehind"},
		"a node lacks it":      {func(c *cluster) { c.bundle.Status.Nodes.Pending = 1 }, "error NodesBehind"},
		"a namespace lacks it": {func(c *cluster) { c.bundle.Status.Revision = "r2" }, "error NamespacesBehind, error PodsBehind, behind NamespaceBehind"},

		"one CA has expired": {func(c *cluster) {
			c.bundle.Status.CAs = []v1alpha1.CAStatus{{NotAfter: ago(time.Hour)}, {NotAfter: ago(-time.Hour)}}
		}, ""},
		"every CA has expired": {func(c *cluster) { c.bundle.Status.CAs = []v1alpha1.CAStatus{{NotAfter: ago(time.Hour)}} }, "error Expired"},

		"a node needs a restart":   {func(c *cluster) { c.setNode("RestartNeeded", "True", "RuntimeRestartNeeded") }, "error NodesBehind"},
		"a node has failed":        {func(c *cluster) { c.setNode("Ready", "False", "WriteFailed") }, "error NodesBehind"},
		"a node only cannot merge": {func(c *cluster) { c.setNode("Ready", "False", "NoNRI"); c.setNode("MergesImages", "False", "NoNRI") }, ""},
		"a node has a warning": {func(c *cluster) {
			c.node.Status.Problems = []v1alpha1.NodeProblem{{Reason: "StillTrusted", Message: "by others"}}
		}, "warning StillTrusted"},
		"an absent agent has left nothing": {func(c *cluster) { c.setNode("Ready", "Unknown", "AgentAway") }, ""},
		"it has left CAs": {func(c *cluster) {
			c.setNode("Ready", "Unknown", "AgentAway")
			c.node.Status.Bundles = []v1alpha1.NodeBundle{{Name: "default", Certificates: 1}}
		}, "error AgentAway"},
		"an agent only merges": {(*cluster).onlyMerge, ""},
		"and the node has CAs from before": {func(c *cluster) {
			c.onlyMerge()
			c.node.Status.Bundles = []v1alpha1.NodeBundle{{Name: "default", Certificates: 1}}
		}, "error AgentAway"},
		"a TLS profile breaks a limit": {func(c *cluster) {
			profile := &v1alpha1.TLSProfile{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
			profile.Status.Conditions = []metav1.Condition{{Type: "Compliant", Status: metav1.ConditionFalse, Reason: "OutsideLimits"}}
			c.others = append(c.others, profile)
		}, "error OutsideLimits"},

		"a tenant's pod has an Event":   {func(c *cluster) { c.warnPod(t, "app", time.Minute) }, "warning MergedLate, warning NotLookedAt, error PodsStale, stale MergedLate"},
		"it is from an earlier run":     {func(c *cluster) { c.warnPod(t, "app", 2*time.Hour) }, "warning MergedLate, warning NotLookedAt"},
		"it is about another container": {func(c *cluster) { c.warnPod(t, "other", time.Minute) }, "warning MergedLate, warning NotLookedAt"},

		"the CAs have just changed":   {func(c *cluster) { c.changeCAs(ago(0)) }, "error PodsBehind, behind NotRefreshed"},
		"the CAs changed a while ago": {func(c *cluster) { c.changeCAs(ago(10 * time.Minute)) }, "error PodsStale, stale StartedBeforeChange"},
		"the webhook never saw the pod": {func(c *cluster) {
			c.pod.Annotations, c.pod.Spec = nil, corev1.PodSpec{Containers: []corev1.Container{{}}}
		}, "error PodsMissed, missed NotInjected"},
		"a stale pod is being deleted": {func(c *cluster) {
			c.changeCAs(ago(10 * time.Minute))
			c.pod.DeletionTimestamp, c.pod.Finalizers = new(metav1.NewTime(time.Now().Add(time.Hour))), []string{"example.com/hold"}
		}, "error PodsStale, stale Terminating"},

		"the image is merged":    {func(c *cluster) { c.useImage(t, "", "image") }, ""},
		"it was merged late":     {func(c *cluster) { c.useImage(t, "MergedLate", "image") }, "error PodsStale, stale MergedLate"},
		"it is merged in part":   {func(c *cluster) { c.useImage(t, "StoreNotMerged", "image") }, "error PodsUnmerged, unmerged StoreNotMerged"},
		"it has only a fallback": {func(c *cluster) { c.useImage(t, "OutOfReach", "env", "image") }, "warning OtherTargetsOnly, unmerged OtherTargetsOnly"},
		"its agent reports a moment later": {func(c *cluster) {
			c.useImage(t, "MergePending", "image")
			lists := 0
			c.onListNodes = func(api client.Client) error {
				if lists++; lists == 1 {
					return nil
				}
				c.node.Status.Containers[0].Reason = ""
				return api.Update(t.Context(), c.node)
			}
		}, ""},
		"NodeTrusts are forbidden": {func(c *cluster) {
			c.useImage(t, "", "image")
			c.onListNodes = func(client.Client) error { return forbidden }
		}, "warning NotLookedAt"},

		"a stale pod is passed over":   {(*cluster).passOverStalePod, "warning PassedOver, stale StartedBeforeChange"},
		"but not in its own namespace": {func(c *cluster) { c.passOverStalePod(); c.namespace = "shop" }, "error PodsStale, stale StartedBeforeChange"},

		"the guard finds the pods current": {func(c *cluster) { c.guard(metav1.ConditionTrue) }, ""},
		"it does not yet":                  {func(c *cluster) { c.guard(metav1.ConditionUnknown) }, "error CANotDelivered"},
		"it has not looked":                {func(c *cluster) { c.signer.Status.TrustBundles = []string{c.bundle.Name} }, "error CANotDelivered"},
		"an earlier release never looks":   {func(c *cluster) { c.signer.Spec.TrustBundles = []string{c.bundle.Name} }, ""},

		"the Signer was just edited": {func(c *cluster) { c.signer.Generation++ }, "error SignerNotRead"},
		"it has no usable CA":        {func(c *cluster) { c.signer.Status.Conditions[0].Status = metav1.ConditionFalse }, "error SignerStopped"},
		"its CA is in no bundle":     {func(c *cluster) { c.signer.Status.Conditions[1].Status = metav1.ConditionFalse }, "error CANotInBundle"},
		"a request is overdue":       {func(c *cluster) { c.request.CreationTimestamp = ago(time.Minute) }, "error RequestsPending"},
	} {
		t.Run(name, func(t *testing.T) {
			c := healthyCluster(t)
			test.spoil(c)
			report, err := c.gather(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, finding := range report.Findings {
				got = append(got, string(finding.Severity)+" "+finding.Reason)
			}
			for _, pod := range report.Pods.Items {
				got = append(got, string(pod.State)+" "+pod.Reason)
				if pod.State == drift.PodUnmerged && pod.Replaceable {
					t.Error("restart would replace a pod that no restart can fix")
				}
			}
			if strings.Join(got, ", ") != test.want || report.OK == strings.Contains(test.want, "error") {
				t.Errorf("got %q with OK=%t, want %q: %s", got, report.OK, test.want, report.Findings)
			}
		})
	}
}

func TestASignerIsShownWithTheBundlesThatHoldItsCA(t *testing.T) {
	c := healthyCluster(t)
	c.guard(metav1.ConditionTrue)
	report, err := c.gather(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(report.Signers[0].TrustBundles, ","); got != c.bundle.Name {
		t.Errorf("it is guarded by %q", got)
	}
}
