package review

import (
	"context"
	"errors"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// ServiceCache keeps only the name and the cluster IPs of each Service, since tenants choose the size of the rest.
func ServiceCache() cache.ByObject {
	return cache.ByObject{Transform: func(object any) (any, error) {
		if service, ok := object.(*corev1.Service); ok {
			service.ObjectMeta = metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, ResourceVersion: service.ResourceVersion}
			service.Spec, service.Status = corev1.ServiceSpec{ClusterIPs: service.Spec.ClusterIPs}, corev1.ServiceStatus{}
		}
		return object, nil
	}}
}

// WatchCSRFacts has the manager cache what the requests of r's signers are judged by. It fills its
// caches before it starts a controller, so nothing is judged by half the policies.
func (r *Reviewer) WatchCSRFacts(ctx context.Context, mgr manager.Manager) (err error) {
	for _, name := range r.SignerNames {
		sources := []client.Object{&v1alpha1.CSRPolicy{}, &v1alpha1.Signer{}}
		if name == certificatesv1.KubeletServingSignerName {
			sources = append(sources, &corev1.Service{})
		}
		if !csr.IsKubeletSigner(name) {
			sources = append(sources, kube.Metadata("Namespace"))
		} else if r.Nodes == nil {
			if r.Nodes, err = kube.WatchNodes(mgr); err != nil {
				return err
			}
			err = mgr.AddReadyzCheck("nodes", r.Nodes.Ready)
		}
		for _, source := range sources {
			_, watchErr := mgr.GetCache().GetInformer(ctx, source)
			err = errors.Join(err, watchErr)
		}
		if err != nil {
			return fmt.Errorf("watching the facts for signer %s: %w", name, err)
		}
	}
	return nil
}

// Awaiting reads a request in full, since the approver's cache keeps only a few of its fields.
// It returns nil unless the request is for one of r's signers and is waiting for that step.
func (r *Reviewer) Awaiting(ctx context.Context, cached *certificatesv1.CertificateSigningRequest, step string) (*certificatesv1.CertificateSigningRequest, error) {
	if kube.Awaits(cached, r.SignerNames) != step {
		return nil, nil
	}
	whole, err := kube.Find[certificatesv1.CertificateSigningRequest](ctx, r.Live, "", cached.Name)
	if whole == nil || kube.Awaits(whole, r.SignerNames) != step {
		return nil, err
	}
	return whole, nil
}

func (r *Reviewer) judgeByCache(ctx context.Context, request csr.Request) (csr.Decision, error) {
	facts, err := r.csrFacts(ctx, r.Cache, request)
	if err != nil {
		return csr.Decision{}, err
	}
	return csr.Judge(request, facts), nil
}

// FinalDecision is for a verdict that cannot be taken back. Unless the cached facts say to wait, it judges the
// request again with the policies, the namespace and the relevant nodes read from the API server.
func (r *Reviewer) FinalDecision(ctx context.Context, request csr.Request) (csr.Decision, error) {
	first, err := r.judgeByCache(ctx, request)
	if err != nil || first.Verdict == csr.CSRWait || first.Verdict == csr.CSRAbstain {
		return first, err
	}
	facts, err := r.csrFacts(ctx, r.Live, request)
	if err != nil {
		return csr.Decision{}, err
	}
	for _, name := range first.Nodes {
		node, err := kube.Find[corev1.Node](ctx, r.Live, "", name)
		if err != nil {
			return csr.Decision{}, fmt.Errorf("reading node %s: %w", name, err)
		}
		if node == nil {
			facts.Nodes = facts.Nodes.Without(name)
		} else {
			facts.Nodes = facts.Nodes.With(*node)
		}
	}
	return csr.Judge(request, facts), nil
}

// csrFacts reads a request's facts from reader. The many nodes and Services always come from the cache.
func (r *Reviewer) csrFacts(ctx context.Context, reader client.Reader, request csr.Request) (facts csr.Facts, err error) {
	var policies v1alpha1.CSRPolicyList
	if err := reader.List(ctx, &policies); err != nil {
		return facts, fmt.Errorf("listing CSRPolicies: %w", err)
	}
	facts.Policies = policies.Items
	if csr.IsKubeletSigner(request.SignerName()) {
		if facts.Nodes, err = r.Nodes.Await(ctx); err != nil {
			return facts, err
		}
	} else if name := request.Namespace(); name != "" {
		namespace, err := kube.FindMetadata(ctx, reader, "Namespace", "", name)
		if err != nil {
			return facts, fmt.Errorf("reading namespace %s: %w", name, err)
		}
		if namespace.Name != "" {
			facts.Namespace = &namespace
		}
	}
	if request.SignerName() == certificatesv1.KubeletServingSignerName {
		var services corev1.ServiceList
		if err := r.Cache.List(ctx, &services, client.UnsafeDisableDeepCopy); err != nil {
			return facts, fmt.Errorf("listing Services: %w", err)
		}
		facts.Services = services.Items
	}
	facts.Signers, err = r.source().signers(ctx, reader)
	return facts, err
}
