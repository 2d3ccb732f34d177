package offline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/cli/certfiles"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/review"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// readCAs resolves the files of --ca as the controller would resolve a bundle with those sources.
func (in *injector) readCAs() (trust.Content, error) {
	if len(in.CAPaths) == 0 {
		return trust.Content{}, nil
	}
	found, err := certfiles.Read(in.console, certfiles.BundleOptions{Files: in.CAPaths}, time.Now())
	trust := trust.NewContent(found, !in.Settings.OmitPublicRoots)
	if err == nil && len(trust.All().Certificates()) == 0 {
		err = errors.New("each certificate is marked as rejected in one of the files; give a CA that is trusted")
	}
	return trust, err
}

// addConfigMap gives a namespace what the controller would, with --ca in place of its bundles.
func (in *injector) addConfigMap(ctx context.Context, file *manifest.File, cas trust.Content, namespace string) error {
	facts, err := in.cluster.reviewer.WorkloadFacts(ctx, namespace)
	if err != nil {
		return err
	}
	// Files are in memory, so reading them cannot fail.
	if team, _ := kube.Find[corev1.ConfigMap](ctx, in.cluster.files, namespace, v1alpha1.TeamConfigMapName); team != nil {
		teamTrust, findings := trust.ReadTeamCAs(team)
		if findings.Refused() {
			in.console.Notef("warning: the team's CAs are left out: %s", findings)
		}
		cas = cas.With(teamTrust)
	}
	earlier, _ := kube.FindMetadata(ctx, in.cluster.files, "ConfigMap", namespace, v1alpha1.ConfigMapName)
	held := store.VolumeState(&earlier)
	plan := trust.Catalog{Settings: in.Settings}.Plan(trust.Namespace{Meta: facts.Namespace, ConfigMap: held, PodTargets: in.podTargets[namespace]})
	configMap, warnings, err := store.Render(cas, namespace, plan.Files, install.ByCommandLine)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		in.console.Notef("warning: %s", warning)
	}
	encoded, err := json.Marshal(configMap)
	if err != nil {
		return err
	}
	if len(encoded) > apivalidation.TotalAnnotationSizeLimitB-1024 {
		in.console.Notef("note: ConfigMap %s: too big for a client-side apply; use kubectl apply --server-side", configMap.Name)
	}
	object := in.findConfigMap(file, namespace, configMap.Name)
	if object == nil {
		return file.Insert(namespace, encoded)
	}
	if !held.ByInject {
		return fmt.Errorf("line %d already has a ConfigMap %s, which inject did not write; rename it, or leave out --ca", object.Line, object.Name)
	}
	return refill(object, configMap, encoded)
}

// findConfigMap returns nil if the file has none of that name.
func (in *injector) findConfigMap(file *manifest.File, namespace, name string) *manifest.Object {
	for _, object := range file.Objects {
		hasName := object.Name == name && in.cluster.namespaceOf(object) == namespace
		if hasName && object.GroupKind() == review.ConfigMapKind {
			return object
		}
	}
	return nil
}

// refill brings up to date the ConfigMap that an earlier run printed. What the user has added to it stays.
func refill(object *manifest.Object, configMap *corev1.ConfigMap, encoded []byte) error {
	earlier, decodeErr := kubejson.Decode[corev1.ConfigMap](object.Kind, object.JSON)
	gone := map[string]*string{}
	for key := range earlier.Data {
		if _, stays := configMap.Data[key]; !stays && store.HashedName.MatchString(key) {
			gone[key] = nil
		}
	}
	removals, removalsErr := json.Marshal(map[string]map[string]*string{"data": gone})
	changes, err := jsonpatch.MergeMergePatches(removals, encoded)
	if err := errors.Join(decodeErr, removalsErr, err); err != nil {
		return err
	}
	object.JSON, err = jsonpatch.MergePatch(object.JSON, changes)
	return err
}

// addDefaults prints the ConfigMaps from which containers with an envFrom take trustloom's variables.
// The name of one decides its content, so one that the file already has is up to date.
func (in *injector) addDefaults(file *manifest.File, namespace string) error {
	for _, name := range slices.Sorted(maps.Keys(in.defaults[namespace])) {
		if in.findConfigMap(file, namespace, name) != nil {
			continue
		}
		encoded, err := json.Marshal(corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: namespace},
			Data:       in.defaults[namespace][name],
		})
		if err != nil {
			return err
		}
		if err := file.Insert(namespace, encoded); err != nil {
			return err
		}
	}
	return nil
}
