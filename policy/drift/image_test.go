package drift

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestANodesReportCorrectsAPodsVerdict(t *testing.T) {
	now := time.Now()
	// The container app has the mount, as has the sidecar proxy. The container skipped has none.
	pod := func(targets string, age time.Duration) *corev1.Pod {
		mounts := []corev1.VolumeMount{{Name: "trustloom-ca", MountPath: "/etc/trustloom"}}
		running := func(name string) corev1.ContainerStatus {
			return corev1.ContainerStatus{
				Name: name, ContainerID: "containerd://" + name + "-and-more",
				State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-age))}},
			}
		}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationInjected: targets}},
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Name: "done", VolumeMounts: mounts}, {Name: "proxy", VolumeMounts: mounts}},
				Containers:     []corev1.Container{{Name: "app", VolumeMounts: mounts}, {Name: "skipped"}},
			},
			Status: corev1.PodStatus{
				InitContainerStatuses: []corev1.ContainerStatus{
					{Name: "done", ContainerID: "containerd://done", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
					running("proxy"),
				},
				ContainerStatuses: []corev1.ContainerStatus{running("app"), running("skipped")},
			},
		}
	}
	node := func(merges metav1.ConditionStatus, reasons ...string) *v1alpha1.NodeTrust {
		report := &v1alpha1.NodeTrust{Status: v1alpha1.NodeTrustStatus{Conditions: []metav1.Condition{{Type: "MergesImages", Status: merges}}}}
		for i, code := range reasons {
			report.Status.Containers = append(report.Status.Containers, v1alpha1.NodeContainer{ID: []string{"proxy", "app", "done"}[i], Reason: code})
		}
		return report
	}
	old, young, withEnv := pod("image", time.Hour), pod("image", time.Second), pod("env,image", time.Hour)
	for name, test := range map[string]struct {
		before PodState
		pod    *corev1.Pod
		node   *v1alpha1.NodeTrust
		want   string
	}{
		"merged":                        {PodCurrent, old, node("True", "", ""), "current before"},
		"merged, and the CAs changed":   {PodStale, old, node("True", "", ""), "stale before"},
		"merged before NRI went":        {PodCurrent, old, node("False", "", ""), "current before"},
		"another target":                {PodCurrent, pod("env", time.Hour), nil, "current before"},
		"missed":                        {PodMissed, old, nil, "missed before"},
		"a sidecar was late":            {PodCurrent, old, node("True", "MergedLate", ""), "stale MergedLate"},
		"an init container was merged":  {PodCurrent, old, node("True", "", "", ""), "current before"},
		"an init container was missed":  {PodCurrent, old, node("True", "", "", "NeverMerged"), "stale NeverMerged"},
		"an init container was late":    {PodCurrent, old, node("True", "", "", "MergedLate"), "stale MergedLate"},
		"late, and in part":             {PodCurrent, old, node("True", "StoreInVolume", "MergedLate"), "stale MergedLate"},
		"late at every start":           {PodCurrent, old, node("True", "", "ImageTooSlow"), "unmerged ImageTooSlow"},
		"in part":                       {PodCurrent, old, node("True", "", "StoreNotMerged"), "unmerged StoreNotMerged"},
		"in part, with env":             {PodCurrent, withEnv, node("True", "", "StoreNotMerged"), "unmerged StoreNotMerged"},
		"in part, and the CAs changed":  {PodStale, old, node("True", "", "StoreNotMerged"), "stale before"},
		"just started":                  {PodCurrent, young, node("True", ""), "behind MergePending"},
		"never reported":                {PodCurrent, old, node("True", ""), "unmerged NoNodeAgent"},
		"no NodeTrust":                  {PodCurrent, young, nil, "unmerged NoNodeAgent"},
		"an agent without mergeImages":  {PodCurrent, young, &v1alpha1.NodeTrust{}, "unmerged NoNodeAgent"},
		"no NRI":                        {PodCurrent, young, node("False"), "unmerged NoNRI"},
		"no NRI, and the CAs changed":   {PodStale, old, node("False"), "unmerged NoNRI"},
		"gVisor, and the CAs changed":   {PodStale, old, node("True", "OutOfReach", "OutOfReach"), "unmerged OutOfReach"},
		"no NRI, with env":              {PodCurrent, withEnv, node("False"), "unmerged OtherTargetsOnly"},
		"no NRI, with env, and new CAs": {PodStale, withEnv, node("False"), "stale before"},
	} {
		got := JudgeImageTarget(PodVerdict{State: test.before, Reason: "before"}, test.pod, test.node, now)
		if string(got.State)+" "+got.Reason != test.want || (got.Message == "") != (got.Reason == "before") {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}
