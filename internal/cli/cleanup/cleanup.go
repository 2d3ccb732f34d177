// Package cleanup removes what an uninstall leaves. It never removes what a pod still needs.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

type cleaner struct {
	client client.Client
	dryRun bool
	// out gets one line for each object.
	out           io.Writer
	removed, kept int
}

// Run removes all that it can, and fails if something had to stay. It may be run again.
func Run(ctx context.Context, c client.Client, dryRun bool, out io.Writer) error {
	cl := &cleaner{client: c, dryRun: dryRun, out: out}
	for _, step := range []func(context.Context) error{
		cl.requireUninstalled, cl.revertDaemonSets, cl.cleanNodes, cl.removeInventory, cl.removeDelivered, cl.removeLeftovers, cl.removeDefinitions,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if cl.kept > 0 && !cl.dryRun {
		return fmt.Errorf("objects still in use: %d; deal with what is listed, then run cleanup again", cl.kept)
	}
	if cl.removed+cl.kept == 0 {
		cli.Linef(cl.out, "nothing of trustloom is left")
	}
	return nil
}

// requireUninstalled lets a dry run preview a live install, which would put everything back.
func (cl *cleaner) requireUninstalled(ctx context.Context) error {
	if cl.dryRun {
		return nil
	}
	installed, err := kube.AnyOfInstall(ctx, cl.client)
	if installed {
		return errors.New("trustloom is still installed, and would put everything back; run helm uninstall first")
	}
	return err
}

// revertDaemonSets reads whole objects a page at a time, with every field that the server has.
func (cl *cleaner) revertDaemonSets(ctx context.Context) error {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DaemonSetList"))
	return kube.Each(ctx, cl.client, &list, func(set *unstructured.Unstructured) error {
		had, err := rollout.Revert(ctx, cl.client, set, cl.dryRun)
		if err != nil {
			return fmt.Errorf("reverting %s: %w; run cleanup again", describe(set), err)
		}
		if had {
			cl.report("reverted", "would revert", describe(set))
		}
		return nil
	})
}

var inventoryKinds = []string{"CAInventory", "CACertificate"}

// removeInventory prints no line, since there can be thousands of these objects and their CRDs get one each.
func (cl *cleaner) removeInventory(ctx context.Context) error {
	for i := 0; i < len(inventoryKinds) && !cl.dryRun; i++ {
		var all metav1.PartialObjectMetadata
		all.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(inventoryKinds[i]))
		if err := cl.client.DeleteAllOf(ctx, &all); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("deleting the inventory: %w", err)
		}
	}
	return nil
}

func (cl *cleaner) removeLeftovers(ctx context.Context) error {
	kinds := map[string]schema.GroupVersionKind{
		install.ServingSecret: corev1.SchemeGroupVersion.WithKind("Secret"), install.Lease: coordinationv1.SchemeGroupVersion.WithKind("Lease"),
	}
	for _, name := range []string{install.ServingSecret, install.Lease} {
		found, err := cl.listMetadata(ctx, kinds[name], client.MatchingFields{metav1.ObjectNameField: name})
		if err != nil {
			return err
		}
		for _, object := range found {
			if err := cl.remove(ctx, &object); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeDefinitions keeps a CRD that has objects: people wrote those, and they would go with it.
func (cl *cleaner) removeDefinitions(ctx context.Context) error {
	kind := schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	definitions, err := cl.listMetadata(ctx, kind)
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		plural, group, _ := strings.Cut(definition.Name, ".")
		if group != v1alpha1.GroupVersion.Group {
			continue
		}
		itsKind, err := cl.client.RESTMapper().KindFor(v1alpha1.GroupVersion.WithResource(plural))
		if err != nil {
			return err
		}
		objects, err := cl.listMetadata(ctx, itsKind)
		if err != nil {
			return err
		}
		// A real run would have removed what the agents wrote by now.
		if byAgents := itsKind.Kind == "NodeTrust" || slices.Contains(inventoryKinds, itsKind.Kind); len(objects) > 0 && (!cl.dryRun || !byAgents) {
			cl.keep(&definition, fmt.Sprintf("it has objects, such as %s; if they may go, run kubectl delete %s --all", objects[0].Name, definition.Name))
		} else if err := cl.remove(ctx, &definition); err != nil {
			return err
		}
	}
	return nil
}

func (cl *cleaner) listMetadata(ctx context.Context, kind schema.GroupVersionKind, options ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := cl.client.List(ctx, &list, options...)
	return list.Items, err
}

func (cl *cleaner) remove(ctx context.Context, object client.Object) error {
	name := describe(object)
	if !cl.dryRun {
		if err := cl.client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing %s: %w", name, err)
		}
	}
	cl.report("removed", "would remove", name)
	return nil
}

func (cl *cleaner) report(did, would, what string) {
	cl.removed++
	if cl.dryRun {
		did = would
	}
	cli.Linef(cl.out, "%s %s", did, what)
}

func (cl *cleaner) keep(object client.Object, why string) {
	cl.kept++
	cli.Linef(cl.out, "kept %s: %s", describe(object), why)
}

func describe(object client.Object) string {
	return object.GetObjectKind().GroupVersionKind().Kind + " " + strings.TrimPrefix(client.ObjectKeyFromObject(object).String(), "/")
}
