package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/node/machine/installer"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// plan is what a node should have, given the cluster and what the node was last told.
type plan struct {
	wish installer.Wish
	// behind holds the bundles whose grants are not what the cluster asks for, as Pending or Retained.
	behind   map[string]v1alpha1.NodeBundleState
	findings policy.Findings
	// awaitsController is set while a bundle for this node is still being resolved.
	awaitsController bool
}

// makePlan drops a CA only if a bundle that exists, and that can be read, no longer has it for this node.
func makePlan(v *view, last installer.Wish, kubeletConfigDir string) plan {
	p := plan{behind: map[string]v1alpha1.NodeBundleState{}}
	p.wish.Runtime = v.node.Status.NodeInfo.ContainerRuntimeVersion
	// A kubelet that cannot ask its runtime reports containerd://Unknown, or the like.
	if p.wish.Runtime == "" || strings.HasSuffix(p.wish.Runtime, "Unknown") {
		p.wish.Runtime = last.Runtime
	}
	_, p.wish.OnGKE = v.node.Labels["cloud.google.com/gke-nodepool"]
	if kubeletConfigDir != "" {
		choice := tlsprofile.Profiles{Items: v.profiles}.ForNode(v.node.Labels)
		p.wish.Kubelet = &installer.DropIn{
			Folder: kubeletConfigDir, Profile: choice.Source, MinVersion: choice.MinTLSVersion, CipherSuites: choice.CipherSuites,
		}
	}

	grants := map[string]installer.Grant{}
	for _, grant := range last.Grants {
		grants[grant.Bundle], p.behind[grant.Bundle] = grant, v1alpha1.NodeBundleRetained
	}
	for _, bundle := range slices.SortedFunc(slices.Values(v.bundles), func(a, b v1alpha1.TrustBundle) int { return cmp.Compare(a.Name, b.Name) }) {
		delete(p.behind, bundle.Name)
		grant, held := grants[bundle.Name]
		grant.Bundle = bundle.Name
		snapshot := bundle.Spec.Nodes
		switch checked := nodes.CheckBundle(snapshot); {
		case checked.Refused() && (held || nodes.SelectsNode(snapshot, v.node.Labels)):
			grants[bundle.Name] = grant
			p.holdBack(bundle.Name, errors.New(checked.String()))
		case !nodes.SelectsNode(snapshot, v.node.Labels):
			delete(grants, bundle.Name)
		default:
			// The spec and the content of one edit are followed together.
			unresolved := bundle.Status.ObservedGeneration != bundle.Generation
			cas, err := storedCAs(v.stored, &bundle)
			if unresolved {
				err = errors.New("the controller has not read its last change")
			}
			if err != nil {
				p.awaitsController = p.awaitsController || unresolved || bundle.Status.Revision != ""
				p.holdBack(bundle.Name, err)
			} else {
				grant = installer.Grant{
					Bundle: bundle.Name, Revision: bundle.Status.Revision, Generation: bundle.Generation,
					CAs: cas, Registries: snapshot.Registries, SystemStore: snapshot.SystemStore,
				}
			}
			grants[bundle.Name] = grant
		}
	}
	distrust := trust.DistrustOnNode(v.bundles, v.node.Labels)
	for _, name := range slices.Sorted(maps.Keys(grants)) {
		grant := grants[name]
		if trusted, lost := distrust.Split(grant.Certificates()); len(lost) > 0 {
			grant.CAs = string(certs.NewBundle(trusted).PEM())
		}
		if p.behind[name] == v1alpha1.NodeBundleRetained {
			if grant.CAs == "" {
				continue
			}
			p.findings = append(p.findings, host.Warning(reason.BundleDeleted, fmt.Sprintf("TrustBundle %s was deleted, and the node keeps its CAs", name),
				"to remove them, create it again without spec.nodes")...)
		}
		p.wish.Grants = append(p.wish.Grants, grant)
	}
	return p
}

func (p *plan) holdBack(bundle string, cause error) {
	p.behind[bundle] = v1alpha1.NodeBundlePending
	p.findings = append(p.findings, host.Warning(reason.BundleNotReady,
		fmt.Sprintf("the node keeps what it has of TrustBundle %s: %v", bundle, cause), "see kubectl describe trustbundle "+bundle)...)
}

// storedCAs returns the own CAs of the bundle's revision, as PEM.
func storedCAs(stored []corev1.ConfigMap, bundle *v1alpha1.TrustBundle) (string, error) {
	if bundle.Status.Revision == "" {
		return "", errors.New("it has never been ready")
	}
	name := install.StoredBundlePrefix + bundle.Name
	i := slices.IndexFunc(stored, func(configMap corev1.ConfigMap) bool { return configMap.Name == name })
	if i < 0 || stored[i].Annotations[v1alpha1.AnnotationRevision] != bundle.Status.Revision {
		return "", fmt.Errorf("ConfigMap %s does not have its revision", name)
	}
	content := stored[i].Data[v1alpha1.KeyPrivate]
	if content == "" && bundle.Status.OwnCertificates == 0 {
		return "", nil
	}
	cas, err := certs.Read("ConfigMap "+name, []byte(content))
	return string(certs.NewBundle(cas).PEM()), err
}
