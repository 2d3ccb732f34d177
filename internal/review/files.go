package review

import (
	"context"
	"errors"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/csr"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/signing"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// files is the source for the command line, where manifests take the place of a cluster.
// They may be only a part of it, so an object that they lack may still exist.
type files struct {
	cluster
	// annotations override those of every workload's namespace.
	annotations map[string]string
}

// ForFiles returns a Reviewer that takes its facts from files. annotations count as if every
// workload's namespace had them. If signerNames is nil, the requests of every signer are judged.
func ForFiles(ctx context.Context, objects *Snapshot, settings policy.Settings, signerNames []string, annotations map[string]string) (*Reviewer, error) {
	var listed corev1.NodeList
	err := objects.List(ctx, &listed)
	var snapshot *nodes.Snapshot
	if len(listed.Items) > 0 {
		snapshot = nodes.NewSnapshot(listed.Items)
	}
	profiles, profilesErr := clustertls.Read(ctx, objects)
	r := &Reviewer{
		Settings: settings, SignerNames: signerNames, Cache: objects, Live: objects, Nodes: kube.FixedNodes(snapshot),
		TLSProfiles: func(context.Context) (tlsprofile.Profiles, error) { return profiles, nil },
	}
	r.customSource = files{cluster{r}, annotations}
	return r, errors.Join(err, profilesErr)
}

// review also does what the API server and the controllers would do with the object.
func (f files) review(ctx context.Context, request Request) (Verdict, error) {
	if findings, err := checkSchema(request); err != nil || len(findings) > 0 {
		return Verdict{Findings: findings}, err
	}
	switch request.Kind {
	case PodKind, daemonSetKind:
		return f.template(ctx, request)
	case CertificateRequestKind:
		// Admission only warns of a bad request, and the approver then denies it.
		object, err := kubejson.Decode[cmapi.CertificateRequest](request.Kind.Kind, request.Object)
		if err != nil {
			return f.refuseIfTooLarge(request, err)
		}
		decision, err := f.judgeCSR(ctx, csr.NewCertManagerRequest(object))
		return Verdict{Findings: decision.Findings}, err
	case ConfigMapKind:
		// Admission does not check a team's CAs. The controller does, and reports by an Event.
		if metadataOf(request).Name == v1alpha1.TeamConfigMapName {
			configMap, err := kubejson.Decode[corev1.ConfigMap](request.Kind.Kind, request.Object)
			_, findings := trust.ReadTeamCAs(configMap)
			return Verdict{Findings: append(findings, signing.CheckConfigMap(configMap, time.Now())...)}, err
		}
	}
	return f.cluster.review(ctx, request)
}

// workloadFacts assumes that the controller's ConfigMaps exist.
func (f files) workloadFacts(ctx context.Context, name string) (inject.Facts, error) {
	namespace, err := kube.FindMetadata(ctx, f.Cache, "Namespace", "", name)
	namespace = metav1.ObjectMeta{Name: name, Labels: namespace.Labels, Annotations: kube.Merged(namespace.Annotations, f.annotations)}
	return inject.Facts{Settings: f.Settings, Namespace: namespace, Nodes: f.Nodes.Current()}, err
}

func (files) missingBundles(context.Context, metav1.ObjectMeta) policy.Findings { return nil }

func (f files) tlsProfilesFor(ctx context.Context, namespace metav1.ObjectMeta) (*tlsprofile.Profiles, error) {
	profiles, err := f.TLSProfiles(ctx)
	named := namespace.Annotations[v1alpha1.AnnotationTLSProfile]
	if named != "" && named != v1alpha1.ClusterTLSProfile && profiles.ForNamespace(namespace.Annotations).Profile != named {
		return nil, err
	}
	return &profiles, err
}

func (f files) signerNames(requested string) []string {
	if f.SignerNames == nil {
		return []string{requested}
	}
	return f.SignerNames
}

func (f files) signers(ctx context.Context, reader client.Reader) (*v1alpha1.SignerList, error) {
	signers, err := f.cluster.signers(ctx, reader)
	if err != nil || len(signers.Items) == 0 {
		return nil, err
	}
	return signers, nil
}

// guardedSigners returns none, since files do not show how far a bundle has been delivered.
func (files) guardedSigners(context.Context) ([]v1alpha1.Signer, error) { return nil, nil }
