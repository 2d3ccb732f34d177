//go:build e2e

package upgrade

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// keptObject is one that an upgrade must leave alone. Together they follow docs/contributing/formats.md.
// The write budget, the restarts and the files on the node are rewritten all the time, so other steps check that those were read.
type keptObject struct {
	// name is KIND/NAME.
	namespace, name string
	// fields must be there, or the release has not stored all that it can.
	fields []string
}

func (u *upgrade) keep(namespace, name string, fields ...string) {
	u.kept = append(u.kept, keptObject{namespace, name, fields})
}

func (u *upgrade) holdsEverything(stored map[string]string) error {
	for _, object := range u.kept {
		for _, field := range object.fields {
			if stored[object.name+" "+field] == "" {
				return fmt.Errorf("%s has no %s", object.name, field)
			}
		}
	}
	return kubetest.Contains(stored["daemonset/logs trustloom.dev/added"], "volumes", "tolerations", "annotations", "env", "suffixes", "mounts")
}

// stored returns each value of the kept objects, by "KIND/NAME FIELD".
func (u *upgrade) stored(t *testing.T) map[string]string {
	names := map[string][]string{}
	for _, object := range u.kept {
		names[object.namespace] = append(names[object.namespace], object.name)
	}
	fields := map[string]string{}
	for namespace, names := range names {
		// kubectl prints one object alone, and several as a list.
		found, _, err := unstructured.UnstructuredJSONScheme.Decode(
			[]byte(cluster.Kubectl(t, append([]string{"get", "--output=json", "--namespace", namespace}, names...)...)), nil, nil)
		kubetest.Must(t, err)
		list, isList := found.(*unstructured.UnstructuredList)
		if !isList {
			list = &unstructured.UnstructuredList{Items: []unstructured.Unstructured{*found.(*unstructured.Unstructured)}}
		}
		for _, object := range list.Items {
			name := strings.ToLower(object.GetKind()) + "/" + object.GetName()
			for _, part := range []string{"data", "binaryData", "spec"} {
				flatten(fields, name+" "+part, object.Object[part])
			}
			for key, value := range object.GetAnnotations() {
				if strings.HasPrefix(key, "trustloom.dev/") {
					fields[name+" "+key] = value
				}
			}
		}
	}
	// The public roots change with the program, and so does the revision of whatever has them.
	for _, field := range []string{
		"configmap/trustloom-bundle-partners trustloom.dev/revision", "pod/storeless trustloom.dev/revision",
		publicRoots + " spec/trustBundle", publicRoots + " trustloom.dev/revision", publicRoots + " trustloom.dev/changed",
	} {
		delete(fields, field)
	}
	return fields
}

func flatten(fields map[string]string, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			flatten(fields, path+"/"+key, item)
		}
	case []any:
		for i, item := range value {
			flatten(fields, fmt.Sprint(path, "/", i), item)
		}
	case string, bool, int64, float64:
		fields[path] = fmt.Sprint(value)
	}
}

// running returns what changes when one of the workloads rolls or restarts.
func (u *upgrade) running(t *testing.T) map[string]string {
	state := map[string]string{
		"the DaemonSet's generation": cluster.Kubectl(t, "get", "daemonset/logs", "--namespace", u.shop, "--output=jsonpath={.metadata.generation}"),
	}
	pods := u.shopPods(t)
	for _, pod := range u.otherPods {
		kubetest.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		pods = append(pods, *pod)
	}
	for _, pod := range pods {
		state["the container of pod "+pod.Name] = pod.Status.ContainerStatuses[0].ContainerID
	}
	return state
}

func (u *upgrade) shopPods(t *testing.T) []corev1.Pod {
	var pods corev1.PodList
	kubetest.Must(t, cluster.List(t.Context(), &pods, client.InNamespace(u.shop)))
	if len(pods.Items) != 2 {
		t.Fatalf("the shop has %d pods, and should have its own and the DaemonSet's", len(pods.Items))
	}
	return pods.Items
}

// expectKept allows a later version to add fields.
func expectKept(t *testing.T, before, now map[string]string) {
	t.Helper()
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if now[key] != before[key] {
			t.Errorf("%s changed (-before +now):\n%s", key, cmp.Diff(before[key], now[key]))
		}
	}
}

// writeBudget returns the recorded bytes, by the Unix time until which they count.
func writeBudget(t *testing.T) map[int64]int64 {
	record := cluster.Kubectl(t, "get", "configmap/trustloom-write-budget", "--namespace", kubetest.Release, "--output=jsonpath={.data.writes}")
	spent := map[int64]int64{}
	for _, line := range strings.Split(record, "\n") {
		var until, bytes int64
		_, err := fmt.Sscan(line, &until, &bytes)
		kubetest.Must(t, err)
		spent[until] = bytes
	}
	return spent
}
