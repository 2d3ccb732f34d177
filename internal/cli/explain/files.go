package explain

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Delivery says where a pod's files come from.
type Delivery struct {
	// Kind is ConfigMap or ClusterTrustBundle.
	Kind  string   `json:"kind"`
	Names []string `json:"names"`
	// Why is set where that is not the kind that the chart's injection.delivery names.
	Why string `json:"why,omitempty"`
}

func deliveryTo(pod *corev1.Pod, facts inject.Facts) *Delivery {
	asked, parts := facts.Settings.Project, projection.PartsIn(&pod.Spec)
	if parts == nil {
		delivery := &Delivery{Kind: "ConfigMap", Names: []string{v1alpha1.ConfigMapName}}
		if asked {
			delivery.Why = cmp.Or(facts.Delivery.Projection.WhyNot, "no projection served the namespace when the pod or its template was made")
		}
		return delivery
	}
	delivery := &Delivery{Kind: projection.Kind}
	for _, part := range parts {
		delivery.Names = append(delivery.Names, projection.ObjectName(part))
	}
	if !asked {
		delivery.Why = "the pod is from before injection.delivery was configMap"
	}
	return delivery
}

// readFiles returns the certificates of the pod's two files, or of its namespace's if it has none.
func readFiles(ctx context.Context, scan *rollout.Scanner, pod *corev1.Pod) (all, own []certs.Certificate, err error) {
	parts := projection.PartsIn(&pod.Spec)
	if n := scan.Namespaces[pod.Namespace]; parts == nil && n.Delivery.Projection.Used && !n.ConfigMap.ByController {
		parts = n.Delivery.Bundles
	}
	if parts == nil || scan.Served == nil {
		files, err := kube.Find[corev1.ConfigMap](ctx, scan.Client, pod.Namespace, v1alpha1.ConfigMapName)
		if files == nil {
			return nil, nil, err
		}
		return certificatesIn(files.Data[v1alpha1.KeyAll]), certificatesIn(files.Data[v1alpha1.KeyPrivate]), nil
	}
	var roots []certs.Certificate
	for _, part := range parts {
		text, _, err := scan.Served.PEM(ctx, scan.Client, projection.ObjectName(part))
		if err != nil {
			return nil, nil, err
		}
		if part == projection.PublicRoots {
			roots = certificatesIn(text)
		} else {
			own = append(own, certificatesIn(text)...)
		}
	}
	return certs.NewBundle(own, roots).Certificates(), certs.NewBundle(own).Certificates(), nil
}

// certificatesIn returns no certificates for a file that is missing or damaged, since a client would find none either.
func certificatesIn(file string) []certs.Certificate {
	found, _ := certs.Read("the pod's file", []byte(file))
	return found
}
