package drift

import (
	"bytes"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/injecttest"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestAPodSharesAVerdictOnlyWithItsReplicas(t *testing.T) {
	facts := injecttest.InNamespace("targets=env")
	replica := func(suffix string) *corev1.Pod {
		return injecttest.AdmittedPod(t, `{metadata: {name: web-`+suffix+`}, spec: {nodeName: node-`+suffix+`, volumes: [{name: kube-api-access-`+suffix+`}],
			containers: [{name: app, volumeMounts: [{name: kube-api-access-`+suffix+`, mountPath: /token}]}]}}`, facts)
	}
	if first := siblingKey(replica("aaaaa")); first == nil || !bytes.Equal(first, siblingKey(replica("bbbbb"))) {
		t.Error("two replicas have different keys")
	}
	var judge Judge
	for want, change := range map[PodState]func(*corev1.Pod){
		PodCurrent: func(*corev1.Pod) {},
		PodMissed:  func(pod *corev1.Pod) { pod.Spec.Containers[0].Env = nil },
		PodSurplus: func(pod *corev1.Pod) { pod.Annotations[v1alpha1.AnnotationInject] = "false" },
	} {
		second := replica("bbbbb")
		change(second)
		for i, pod := range []*corev1.Pod{replica("aaaaa"), second} {
			got, err := judge.Pod(injecttest.LongDelivered, pod, nil, facts, false, time.Now())
			if want := []PodState{PodCurrent, want}[i]; err != nil || got.State != want {
				t.Errorf("got %v and error %v, want %s", got, err, want)
			}
		}
	}
}
