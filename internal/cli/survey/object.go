package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
)

// Object is a pod or a workload that the command line names.
type Object struct {
	Kind schema.GroupVersionKind
	Name string
}

// kindsByShortName has the kinds that can be named, by kubectl's short names.
var kindsByShortName = map[string]schema.GroupVersionKind{
	"po":     corev1.SchemeGroupVersion.WithKind("Pod"),
	"deploy": appsv1.SchemeGroupVersion.WithKind("Deployment"),
	"sts":    appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	"ds":     appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
	"rs":     appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
	"job":    batchv1.SchemeGroupVersion.WithKind("Job"),
}

// ParseObject reads KIND/NAME in any of kubectl's spellings. A name alone is a pod's.
func ParseObject(text string, allowedKinds ...string) (Object, error) {
	spelt, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		spelt, name = "pod", text
	}
	asked := schema.ParseGroupResource(strings.ToLower(spelt))
	for short, kind := range kindsByShortName {
		singular := strings.ToLower(kind.Kind)
		matches := slices.Contains([]string{short, singular, singular + "s"}, asked.Resource) && (asked.Group == "" || asked.Group == kind.Group)
		if matches && slices.Contains(allowedKinds, kind.Kind) && kube.MayBeAName(name) {
			return Object{kind, name}, nil
		}
	}
	return Object{}, cli.Usagef("%q is not KIND/NAME, such as deployment/web; the kinds are %s, and a namespace goes with -n",
		text, strings.ToLower(strings.Join(allowedKinds, ", ")))
}

func (o Object) String() string { return strings.ToLower(o.Kind.Kind) + "/" + o.Name }

// PodSelector reads a workload, and returns the selector of its pods.
func (o Object) PodSelector(ctx context.Context, c client.Reader, namespace string) (labels.Selector, error) {
	var stored unstructured.Unstructured
	stored.SetGroupVersionKind(o.Kind)
	if err := o.get(ctx, c, namespace, &stored); err != nil {
		return nil, err
	}
	var workload struct {
		Spec struct {
			Selector *metav1.LabelSelector `json:"selector"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &workload); err != nil {
		return nil, err
	}
	return metav1.LabelSelectorAsSelector(workload.Spec.Selector)
}

// Pods returns the pod that is named, or at least one of the workload's. Those that have ended count only if all have.
func (o Object) Pods(ctx context.Context, c client.Reader, namespace string) ([]corev1.Pod, error) {
	if o.Kind.Kind == "Pod" {
		var pod corev1.Pod
		err := o.get(ctx, c, namespace, &pod)
		return []corev1.Pod{pod}, err
	}
	selector, err := o.PodSelector(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	var pods corev1.PodList
	if err = c.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector}); err == nil && len(pods.Items) == 0 {
		err = fmt.Errorf("%s has no pod; see kubectl -n %s describe %s", o, namespace, o)
	}
	hasEnded := func(pod corev1.Pod) bool { return kube.HasFinished(&pod) }
	if running := slices.DeleteFunc(slices.Clone(pods.Items), hasEnded); len(running) > 0 {
		return running, err
	}
	return pods.Items, err
}

func (o Object) get(ctx context.Context, c client.Reader, namespace string, into client.Object) error {
	err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: o.Name}, into)
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("namespace %s has no %s %q; name its namespace with -n", namespace, strings.ToLower(o.Kind.Kind), o.Name)
	}
	return err
}
