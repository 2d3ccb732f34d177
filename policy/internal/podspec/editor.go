package podspec

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Editor changes a Template, and keeps the patch and the record of additions in step with it.
type Editor struct {
	*Template
	Patch
	// Root is the JSON pointer of the template within its object; empty for a pod.
	Root  string
	Added Additions
}

// AddVolumes appends volumes to the pod.
func (e *Editor) AddVolumes(volumes ...Volume) {
	appendItems(&e.Patch, e.Root+"/spec/volumes", &e.Spec.Volumes, volumes)
	for _, volume := range volumes {
		e.Added.Volumes = append(e.Added.Volumes, volume.Name)
	}
}

// ReplaceVolume puts a volume in place of the pod's of that name, which must exist.
func (e *Editor) ReplaceVolume(volume Volume) {
	i := slices.IndexFunc(e.Spec.Volumes, func(v Volume) bool { return v.Name == volume.Name })
	e.Spec.Volumes[i] = volume
	e.operations = append(e.operations, operation{"replace", e.Root + "/spec/volumes/" + strconv.Itoa(i), volume})
}

// AddTolerations appends tolerations to the pod.
func (e *Editor) AddTolerations(tolerations ...corev1.Toleration) {
	appendItems(&e.Patch, e.Root+"/spec/tolerations", &e.Spec.Tolerations, tolerations)
	e.Added.Tolerations = append(e.Added.Tolerations, tolerations...)
}

// AddMounts appends mounts to a container.
func (e *Editor) AddMounts(c *Container, mounts ...corev1.VolumeMount) {
	if len(mounts) > 0 {
		appendItems(&e.Patch, e.Root+c.pointer+"/volumeMounts", &c.VolumeMounts, mounts)
		added := e.Added.container(c.Name)
		added.Mounts = append(added.Mounts, mounts...)
	}
}

// AddEnv appends variables to a container.
func (e *Editor) AddEnv(c *Container, variables ...corev1.EnvVar) {
	if len(variables) > 0 {
		appendItems(&e.Patch, e.Root+c.pointer+"/env", &c.Env, variables)
		added := e.Added.container(c.Name)
		added.Env = append(added.Env, variables...)
	}
}

// SurroundEnv puts variables directly before and after the last definition of one that the container has.
// It is for pods, so it adds nothing to the record from which a template's additions are undone.
func (e *Editor) SurroundEnv(c *Container, name string, before, after []corev1.EnvVar) {
	insert := func(index int, variables []corev1.EnvVar) {
		c.Env = slices.Insert(c.Env, index, variables...)
		for i, variable := range variables {
			e.Set(e.Root+c.pointer+"/env/"+strconv.Itoa(index+i), variable)
		}
	}
	index := c.variableIndex(name)
	insert(index+1, after)
	insert(index, before)
}

// RemoveEnv removes each of a container's variables that matches.
func (e *Editor) RemoveEnv(c *Container, matches func(corev1.EnvVar) bool) {
	for i := len(c.Env) - 1; i >= 0; i-- {
		if matches(c.Env[i]) {
			removeItem(&e.Patch, e.Root+c.pointer+"/env", &c.Env, i)
		}
	}
}

// PrependEnvFrom puts a source before the container's own, of which it must have one.
func (e *Editor) PrependEnvFrom(c *Container, source corev1.EnvFromSource) {
	c.EnvFrom = slices.Insert(c.EnvFrom, 0, source)
	e.Set(e.Root+c.pointer+"/envFrom/0", source)
}

// RemoveEnvFrom removes one of a container's sources, or none if index is negative.
func (e *Editor) RemoveEnvFrom(c *Container, index int) {
	removeItem(&e.Patch, e.Root+c.pointer+"/envFrom", &c.EnvFrom, index)
}

// ExtendEnv appends suffix to the literal value of a variable that the container defines.
func (e *Editor) ExtendEnv(c *Container, name, suffix string) {
	i := c.variableIndex(name)
	e.setValue(c, i, c.Env[i].Value+suffix)
	added := e.Added.container(c.Name)
	added.Suffixes = append(added.Suffixes, corev1.EnvVar{Name: name, Value: suffix})
}

// CutFromEnv takes one word out of the literal value of a variable, if the container has both.
func (e *Editor) CutFromEnv(c *Container, name, word string) {
	if i := c.variableIndex(name); i >= 0 {
		if before, after, found := strings.Cut(c.Env[i].Value, word); found {
			e.setValue(c, i, strings.TrimSuffix(before, " ")+after)
		}
	}
}

// SetAnnotation sets an annotation of the pod. An empty value removes it.
func (e *Editor) SetAnnotation(key, value string) {
	if value == "" {
		e.Unannotate(e.Root, e.Metadata, key)
		return
	}
	if _, found := e.Annotations()[key]; !found && !slices.Contains(e.Added.Annotations, key) {
		e.Added.Annotations = append(e.Added.Annotations, key)
	}
	e.Annotate(e.Root, &e.Metadata, key, value)
}

func (e *Editor) setValue(c *Container, index int, value string) {
	pointer := e.Root + c.pointer + "/env/" + strconv.Itoa(index) + "/value"
	if c.Env[index].Value = value; value == "" {
		e.Remove(pointer)
	} else {
		e.Set(pointer, value)
	}
}
