package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

// runningPod returns the sample as it is stored once the webhook has injected it and a kubelet has started it.
func (c cluster) runningPod() *corev1.Pod {
	pod := samplePod(c.b)
	pod.Namespace, pod.Spec.NodeName = teamName(0), nodeName(0)
	kubetest.Must(c.b, c.Create(c.b.Context(), pod))
	if !kubetest.Injected(&pod.Spec) {
		c.b.Fatal("the sample pod was not injected")
	}
	pod.Status.Phase = corev1.PodRunning
	for _, container := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true,
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	kubetest.Must(c.b, c.Status().Update(c.b.Context(), pod))
	return pod
}

// Each image has one workload, and each node has this many pods.
const images, podsPerNode = 2000, 30

// containerID is as in a NodeTrust.
func containerID(pod, container int) string { return fmt.Sprintf("%010x%02x", pod, container) }

// fillWithPods spreads copies of one pod over the teams, the images and the nodes, and returns how many containers each has.
// They go straight to etcd, since 150,000 creations would take the API server half an hour.
func (c cluster) fillWithPods(count int) (containers int) {
	pod, encoder := c.runningPod(), protobuf.NewSerializer(c.Scheme(), c.Scheme())
	kubetest.Must(c.b, c.Delete(c.b.Context(), pod.DeepCopy(), client.GracePeriodSeconds(0)))
	pod.APIVersion, pod.Kind, pod.ResourceVersion = "v1", "Pod", ""
	c.putMany(count, func(i int) (string, []byte, error) {
		workload := fmt.Sprint("app", i%images)
		pod.Namespace, pod.Name = teamName(i), fmt.Sprintf("%s-%05x", workload, i)
		pod.UID, pod.Spec.NodeName = uuid.NewUUID(), nodeName(i/podsPerNode)
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: workload, UID: types.UID(workload), Controller: new(true)}}
		for n := range pod.Spec.Containers {
			pod.Spec.Containers[n].Image = "registry.example/" + workload + ":1"
			pod.Status.ContainerStatuses[n].ContainerID = "containerd://" + containerID(i, n) + strings.Repeat("0", 52)
		}
		stored, err := runtime.Encode(encoder, pod)
		return "pods/" + pod.Namespace + "/" + pod.Name, stored, err
	})
	fromWatchCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}
	kubetest.Eventually(c.b, func() error {
		return c.Get(c.b.Context(), client.ObjectKeyFromObject(pod), &corev1.Pod{}, fromWatchCache)
	})
	return len(pod.Spec.Containers)
}

// putMany writes to etcd what encode gives for 0 to count-1, under the API server's keys.
func (c cluster) putMany(count int, encode func(i int) (key string, value []byte, err error)) {
	// etcd takes at most 128 operations at once.
	const batch = 100
	for first := 0; first < count; first += batch {
		var puts []etcdOperation
		for i := first; i < min(first+batch, count); i++ {
			key, value, err := encode(i)
			kubetest.Must(c.b, err)
			puts = append(puts, etcdOperation{etcdPut{Key: []byte("/registry/" + key), Value: value}})
		}
		kubetest.Must(c.b, kubetest.Contains(string(c.askEtcd("txn", map[string][]etcdOperation{"success": puts})), `"succeeded":true`))
	}
}

// bytesUnder sums the keys and values of one resource. It asks in pages, since etcd limits the size of an answer.
func (c cluster) bytesUnder(resource string) (size int) {
	prefix := "/registry/" + resource
	for from := []byte(prefix + "/"); ; {
		var page struct {
			KVs  []etcdPut
			More bool
		}
		answer := c.askEtcd("range", etcdRange{Key: from, End: []byte(prefix + "0"), Limit: 100})
		if err := json.Unmarshal(answer, &page); err != nil || len(page.KVs) == 0 {
			c.b.Fatalf("etcd has no %s: %.300s", resource, answer)
		}
		for _, entry := range page.KVs {
			size, from = size+len(entry.Key)+len(entry.Value), append(entry.Key, 0)
		}
		if !page.More {
			return size
		}
	}
}

type etcdRange struct {
	Key   []byte `json:"key"`
	End   []byte `json:"range_end"`
	Limit int    `json:"limit"`
}

type etcdOperation struct {
	Put etcdPut `json:"requestPut"`
}

type etcdPut struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

func (c cluster) askEtcd(call string, request any) []byte {
	body, err := json.Marshal(request)
	kubetest.Must(c.b, err)
	response, err := http.Post(c.EtcdURL()+"/v3/kv/"+call, "application/json", bytes.NewReader(body))
	kubetest.Must(c.b, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	kubetest.Must(c.b, err)
	return answer
}
