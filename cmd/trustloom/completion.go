package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli/survey"
)

// completionPatience keeps a cluster that does not answer from holding up the shell.
const completionPatience = 5 * time.Second

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	utilruntime.Must(cmd.RegisterFlagCompletionFunc(name, complete))
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.kubeconfig().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (f *clusterFlags) completeNamespaces(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return f.listNames(cmd.Context(), corev1.SchemeGroupVersion.WithKind("Namespace")), cobra.ShellCompDirectiveNoFileComp
}

// completeObjects completes KIND/NAME for these kinds, and a name alone if they include Pod.
func (f *clusterFlags) completeObjects(kinds ...string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (words []string, _ cobra.ShellCompDirective) {
		kind, _, hasKind := strings.Cut(typed, "/")
		prefix := ""
		if hasKind {
			prefix = kind + "/"
		}
		if object, err := survey.ParseObject(prefix+"name", kinds...); err == nil {
			for _, name := range f.listNames(cmd.Context(), object.Kind) {
				words = append(words, prefix+name)
			}
		}
		for _, kind := range kinds {
			words = append(words, strings.ToLower(kind)+"/")
		}
		words = slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) })
		if len(words) == 1 && strings.HasSuffix(words[0], "/") {
			return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

// listNames returns no names on an error, since a shell has no place to show it.
func (f *clusterFlags) listNames(ctx context.Context, kind schema.GroupVersionKind) (names []string) {
	f.overrides.Timeout = completionPatience.String()
	c, err := f.client()
	namespace, _, _ := f.kubeconfig().Namespace()
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(kind)
	if err != nil || c.List(ctx, &list, client.InNamespace(namespace)) != nil {
		return nil
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}
