package survey

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestWhichRollingUpdatesTakeADeploymentDown(t *testing.T) {
	for _, test := range []struct {
		replicas           int32
		surge, unavailable string
		down               bool
	}{
		{1, "25%", "25%", false}, {1, "0", "25%", true}, {1, "1", "1", true}, {2, "0%", "25%", false}, {3, "1", "100%", true}, {3, "0", "2", false},
	} {
		rolling := &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(test.surge)), MaxUnavailable: new(intstr.Parse(test.unavailable))}
		why := whyDeploymentDown(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &test.replicas, Strategy: appsv1.DeploymentStrategy{RollingUpdate: rolling}}})
		if (why != "") != test.down {
			t.Errorf("%+v gives %q", test, why)
		}
	}
}

func TestWhichRollingUpdatesTakeADaemonSetDown(t *testing.T) {
	for _, test := range []struct {
		nodes       int32
		unavailable string
		down        bool
	}{
		{1, "1", false}, {3, "1", false}, {3, "0", false}, {3, "50%", false}, {3, "70%", true}, {3, "100%", true}, {2, "5", true},
	} {
		set := &appsv1.DaemonSet{Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: test.nodes}}
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.Parse(test.unavailable))}
		if why := whyDaemonSetDown(set); (why != "") != test.down {
			t.Errorf("%+v gives %q", test, why)
		}
	}
}
