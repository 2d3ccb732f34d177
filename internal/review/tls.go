package review

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// livePatience is how long a fresh read may take before the cache answers in its place. A profile and
// its namespace are often written together, too quickly for a cache to have seen the first.
const livePatience = time.Second

func (r *Reviewer) tlsProfile(ctx context.Context, request Request) (_ Verdict, err error) {
	facts := tlsprofile.Facts{Limits: r.Settings.TLS}
	if facts.Profiles, err = r.TLSProfiles(ctx); err != nil {
		return Verdict{}, err
	}
	if ofOpenShift := request.Kind.Group != v1alpha1.GroupVersion.Group; ofOpenShift && facts.Limits.OpenShiftVersion == "" {
		if facts.Limits.OpenShiftVersion, err = clustertls.OpenShiftVersion(ctx, r.Live); err != nil {
			return Verdict{}, err
		}
	}
	briefly, cancel := context.WithTimeout(ctx, livePatience)
	defer cancel()
	if facts.Namespaces, err = clustertls.LimitedNamespaces(briefly, r.Live); err != nil {
		if facts.Namespaces, err = clustertls.LimitedNamespaces(ctx, r.Cache); err != nil {
			return Verdict{}, err
		}
	}
	return Verdict{Findings: tlsprofile.Check(request.Kind, request.Object, request.Old, facts)}, nil
}

func (r *Reviewer) checkNamespaceTLS(ctx context.Context, namespace metav1.ObjectMeta, before map[string]string) (policy.Findings, error) {
	if namespace.Annotations[v1alpha1.AnnotationTLSProfile] == "" && namespace.Annotations[v1alpha1.AnnotationMaxTLSVersion] == "" {
		return nil, nil
	}
	profiles, err := r.source().tlsProfilesFor(ctx, namespace)
	if profiles == nil || err != nil {
		return nil, err
	}
	return tlsprofile.CheckNamespace(namespace, before, *profiles, r.Settings), nil
}

func (c cluster) tlsProfilesFor(ctx context.Context, _ metav1.ObjectMeta) (*tlsprofile.Profiles, error) {
	profiles, err := c.TLSProfiles(ctx)
	briefly, cancel := context.WithTimeout(ctx, livePatience)
	defer cancel()
	if fresh := new(v1alpha1.TLSProfileList); c.Live.List(briefly, fresh) == nil {
		profiles.Items = fresh.Items
	}
	return &profiles, err
}

func (r *Reviewer) tlsSupply(ctx context.Context, namespace metav1.ObjectMeta) (*inject.TLSSupply, error) {
	if r.TLSConfigMaps == nil || !inject.WantsTLSVariables(namespace, r.Settings) {
		return nil, nil
	}
	configMap, err := kube.Find[corev1.ConfigMap](ctx, r.TLSConfigMaps, namespace.Name, v1alpha1.TLSConfigMapName)
	if err != nil {
		return nil, err
	}
	if configMap != nil && configMap.DeletionTimestamp == nil {
		_, hasSuites := configMap.Data[v1alpha1.KeyTLSCipherSuites]
		if hasSuites && configMap.Data[v1alpha1.KeyTLSMinVersion] != "" {
			return &inject.TLSSupply{Present: true}, nil
		}
	}
	profiles, err := r.TLSProfiles(ctx)
	return &inject.TLSSupply{Settings: profiles.ForNamespace(namespace.Annotations).TLSSettings}, err
}
