package policy

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
)

// Settings are the cluster-wide choices that the chart's values make.
type Settings struct {
	// ReleaseNamespace is where trustloom itself runs. Admission never sees its workloads.
	ReleaseNamespace string
	// Inject and Targets are what a namespace with no annotation gets.
	Inject  bool
	Targets []string
	// Env holds the chart's injection.env: extra variables for every injected container. valueFrom is ignored.
	Env []corev1.EnvVar
	// Project gives pods a projected volume of ClusterTrustBundles, where possible, in place of the ConfigMap.
	Project bool
	// OmitPublicRoots leaves the public roots out of each bundle that does not set publicRoots.
	OmitPublicRoots bool
	// TeamCAs lets a namespace add CAs of its own.
	TeamCAs bool
	// MergeImages is true if the node agent serves the target image.
	MergeImages bool
	// Audit makes admission change nothing, and warn of what it would have added.
	Audit bool
	// ExcludeNamespaces holds names and * patterns. Those namespaces get no CAs, but their DaemonSets get tolerations.
	ExcludeNamespaces []string
	// AllowTolerations and DenyTolerations hold taint keys and * patterns. Deny wins.
	AllowTolerations []string
	DenyTolerations  []string
	// Restart is the restart policy of a namespace with no annotation, and empty if the controller restarts nothing.
	Restart string
	// TLS bounds what a TLS profile may ask for.
	TLS TLSLimits
}

// DefaultSettings returns the chart's defaults, but with the target env, which needs no node agent.
func DefaultSettings() Settings {
	return Settings{
		Inject:  true,
		TeamCAs: true,
		Targets: []string{TargetEnv},
		ExcludeNamespaces: []string{
			"kube-system", "kube-node-lease", "openshift", "openshift-*",
			"calico-system", "calico-apiserver", "tigera-operator", "cilium", "cilium-system",
			"kube-flannel", "kube-ovn", "ovn-kubernetes",
		},
		AllowTolerations: []string{"*"},
		DenyTolerations: []string{
			"node-role.kubernetes.io/control-plane",
			"node-role.kubernetes.io/controlplane",
			"node-role.kubernetes.io/master",
			"node-role.kubernetes.io/etcd",
			"node.kubernetes.io/not-ready",
			"node.kubernetes.io/unreachable",
			"node.kubernetes.io/unschedulable",
			"node.kubernetes.io/*-pressure",
			"node.kubernetes.io/network-unavailable",
			"node.kubernetes.io/out-of-service",
			"node.cloudprovider.kubernetes.io/*",
			"node.cluster.x-k8s.io/*",
			"ToBeDeletedByClusterAutoscaler",
			"DeletionCandidateOfClusterAutoscaler",
			"*.cluster-autoscaler.kubernetes.io/*",
			"karpenter.sh/disrupted",
			"karpenter.sh/disruption",
			"karpenter.sh/unregistered",
			"aws-node-termination-handler/*",
			"cloud.google.com/impending-node-termination",
			"remediator.kubernetes.azure.com/*",
			"weave.works/kured-node-reboot",
			"UpdateInProgress",
			"eks.amazonaws.com/compute-type",
			"virtual-kubelet.io/*",
			"*/agent-not-ready",
			"trustloom.dev/*",
		},
	}
}

// Check validates the settings.
func (s Settings) Check() Findings {
	_, findings := parseTargets(strings.Join(s.Targets, ","), s)
	if s.Restart != "" {
		findings = append(findings, FindingsOf(parseRestart(s.Restart))...)
	}
	for _, pattern := range slices.Concat(s.ExcludeNamespaces, s.AllowTolerations, s.DenyTolerations) {
		if pattern == "" || strings.ContainsAny(pattern, `?[]\ =:`) {
			findings = append(findings, Refusef(reason.BadAnnotationValue, "%q is not a name, a taint key or a pattern", pattern).
				WithHint("only * is special, as in example.com/*"))
		}
	}
	return slices.Concat(findings, checkChartVariables(s.Env), s.TLS.Check())
}

// IsRelease reports whether trustloom itself runs in the namespace.
func (s Settings) IsRelease(namespace string) bool {
	return namespace != "" && namespace == s.ReleaseNamespace
}

// Excludes reports whether the namespace's pods are never injected.
func (s Settings) Excludes(namespace string) bool {
	return s.IsRelease(namespace) || matchesAny(s.ExcludeNamespaces, namespace)
}

// MayTolerate reports whether admission may add a toleration for a taint with this key.
func (s Settings) MayTolerate(taintKey string) bool {
	return matchesAny(s.AllowTolerations, taintKey) && !matchesAny(s.DenyTolerations, taintKey)
}

// matchesAny reports whether name matches one of the patterns. A * also matches the slash in a taint key.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// Rule out most patterns cheaply, since this runs several times for each pod.
		if prefix, _, _ := strings.Cut(pattern, "*"); !strings.HasPrefix(name, prefix) {
			return false
		}
		matched, err := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(name, "/", " "))
		return matched && err == nil
	})
}
