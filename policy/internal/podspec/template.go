// Package podspec reads the few fields of a pod that the rules need and turns their edits into a
// JSON patch. The object is never written back whole, so fields newer than our types survive.
package podspec

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
)

// Template is a pod, or the pod template of a workload.
type Template struct {
	Metadata *Metadata `json:"metadata"`
	Spec     Spec      `json:"spec"`
}

// Metadata is the part of an object's metadata that the rules read.
type Metadata struct {
	Annotations     map[string]string       `json:"annotations"`
	Labels          map[string]string       `json:"labels"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
	// ManagedFields is half of a typical pod's JSON.
	ManagedFields kubejson.Skipped `json:"managedFields"`
}

// Spec is the part of a PodSpec that the rules read.
type Spec struct {
	InitContainers      []Container         `json:"initContainers"`
	Containers          []Container         `json:"containers"`
	EphemeralContainers []Container         `json:"ephemeralContainers"`
	Volumes             []Volume            `json:"volumes"`
	Tolerations         []corev1.Toleration `json:"tolerations"`
	NodeName            string              `json:"nodeName"`
	NodeSelector        map[string]string   `json:"nodeSelector"`
	RuntimeClassName    string              `json:"runtimeClassName"`
	HostPID             bool                `json:"hostPID"`
	OS                  corev1.PodOS        `json:"os"`
	SecurityContext     SecurityContext     `json:"securityContext"`
	Affinity            struct {
		NodeAffinity struct {
			Required *corev1.NodeSelector `json:"requiredDuringSchedulingIgnoredDuringExecution"`
		} `json:"nodeAffinity"`
	} `json:"affinity"`
}

// Container is the part of a container that the rules read.
type Container struct {
	Name      string   `json:"name"`
	Command   []string `json:"command"`
	Args      []string `json:"args"`
	Stdin     bool     `json:"stdin"`
	TTY       bool     `json:"tty"`
	Lifecycle struct {
		PostStart Action `json:"postStart"`
		PreStop   Action `json:"preStop"`
	} `json:"lifecycle"`
	LivenessProbe          Action                 `json:"livenessProbe"`
	ReadinessProbe         Action                 `json:"readinessProbe"`
	StartupProbe           Action                 `json:"startupProbe"`
	Env                    []corev1.EnvVar        `json:"env"`
	EnvFrom                []corev1.EnvFromSource `json:"envFrom"`
	VolumeMounts           []corev1.VolumeMount   `json:"volumeMounts"`
	VolumeDevices          []corev1.VolumeDevice  `json:"volumeDevices"`
	TerminationMessagePath string                 `json:"terminationMessagePath"`
	SecurityContext        SecurityContext        `json:"securityContext"`

	pointer string
}

// Action is a hook or a probe, which may run a command.
type Action struct {
	Exec corev1.ExecAction `json:"exec"`
}

// Commands returns the words of everything that the container runs.
func (c *Container) Commands() []string {
	return slices.Concat(c.Command, c.Args, c.Lifecycle.PostStart.Exec.Command, c.Lifecycle.PreStop.Exec.Command,
		c.LivenessProbe.Exec.Command, c.ReadinessProbe.Exec.Command, c.StartupProbe.Exec.Command)
}

// Volume is a volume's name, and its source if that is of a type that the rules read.
type Volume struct {
	Name      string                        `json:"name"`
	ConfigMap *corev1.ConfigMapVolumeSource `json:"configMap,omitempty"`
	Projected *corev1.ProjectedVolumeSource `json:"projected,omitempty"`
	HostPath  *corev1.HostPathVolumeSource  `json:"hostPath,omitempty"`
}

// SecurityContext is the part of a pod's or a container's security context that the rules read.
type SecurityContext struct {
	WindowsOptions struct {
		HostProcess bool `json:"hostProcess"`
	} `json:"windowsOptions"`
}

// Annotations returns the template's annotations, which may be nil.
func (t *Template) Annotations() map[string]string {
	if t.Metadata == nil {
		return nil
	}
	return t.Metadata.Annotations
}

// Regular returns the init containers, sidecars among them, and then the main containers.
func (s *Spec) Regular() []*Container {
	return append(located("initContainers", s.InitContainers), located("containers", s.Containers)...)
}

// Ephemeral returns the ephemeral containers.
func (s *Spec) Ephemeral() []*Container {
	return located("ephemeralContainers", s.EphemeralContainers)
}

func located(field string, containers []Container) []*Container {
	all := make([]*Container, len(containers))
	for i := range containers {
		if containers[i].pointer == "" {
			containers[i].pointer = "/spec/" + field + "/" + strconv.Itoa(i)
		}
		all[i] = &containers[i]
	}
	return all
}

// Volume returns the volume of that name, or nil.
func (s *Spec) Volume(name string) *Volume {
	if i := slices.IndexFunc(s.Volumes, func(v Volume) bool { return v.Name == name }); i >= 0 {
		return &s.Volumes[i]
	}
	return nil
}

// Variable returns the definition of name that takes effect, or nil.
func (c *Container) Variable(name string) *corev1.EnvVar {
	if i := c.variableIndex(name); i >= 0 {
		return &c.Env[i]
	}
	return nil
}

// variableIndex searches from the end, since the last of two definitions wins.
func (c *Container) variableIndex(name string) int {
	for i := len(c.Env) - 1; i >= 0; i-- {
		if c.Env[i].Name == name {
			return i
		}
	}
	return -1
}
