package containers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/containers/merge"
	"github.com/trustloom/trustloom/internal/node/containers/parser"
	"github.com/trustloom/trustloom/internal/node/containers/rootfs"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const trustFolder = "/etc/trustloom"

// hasTarget goes by an annotation. A tenant can forge it, and gains only what it could ask for.
func hasTarget(pod *api.PodSandbox) bool {
	return lists(pod.GetAnnotations()[v1alpha1.AnnotationInjected], "image")
}

// trustVolume returns the folder on the node that a container with the target image has at
// /etc/trustloom, and "" for any other container.
func trustVolume(pod *api.PodSandbox, described *api.Container) string {
	if !hasTarget(pod) {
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
// alone writes those, so the agent never takes CAs from a host path, a remote file system or a tenant's links.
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

// inVolume calls use with the volume, whose files are behind the kubelet's links.
func inVolume(ctx context.Context, base *os.File, folder string, use func(*rootfs.Root) error) error {
	volume, err := rootfs.Open(ctx, base, folder)
	if err != nil {
		return err
	}
	defer volume.Close()
	// The kubelet may have swapped the files while a link was being followed.
	if err = use(volume.FollowingLinks()); errors.Is(err, fs.ErrNotExist) {
		err = use(volume.FollowingLinks())
	}
	return err
}

// volumeVersion changes with any file of the volume, since the kubelet then writes them all anew.
// The certificates may still be the same.
func (c *container) volumeVersion(ctx context.Context) (version string) {
	err := inVolume(ctx, c.runtimeRoot, c.volume, func(volume *rootfs.Root) error {
		info, err := volume.Stat(v1alpha1.KeyPrivate)
		if err == nil {
			version = fmt.Sprint(identityOf(info).Inode, "-", info.ModTime().UnixNano())
		}
		return err
	})
	if err != nil {
		return "unreadable"
	}
	return version
}

// readCAs leaves the large file with the public roots unread, unless they are needed or it distrusts a CA.
func (c *container) readCAs(ctx context.Context, parse parser.Func, needsRoots bool) (cas merge.CAs, err error) {
	if cas.Own, err = c.readBundle(ctx, parse, v1alpha1.KeyPrivate, parser.Bundle{}); err != nil {
		return cas, err
	}
	if !needsRoots && distrustsNothing(ctx, c.runtimeRoot, c.volume) {
		return merge.CAs{Own: cas.Own, All: cas.Own}, nil
	}
	if cas.All, err = c.readBundle(ctx, parse, v1alpha1.KeyAll, cas.Own); errors.Is(err, fs.ErrNotExist) {
		return merge.CAs{Own: cas.Own, All: cas.Own}, nil
	}
	return cas, err
}

// distrustsNothing reads only the start of the file that would have the list. In doubt it reports false.
func distrustsNothing(ctx context.Context, base *os.File, folder string) bool {
	start := make([]byte, 64)
	err := inVolume(ctx, base, folder, func(volume *rootfs.Root) error { return volume.ReadStart(v1alpha1.KeyAll, start) })
	list, _ := certs.CutHeader(start)
	return err == nil && len(list) == 0
}

// readBundle returns the certificates in one of the volume's files, together with more.
func (c *container) readBundle(ctx context.Context, parse parser.Func, name string, more parser.Bundle) (parser.Bundle, error) {
	var reply parser.Reply
	request := parser.Request{IsBundle: true, Add: more}
	err := inVolume(ctx, c.runtimeRoot, c.volume, func(volume *rootfs.Root) (err error) {
		request.Content, err = volume.Read(name, corev1.MaxSecretSize)
		return err
	})
	if err == nil {
		reply, err = parse(ctx, request)
	}
	switch {
	case errors.Is(err, parser.ErrNoChild) || errors.Is(err, context.DeadlineExceeded):
		// The volume is not at fault.
		return reply.Bundle, err
	case err != nil:
		return reply.Bundle, fmt.Errorf("%w: %s: %w", errBundle, name, err)
	case reply.Problem != "":
		return reply.Bundle, fmt.Errorf("%w: %s: %s", errBundle, name, reply.Problem)
	}
	return reply.Bundle, nil
}

// readMounted reads a store as the container sees it. A volume may be remote and never answer, so
// the visit does not wait beyond its time, and a container has only one such read under way.
func (c *container) readMounted(ctx context.Context, name string) ([]byte, error) {
	if c.readingMounted.Swap(true) {
		return nil, errors.New("a volume does not answer")
	}
	var content []byte
	done := make(chan error, 1)
	go func() {
		view, err := rootfs.OpenView(ctx, c.process.path("root"))
		if err == nil {
			content, err = merge.ReadStore(view, name)
			view.Close()
		}
		c.readingMounted.Store(false)
		done <- err
	}()
	select {
	case err := <-done:
		return content, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
