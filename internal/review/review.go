// Package review is the one path from an object to its verdict. It finds the rule for the object's
// kind, gathers that rule's facts, and leaves the decision to policy.
//
// The facts come from a client.Reader. The webhook and the approver give it the cluster, and the
// command line gives it a Snapshot of files, so they cannot disagree.
package review

import (
	"context"
	"errors"

	authenticationv1 "k8s.io/api/authentication/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Reviewer holds where the facts come from.
type Reviewer struct {
	Settings policy.Settings
	// SignerNames are the signers whose requests are judged.
	SignerNames []string

	// Cache answers at once, and may lag. Live is for writes that are rare or cannot be taken back.
	Cache, Live client.Reader
	Nodes       *kube.NodeSnapshots
	// ControllerAlive reports whether a ConfigMap that is missing has someone to write it.
	ControllerAlive func() bool
	TLSProfiles     func(context.Context) (tlsprofile.Profiles, error)
	// TLSConfigMaps has each namespace's trustloom-tls. Without it, that ConfigMap is taken for granted.
	TLSConfigMaps client.Reader
	// Projections is nil where no pod is to get one. TeamConfigMaps goes with it, unless teams may add no CAs.
	Projections    func(context.Context) (trust.Projections, error)
	TeamConfigMaps client.Reader

	// fromFiles is set where there is no cluster. No API server has then checked the objects, and
	// whatever only a controller would know is taken for granted.
	fromFiles bool
	// annotations are laid over those of every workload's namespace.
	annotations map[string]string
}

// Request is an object on its way into the cluster.
type Request struct {
	Kind                   schema.GroupKind
	Namespace, SubResource string
	// Object and Old are JSON. Old is the stored object, and nil for a new one. Object is nil for a deletion.
	Object, Old []byte
	User        authenticationv1.UserInfo
}

// Verdict is what admission answers.
type Verdict struct {
	Findings policy.Findings
	Patch    []byte
	// Reason is the code for the outcome. Without one, the gravest finding's is.
	Reason string
	// Injected lists the targets that a workload has after the patch.
	Injected string
	// EventOn is the object that should get the findings as Events, where the caller shows them to nobody.
	EventOn *corev1.ObjectReference
}

// ErrNoRule is returned for an object that trustloom has nothing to say about.
var ErrNoRule = errors.New("no rule is about this kind")

// The kinds that other packages ask about.
var (
	PodKind                = schema.GroupKind{Kind: "Pod"}
	NamespaceKind          = schema.GroupKind{Kind: "Namespace"}
	ConfigMapKind          = schema.GroupKind{Kind: "ConfigMap"}
	SecretKind             = schema.GroupKind{Kind: "Secret"}
	CSRKind                = schema.GroupKind{Group: certificatesv1.GroupName, Kind: "CertificateSigningRequest"}
	CertificateRequestKind = schema.GroupKind{Group: "cert-manager.io", Kind: "CertificateRequest"}
	SignerKind             = ownKind("Signer")
	daemonSetKind          = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
)

func ownKind(kind string) schema.GroupKind { return v1alpha1.GroupVersion.WithKind(kind).GroupKind() }

type rule func(*Reviewer, context.Context, Request) (Verdict, error)

var rules = map[schema.GroupKind]rule{
	PodKind:                (*Reviewer).pod,
	daemonSetKind:          (*Reviewer).daemonSet,
	NamespaceKind:          (*Reviewer).namespace,
	ConfigMapKind:          (*Reviewer).configMap,
	SecretKind:             (*Reviewer).secret,
	CSRKind:                (*Reviewer).signingRequest,
	CertificateRequestKind: (*Reviewer).certificateRequest,
	SignerKind:             (*Reviewer).signer,
	ownKind("CSRPolicy"):   (*Reviewer).csrPolicy,
	ownKind("TrustBundle"): (*Reviewer).trustBundle,
	ownKind("TLSProfile"):  (*Reviewer).tlsProfile,

	{Group: "config.openshift.io", Kind: "APIServer"}:                   (*Reviewer).tlsProfile,
	{Group: "machineconfiguration.openshift.io", Kind: "KubeletConfig"}: (*Reviewer).tlsProfile,
	{Group: "operator.openshift.io", Kind: "IngressController"}:         (*Reviewer).tlsProfile,
}

// Review applies the rule for the request's kind. A kind without one may still have a pod template.
// An object that does not fit its kind gives a *kubejson.Error.
func (r *Reviewer) Review(ctx context.Context, request Request) (Verdict, error) {
	if r.fromFiles {
		if findings, err := checkSchema(request); err != nil || len(findings) > 0 {
			return Verdict{Findings: findings}, err
		}
	}
	if request.Object == nil && request.Kind == ownKind("TrustBundle") {
		return r.bundleDeletion(ctx, request)
	}
	if apply, found := rules[request.Kind]; found {
		return apply(r, ctx, request)
	}
	return r.template(ctx, request)
}

// MayHoldPods reports whether Review may answer an object of this kind with a patch.
func MayHoldPods(kind schema.GroupKind) bool {
	return kind == PodKind || kind == daemonSetKind || rules[kind] == nil && kind.Group != v1alpha1.GroupVersion.Group
}

// decodeBoth reads the object under review and the one that it replaces, which is nil on a create.
func decodeBoth[T any](request Request) (object, old *T, err error) {
	if object, err = kubejson.Decode[T](request.Kind.Kind, request.Object); err == nil && request.Old != nil {
		old, err = kubejson.Decode[T](request.Kind.Kind, request.Old)
	}
	return object, old, err
}
