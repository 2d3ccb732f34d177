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

var apiService = client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}

// ServiceCache limits a cache to the one Service that the rules need, as the chart's RBAC does.
func ServiceCache() cache.ByObject {
	return cache.ByObject{Namespaces: kube.Only(apiService.Namespace), Field: kube.Named(apiService.Name)}
}

// WatchCSRFacts has the manager cache what the requests of r's signers are judged by. It fills its
// caches before it starts a controller, so nothing is judged by half the policies.
func (r *Reviewer) WatchCSRFacts(ctx context.Context, mgr manager.Manager) (err error) {
	for _, name := range r.SignerNames {
		sources := []client.Object{&v1alpha1.CSRPolicy{}}
		if name == certificatesv1.KubeletServingSignerName {
			sources = append(sources, &corev1.Service{})
		}
		if !csr.IsKubeletSigner(name) {
			sources = append(sources, kube.Metadata("Namespace"), &v1alpha1.Signer{})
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

// Awaiting reads the whole of a request of which the approver's cache has only an outline. It returns
// nil unless that request is for one of r's signers, and waits for that step.
func (r *Reviewer) Awaiting(ctx context.Context, cached *certificatesv1.CertificateSigningRequest, step string) (*certificatesv1.CertificateSigningRequest, error) {
	if kube.Awaits(cached, r.SignerNames) != step {
		return nil, nil
	}
	csr, err := kube.Find[certificatesv1.CertificateSigningRequest](ctx, r.Live, "", cached.Name)
	if csr == nil || kube.Awaits(csr, r.SignerNames) != step {
		return nil, err
	}
	return csr, nil
}

func (r *Reviewer) judgeByCache(ctx context.Context, signingRequest csr.Request) (csr.Decision, error) {
	facts, err := r.csrFacts(ctx, r.Cache, signingRequest)
	if err != nil {
		return csr.Decision{}, err
	}
	return csr.Judge(signingRequest, facts), nil
}

// FinalDecision is for a verdict that cannot be taken back. Unless the cache says to wait, it judges
// again by the policies, the namespace and the nodes concerned as the API server has them now.
func (r *Reviewer) FinalDecision(ctx context.Context, signingRequest csr.Request) (csr.Decision, error) {
	first, err := r.judgeByCache(ctx, signingRequest)
	if err != nil || first.Verdict == csr.CSRWait || first.Verdict == csr.CSRAbstain {
		return first, err
	}
	facts, err := r.csrFacts(ctx, r.Live, signingRequest)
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
	return csr.Judge(signingRequest, facts), nil
}

// csrFacts always takes the nodes, which are many, and the Service, which never changes, from the cache.
func (r *Reviewer) csrFacts(ctx context.Context, source client.Reader, signingRequest csr.Request) (facts csr.Facts, err error) {
	var policies v1alpha1.CSRPolicyList
	if err := source.List(ctx, &policies); err != nil {
		return facts, fmt.Errorf("listing CSRPolicies: %w", err)
	}
	facts.Policies = policies.Items
	if csr.IsKubeletSigner(signingRequest.SignerName()) {
		if facts.Nodes, err = r.Nodes.Await(ctx); err != nil {
			return facts, err
		}
	} else if name := signingRequest.Namespace(); name != "" {
		namespace, err := kube.FindMetadata(ctx, source, "Namespace", "", name)
		if err != nil {
			return facts, fmt.Errorf("reading namespace %s: %w", name, err)
		}
		if namespace.Name != "" {
			facts.Namespace = &namespace
		}
	}
	if !csr.IsKubeletSigner(signingRequest.SignerName()) {
		var signers v1alpha1.SignerList
		if err := source.List(ctx, &signers); err != nil {
			return facts, fmt.Errorf("listing Signers: %w", err)
		}
		// That the files have no Signer does not show that the cluster has none.
		if !r.fromFiles || len(signers.Items) > 0 {
			facts.Signers = &signers
		}
	}
	if signingRequest.SignerName() == certificatesv1.KubeletServingSignerName {
		if facts.APIService, err = kube.Find[corev1.Service](ctx, r.Cache, apiService.Namespace, apiService.Name); err != nil {
			return facts, fmt.Errorf("reading the kubernetes Service: %w", err)
		}
	}
	return facts, nil
}
