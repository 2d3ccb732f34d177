package cleanup

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/store"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// removeDelivered removes the controller's ConfigMaps and ClusterTrustBundles, and the bundles' outputs.
func (cl *cleaner) removeDelivered(ctx context.Context) error {
	configMaps, secrets, isOutput := corev1.SchemeGroupVersion.WithKind("ConfigMap"), corev1.SchemeGroupVersion.WithKind("Secret"), client.HasLabels{v1alpha1.LabelOutputOf}
	ours, err := cl.listMetadata(ctx, configMaps, client.MatchingLabels{install.LabelManagedBy: install.ByController})
	ours = slices.DeleteFunc(ours, func(object metav1.PartialObjectMetadata) bool { return object.Labels[v1alpha1.LabelOutputOf] != "" })
	outputConfigMaps, configMapsErr := cl.listMetadata(ctx, configMaps, isOutput)
	outputSecrets, secretsErr := cl.listMetadata(ctx, secrets, isOutput)
	projected, projectedErr := cl.listProjected(ctx)
	ours = slices.Concat(ours, projected, outputConfigMaps, outputSecrets)
	if err := errors.Join(err, configMapsErr, secretsErr, projectedErr); err != nil || len(ours) == 0 {
		return err
	}
	users, err := cl.users(ctx)
	if err != nil {
		return err
	}
	for _, object := range ours {
		switch named := users[usedObject{object.Namespace, kube.Reference{Kind: object.Kind, Name: object.Name}}]; {
		case object.Labels[v1alpha1.LabelOutputOf] != "":
			err = cl.removeOutput(ctx, &object, named)
		case len(named) > 0:
			cl.keepForUsers(&object, named)
		default:
			err = cl.remove(ctx, &object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (cl *cleaner) listProjected(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	served, err := kube.ServedClusterTrustBundles(cl.client.RESTMapper())
	if served == nil {
		return nil, err
	}
	found, err := cl.listMetadata(ctx, served.GroupVersionKind, client.HasLabels{projection.LabelPart})
	return slices.DeleteFunc(found, func(object metav1.PartialObjectMetadata) bool {
		return object.Name != projection.ObjectName(object.Labels[projection.LabelPart])
	}), err
}

func (cl *cleaner) keepForUsers(object client.Object, users []string) {
	next := "replace them, as trustloom restart does, and wait until the old pods have ended"
	if object.GetLabels()[v1alpha1.LabelOutputOf] != "" {
		next = "change them, or make it your own by removing its label " + v1alpha1.LabelOutputOf
	}
	cl.keep(object, "named by "+policy.ListSome(users)+"; "+next)
}

// removeOutput hands back an object that was handed over, and takes only our keys out of one that has others too.
func (cl *cleaner) removeOutput(ctx context.Context, metadata *metav1.PartialObjectMetadata, users []string) error {
	object := store.NewOutput(metadata.Kind, client.ObjectKeyFromObject(metadata))
	if err := cl.client.Get(ctx, client.ObjectKeyFromObject(metadata), object); err != nil {
		return client.IgnoreNotFound(err)
	}
	did, would, failure := "took our keys out of", "would take our keys out of", "it has other keys too, and ours cannot be taken out: "
	switch {
	case store.IsCopy(object):
		return nil
	case store.WasHandedOver(object):
		store.HandBack(object)
		did, would, failure = "handed back", "would hand back", "it cannot be handed back: "
	case len(users) > 0:
		cl.keepForUsers(metadata, users)
		return nil
	default:
		if hasOthers := store.Withdraw(object); !hasOthers {
			return cl.remove(ctx, metadata)
		}
	}
	if !cl.dryRun {
		if err := cl.client.Update(ctx, object); err != nil {
			cl.keep(metadata, failure+err.Error())
			return nil //nolint:nilerr // It is listed as kept, and the rest goes on.
		}
	}
	cl.report(did, would, describe(metadata))
	return nil
}

type usedObject struct {
	namespace string
	kube.Reference
}

// users lists, for each object, the unfinished pods and the templates that name it.
func (cl *cleaner) users(ctx context.Context) (map[usedObject][]string, error) {
	users := map[usedObject][]string{}
	add := func(user kube.User, reference kube.Reference) {
		key, name := usedObject{user.Namespace, reference}, user.Name
		if reference.Kind == projection.Kind {
			key.namespace, name = "", user.Namespace+"/"+user.Name
		}
		users[key] = append(users[key], user.Kind+" "+name)
	}
	return users, errors.Join(kube.EachPodReference(ctx, cl.client, "", add), kube.EachTemplateReference(ctx, cl.client, "", add))
}
