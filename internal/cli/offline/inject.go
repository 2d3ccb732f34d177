package offline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/policy/inject"
)

// staticPodFolder is where kubeadm keeps the pods that a kubelet runs without the API server.
const staticPodFolder = "/etc/kubernetes/manifests"

// InjectOptions are the flags of inject.
type InjectOptions struct {
	Cluster
	Path string
	// CAPaths, if there are any, also ask for the ConfigMaps that the pods mount.
	CAPaths []string
}

type injector struct {
	InjectOptions
	console cli.Console
	cluster *fileCluster
	// podTargets holds what the workloads of each namespace were given, as the controller would see it on their pods.
	podTargets map[string][]string
	// defaults holds the data of the ConfigMaps of variables, by namespace and name.
	defaults map[string]map[string]map[string]string
}

// Inject prints a manifest with what admission would add.
func Inject(ctx context.Context, console cli.Console, options InjectOptions) error {
	in := &injector{InjectOptions: options, console: console, podTargets: map[string][]string{}, defaults: map[string]map[string]map[string]string{}}
	cas, err := in.readCAs()
	if err != nil {
		return err
	}
	file, err := console.ReadManifest(in.Path)
	if err != nil {
		return err
	}
	if len(file.Objects) == 0 {
		return fmt.Errorf("%s: holds no Kubernetes object; check the command that made it", file.Name)
	}
	if in.cluster, err = newFileCluster(ctx, console, in.Cluster, file.Objects); err != nil {
		return err
	}
	for _, object := range file.Objects {
		place := cli.Printable(fmt.Sprintf("%s:%d: %s %s", file.Name, object.Line, object.Kind, object.Name))
		if err := in.inject(ctx, object, place); err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
	}
	if len(in.CAPaths) > 0 {
		for _, namespace := range slices.Sorted(maps.Keys(in.podTargets)) {
			if err := in.addConfigMap(ctx, file, cas, namespace); err != nil {
				return err
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(in.defaults)) {
		if err := in.addDefaults(file, namespace); err != nil {
			return err
		}
	}
	output, err := file.Bytes()
	if err == nil {
		_, err = console.Out.Write(output)
	}
	return err
}

// quietSkips explains the outcomes that admission gives no warning for.
var quietSkips = map[string]string{
	reason.Windows:           "it may run on Windows",
	reason.MirrorPod:         "it mirrors a static pod",
	reason.NamespaceExcluded: "its namespace is excluded (see --exclude-namespaces)",
}

func (in *injector) inject(ctx context.Context, object *manifest.Object, place string) error {
	kind := object.GroupKind()
	if path, _ := filepath.Abs(in.Path); kind == review.PodKind && strings.HasSuffix(filepath.Dir(path), staticPodFolder) {
		in.console.Notef("note: %s: gets no CAs, since a static pod cannot mount a ConfigMap", place)
		return nil
	}
	// A namespace is reviewed because a wrong annotation on it would change what its workloads get.
	if kind != review.NamespaceKind && !review.MayHoldPods(kind) {
		return nil
	}
	verdict, err := in.cluster.review(ctx, object)
	switch {
	case errors.Is(err, review.ErrNoRule):
		return nil
	case err != nil:
		return errors.New(invalid(err).String())
	case verdict.Findings.Refused():
		return errors.New(verdict.Findings.String())
	}
	for _, finding := range verdict.Findings {
		in.console.Notef("warning: %s: %s", place, finding)
	}
	if why := quietSkips[verdict.Reason]; why != "" {
		in.console.Notef("note: %s: gets no CAs, since %s", place, why)
	}
	if namespace := in.cluster.namespaceOf(object); verdict.Injected != "" {
		in.podTargets[namespace] = append(in.podTargets[namespace], verdict.Injected)
		in.defaults[namespace] = kube.Merged(in.defaults[namespace], inject.DefaultsNamedIn(verdict.Patch))
	}
	if verdict.Patch == nil {
		return nil
	}
	return object.Patch(verdict.Patch)
}
