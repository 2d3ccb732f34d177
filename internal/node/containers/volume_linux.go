package containers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const trustFolder = "/etc/trustloom"

// trustVolume returns the folder on the node that a container with the target image has at
// /etc/trustloom, and "" for any other container.
func trustVolume(pod *api.PodSandbox, described *api.Container) string {
	// A tenant can forge the annotation, and gains only what it could ask for.
	if !lists(pod.GetAnnotations()[v1alpha1.AnnotationInjected], "image") {
		return ""
	}
	for _, mount := range described.GetMounts() {
		if path.Clean(mount.GetDestination()) == trustFolder && volumeName(pod, mount) == v1alpha1.ConfigMapName {
			return mount.GetSource()
		}
	}
	return ""
}

// volumeName is "" unless the mount is a whole ConfigMap or projected volume of this pod. The kubelet
// alone writes those, so the agent never reads a host path, a remote file system or a tenant's links.
func volumeName(pod *api.PodSandbox, mount *api.Mount) string {
	folder, name := path.Split(mount.GetSource())
	for _, kind := range []string{"configmap", "projected"} {
		if strings.HasSuffix(folder, "/"+pod.GetUid()+"/volumes/kubernetes.io~"+kind+"/") {
			return name
		}
	}
	return ""
}

func mountsOf(pod *api.PodSandbox, described *api.Container) (mounts []merge.Mount) {
	for _, mount := range described.GetMounts() {
		mounts = append(mounts, merge.Mount{Path: mount.GetDestination(), HasCAs: strings.HasPrefix(volumeName(pod, mount), "trustloom-")})
	}
	return mounts
}

// inVolume calls use with one of the volume's files, past the kubelet's links.
func (c *container) inVolume(ctx context.Context, name string, use func(volume *rootfs.Root, file string) error) error {
	volume, err := rootfs.Open(ctx, c.runtimeRoot, c.volume)
	if err != nil {
		return err
	}
	defer volume.Close()
	try := func() error {
		file, err := volume.Resolve(name, nil)
		if err != nil {
			return err
		}
		return use(volume, file)
	}
	// The kubelet may have swapped the files between the two steps.
	if err = try(); errors.Is(err, fs.ErrNotExist) {
		err = try()
	}
	return err
}

// revision changes with any file of the volume, since the kubelet then writes them all anew.
func (c *container) revision(ctx context.Context) (revision string) {
	err := c.inVolume(ctx, v1alpha1.KeyPrivate, func(volume *rootfs.Root, file string) error {
		info, err := volume.Stat(file)
		if err == nil {
			revision = fmt.Sprint(identityOf(info).Inode, "-", info.ModTime().UnixNano())
		}
		return err
	})
	if err != nil {
		return "unreadable"
	}
	return revision
}

func (c *container) readCAs(ctx context.Context) (cas merge.CAs, err error) {
	cas.Revision = c.revision(ctx)
	if cas.Own, err = c.readBundle(ctx, v1alpha1.KeyPrivate); err != nil {
		return cas, err
	}
	cas.All = func() (certs.Bundle, error) {
		all, err := c.readBundle(ctx, v1alpha1.KeyAll)
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return certs.NewBundle(cas.Own.Certificates(), all.Certificates()), err
	}
	return cas, nil
}

// readBundle parses the file, so that nothing but certificates is ever copied from it.
func (c *container) readBundle(ctx context.Context, name string) (bundle certs.Bundle, err error) {
	var content []byte
	err = c.inVolume(ctx, name, func(volume *rootfs.Root, file string) (err error) {
		content, err = volume.Read(file, corev1.MaxSecretSize)
		return err
	})
	if err != nil {
		return bundle, fmt.Errorf("%s: %w", name, err)
	}
	if len(bytes.TrimSpace(content)) == 0 {
		return bundle, nil
	}
	read, err := certs.Read(name, content)
	if unreadable, ok := errors.AsType[*certs.ReadError](err); ok {
		err = fmt.Errorf("%s: %s", name, unreadable.Problems[0].Message)
	}
	return certs.NewBundle(read), err
}
