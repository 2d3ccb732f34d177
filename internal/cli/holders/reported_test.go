package holders

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/policy/inventory"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestASearchIsNoProofIfAStoreWasNotRead(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node1", Containers: []corev1.Container{{Name: "app"}}}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "app", ContainerID: "containerd://abc123", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
	}
	for name, test := range map[string]struct {
		survey inventory.Survey
		forged bool
		want   bool
	}{
		"all was read":           {survey: inventory.Survey{Stores: []inventory.Store{{Path: "/etc/ssl/cert.pem", Holds: []inventory.ID{1}}}}},
		"a keystore is locked":   {survey: inventory.Survey{Stores: []inventory.Store{{Path: "/app/truststore.p12", Unread: "locked"}}}, want: true},
		"the search ended early": {survey: inventory.Survey{Incomplete: "too many files"}, want: true},
		"the report is not true": {forged: true, want: true},
	} {
		object := test.survey.Encode().Object
		if test.forged {
			object.Name = "Not a checksum"
		}
		report := &v1alpha1.NodeTrust{Status: v1alpha1.NodeTrustStatus{
			Conditions: []metav1.Condition{{Type: v1alpha1.ConditionMergesImages, Status: metav1.ConditionTrue}},
			Inventory:  object.Name, Containers: []v1alpha1.NodeContainer{{ID: "abc", Inventory: object.Name}},
		}}
		for holder, look := range map[string]func(*Finder) error{
			"a container": func(f *Finder) error { _, err := f.OfPod(t.Context(), pod); return err },
			"a node":      func(f *Finder) error { _, err := f.ofNode(t.Context(), "node1"); return err },
		} {
			f := &Finder{
				Wanted: func(*CA) bool { return false }, NodeTrusts: map[string]*v1alpha1.NodeTrust{"node1": report},
				known: map[inventory.ID]*CA{}, inventories: map[string]*ownStores{},
			}
			f.addInventory(object)
			if err := look(f); err != nil || f.Gaps.Unreported != test.want {
				t.Errorf("%s in %s: Unreported is %t, want %t: %v", name, holder, f.Gaps.Unreported, test.want, err)
			}
		}
	}
}

func TestAContainerThatShouldBeMergedNeedsAReport(t *testing.T) {
	for name, test := range map[string]struct {
		targets string
		merges  metav1.ConditionStatus
		want    bool
	}{
		"image alone, on a node that merges":     {"image", metav1.ConditionTrue, true},
		"image alone, on a node that cannot":     {"image", metav1.ConditionFalse, true},
		"with a fallback, on a node that merges": {"env,image", metav1.ConditionTrue, true},
		"with a fallback, on a node that cannot": {"env,image", metav1.ConditionFalse, false},
		"without image, on a node that cannot":   {"env", metav1.ConditionFalse, false},
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node1"}}
		pod.Annotations = map[string]string{v1alpha1.AnnotationInjected: test.targets}
		report := &v1alpha1.NodeTrust{}
		report.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionMergesImages, Status: test.merges}}
		f := &Finder{NodeTrusts: map[string]*v1alpha1.NodeTrust{"node1": report}}
		running := corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
		err := f.addOwnStores(t.Context(), &Container{}, pod, running, true)
		if err != nil || f.Gaps.Unreported != test.want {
			t.Errorf("%s: Unreported is %t, want %t: %v", name, f.Gaps.Unreported, test.want, err)
		}
	}
}
